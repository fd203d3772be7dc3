//! Tails the run's traces into the live run, and keeps them from filling the disk.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustc_hash::FxHashSet;

use super::guard::Guard;
use crate::failure::OrLog;
use crate::masking;
use crate::os::disk;
use crate::process::{Identity, TraceId};
use crate::settings::RunArgs;
use crate::state::Origin;
use crate::store::given;
use crate::store::room::Room;
use crate::store::run_directory::{self, RunDirectory, TraceNote};
use crate::store::size_cap::Cap;
use crate::tf_log::copy::{Destinations, LogCopy};
use crate::tf_log::crash_log::CrashLog;
use crate::time::Moment;

/// With the start that is kept and the step in which the rest is freed, this makes 14 MiB.
const KEPT_END: u64 = 8 << 20;
/// File times are coarse, so a directory may change again without its time showing it.
const TIME_RESOLUTION: Duration = Duration::from_secs(2);

struct TraceFile {
    id: Option<TraceId>,
    path: PathBuf,
    file: File,
    file_id: (u64, u64),
    read_to: u64,
    cap: Cap,
    /// A process that lives as long as its Terraform; none for the shared trace.
    writer: Option<i32>,
    /// The user's log, and a handle that shares its place in the trace.
    copy: Option<(LogCopy, File)>,
    /// The old Terraforms whose logs are added to it.
    crash_logs: Vec<CrashLog>,
}

pub struct Traces {
    command: Vec<OsString>,
    directory: RunDirectory,
    followed: Vec<TraceFile>,
    /// The traces in the directory that have been found, whether or not they are still followed.
    found: FxHashSet<OsString>,
    /// The directory's modification time, and since when it has been that.
    modified: (Option<SystemTime>, Moment),
    /// Traces that were given up, but whose writers could not be shut out.
    to_empty: Vec<File>,
    /// The living Terraforms whose values have been learnt from their processes.
    inspected: Vec<Identity>,
    /// Where the shimmed Terraforms worked.
    pub directories: BTreeSet<PathBuf>,
    user_logs: Destinations,
    already_copied: Vec<PathBuf>,
    keep_logs: bool,
    buffer: Box<[u8]>,
}

impl Traces {
    pub fn new(directory: RunDirectory, user_logs: Destinations, args: &RunArgs) -> Self {
        Self {
            command: args.command.clone(),
            directory,
            followed: Vec::new(),
            found: FxHashSet::default(),
            modified: (None, Moment::default()),
            to_empty: Vec::new(),
            inspected: Vec::new(),
            directories: BTreeSet::new(),
            user_logs,
            already_copied: Vec::new(),
            keep_logs: args.keep_logs,
            buffer: vec![0; 128 << 10].into(),
        }
    }

    /// Reads every trace to its present end, and returns the most bytes that any of them had gained.
    pub fn read(&mut self, guard: &mut Guard, now: Moment) -> u64 {
        self.follow_new(guard, now);
        for file in &self.to_empty {
            file.set_len(0).or_log("empty a trace");
        }
        let Some(room) = self.followed.first().map(|trace| Room::beside(&trace.file)) else {
            guard.lose("its trace was deleted");
            return 0;
        };
        let growth = self
            .followed
            .iter_mut()
            .map(|trace| trace.read(&mut self.buffer, room, guard, now))
            .fold(0, u64::max);
        // Freeing what has been read may have made enough room.
        if room == Room::None && Room::beside(&self.followed[0].file) == Room::None {
            guard.lose("the disk that holds its trace is nearly full");
            self.give_up();
        }
        growth
    }

    fn follow_new(&mut self, guard: &mut Guard, now: Moment) {
        let modified = fs::metadata(&self.directory.0).and_then(|it| it.modified()).ok();
        if modified != self.modified.0 {
            self.modified = (modified, now);
        } else if now.since(self.modified.1) > TIME_RESOLUTION {
            return;
        }
        let mut new = self.directory.traces().unwrap_or_default();
        new.retain(|path| self.found.insert(path.into()));
        new.sort_by_key(|path| *path != self.directory.shared_trace());
        for path in new {
            match self.follow(&path, guard) {
                Ok(trace) => self.followed.push(trace),
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    tracing::debug!(?path, "a trace without a note is not followed");
                }
                Err(error) => guard.lose(&format!("a trace cannot be read ({error})")),
            }
        }
    }

    fn follow(&mut self, path: &Path, guard: &mut Guard) -> io::Result<TraceFile> {
        let note = if path == self.directory.shared_trace() {
            // The command may be a Terraform, and end before its process has been looked at.
            let words = &self.command;
            let argv: Vec<String> = words.iter().map(|word| word.to_string_lossy().into()).collect();
            masking::learn(given::gather(
                &argv,
                std::env::vars_os(),
                &crate::identify::working_directory(words),
            ));
            TraceNote {
                user_log: self.user_logs.at_launch(),
                variables: crate::identify::invocation_variables(std::env::vars_os()),
                ..TraceNote::default()
            }
        } else {
            masking::learn(given::take(path));
            run_directory::read_note(path)?
        };
        let mut file = File::options().read(true).append(true).open(path)?;
        if self.already_copied.iter().any(|copied| copied == path) {
            file.seek(io::SeekFrom::End(0))?;
        }
        let metadata = file.metadata()?;
        let copy = match note.user_log.and_then(|log| Some((self.user_logs.open(&log)?, log))) {
            Some((destination, log)) => {
                let mut place = File::open(path)?;
                place.seek(io::SeekFrom::Start(file.stream_position()?))?;
                Some((LogCopy::start(place.try_clone()?, log, destination)?, place))
            }
            None => None,
        };
        self.directories.extend(note.directory.iter().map(PathBuf::from));
        let origin =
            Origin { directory: note.directory, unit: note.unit, argv: note.argv, variables: note.variables };
        let id = guard.with(|run| {
            let local = run.settings().for_terraform(origin.directory.as_deref(), origin.unit.as_deref());
            let id = run.add_trace(origin);
            run.use_settings(id, local.settings, local.notices);
            id
        });
        Ok(TraceFile {
            id,
            path: path.to_owned(),
            file,
            file_id: (metadata.dev(), metadata.ino()),
            read_to: 0,
            cap: Cap::keeping((!self.keep_logs).then_some(KEPT_END)),
            writer: note.pid,
            copy,
            crash_logs: Vec::new(),
        })
    }

    /// Frees all the disk that the traces take, and keeps their writers from taking more.
    fn give_up(&mut self) {
        for trace in self.followed.drain(..) {
            tracing::debug!(path = ?trace.path, "giving up a trace, as its disk is nearly full");
            trace.copy.iter().for_each(|(copy, _)| copy.abandon());
            if run_directory::plug(&trace.path).or_log("plug a trace").is_none() {
                // Should it be made anew, it is found and given up again.
                run_directory::remove_trace(&trace.path);
                self.found.remove(trace.path.as_os_str());
            }
            if disk::seal(&trace.file).or_log("seal a trace").is_none() {
                self.to_empty.push(trace.file);
            }
        }
    }

    /// For a supervisor that takes over: the user's log already has what is in the traces now.
    pub fn copy_only_what_is_new(&mut self) {
        self.already_copied = self.directory.traces().unwrap_or_default();
    }

    pub fn release_user_logs(&mut self) {
        self.user_logs = Destinations::default();
    }

    pub fn ids(&self) -> impl Iterator<Item = TraceId> {
        self.followed.iter().filter_map(|trace| trace.id)
    }

    /// The trace that this Terraform writes.
    pub fn held_by(&mut self, terraform: Identity) -> Option<TraceId> {
        let opened = terraform
            .descriptors()
            .find_map(|open| self.followed.iter().position(|trace| trace.file_id == open.file_id()));
        let trace = opened.or_else(|| self.adopt_crash_log(terraform)).map(|index| &self.followed[index]);
        // The shim has passed on the values of the others.
        if trace.is_none_or(|trace| trace.writer.is_none()) && !self.inspected.contains(&terraform) {
            self.inspected.push(terraform);
            let directory = terraform.directory().unwrap_or_default();
            masking::learn(given::gather(&terraform.arguments(), terraform.variables(), &directory));
        }
        trace?.id
    }

    /// Returns the index of the trace that an old Terraform's log goes to.
    fn adopt_crash_log(&mut self, terraform: Identity) -> Option<usize> {
        let has_it = |trace: &TraceFile| trace.crash_logs.iter().any(|log| log.terraform == terraform);
        self.followed.iter().position(has_it).or_else(|| {
            let (log, path) = CrashLog::of(terraform)?;
            let index = self.followed.iter().position(|trace| trace.path == path)?;
            tracing::debug!(pid = terraform.pid, ?path, "following the crash log of an old Terraform");
            self.followed[index].crash_logs.push(log);
            Some(index)
        })
    }

    /// Deletes the traces of Terraforms that have ended, so that a thousand units take no more disk
    /// or time than those that run at once. `held` are the traces that some process has open.
    pub fn retire(&mut self, held: &[TraceId]) {
        self.inspected.retain(|terraform| terraform.is_alive());
        self.followed.retain(|trace| {
            let has_ended = trace.writer.is_some_and(|pid| Identity::of(pid).is_none())
                && trace.id.is_none_or(|id| !held.contains(&id))
                && trace.crash_logs.is_empty();
            let is_read = || trace.file.metadata().is_ok_and(|file| file.len() == trace.read_to);
            let is_done = has_ended && is_read() && trace.copy.as_ref().is_none_or(|(copy, _)| copy.finish());
            if is_done && !self.keep_logs {
                run_directory::remove_trace(&trace.path);
                self.found.remove(trace.path.as_os_str());
            }
            !is_done
        });
    }

    /// Tells whether the user's logs are complete, now that the traces are.
    pub fn finish_copies(&self) -> bool {
        let copies = self.followed.iter().filter_map(|trace| trace.copy.as_ref());
        // Every copy has to be told, also after one that is still at work.
        copies.filter(|(copy, _)| !copy.finish()).count() == 0
    }
}

impl TraceFile {
    /// Reads to the present end, and returns how many bytes that was.
    fn read(&mut self, buffer: &mut [u8], room: Room, guard: &mut Guard, now: Moment) -> u64 {
        self.crash_logs.retain_mut(|log| log.append_to(&self.file));
        let (links, end) = self.file.metadata().map_or((0, 0), |file| (file.nlink(), file.len()));
        if links == 0 || end < self.read_to {
            guard.lose("its trace was deleted");
        }
        let start = self.read_to;
        loop {
            let copied_to = self.copy.as_mut().and_then(|(_, place)| place.stream_position().ok());
            self.cap.apply(&self.file, self.read_to.min(copied_to.unwrap_or(u64::MAX)), room);
            if self.read_to >= end {
                break;
            }
            let Some(count @ 1..) = self.file.read_at(buffer, self.read_to).or_log("read a trace") else {
                break;
            };
            self.read_to += count as u64;
            guard.with(|run| {
                #[cfg(debug_assertions)]
                assert!(std::env::var_os("TFWATCH_TEST_PARSER_PANIC").is_none(), "a test asked for a panic");
                self.id.map(|id| run.read_trace(id, &buffer[..count], now))
            });
        }
        self.read_to - start
    }
}
