//! The thin client of a run: the foreground `tfwatch`, `tfwatch attach`, or a service's main
//! process. It passes on keys and signals, and exits with the code that the supervisor gives it.

pub mod remote;
mod terminal;

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal, killpg};
use nix::unistd::getpgrp;
use sd_notify::NotifyState;

use crate::failure::OrLog;
use crate::os::{Received, Signals};
use crate::process::Identity;
use crate::protocol::{Key, Reply, Request};
use crate::record::Reason;
use crate::{OWN_ERROR, protocol};

pub use terminal::Terminal;

/// Ctrl-].
const DETACH: u8 = 0x1d;

/// In a pipeline, a line that no pager has taken for this long is the command's.
const UNCLAIMED: Duration = Duration::from_millis(400);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Seat {
    Foreground,
    Attached,
    Service,
}

pub struct Client {
    seat: Seat,
    link: UnixStream,
    unparsed: Vec<u8>,
    signals: Signals,
    terminal: Option<Terminal>,
    /// The keys are the command's whether or not it is reading.
    owns_keys: bool,
    command_reads: bool,
    unclaimed_since: Option<Instant>,
    /// An attached client passes on stdin where that is no terminal.
    piped_input: Option<io::Stdin>,
}

pub fn catch_signals() -> io::Result<Signals> {
    use Signal::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU, SIGWINCH};
    let mut caught = vec![SIGINT, SIGTERM, SIGQUIT, SIGTSTP, SIGTTIN, SIGTTOU, SIGWINCH];
    // Below nohup a hangup means nothing.
    if !Identity::of(std::process::id() as i32).is_some_and(|own| own.ignores(SIGHUP)) {
        caught.push(SIGHUP);
    }
    Signals::catch(&caught)
}

impl Client {
    pub fn new(seat: Seat, link: UnixStream, terminal: Option<Terminal>, signals: Signals) -> Self {
        let owns_keys = seat == Seat::Attached || terminal.as_ref().is_some_and(|it| it.is_ours_alone);
        let piped_input = (seat == Seat::Attached && terminal.is_none()).then(io::stdin);
        let unparsed = Vec::new();
        Self {
            seat,
            link,
            unparsed,
            signals,
            terminal,
            owns_keys,
            command_reads: false,
            unclaimed_since: None,
            piped_input,
        }
    }

    pub fn run(mut self) -> u8 {
        if self.seat == Seat::Attached {
            self.send_size();
        }
        loop {
            if let Err(code) = self.turn() {
                return code;
            }
        }
    }

    /// One wait and what follows from it. The error is the exit code.
    fn turn(&mut self) -> Result<(), u8> {
        let listens = self.settle_terminal();
        let keys = self.terminal.as_ref().filter(|_| listens).map(|terminal| terminal.file.as_fd());
        let input = keys.or(self.piped_input.as_ref().map(AsFd::as_fd));
        let watched = [self.link.as_fd(), self.signals.0.as_fd()].into_iter().chain(input);
        let mut watched: Vec<_> = watched.map(|it| PollFd::new(it, PollFlags::POLLIN)).collect();
        // `fg` sends no signal to a job that is running, so the terminal has to be looked at.
        let timeout =
            if self.terminal.is_some() && !listens { PollTimeout::from(100_u8) } else { PollTimeout::NONE };
        poll(&mut watched, timeout).or_log("wait for the supervisor");
        let [has_reply, has_input] =
            [0, 2].map(|index| watched.get(index).and_then(PollFd::any) == Some(true));
        while let Some(received) = self.signals.take() {
            self.on_signal(&received)?;
        }
        if has_input {
            self.pass_input()?;
        }
        if has_reply { self.read_replies() } else { Ok(()) }
    }

    /// Makes the terminal raw or cooked as things now stand, and tells whether to read it.
    fn settle_terminal(&mut self) -> bool {
        let Some(terminal) = &mut self.terminal else { return false };
        let is_foreground = terminal.is_foreground();
        if is_foreground && (self.owns_keys || self.command_reads) {
            terminal.make_raw();
            return true;
        }
        terminal.restore();
        if !is_foreground {
            if self.command_reads && !terminal.is_lost() {
                // As a background job that reads the terminal does.
                self.command_reads = false;
                killpg(getpgrp(), Signal::SIGTTIN).or_log("stop this job");
            }
            return false;
        }
        let has_keys =
            poll(&mut [PollFd::new(terminal.file.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(1);
        self.unclaimed_since = has_keys.then(|| self.unclaimed_since.unwrap_or_else(Instant::now));
        self.unclaimed_since.is_some_and(|since| since.elapsed() > UNCLAIMED)
    }

    fn pass_input(&mut self) -> Result<(), u8> {
        let mut keys = [0; 4096];
        let count = match (&self.terminal, &self.piped_input) {
            (Some(terminal), _) => terminal.read_keys(&mut keys),
            (None, Some(stdin)) => nix::unistd::read(stdin, &mut keys),
            (None, None) => return Ok(()),
        };
        let keys = &keys[..count.unwrap_or(0)];
        if self.seat == Seat::Attached && self.terminal.is_some() && keys.contains(&DETACH) {
            return Err(self.detach());
        }
        if !keys.is_empty() {
            self.send(&Request::Input(keys.to_vec()));
        } else if self.terminal.as_ref().is_some_and(Terminal::is_lost) {
            return self.lose_terminal(false);
        } else {
            self.piped_input = None;
        }
        Ok(())
    }

    fn on_signal(&mut self, received: &Received) -> Result<(), u8> {
        match received.signal {
            Signal::SIGINT if received.from_keyboard => self.send(&Request::Key(Key::Interrupt)),
            Signal::SIGQUIT if received.from_keyboard => self.send(&Request::Key(Key::Quit)),
            Signal::SIGWINCH => self.send_size(),
            Signal::SIGTSTP | Signal::SIGTTIN | Signal::SIGTTOU => self.suspend(received.signal),
            // Ending a watcher is no reason to end the run that it watches.
            signal if self.seat == Seat::Attached => return Err(128 + signal as u8),
            Signal::SIGHUP if self.has_lost_terminal() => self.lose_terminal(true)?,
            Signal::SIGHUP => self.send(&Request::Stop(Reason::Hangup)),
            Signal::SIGTERM => self.send(&Request::Stop(Reason::Sigterm)),
            _ => self.send(&Request::Stop(Reason::Sigint)),
        }
        Ok(())
    }

    /// A shell that is exiting sends its SIGHUP just before its session ends.
    fn has_lost_terminal(&self) -> bool {
        self.terminal.as_ref().is_some_and(|terminal| {
            terminal.is_lost() || {
                std::thread::sleep(Duration::from_millis(200));
                terminal.is_lost()
            }
        })
    }

    fn lose_terminal(&mut self, hangup: bool) -> Result<(), u8> {
        if self.seat == Seat::Attached {
            return Err(0);
        }
        (self.owns_keys, self.command_reads) = (false, false);
        self.send(&Request::TerminalLost { hangup });
        Ok(())
    }

    /// Stops this job, and the command with it, until the shell continues it.
    fn suspend(&mut self, signal: Signal) {
        let tell = |client: &Self, request| (client.seat == Seat::Foreground).then(|| client.send(&request));
        tell(self, Request::Suspend);
        if let Some(terminal) = &mut self.terminal {
            terminal.restore();
        }
        let stop = SigSet::from(signal);
        nix::sys::signal::raise(signal).and_then(|()| stop.thread_unblock()).or_log("stop this process");
        stop.thread_block().or_log("block the signal again");
        tell(self, Request::Resume);
        self.send_size();
    }

    fn detach(&mut self) -> u8 {
        self.terminal = None;
        say("\ntfwatch: detached; the run goes on");
        0
    }

    fn read_replies(&mut self) -> Result<(), u8> {
        let mut bytes = [0; 1 << 14];
        let count = (&self.link).read(&mut bytes).unwrap_or(0);
        if count == 0 {
            say("tfwatch: lost touch with the run's supervisor; see: tfwatch status");
            return Err(OWN_ERROR);
        }
        self.unparsed.extend_from_slice(&bytes[..count]);
        while let Some(end) = memchr::memchr(b'\n', &self.unparsed) {
            let reply = serde_json::from_slice(self.unparsed.drain(..=end).as_slice());
            match reply {
                Ok(Reply::Exit(code)) => return Err(code),
                Ok(Reply::Output(bytes)) => {
                    io::stdout()
                        .write_all(&bytes)
                        .and_then(|()| io::stdout().flush())
                        .or_log("write to stdout");
                }
                Ok(Reply::Say(text)) => say(text.trim_end()),
                Ok(Reply::Status(text)) => {
                    sd_notify::notify(&[NotifyState::Ready, NotifyState::Status(&text)])
                        .or_log("notify systemd");
                }
                Ok(Reply::Reading(reads)) => self.command_reads = reads,
                // The whole job, as if the key had been pressed.
                Ok(Reply::Suspend) => {
                    killpg(getpgrp(), Signal::SIGTSTP).or_log("stop this job");
                }
                Err(error) => tracing::debug!(%error, "cannot read a reply"),
            }
        }
        Ok(())
    }

    fn send_size(&self) {
        if let Some((rows, columns)) = self.terminal.as_ref().and_then(Terminal::size) {
            self.send(&Request::Resize { rows, columns });
        }
    }

    /// A dead link shows when it is read.
    fn send(&self, request: &Request) {
        protocol::send(&self.link, request).or_log("reach the supervisor");
    }
}

fn say(line: &str) {
    writeln!(io::stderr(), "{line}").or_log("write to stderr");
}
