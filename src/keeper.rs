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

use crate::launch::Launch;
use crate::os::{Signals, program};
use crate::process::Identity;
use crate::protocol::{CommandStatus, Reply};
use crate::{os, protocol, supervisor};

/// How many supervisors may die before the keeper only drains the output.
const SUPERVISORS: u32 = 4;

struct Keeper {
    launch: Launch,
    command: Identity,
    exit_code: Option<u8>,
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
            Keeper { launch, command, exit_code: None, supervisor: None, supervisors_started: 0, slave }
                .run(&children);
        }
        Err(error) => {
            let (message, code) = program::cannot_run(&program, &error);
            let _ = std::fs::remove_dir_all(&launch.run.directory.0);
            let _ = protocol::send(&launch.client, &Reply::Say(message));
            let _ = protocol::send(&launch.client, &Reply::Exit(code));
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
            signal(Signal::SIGINT, SigHandler::SigDfl)?;
            Ok(SigSet::empty().thread_set_mask()?)
        });
    }
    let pid = command.spawn()?.id() as i32;
    drop(command);
    // From here on nothing may fail: the command is running.
    if let Ok(null) = File::options().read(true).write(true).open("/dev/null") {
        let _ = (unistd::dup2_stdin(&null), unistd::dup2_stdout(&null), unistd::dup2_stderr(&null));
    }
    for &descriptor in inherited {
        let _ = unistd::close(descriptor);
    }
    Ok((Identity::of(pid).unwrap_or(Identity { pid, started: 0 }), slave, children))
}

impl Keeper {
    fn run(mut self, children: &Signals) {
        self.replace_supervisor();
        while self.supervisor.is_some() || !self.launch.streams.relays.is_empty() || self.exit_code.is_none()
        {
            let sources = self.launch.streams.relays.iter().filter(|_| self.supervisor.is_none());
            let watched = sources.map(|relay| relay.source.as_fd()).chain([children.0.as_fd()]);
            let _ = poll(
                &mut watched.map(|it| PollFd::new(it, PollFlags::POLLIN)).collect::<Vec<_>>(),
                PollTimeout::NONE,
            );
            while children.take().is_some() {}
            self.reap();
            if self.supervisor.is_none() {
                self.launch.streams.relays.retain(|relay| discard(&relay.source));
            }
        }
    }

    fn reap(&mut self) {
        loop {
            let mut status = 0;
            // SAFETY: `status` outlives the call. nix cannot report a death by a real-time signal.
            let pid = unsafe { libc::waitpid(-1, &raw mut status, libc::WNOHANG | libc::WUNTRACED) };
            if pid <= 0 {
                return;
            }
            let is_supervisor =
                self.supervisor.as_ref().is_some_and(|(supervisor, _)| supervisor.as_raw() == pid);
            if libc::WIFSTOPPED(status) {
                // SIGSTOP is no job control: it is how the supervisor holds a wrapper.
                if pid == self.command.pid && libc::WSTOPSIG(status) != libc::SIGSTOP {
                    self.tell(&CommandStatus::Suspended);
                }
            } else if is_supervisor {
                self.supervisor = None;
                if status != 0 {
                    self.replace_supervisor();
                }
            } else if pid == self.command.pid && self.exit_code.is_none() {
                let code = if libc::WIFEXITED(status) {
                    libc::WEXITSTATUS(status)
                } else {
                    128 + libc::WTERMSIG(status)
                };
                self.exit_code = Some(code as u8);
                self.slave = None;
                self.launch.streams.release();
                (self.launch.user_logs, self.launch.report_stream) = <_>::default();
                self.report_exit();
            }
        }
    }

    fn tell(&self, status: &CommandStatus) {
        if let Some((_, link)) = &self.supervisor {
            let _ = protocol::send(link, status);
        }
    }

    fn report_exit(&self) {
        match (self.exit_code, &self.supervisor) {
            (Some(code), Some(_)) => self.tell(&CommandStatus::Exited(code)),
            (Some(code), None) => drop(protocol::send(&self.launch.client, &Reply::Exit(code))),
            (None, _) => {}
        }
    }

    fn replace_supervisor(&mut self) {
        self.supervisors_started += 1;
        self.supervisor = self.fork_supervisor();
        if self.supervisor.is_none() {
            let message = "tfwatch: cannot see: the supervisor has died; the run goes on, without its output";
            let _ = protocol::send(&self.launch.client, &Reply::Say(message.into()));
        }
        self.report_exit();
    }

    fn fork_supervisor(&mut self) -> Option<(Pid, UnixStream)> {
        let (ours, theirs) = UnixStream::pair().ok().filter(|_| self.supervisors_started <= SUPERVISORS)?;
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

/// Reads and drops what a source holds, and tells whether it is still open.
fn discard(mut source: &File) -> bool {
    source
        .read(&mut [0; 1 << 16])
        .map_or_else(|error| error.kind() == io::ErrorKind::WouldBlock, |count| count > 0)
}
