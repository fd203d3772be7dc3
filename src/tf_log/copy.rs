//! Gives the user the log that they asked for, by copying the entries at their level out of the
//! trace. Each copy has its own thread and offset, so a slow reader holds up nothing else.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use bstr::ByteSlice;

use super::levels::UserLog;
use crate::parse::json_line;
use crate::parse::log_line::{Level, LogLine};

/// Where the user's logs go.
#[derive(Default)]
pub struct Destinations {
    /// The log that tfwatch's own environment asks for. Its file is opened before the supervisor
    /// leaves the user's streams behind, since it may be `/dev/stdout` or `>(gzip)`.
    launch: Option<(UserLog, Option<File>)>,
    pub stderr: Option<File>,
}

impl Destinations {
    pub fn new(log: Option<UserLog>) -> Self {
        Self { launch: log.map(|log| (open_log(&log), log)).map(|(file, log)| (log, file)), stderr: None }
    }

    pub fn at_launch(&self) -> Option<UserLog> {
        self.launch.as_ref().map(|(log, _)| log.clone())
    }

    /// As in Terraform, a log that has no file, or whose file cannot be opened, goes to stderr.
    pub fn open(&self, log: &UserLog) -> Option<File> {
        let file = match &self.launch {
            Some((first, file)) if first.path == log.path => {
                file.as_ref().and_then(|file| file.try_clone().ok())
            }
            _ => open_log(log),
        };
        file.or_else(|| self.stderr.as_ref()?.try_clone().ok())
    }
}

fn open_log(log: &UserLog) -> Option<File> {
    File::options().read(true).append(true).create(true).open(log.path.as_ref()?).ok()
}

pub struct LogCopy {
    end: Arc<TraceEnd>,
    thread: JoinHandle<io::Result<()>>,
}

/// What a copy has been told of its trace.
#[derive(Default)]
struct TraceEnd {
    is_whole: AtomicBool,
    is_abandoned: AtomicBool,
}

/// A trace that ends at once when it is abandoned.
struct UntilAbandoned<'a>(File, &'a TraceEnd);

impl Read for UntilAbandoned<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        Ok(if self.1.is_abandoned.load(Ordering::Acquire) { 0 } else { count })
    }
}

impl LogCopy {
    pub fn start(trace: File, log: UserLog, destination: File) -> io::Result<Self> {
        let end = Arc::<TraceEnd>::default();
        let told = end.clone();
        let thread = thread::Builder::new().spawn(move || copy(trace, &log, destination, &told))?;
        Ok(Self { end, thread })
    }

    /// Says that the trace will grow no more, and tells whether all of it has been copied.
    pub fn finish(&self) -> bool {
        self.end.is_whole.store(true, Ordering::Release);
        self.thread.thread().unpark();
        self.thread.is_finished()
    }

    /// Ends the copy before its trace is emptied.
    pub fn abandon(&self) {
        self.end.is_abandoned.store(true, Ordering::Release);
        self.finish();
    }
}

fn copy(trace: File, log: &UserLog, mut destination: File, end: &TraceEnd) -> io::Result<()> {
    const BATCH: usize = 64 << 10;
    let mut trace = BufReader::with_capacity(BATCH, UntilAbandoned(trace, end));
    let (mut line, mut batch, mut wanted) = (Vec::new(), Vec::new(), false);
    loop {
        let is_last_look = end.is_whole.load(Ordering::Acquire);
        trace.read_until(b'\n', &mut line)?;
        let at_end = !line.ends_with(b"\n");
        if !at_end || is_last_look {
            // The further lines of an entry follow its first.
            wanted = level_and_source(&line).map_or(wanted, |(level, source)| level <= log.level_for(source));
            batch.extend_from_slice(if wanted { &line } else { &[] });
            line.clear();
        }
        if at_end || batch.len() >= BATCH {
            destination.write_all(&batch)?;
            batch.clear();
        }
        match (at_end, is_last_look) {
            (true, true) => return Ok(()),
            (true, false) => thread::park_timeout(Duration::from_millis(20)),
            _ => {}
        }
    }
}

/// The level and logger of the entry that this line begins.
fn level_and_source(line: &[u8]) -> Option<(Level, &[u8])> {
    LogLine::parse(line)
        .map(|entry| (entry.level, entry.source))
        .or_else(|| json_line::level_and_source(line))
}

impl UserLog {
    fn level_for(&self, source: &[u8]) -> Level {
        if source != b"provider" && !source.starts_with(b"provider.") {
            return self.core;
        }
        let name = source
            .strip_prefix(b"provider.terraform-provider-")
            .and_then(|rest| rest.split(|&byte| byte == b'_').next());
        let own = name.and_then(|name| self.by_provider.get(&name.to_str_lossy().replace('-', "_")));
        own.map_or(self.provider, |own| self.provider.min(*own))
    }
}
