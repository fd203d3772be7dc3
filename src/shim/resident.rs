//! The shim as Terraform's parent. Terraform runs in a process group of its own, so a wrapper's
//! signal, sent to its child or to its whole group, lands here and goes through the ledger.
//!
//! Beside Terraform runs a witness: a sleeping copy of the shim that nobody has a reason to signal.
//! If it is signalled all the same, so was every process, Terraform included. It also reports a
//! shim that was killed.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::Signal::{
    SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU, SIGWINCH,
};
use nix::sys::signal::{SigHandler, SigSet, signal};
use nix::unistd::{ForkResult, Pid, fork, getpid, getppid, getsid, setpgid};

use super::spare_reader::SpareReader;
use super::terminal::SharedTerminal;
use crate::failure::OrLog;
use crate::identify::{SHIM_NAME, WITNESS_NAME};
use crate::os::program::Termination;
use crate::os::program::{self, ChildChange};
use crate::os::{self, Signals};
use crate::process::Identity;
use crate::record::Reason;
use crate::store::ledger::{self, Ledger, RunFact};

/// How often a shim that waits for the supervisor reads the ledger, in milliseconds.
const LOOK_EVERY: u8 = 25;

/// The keeper replaces a dead supervisor within this long.
const TO_REPLACE: Duration = Duration::from_secs(2);

struct Resident {
    ledger: Ledger,
    signals: Signals,
    parent: Pid,
    supervised_at: Instant,
}

/// Runs the command to its end, and ends as it did.
pub fn run(mut command: Command, mut ledger: Ledger) -> u8 {
    let given_mask = SigSet::thread_get_mask().unwrap_or_else(|_| SigSet::empty());
    let caught = [SIGINT, SIGTERM, SIGCHLD, SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU, SIGWINCH];
    let Some(signals) = Signals::catch(&caught).or_log("catch signals") else {
        given_mask.thread_set_mask().or_log("unblock signals");
        return program::exec(command);
    };
    os::name_process(SHIM_NAME);
    // SAFETY: sets no handler. An inherited SIG_IGN would discard Terraform's exit status.
    unsafe { signal(SIGCHLD, SigHandler::SigDfl) }.or_log("reset SIGCHLD");
    ledger.refresh();
    let mut resident = Resident { ledger, signals, parent: getppid(), supervised_at: Instant::now() };

    let mut stops_over = resident.ledger.times_reopened();
    if resident.ledger.is_stopped_terragrunt(resident.parent.as_raw(), getsid(None).ok().map(Pid::as_raw))
        || resident.ledger.is_stopped_shim(getpid().as_raw())
    {
        stops_over -= 1;
    }
    if resident.is_stopping(stops_over) {
        writeln!(io::stderr(), "tfwatch: not starting Terraform: the run is stopping")
            .or_log("write to stderr");
        return resident.end_with_stop(stops_over);
    }
    // SAFETY: the closure makes only async-signal-safe calls, and sets no handler.
    unsafe {
        command.process_group(0).pre_exec(move || {
            // Where these are ignored, a read from the background fails rather than asking for the terminal.
            signal(SIGTTIN, SigHandler::SigDfl)?;
            signal(SIGTTOU, SigHandler::SigDfl)?;
            // The keeper had this ignored, but a wrapper such as `timeout` or Node undoes that.
            signal(SIGHUP, SigHandler::SigIgn)?;
            Ok(given_mask.thread_set_mask()?)
        });
    }
    let pid = match command.spawn() {
        Ok(child) => child.id() as i32,
        Err(error) => return program::report_failure(command.get_program(), &error),
    };
    let child = Identity::of(pid).unwrap_or(Identity { pid, started: 0 });
    let termination = resident.wait_for(child, stops_over);
    if matches!(termination, Termination::Signal(_)) {
        resident.ledger.note(RunFact::DiedOfSignal(child));
    }
    resident.ledger.refresh();
    if resident.is_stopping(stops_over) && !resident.is_the_command() {
        return resident.end_with_stop(stops_over);
    }
    program::end_as(termination)
}

impl Resident {
    fn is_stopping(&self, stops_over: usize) -> bool {
        self.ledger.stops().count() > stops_over
    }

    fn is_the_command(&self) -> bool {
        self.ledger.command().is_some_and(|command| command.pid == getpid().as_raw())
    }

    fn wait_for(&mut self, child: Identity, stops_over: usize) -> Termination {
        let mut terminal = SharedTerminal::new(Pid::from_raw(child.pid));
        let witness = self.start_witness(child, &mut terminal);
        // A stop that began just now may have looked for Terraforms before this one was there.
        self.ledger.refresh();
        let mut has_asked = self.is_stopping(stops_over);
        if has_asked {
            self.ask(child, false);
        }
        let mut spare_reader = SpareReader::default();
        loop {
            if has_asked {
                spare_reader.drain();
            }
            let is_waiting = has_asked && !self.ledger.has(child);
            if !self.sleep(has_asked || terminal.is_repeating()) {
                terminal.repeat();
            }
            while let Some(received) = self.signals.take() {
                match received.signal {
                    SIGINT | SIGTERM if has_asked => {}
                    SIGINT | SIGTERM => {
                        has_asked = true;
                        self.ask(child, received.signal == SIGTERM);
                    }
                    SIGCHLD => {}
                    other => terminal.on_signal(other),
                }
            }
            match program::next_change(child.pid) {
                Some((_, ChildChange::Stopped(signal))) => terminal.on_terraform_stopped(signal),
                Some((_, ChildChange::Ended(termination))) => {
                    terminal.give_back();
                    dismiss(witness);
                    return termination;
                }
                None if is_waiting => self.interrupt_if_unsupervised(child),
                None => {}
            }
        }
    }

    /// The supervisor sends the interrupt, since it knows whether Terraform has had one.
    fn ask(&mut self, child: Identity, is_sigterm: bool) {
        self.supervised_at = Instant::now();
        self.ledger.note(RunFact::Asked { child, is_sigterm });
    }

    fn interrupt_if_unsupervised(&mut self, child: Identity) {
        if !self.is_supervised() && !self.ledger.facts().contains(&RunFact::Broadcast(child)) {
            self.ledger.interrupt(child, Reason::External);
        }
    }

    /// Waits until the wrappers have been told, and then dies of their signal. That is how a shell
    /// learns to abandon its script and run its traps.
    fn end_with_stop(&mut self, stops_over: usize) -> u8 {
        self.supervised_at = Instant::now();
        // A shim that has lost its parent holds nothing back, but may hold a pipe that an outer Terraform reads.
        while self.is_supervised() && self.ledger.times_told() <= stops_over && getppid() == self.parent {
            self.sleep(true);
            while self.signals.take().is_some() {}
        }
        let reason = self.ledger.stops().nth(stops_over).unwrap_or(Reason::Stop);
        program::end_as(Termination::Signal(ledger::stop_signal(reason) as i32))
    }

    /// Reads the ledger again, and tells whether a supervisor runs or may yet be replaced.
    fn is_supervised(&mut self) -> bool {
        self.ledger.refresh();
        if self.ledger.is_supervised() {
            self.supervised_at = Instant::now();
        }
        !self.ledger.facts().contains(&RunFact::Ended) && self.supervised_at.elapsed() < TO_REPLACE
    }

    /// Tells whether a signal has come.
    fn sleep(&self, briefly: bool) -> bool {
        let timeout = if briefly { PollTimeout::from(LOOK_EVERY) } else { PollTimeout::NONE };
        poll(&mut [PollFd::new(self.signals.0.as_fd(), PollFlags::POLLIN)], timeout) != Ok(0)
    }

    fn start_witness(&mut self, child: Identity, terminal: &mut SharedTerminal) -> Option<Pid> {
        let shim = getpid();
        // SAFETY: this process has one thread.
        match unsafe { fork() }.or_log("start the witness")? {
            ForkResult::Parent { child: witness } => {
                setpgid(witness, Pid::from_raw(child.pid)).or_log("move the witness to Terraform's group");
                Some(witness)
            }
            ForkResult::Child => self.witness(shim, child, terminal),
        }
    }

    fn witness(&mut self, shim: Pid, child: Identity, terminal: &mut SharedTerminal) -> ! {
        os::name_process(WITNESS_NAME);
        os::signal_when_orphaned(SIGCHLD);
        let mut has_reported = false;
        while getppid() == shim {
            self.sleep(false);
            while let Some(received) = self.signals.take() {
                if matches!(received.signal, SIGINT | SIGTERM) && !std::mem::replace(&mut has_reported, true)
                {
                    self.ledger.note(RunFact::Broadcast(child));
                }
            }
        }
        self.ask(child, true);
        let mut spare_reader = SpareReader::default();
        while child.is_alive() {
            spare_reader.drain();
            self.interrupt_if_unsupervised(child);
            // Stopped at a prompt's read, Terraform could not answer its interrupt and unlock.
            if child.is_stopped() {
                terminal.lend();
            }
            std::thread::sleep(Duration::from_millis(LOOK_EVERY.into()));
        }
        terminal.give_back();
        std::process::exit(0)
    }
}

fn dismiss(witness: Option<Pid>) {
    if let Some(witness) = witness {
        nix::sys::signal::kill(witness, nix::sys::signal::SIGKILL).or_log("end the witness");
        nix::sys::wait::waitpid(witness, None).or_log("reap the witness");
    }
}
