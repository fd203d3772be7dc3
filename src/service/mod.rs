//! Runs as a systemd user service: `start` makes the unit, `serve` is its main process, and
//! `clean_up` is its `ExecStopPost`.

mod clean_up;
mod start;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use nix::sys::stat::{Mode, umask};
use serde::{Deserialize, Serialize};

use crate::cli::RunArgs;
use crate::launch::{self, Service};
use crate::{linux, run_directory};

pub use clean_up::clean_up;
pub use start::start;

/// What systemd tells a service about itself. These stay the service's own.
const SYSTEMD_VARIABLES: [&str; 4] = ["NOTIFY_SOCKET", "INVOCATION_ID", "JOURNAL_STREAM", "SYSTEMD_EXEC_PID"];

/// What `start` gives its service, through a private file: a unit's own settings are no place for
/// credentials, since `systemctl show` prints them.
#[derive(Serialize, Deserialize)]
struct Handover {
    arguments: Vec<OsString>,
    environment: Vec<(OsString, OsString)>,
    directory: OsString,
    umask: u32,
}

/// The main process of a unit.
pub fn serve(args: RunArgs, run_id: Option<String>) -> Result<u8> {
    let unit = linux::own_unit().or_else(|| run_id.as_deref().map(unit_name));
    launch::supervise(
        args,
        Some(Service { unit: unit.context("this is no systemd service: use `tfwatch start`")?, run_id }),
    )
}

/// Takes on the environment that `start` handed over, and becomes `tfwatch service` in it.
pub fn take_handover(file: &Path) -> Result<u8> {
    let handover: Handover =
        run_directory::read_json(file).with_context(|| format!("cannot read {}", file.display()))?;
    std::fs::remove_file(file)?;
    umask(Mode::from_bits_truncate(handover.umask));
    let is_systemds = |(name, _): &(OsString, OsString)| SYSTEMD_VARIABLES.iter().any(|own| name == *own);
    let mut command = Command::new(std::env::current_exe()?);
    command.current_dir(PathBuf::from(handover.directory)).env_clear();
    command
        .envs(handover.environment.into_iter().filter(|it| !is_systemds(it)))
        .envs(std::env::vars_os().filter(is_systemds));
    Err(command.args(handover.arguments).exec()).context("cannot start the service")
}

fn unit_name(run_id: &str) -> String {
    format!("tfwatch-{run_id}.service")
}
