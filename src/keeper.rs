//! The keeper: the command's parent and its session's leader. It does as little as it can, because
//! while it lives Terraform's terminal stays open and its pipes keep a reader, whatever else dies.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::fcntl::OFlag;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::unistd::{self, ForkResult, Pid, fork};

use crate::failure::OrLog;
use crate::launch::Launch;
use crate::os::Signals;
use crate::os::program::{self, ChildChange, Termination};
use crate::process::Identity;
use crate::protocol::{CommandStatus, Reply};
use crate::store::ledger::{self, JobControl};
use crate::tf_log::copy::Destinations;
use crate::{os, protocol, supervisor};

/// How many supervisors may die before the keeper only drains the output.
const SUPERVISORS: u32 = 4;

struct Keeper {
    launch: Launch,
    command: Identity,
    termination: Option<Termination>,
    supervisor: Option<(Pid, UnixStream)>,
    supervisors_started: u32,
    /// Keeps the terminal from reading as closed while the command has no stream on it.
    slave: Option<File>,
}

pub fn detach_and_run(mut launch: Launch, command: Command, inherited: &[RawFd]) -> ! {
    // SAFETY: this process has one thread.
    if matches!(unsafe { fork() }, Ok(ForkResult::Parent { .. })) {
        std::process::exit(0);
    }
    let program = command.get_program().to_owned();
    match start(&mut launch, command, inherited) {
        Ok((command, slave, children)) => {
            Keeper { launch, command, termination: None, supervisor: None, supervisors_started: 0, slave }
                .run(&children);
        }
        Err(error) => {
            let (message, code) = program::cannot_run(&program, &error);
            std::fs::remove_dir_all(&launch.run.directory.0).or_log("remove the run's directory");
            reply(&launch, &Reply::Say(message));
            reply(&launch, &Reply::Exit(code));
        }
    }
    std::process::exit(0)
}

fn start(
    launch: &mut Launch,
    mut command: Command,
    inherited: &[RawFd],
) -> io::Result<(Identity, Option<File>, Signals)> {
    unistd::setsid()?;
    os::name_process(c"tfw-keeper");
    os::adopt_orphans();
    SigSet::all().thread_block()?;
    // SAFETY: sets no handler. An inherited SIG_IGN would discard the command's exit status.
    unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
    let children = Signals::catch(&[Signal::SIGCHLD])?;
    let slave = launch.streams.pty.as_ref().map(|pty| pty.open_slave(OFlag::empty())).transpose()?;
    let terminal = slave.as_ref().map(AsRawFd::as_raw_fd);
    // SAFETY: TIOCSCTTY takes an integer.
    if terminal.is_some_and(|terminal| unsafe { libc::ioctl(terminal, libc::TIOCSCTTY, 0) } != 0) {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the closure makes only async-signal-safe calls, and sets no handler.
    unsafe {
        command.process_group(0).pre_exec(move || {
            if let Some(terminal) = terminal {
                libc::tcsetpgrp(terminal, libc::getpid());
            }
            // A hangup would kill Terraform with its state unsaved and its lock held.
            signal(Signal::SIGHUP, SigHandler::SigIgn)?;
            // A shell ignores these for a background job or a `$( )`. The command has a terminal of its own.
            for default in [Signal::SIGINT, Signal::SIGTTIN, Signal::SIGTTOU] {
                signal(default, SigHandler::SigDfl)?;
            }
            Ok(SigSet::empty().thread_set_mask()?)
        });
    }
    let pid = command.spawn()?.id() as i32;
    drop(command);
    // From here on nothing may fail: the command is running.
    if let Ok(null) = File::options().read(true).write(true).open("/dev/null") {
        let replaced =
            unistd::dup2_stdin(&null).and(unistd::dup2_stdout(&null)).and(unistd::dup2_stderr(&null));
        replaced.or_log("let go of the standard streams");
    }
    for &descriptor in inherited {
        unistd::close(descriptor).or_log("close an inherited descriptor");
    }
    Ok((Identity::of(pid).unwrap_or(Identity { pid, started: 0 }), slave, children))
}

impl Keeper {
    fn run(mut self, children: &Signals) {
        self.replace_supervisor();
        while self.supervisor.is_some()
            || !self.launch.streams.relays.is_empty()
            || self.termination.is_none()
        {
            let sources = self.launch.streams.relays.iter().filter(|_| self.supervisor.is_none());
            let watched = sources.map(|relay| relay.source.as_fd()).chain([children.0.as_fd()]);
            let mut watched: Vec<_> = watched.map(|it| PollFd::new(it, PollFlags::POLLIN)).collect();
            poll(&mut watched, PollTimeout::NONE).or_log("wait for the command");
            while children.take().is_some() {}
            self.reap();
            if self.supervisor.is_none() {
                self.launch.streams.relays.retain(|relay| discard(&relay.source));
            }
        }
        // When a session's leader exits, its terminal's foreground group gets SIGHUP. That would kill the
        // script's daemons below a wrapper that stops ignoring the signal, as `timeout` and Node do.
        if let Some(pty) = &self.launch.streams.pty {
            unistd::tcsetpgrp(&pty.master, unistd::getpgrp()).or_log("take the terminal back");
        }
    }

    fn reap(&mut self) {
        while let Some((pid, change)) = program::next_change(-1) {
            let is_supervisor =
                self.supervisor.as_ref().is_some_and(|(supervisor, _)| supervisor.as_raw() == pid);
            let is_command = pid == self.command.pid && self.termination.is_none();
            match change {
                ChildChange::Stopped(Signal::SIGTTIN | Signal::SIGTTOU) if is_command => {
                    self.return_terminal()
                }
                // SIGSTOP is no job control: it is how the supervisor holds a wrapper.
                ChildChange::Stopped(Signal::SIGTSTP) if is_command => self.tell(&CommandStatus::Suspended),
                ChildChange::Ended(termination) if is_supervisor => {
                    self.supervisor = None;
                    if termination != Termination::Code(0) {
                        self.replace_supervisor();
                    }
                }
                ChildChange::Ended(termination) if is_command => {
                    self.termination = Some(termination);
                    self.slave = None;
                    self.launch.streams.release();
                    self.launch.user_logs = Destinations::default();
                    self.launch.report_stream = None;
                    self.report_exit();
                }
                ChildChange::Stopped(_) | ChildChange::Ended(_) => {}
            }
        }
    }

    /// The command wants the terminal, which a shim has lent to its Terraform and may have been killed since.
    fn return_terminal(&self) {
        if let Some(terminal) = &self.slave {
            unistd::tcsetpgrp(terminal, Pid::from_raw(self.command.pid)).or_log("return the terminal");
            ledger::control_job(self.command.pid, JobControl::Continue);
        }
    }

    fn tell(&self, status: &CommandStatus) {
        if let Some((_, link)) = &self.supervisor {
            protocol::send(link, status).or_log("tell the supervisor");
        }
    }

    fn report_exit(&self) {
        match (self.termination, &self.supervisor) {
            (Some(termination), Some(_)) => self.tell(&CommandStatus::Ended(termination)),
            (Some(termination), None) => reply(&self.launch, &Reply::Exit(termination.exit_code())),
            (None, _) => {}
        }
    }

    fn replace_supervisor(&mut self) {
        self.supervisors_started += 1;
        self.supervisor = self.fork_supervisor();
        if self.supervisor.is_none() {
            let message = "tfwatch: cannot see: the supervisor has died; the run goes on, without its output";
            reply(&self.launch, &Reply::Say(message.into()));
        }
        self.report_exit();
    }

    fn fork_supervisor(&mut self) -> Option<(Pid, UnixStream)> {
        if self.supervisors_started > SUPERVISORS {
            return None;
        }
        let (ours, theirs) = UnixStream::pair().or_log("link to the supervisor")?;
        // SAFETY: this process has one thread.
        match unsafe { fork() }.ok()? {
            ForkResult::Parent { child } => Some((child, ours)),
            ForkResult::Child => {
                drop((ours, self.slave.take()));
                supervisor::run(&mut self.launch, self.command, theirs, self.supervisors_started > 1)
            }
        }
    }
}

fn reply(launch: &Launch, reply: &Reply) {
    protocol::send(&launch.client, reply).or_log("answer the client");
}

/// Reads and drops what a source holds, and tells whether it is still open.
fn discard(mut source: &File) -> bool {
    source
        .read(&mut [0; 1 << 16])
        .map_or_else(|error| error.kind() == io::ErrorKind::WouldBlock, |count| count > 0)
}
