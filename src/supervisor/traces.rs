//! Tails the run's traces into the pipeline.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;

use super::guard::Guard;
use crate::process::{Identity, TraceId};
use crate::state::Origin;
use crate::store::run_directory::{RunDirectory, TraceNote, read_json};
use crate::store::size_cap::Cap;
use crate::tf_log::copy::{Destinations, LogCopy};
use crate::time::Moment;

const KEPT_END: u64 = 200_000_000;

struct TraceFile {
    id: Option<TraceId>,
    path: PathBuf,
    file: File,
    file_id: (u64, u64),
    read_to: u64,
    cap: Cap,
    /// The one process that writes it; none for the shared trace.
    writer: Option<i32>,
    /// The user's log, and a handle that shares its place in the trace.
    copy: Option<(LogCopy, File)>,
}

pub struct Traces {
    directory: RunDirectory,
    tails: Vec<TraceFile>,
    /// Every trace there has been, deleted or not.
    paths: Vec<PathBuf>,
    /// Where the shimmed Terraforms worked.
    pub directories: Vec<PathBuf>,
    user_logs: Destinations,
    already_copied: Vec<PathBuf>,
    keep_logs: bool,
    buffer: Box<[u8]>,
}

impl Traces {
    pub fn new(directory: RunDirectory, user_logs: Destinations, keep_logs: bool) -> Self {
        let buffer = vec![0; 128 << 10].into();
        let (tails, paths, directories, already_copied) = <_>::default();
        Self { directory, tails, paths, directories, user_logs, already_copied, keep_logs, buffer }
    }

    /// Reads every trace to its present end, and tells whether any had grown.
    pub fn read(&mut self, guard: &mut Guard, now: Moment) -> bool {
        let mut found = self.directory.traces().unwrap_or_default();
        found.retain(|path| !self.paths.contains(path));
        found.sort_by_key(|path| *path != self.directory.shared_trace());
        for path in found {
            self.paths.push(path.clone());
            if let Err(error) = self.follow(path, guard) {
                guard.lose(&format!("a trace cannot be read ({error})"));
            }
        }
        let mut has_grown = false;
        let mut is_lost = self.tails.is_empty();
        for tail in &mut self.tails {
            let (links, end) = tail.file.metadata().map_or((0, 0), |file| (file.nlink(), file.len()));
            is_lost |= links == 0 || end < tail.read_to;
            while tail.read_to < end
                && let Ok(count @ 1..) = tail.file.read_at(&mut self.buffer, tail.read_to)
            {
                tail.read_to += count as u64;
                has_grown = true;
                guard.with(|watch| {
                    #[cfg(debug_assertions)]
                    assert!(std::env::var_os("TFWATCH_TEST_PARSER_PANIC").is_none());
                    tail.id.map(|id| watch.read_trace(id, &self.buffer[..count], now))
                });
            }
            if !self.keep_logs {
                let copied_to = tail.copy.as_mut().and_then(|(_, place)| place.stream_position().ok());
                tail.cap.apply(&tail.file, tail.read_to.min(copied_to.unwrap_or(u64::MAX)));
            }
        }
        if is_lost {
            guard.lose("its trace was deleted");
            self.plug();
        }
        has_grown
    }

    fn follow(&mut self, path: PathBuf, guard: &mut Guard) -> io::Result<()> {
        let note = if path == self.directory.shared_trace() {
            TraceNote {
                user_log: self.user_logs.at_launch(),
                variables: crate::identify::invocation_variables(std::env::vars_os()),
                ..TraceNote::default()
            }
        } else {
            read_json(&path.with_extension("json"))?
        };
        let mut file = File::options().read(true).write(true).open(&path)?;
        if self.already_copied.contains(&path) {
            file.seek(io::SeekFrom::End(0))?;
        }
        let metadata = file.metadata()?;
        // The pipeline reads with `read_at`, so the file's own offset is the copy's.
        let copy = match note.user_log.and_then(|log| Some((self.user_logs.open(&log)?, log))) {
            Some((destination, log)) => {
                Some((LogCopy::start(file.try_clone()?, log, destination)?, file.try_clone()?))
            }
            None => None,
        };
        self.directories.extend(note.directory.iter().map(PathBuf::from));
        let origin =
            Origin { directory: note.directory, unit: note.unit, argv: note.argv, variables: note.variables };
        let id = guard.with(|watch| {
            let local = watch.settings().for_terraform(origin.directory.as_deref(), origin.unit.as_deref());
            let id = watch.add_trace(origin);
            watch.use_settings(id, local.settings, local.notices);
            id
        });
        let file_id = (metadata.dev(), metadata.ino());
        self.tails.push(TraceFile {
            id,
            path,
            file,
            file_id,
            read_to: 0,
            cap: Cap::keeping(KEPT_END),
            writer: note.pid,
            copy,
        });
        Ok(())
    }

    /// For a supervisor that takes over: the user's log already has what is in the traces now.
    pub fn copy_only_what_is_new(&mut self) {
        self.already_copied = self.directory.traces().unwrap_or_default();
    }

    pub fn release_user_logs(&mut self) {
        self.user_logs = Destinations::default();
    }

    pub fn ids(&self) -> impl Iterator<Item = TraceId> {
        self.tails.iter().filter_map(|tail| tail.id)
    }

    /// The trace that this process holds open.
    pub fn held_by(&self, process: Identity) -> Option<TraceId> {
        process
            .descriptors()
            .find_map(|open| self.tails.iter().find(|tail| tail.file_id == open.file_id())?.id)
    }

    /// Deletes the traces of Terraforms that have ended, so that a thousand units take no more disk
    /// than those that run at once. `held` are the traces that some process has open.
    pub fn retire(&mut self, held: &[TraceId]) {
        self.tails.retain(|tail| {
            let has_ended = tail.writer.is_some_and(|pid| Identity::of(pid).is_none())
                && tail.id.is_some_and(|id| !held.contains(&id));
            let is_read = || tail.file.metadata().is_ok_and(|file| file.len() == tail.read_to);
            let is_done = has_ended && is_read() && tail.copy.as_ref().is_none_or(|(copy, _)| copy.finish());
            if is_done && !self.keep_logs {
                // Emptied, not removed: a background child may still be told to write there.
                let _ = (tail.file.set_len(0), fs::remove_file(tail.path.with_extension("json")));
            }
            !is_done
        });
    }

    /// Tells whether the user's logs are complete, now that the traces are.
    pub fn finish_copies(&self) -> bool {
        self.tails.iter().filter_map(|tail| tail.copy.as_ref()).filter(|(copy, _)| !copy.finish()).count()
            == 0
    }

    pub fn plug(&self) {
        self.directory.plug(self.paths.iter().map(PathBuf::as_path).chain([&*self.directory.shared_trace()]));
    }
}
