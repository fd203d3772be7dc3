//! The private directory of a live run, and the files in it.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::files::open_private;
use super::given;
use super::room::Room;
use crate::failure::OrLog;
use crate::process::Identity;
use crate::tf_log::levels::{UserLog, Variables};
use crate::{os, store};

/// Names the run's directory in the command's environment.
pub const VARIABLE: &str = "TF_LOG_TFWATCH_RUN";

/// The extension of the note beside a trace.
const NOTE: &str = "json";

#[derive(Clone, Debug)]
pub struct RunDirectory(pub PathBuf);

/// What the launch did to the environment, kept for the shim and for a service's clean-up.
#[derive(Debug, Serialize, Deserialize)]
pub struct Setup {
    pub given: Variables,
    pub set: Variables,
    pub keep_logs: bool,
}

/// What the shim leaves beside a trace, about the Terraform that writes it.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct TraceNote {
    pub pid: Option<i32>,
    pub directory: Option<String>,
    pub unit: Option<String>,
    /// Raw: it may hold secrets.
    pub argv: Vec<String>,
    pub variables: Variables,
    pub user_log: Option<UserLog>,
}

impl RunDirectory {
    /// The live run that this process is part of.
    pub fn enclosing() -> Option<Self> {
        std::env::var_os(VARIABLE).map(PathBuf::from).filter(|path| store::is_live(path)).map(Self)
    }

    /// The trace of a Terraform that does not come through the shim.
    pub fn shared_trace(&self) -> PathBuf {
        self.0.join("trace.log")
    }

    pub fn output(&self) -> PathBuf {
        self.0.join("output.log")
    }

    pub fn ledger(&self) -> PathBuf {
        self.0.join("ledger")
    }

    pub fn setup(&self) -> PathBuf {
        self.0.join("setup.json")
    }

    pub fn shims(&self) -> PathBuf {
        self.0.join("bin")
    }

    /// Makes a trace for the Terraform that this process is about to start. The note and the values
    /// that it was given come first, so whoever finds the trace has them.
    pub fn add_trace(&self, note: &TraceNote) -> io::Result<PathBuf> {
        if Room::at(&self.0) == Room::None {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let trace = self.0.join(format!("trace-{}-{:04x}.log", std::process::id(), fastrand::u16(..)));
        let directory = Path::new(note.directory.as_deref().unwrap_or("."));
        given::leave(&trace, &given::gather(&note.argv, std::env::vars_os(), directory))?;
        write_json(&trace.with_extension(NOTE), note)?;
        open_private(&trace)?;
        Ok(trace)
    }

    pub fn traces(&self) -> io::Result<Vec<PathBuf>> {
        let names = fs::read_dir(&self.0)?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
        Ok(names
            .filter(|name| name.starts_with("trace") && name.ends_with(".log"))
            .map(|name| self.0.join(name))
            .collect())
    }

    /// Those of the traces and the output that are asked for, and hold something.
    pub fn logs(&self, traces: bool, output: bool) -> Vec<PathBuf> {
        let mut logs = if traces { self.traces().unwrap_or_default() } else { Vec::new() };
        logs.sort();
        logs.extend(output.then(|| self.output()));
        logs.retain(|log| fs::symlink_metadata(log).is_ok_and(|file| file.is_file() && file.len() > 0));
        logs
    }

    /// Deletes all but these files, and the directory too if that leaves it empty.
    pub fn clear_except(&self, kept: &[PathBuf]) {
        for path in fs::read_dir(&self.0).into_iter().flatten().flatten().map(|entry| entry.path()) {
            if kept.contains(&path) {
                continue;
            }
            if has_living_shim(&path) {
                plug(&path).or_log("plug the trace of a Terraform in the background");
            } else {
                fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).or_log("delete a run's file");
            }
        }
        if kept.is_empty() {
            fs::remove_dir(&self.0).or_log("delete a run's directory");
        }
    }

    /// Whether a trace could grow. Only a write shows the quota of a network file system.
    pub fn has_room(&self) -> bool {
        tempfile::tempfile_in(&self.0)
            .and_then(|mut file| io::Write::write_all(&mut file, &[1; 64 << 10]))
            .is_ok()
    }

    pub fn listen(&self) -> io::Result<UnixListener> {
        let directory = File::open(&self.0)?;
        let path = os::short_path(&directory).join("control");
        let listener = UnixListener::bind(&path)?;
        fs::set_permissions(path, Permissions::from_mode(0o600))?;
        Ok(listener)
    }

    pub fn connect(&self) -> io::Result<UnixStream> {
        let directory = File::open(&self.0)?;
        UnixStream::connect(os::short_path(&directory).join("control"))
    }
}

pub fn read_note(trace: &Path) -> io::Result<TraceNote> {
    read_json(&trace.with_extension(NOTE))
}

/// Whether this is a trace whose Terraform may have yet to open it.
fn has_living_shim(path: &Path) -> bool {
    let name = path.file_name().and_then(|name| name.to_str()?.strip_prefix("trace-")?.strip_suffix(".log"));
    name.and_then(|name| Identity::of(name.split('-').next()?.parse().ok()?)).is_some()
}

/// Puts a link to `/dev/null` in place of a trace. If the trace were only deleted, a Terraform that is
/// just starting would make it anew or, without the directory, log to stderr.
pub fn plug(trace: &Path) -> io::Result<()> {
    let link = trace.with_extension("link");
    symlink("/dev/null", &link).and_then(|()| fs::rename(link, trace))
}

/// Deletes a trace and its note.
pub fn remove_trace(trace: &Path) {
    for file in [trace, &trace.with_extension(NOTE)].into_iter().filter(|file| file.exists()) {
        fs::remove_file(file).or_log("delete a trace");
    }
}

pub fn write_json(path: &Path, value: &impl Serialize) -> io::Result<()> {
    crate::protocol::send(open_private(path)?, value)
}

pub fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> io::Result<T> {
    Ok(serde_json::from_slice(&fs::read(path)?)?)
}
