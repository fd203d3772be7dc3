//! Moves one flow of the command's output to where it would have gone. It has a thread of its
//! own, because a write to the user's stream may block for as long as its reader likes.

use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::gather::{GATHER, Gatherer};
use crate::failure::OrLog;
use crate::tf_log::spill::SpillFilter;

const CHUNK: usize = 64 << 10;

/// All that a terminal hands over at a time. Asking for more would wait for it to refill, rather than
/// write in the meantime.
const TERMINAL_CHUNK: usize = 4095;

/// How much a reader may fall behind once the run is stopping, before output is dropped.
const LONGEST_BACKLOG: usize = 8 << 20;

/// The most that the supervisor looks at in one tick. Of more it gets the newest, where the counts,
/// the errors and a question are; the rest is only passed on.
pub const MOST_UNSEEN: usize = 2 << 20;
/// The same for a service, whose output goes nowhere but its log.
const MOST_UNSEEN_BY_SERVICE: usize = 32 << 20;

pub struct Pump {
    flow: Arc<Flow>,
    wake: UnixStream,
    thread: JoinHandle<()>,
}

struct Flow {
    source: File,
    destination: Option<File>,
    may_gather: bool,
    state: Mutex<Buffers>,
}

struct Buffers {
    filter: SpillFilter,
    backlog: Vec<u8>,
    unseen: Vec<u8>,
    most_unseen: usize,
    chunk: usize,
    at_line_start: bool,
    source_is_open: bool,
    /// Bytes ever put in the backlog, and ever delivered or discarded.
    queued: u64,
    delivered: u64,
    writing_since: Option<Instant>,
    /// Why the destination takes no more.
    failure: Option<Errno>,
}

impl Pump {
    /// `is_alone` if no other pump's output could meet this one's, and be put out of order by a delay.
    pub fn start(
        source: File,
        destination: Option<File>,
        is_alone: bool,
        filter: SpillFilter,
    ) -> io::Result<Self> {
        let state = Buffers {
            filter,
            backlog: Vec::new(),
            unseen: Vec::new(),
            most_unseen: if destination.is_some() { MOST_UNSEEN } else { MOST_UNSEEN_BY_SERVICE },
            chunk: if source.is_terminal() { TERMINAL_CHUNK } else { CHUNK },
            at_line_start: true,
            source_is_open: true,
            queued: 0,
            delivered: 0,
            writing_since: None,
            failure: None,
        };
        let flow = Arc::new(Flow { source, destination, may_gather: is_alone, state: Mutex::new(state) });
        let (wake, woken) = UnixStream::pair()?;
        wake.set_nonblocking(true)?;
        let moving = flow.clone();
        let thread = thread::Builder::new().spawn(move || moving.run(woken))?;
        Ok(Self { flow, wake, thread })
    }

    /// Takes what the command has written so far, whatever the reader is doing. Returns a mark
    /// for [`Self::has_delivered`].
    pub fn drain(&self) -> u64 {
        self.interject(&[], false)
    }

    /// Puts tfwatch's own bytes after what the command has written so far.
    pub fn interject(&self, bytes: &[u8], on_new_line: bool) -> u64 {
        let mut state = self.flow.state();
        let start = state.queued;
        let mut budget = 16 * CHUNK;
        while budget > 0
            && let count @ 1.. = state.read(&self.flow.source)
        {
            budget = budget.saturating_sub(count);
        }
        if on_new_line && !state.at_line_start {
            state.queue(b"\n");
        }
        state.queue(bytes);
        if state.queued > start {
            (&self.wake).write(&[0]).or_log("wake a pump");
        }
        state.queued
    }

    pub fn has_delivered(&self, mark: u64) -> bool {
        self.flow.state().delivered >= mark
    }

    /// The output since the last call.
    pub fn take_unseen(&self) -> Vec<u8> {
        std::mem::take(&mut self.flow.state().unseen)
    }

    pub fn is_blocked(&self) -> bool {
        self.flow.state().writing_since.is_some_and(|since| since.elapsed() > Duration::from_millis(100))
    }

    /// Whether nothing more can reach the destination, as when Ctrl-C has ended a `tee`.
    pub fn is_dead_end(&self) -> bool {
        let has_no_reader = |file: &File| {
            poll(&mut [PollFd::new(file.as_fd(), PollFlags::empty())], PollTimeout::ZERO) == Ok(1)
        };
        self.flow.state().failure.is_some() || self.flow.destination.as_ref().is_some_and(has_no_reader)
    }

    /// The error that lost output which someone wanted. A reader that has gone wanted no more.
    pub fn loss(&self) -> Option<Errno> {
        // A file takes or refuses the rest at once, unlike a reader.
        if self.flow.destination.as_ref().is_some_and(|it| it.metadata().is_ok_and(|it| it.is_file())) {
            let mark = self.drain();
            while !self.has_delivered(mark) {
                thread::sleep(Duration::from_micros(100));
            }
        }
        self.flow.state().failure.filter(|error| !matches!(error, Errno::EPIPE | Errno::ECONNRESET))
    }

    pub fn has_seen_spill(&self) -> bool {
        self.flow.state().filter.has_spilled()
    }

    /// Lets the pump end when its last writer has gone, which a background child may put off.
    pub fn release(self) -> JoinHandle<()> {
        self.thread
    }
}

impl Flow {
    fn state(&self) -> MutexGuard<'_, Buffers> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn run(&self, woken: UnixStream) {
        let mut destination = self.destination.as_ref();
        let mut woken = Some(woken);
        let mut bytes = Vec::new();
        let mut gatherer = Gatherer::new(self.state().chunk, Instant::now());
        loop {
            let mut state = self.state();
            state.delivered += bytes.len() as u64;
            gatherer.count(bytes.len());
            bytes.clear();
            let has_read = state.backlog.is_empty() && state.read(&self.source) > 0;
            std::mem::swap(&mut bytes, &mut state.backlog);
            state.writing_since = (!bytes.is_empty()).then(Instant::now);
            let source = state.source_is_open.then_some(&self.source);
            drop(state);
            if has_read || !bytes.is_empty() {
                // A reader that has gone costs only the output: Terraform must never get SIGPIPE.
                if let Some(Err(error)) = destination.map(|file| deliver(file, &bytes)) {
                    tracing::debug!(%error, "discarding the output from here on");
                    self.state().failure = Some(error);
                    destination = None;
                }
                continue;
            }
            let gathers = self.may_gather && woken.is_some() && gatherer.gathers(Instant::now());
            let (source, timeout) = if gathers { (None, Some(GATHER)) } else { (source, None) };
            let watched = woken.as_ref().map(AsFd::as_fd).into_iter().chain(source.map(AsFd::as_fd));
            let mut watched: Vec<_> = watched.map(|it| PollFd::new(it, PollFlags::POLLIN)).collect();
            if watched.is_empty() {
                return;
            }
            poll(&mut watched, timeout.map(|it| it.as_millis() as u8)).or_log("wait for output");
            if watched[0].any() == Some(true) {
                woken = woken.filter(|mut socket| socket.read(&mut [0; 64]).is_ok_and(|count| count > 0));
            }
        }
    }
}

impl Buffers {
    /// Reads once from the source into the backlog, and returns how much it got.
    fn read(&mut self, source: &File) -> usize {
        let start = self.backlog.len();
        self.backlog.reserve(CHUNK);
        // What was read before an error is kept. A terminal with no writer left gives EIO.
        let result = source.take(self.chunk as u64).read_to_end(&mut self.backlog);
        self.source_is_open =
            result.map_or_else(|error| error.kind() == ErrorKind::WouldBlock, |count| count == self.chunk);
        let count = self.backlog.len() - start;
        self.filter.clean(&mut self.backlog, start);
        if self.unseen.len() > self.most_unseen {
            self.unseen.drain(..self.unseen.len() - self.most_unseen / 4);
        }
        self.unseen.extend_from_slice(&self.backlog[start..]);
        if start > LONGEST_BACKLOG {
            self.backlog.truncate(start);
        }
        self.count_from(start);
        count
    }

    fn queue(&mut self, bytes: &[u8]) {
        self.backlog.extend_from_slice(bytes);
        self.count_from(self.backlog.len() - bytes.len());
    }

    fn count_from(&mut self, start: usize) {
        let added = &self.backlog[start..];
        self.queued += added.len() as u64;
        if !added.is_empty() {
            self.at_line_start = added.ends_with(b"\n") || added.ends_with(b"\n\x1b[0m");
        }
    }
}

/// `write_all`, also for a stream that someone has made non-blocking.
fn deliver(file: &File, mut bytes: &[u8]) -> nix::Result<()> {
    while !bytes.is_empty() {
        match nix::unistd::write(file, bytes) {
            Ok(count) => bytes = &bytes[count..],
            Err(Errno::EAGAIN | Errno::EINTR) => {
                poll(&mut [PollFd::new(file.as_fd(), PollFlags::POLLOUT)], PollTimeout::NONE)
                    .or_log("wait for a reader");
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
