//! Job control for a Terraform in a process group of its own. Only the terminal's foreground group
//! may read it, so the terminal goes to Terraform or back to the wrappers when either is refused.

use std::fs::File;

use nix::sys::signal::{SigSet, Signal, raise};
use nix::unistd::{Pid, getpgid, getpgrp, tcgetpgrp, tcsetpgrp};

use crate::failure::OrLog;
use crate::process::Identity;
use crate::store::ledger::{self, JobControl};

/// ssh and sudo catch SIGTTIN and then stop themselves, perhaps after the first SIGCONT. So a group
/// that is given the terminal is continued this many times more.
const REPEATS: u8 = 10;

pub struct SharedTerminal {
    wrappers: Pid,
    terraform: Pid,
    to_continue: Option<(Pid, u8)>,
}

impl SharedTerminal {
    pub fn new(terraform: Pid) -> Self {
        Self { wrappers: getpgrp(), terraform, to_continue: None }
    }

    /// The wrappers' group, and so this process, has had a signal of job control.
    pub fn on_signal(&mut self, signal: Signal) {
        match signal {
            Signal::SIGTTIN | Signal::SIGTTOU => self.give_back(),
            Signal::SIGTSTP => {
                ledger::control_job(self.terraform.as_raw(), JobControl::Suspend);
                self.stop_with_wrappers(signal);
            }
            Signal::SIGWINCH => ledger::control_job(self.terraform.as_raw(), JobControl::Resize),
            _ => ledger::control_job(self.terraform.as_raw(), JobControl::Continue),
        }
    }

    pub fn on_terraform_stopped(&mut self, signal: Signal) {
        let Some((terminal, foreground)) = foreground() else { return };
        match signal {
            Signal::SIGTTIN | Signal::SIGTTOU if self.is_of_this_job(foreground) => {
                self.hand_over(&terminal, self.terraform);
            }
            // The whole job is in the background, and stops as it would without the shim.
            Signal::SIGTTIN | Signal::SIGTTOU => {
                ledger::control_job(self.wrappers.as_raw(), JobControl::WaitForTerminal);
                self.stop_with_wrappers(Signal::SIGTTIN);
            }
            // Ctrl-Z on a terminal inside the run has reached Terraform alone.
            Signal::SIGTSTP if foreground == self.terraform => {
                ledger::control_job(self.wrappers.as_raw(), JobControl::Suspend);
            }
            _ => {}
        }
    }

    /// Gives the terminal to Terraform, unless the whole job is in the background.
    pub fn lend(&mut self) {
        if let Some((terminal, foreground)) = foreground()
            && self.is_of_this_job(foreground)
        {
            self.hand_over(&terminal, self.terraform);
        }
    }

    /// Returns the terminal to the wrappers, if Terraform has it.
    pub fn give_back(&mut self) {
        if let Some((terminal, foreground)) = foreground()
            && foreground == self.terraform
        {
            self.hand_over(&terminal, self.wrappers);
        }
    }

    /// Whether [`Self::repeat`] has more to do.
    pub fn is_repeating(&self) -> bool {
        self.to_continue.is_some()
    }

    pub fn repeat(&mut self) {
        if let Some((group, times)) = self.to_continue.take() {
            ledger::control_job(group.as_raw(), JobControl::Continue);
            self.to_continue = times.checked_sub(1).map(|times| (group, times));
        }
    }

    /// The wrappers' group, this Terraform's, that of another shim's Terraform, or one that has gone.
    fn is_of_this_job(&self, group: Pid) -> bool {
        let parent = Identity::of(group.as_raw()).and_then(Identity::parent);
        group == self.wrappers
            || parent.is_none_or(|parent| getpgid(Some(Pid::from_raw(parent))) == Ok(self.wrappers))
    }

    fn hand_over(&mut self, terminal: &File, group: Pid) {
        tcsetpgrp(terminal, group).or_log("hand over the terminal");
        self.to_continue = Some((group, REPEATS));
        self.repeat();
    }

    fn stop_with_wrappers(&mut self, signal: Signal) {
        self.to_continue = None;
        let blocked = SigSet::from(signal);
        raise(signal).and_then(|()| blocked.thread_unblock()).or_log("stop with the job");
        blocked.thread_block().or_log("block the signal again");
        ledger::control_job(self.terraform.as_raw(), JobControl::Continue);
    }
}

/// The controlling terminal, and the group that may read it.
fn foreground() -> Option<(File, Pid)> {
    let terminal = File::open("/dev/tty").ok()?;
    let group = tcgetpgrp(&terminal).ok()?;
    Some((terminal, group))
}
