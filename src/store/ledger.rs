//! The ledger: what a run's supervisors and shims have to agree on, and the only code that can
//! signal a Terraform. It writes a process down before interrupting it and refuses one that is
//! written down, so none gets two, whichever process asks.
//!
//! Writers only append, and then read the file back. Where two race, the first entry wins.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use jiff::Timestamp;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, tcgetpgrp};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::files::open_private;
use super::run_directory::RunDirectory;
use crate::failure::OrLog;
use crate::process::Identity;
use crate::record::{Interrupt, Reason};
use crate::stop::leftovers::SweepStep;
use crate::stop::{NonTerraform, WrapperGroup};
use crate::{os, protocol};

/// Something that has happened in a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum RunFact {
    /// This process sees the run through from now on.
    Supervised {
        by: Identity,
        command: Identity,
    },
    /// A stop has begun, so no Terraform may start. One that cuts the clean-up is a further stop.
    Stopping(Reason),
    /// Every Terraform has gone. Clean-up may start new ones; these Terragrunts and shims may not.
    Reopened {
        terragrunts: Vec<Identity>,
        shims: Vec<Identity>,
    },
    /// The wrappers have had the stop's signal.
    Told,
    /// The shim of this process was signalled or killed.
    Asked {
        child: Identity,
        is_sigterm: bool,
    },
    /// A signal reached processes around this one that nobody would pick by id.
    Broadcast(Identity),
    /// The child of a shim did not exit by itself.
    DiedOfSignal(Identity),
    /// `tfwatch extend`; `None` is for ever.
    Extended(Option<std::time::Duration>),
    /// Why a supervisor died.
    Crashed(String),
    Ended,
}

#[derive(Debug, Serialize, Deserialize)]
enum LedgerEntry {
    Fact(RunFact),
    Interrupted { process: Option<Identity>, interrupt: Interrupt, writer: u32 },
}

pub struct Ledger {
    file: File,
    read_to: u64,
    facts: Vec<RunFact>,
    interrupts: Vec<Interrupt>,
    /// Each interrupted process, and the id of the one that wrote it down first.
    writers: FxHashMap<Identity, u32>,
}

impl Ledger {
    pub fn create(run: &RunDirectory) -> io::Result<File> {
        open_private(&run.ledger()).inspect(|file| os::reserve(file, 64 << 10))
    }

    pub fn of(run: &RunDirectory) -> io::Result<Self> {
        File::options().read(true).append(true).open(run.ledger()).map(Self::open)
    }

    pub fn open(file: File) -> Self {
        let mut ledger = Self {
            file,
            read_to: 0,
            facts: Vec::new(),
            interrupts: Vec::new(),
            writers: FxHashMap::default(),
        };
        ledger.refresh();
        ledger
    }

    /// Reads what other processes have written.
    pub fn refresh(&mut self) {
        let length = self.file.metadata().map_or(0, |file| file.len());
        let mut bytes = vec![0; length.saturating_sub(self.read_to) as usize];
        self.file.read_exact_at(&mut bytes, self.read_to).or_log("read the ledger");
        for line in bytes.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n")) {
            self.read_to += line.len() as u64;
            if let Ok(entry) = serde_json::from_slice(line) {
                self.take_in(entry);
            }
        }
    }

    pub fn note(&mut self, fact: RunFact) {
        self.add(LedgerEntry::Fact(fact));
    }

    pub fn facts(&self) -> &[RunFact] {
        &self.facts
    }

    /// The reason of each stop so far.
    pub fn stops(&self) -> impl Iterator<Item = Reason> {
        self.facts
            .iter()
            .filter_map(|fact| if let RunFact::Stopping(reason) = fact { Some(*reason) } else { None })
    }

    /// How many stops the wrappers have been told of.
    pub fn times_told(&self) -> usize {
        self.facts.iter().filter(|fact| **fact == RunFact::Told).count()
    }

    pub fn times_reopened(&self) -> usize {
        self.facts.iter().filter(|fact| matches!(fact, RunFact::Reopened { .. })).count()
    }

    /// Whether this shim was already there when its script was told of a stop, and so is no part of the
    /// clean-up. It may have been too young to know of the stop, and the reader of its output is dead.
    pub fn is_stopped_shim(&self, pid: i32) -> bool {
        let is_it = |shim: &Identity| shim.pid == pid && shim.is_alive();
        self.facts
            .iter()
            .any(|fact| matches!(fact, RunFact::Reopened { shims, .. } if shims.iter().any(is_it)))
    }

    /// Whether a Terraform with this parent comes from a Terragrunt that has been told of a stop. That
    /// may have exited just after starting it, and left it to the `keeper`.
    pub fn is_stopped_terragrunt(&self, parent: i32, keeper: Option<i32>) -> bool {
        let is_it = |terragrunt: &Identity| {
            if terragrunt.is_alive() { terragrunt.pid == parent } else { keeper == Some(parent) }
        };
        self.facts.iter().any(
            |fact| matches!(fact, RunFact::Reopened { terragrunts, .. } if terragrunts.iter().any(is_it)),
        )
    }

    pub fn command(&self) -> Option<Identity> {
        self.facts.iter().find_map(|fact| {
            if let RunFact::Supervised { command, .. } = fact { Some(*command) } else { None }
        })
    }

    pub fn is_supervised(&self) -> bool {
        let latest = self.facts.iter().rev().find_map(|fact| match fact {
            RunFact::Supervised { by, .. } => Some(by.is_alive()),
            RunFact::Ended => Some(false),
            _ => None,
        });
        latest == Some(true)
    }

    pub fn has(&self, process: Identity) -> bool {
        self.writers.contains_key(&process)
    }

    pub fn interrupts(&self) -> &[Interrupt] {
        &self.interrupts
    }

    /// Sends a Terraform its one interrupt, unless it has had it, and tells whether it did. One that
    /// ignores SIGINT, as a script's background job does while it starts, gets SIGTERM in its place.
    pub fn interrupt(&mut self, terraform: Identity, reason: Reason) -> bool {
        let is_first = terraform.is_alive() && terraform.may_be_signalled() && self.count(terraform, reason);
        if is_first {
            let signal = if terraform.ignores(Signal::SIGINT) { Signal::SIGTERM } else { Signal::SIGINT };
            send(terraform, signal, "the one interrupt");
            send(terraform, Signal::SIGCONT, "in case it is stopped");
        }
        is_first
    }

    /// Where processes cannot be listed, the command's whole group gets the one interrupt.
    pub fn interrupt_group(&mut self, command: Identity, reason: Reason) {
        if command.may_be_signalled() && self.count(command, reason) {
            send_to_group(command.pid, stop_signal(reason), "the one interrupt");
            send_to_group(command.pid, Signal::SIGCONT, "in case it is stopped");
        }
    }

    pub fn kill(&self, terraform: Identity) {
        send(terraform, Signal::SIGKILL, "the plan's last step");
    }

    /// Kills a group that [`Self::interrupt_group`] has interrupted.
    pub fn kill_group(&self, command: Identity) {
        if self.has(command) {
            send_to_group(command.pid, Signal::SIGKILL, "forced");
        }
    }

    /// Writes down an interrupt without sending it, and tells whether it is the process's first.
    pub fn count(&mut self, process: Identity, reason: Reason) -> bool {
        if self.has(process) {
            return false;
        }
        self.add_interrupt(Some(process), reason);
        self.writers.get(&process) == Some(&std::process::id())
    }

    /// Writes down the interrupt of a Terraform that had gone by the time its answer was read.
    pub fn count_departed(&mut self) {
        self.add_interrupt(None, Reason::External);
    }

    fn add_interrupt(&mut self, process: Option<Identity>, reason: Reason) {
        let interrupt = Interrupt { pid: process.map(|it| it.pid), at: Timestamp::now(), reason };
        self.add(LedgerEntry::Interrupted { process, interrupt, writer: std::process::id() });
    }

    fn add(&mut self, entry: LedgerEntry) {
        // The first newline ends any line that a full disk has cut short.
        let line = [b"\n".to_vec(), protocol::encode(&entry)].concat();
        let is_written = self.file.write_all(&line).or_log("write the ledger").is_some();
        self.refresh();
        if !is_written {
            self.take_in(entry);
        }
    }

    fn take_in(&mut self, entry: LedgerEntry) {
        match entry {
            LedgerEntry::Fact(fact) => self.facts.push(fact),
            LedgerEntry::Interrupted { process: Some(process), .. } if self.has(process) => {}
            LedgerEntry::Interrupted { process, interrupt, writer } => {
                self.writers.extend(process.map(|process| (process, writer)));
                self.interrupts.push(interrupt);
            }
        }
    }
}

/// The signal that tells wrappers of a stop. They ignore SIGHUP, as Terraform has to.
pub fn stop_signal(reason: Reason) -> Signal {
    match reason {
        Reason::Stall | Reason::Timeout | Reason::Sigint | Reason::Stop | Reason::External => Signal::SIGINT,
        Reason::Sigterm | Reason::Hangup | Reason::Killed => Signal::SIGTERM,
    }
}

pub fn signal(process: NonTerraform, signal: Signal, why: &str) {
    send(process.id(), signal, why);
}

/// Signals a process that cut work has left running.
pub fn sweep(process: NonTerraform, step: SweepStep) {
    let signal = match step {
        SweepStep::Interrupt => Signal::SIGINT,
        SweepStep::Terminate => Signal::SIGTERM,
        SweepStep::Kill => Signal::SIGKILL,
    };
    send(process.id(), signal, "cut work left it running");
    send(process.id(), Signal::SIGCONT, "in case it is stopped");
}

/// SIGINT for a group, through the terminal where it is in the foreground there.
pub fn interrupt_wrappers(group: WrapperGroup, terminal: Option<&File>, why: &str) {
    match terminal.filter(|master| tcgetpgrp(master) == Ok(Pid::from_raw(group.id()))) {
        Some(master) => {
            tracing::debug!(group = group.id(), why, "SIGINT through the terminal");
            os::interrupt_foreground(master).or_log("signal through the terminal");
        }
        None => send_to_group(group.id(), Signal::SIGINT, why),
    }
}

/// The signals of job control, which can neither interrupt nor end a Terraform.
#[derive(Clone, Copy, Debug)]
pub enum JobControl {
    Suspend,
    /// Like `Suspend`, but it cannot be caught.
    Hold,
    WaitForTerminal,
    Continue,
    Resize,
}

pub fn control_job(group: i32, control: JobControl) {
    let signal = match control {
        JobControl::Suspend => Signal::SIGTSTP,
        JobControl::Hold => Signal::SIGSTOP,
        JobControl::WaitForTerminal => Signal::SIGTTIN,
        JobControl::Continue => Signal::SIGCONT,
        JobControl::Resize => Signal::SIGWINCH,
    };
    send_to_group(group, signal, "job control");
}

fn send(process: Identity, signal: Signal, why: &str) {
    if process.is_alive() {
        tracing::debug!(pid = process.pid, %signal, why, "signalling a process");
        kill(Pid::from_raw(process.pid), signal).or_log("signal a process");
    }
}

fn send_to_group(group: i32, signal: Signal, why: &str) {
    tracing::debug!(group, %signal, why, "signalling a process group");
    killpg(Pid::from_raw(group), signal).or_log("signal a process group");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_is_counted_once_across_supervisors() {
        let file = tempfile::tempfile().unwrap();
        let process = Identity { pid: 7, started: 100 };
        let mut first = Ledger::open(file.try_clone().unwrap());
        first.note(RunFact::Stopping(Reason::Stall));
        assert!(first.count(process, Reason::Stall));
        let mut second = Ledger::open(file);
        assert_eq!(second.stops().collect::<Vec<_>>(), [Reason::Stall]);
        assert!(!second.count(process, Reason::Killed));
        assert!(
            second.count(Identity { started: 101, ..process }, Reason::Killed),
            "a reused pid is another process"
        );
    }

    #[test]
    fn of_two_writers_that_race_the_first_wins() {
        let file = tempfile::tempfile().unwrap();
        let process = Identity { pid: 7, started: 100 };
        let mut ledger = Ledger::open(file.try_clone().unwrap());
        let interrupt = Interrupt { pid: Some(7), at: Timestamp::now(), reason: Reason::External };
        protocol::send(&file, &LedgerEntry::Interrupted { process: Some(process), interrupt, writer: 0 })
            .unwrap();
        (&file).write_all(b"{\"a line that was cut").unwrap();
        assert!(!ledger.count(process, Reason::Stall));
        ledger.note(RunFact::Told);
        assert_eq!((ledger.interrupts().len(), ledger.times_told()), (1, 1));
    }

    #[test]
    fn a_reused_pid_is_never_signalled() {
        let mut child = std::process::Command::new("sleep").arg("60").spawn().unwrap();
        let now = Identity::of(child.id() as i32).unwrap();
        let mut ledger = Ledger::open(tempfile::tempfile().unwrap());
        assert!(!ledger.interrupt(Identity { started: now.started - 1, ..now }, Reason::Stop));
        child.kill().unwrap();
        assert_eq!(std::os::unix::process::ExitStatusExt::signal(&child.wait().unwrap()), Some(9));
        assert_eq!(ledger.interrupts(), []);
    }
}
