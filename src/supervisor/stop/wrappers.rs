//! Tells a run's wrappers of a stop, once every Terraform has gone.

use std::fs::File;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use super::ignores_interrupt;
use crate::identify::Shims;
use crate::process::{Identity, Process, ProcessTree};
use crate::record::ProcessState;
use crate::stop::{NonTerraform, WrapperGroup, choice, forwarding};
use crate::store::ledger::{self, JobControl, Ledger, RunFact};

/// The wrappers have this long in all to pass the signal on. Each usually takes a millisecond.
const TO_FORWARD: Duration = Duration::from_secs(2);

/// A run's wrappers at a look that found no Terraform.
pub struct Wrappers<'a> {
    pub tree: &'a ProcessTree,
    pub shims: &'a Shims,
    pub command: Identity,
    pub frozen: &'a [NonTerraform],
    pub terminal: Option<&'a File>,
}

impl Wrappers<'_> {
    /// Sends the signal, lets all go on, and releases the shims. Returns the process groups that it told.
    pub fn tell(&self, ledger: &mut Ledger, signal: Option<Signal>) -> Vec<i32> {
        const WHY: &str = "every Terraform has gone";
        // Before the signal, since a trap may start Terraform at once.
        ledger.note(RunFact::Reopened {
            terragrunts: choice::terragrunts(self.tree),
            shims: self.shims.all.clone(),
        });
        let wrappers: Vec<_> = self.tree.members.iter().filter(|it| self.is_above_terraform(it)).collect();
        // Each plain `timeout` takes its part of the script to a group of its own.
        let members = wrappers.iter().map(|it| it.id).chain(self.shims.all.iter().copied());
        let mut ids: Vec<_> = members.chain([self.command]).filter_map(Identity::group).collect();
        ids.sort_unstable();
        ids.dedup();
        let groups: Vec<_> = ids.iter().filter_map(|&group| WrapperGroup::of(group, self.tree)).collect();
        let spared = self.spared(&wrappers, signal == Some(Signal::SIGTERM));
        if signal.is_some() {
            self.hold(&wrappers);
        }
        match signal {
            Some(Signal::SIGINT) => groups.iter().for_each(|&group| self.interrupt(group, &spared, WHY)),
            Some(signal) => {
                let mut chosen =
                    choice::to_terminate(self.tree, self.command, &self.shims.parents, ignores_interrupt);
                chosen.retain(|it| {
                    !spared.contains(&it.id()) && it.id().group().is_some_and(|group| ids.contains(&group))
                });
                chosen.into_iter().for_each(|wrapper| ledger::signal(wrapper, signal, WHY));
                // A version manager below a shim may be about to start its Terraform.
                for &child in &self.shims.children {
                    ledger.note(RunFact::Asked { child, is_sigterm: true });
                }
            }
            None => {}
        }
        self.continue_in_turn(&ids);
        groups.iter().for_each(|group| ledger::control_job(group.id(), JobControl::Continue));
        ledger.note(RunFact::Told);
        ids
    }

    /// Whether it is or runs a process that had started a Terraform.
    pub fn is_above_terraform(&self, process: &Process) -> bool {
        choice::family(self.tree, process.id).any(|it| self.has_started_terraform(it))
    }

    fn has_started_terraform(&self, process: &Process) -> bool {
        self.shims.parents.contains(&process.id.pid) || self.frozen.iter().any(|it| it.id() == process.id)
    }

    /// The wrappers that get no signal, since what they run gets it directly.
    fn spared(&self, wrappers: &[&Process], is_sigterm: bool) -> Vec<Identity> {
        let forwarders = wrappers.iter().filter(|it| {
            forwarding::only_forwards(it, is_sigterm)
                && self.children(it).all(|child| child.id.may_be_signalled())
        });
        let mut spared = choice::relays(self.tree, |it| self.has_started_terraform(it));
        spared.extend(forwarders.map(|it| it.id));
        spared
    }

    fn children(&self, parent: &Process) -> impl Iterator<Item = &Process> {
        self.tree.members.iter().filter(|it| it.parent == parent.id.pid)
    }

    fn hold(&self, wrappers: &[&Process]) {
        // Another user's `su` would suspend itself with its child, and could not be continued.
        let is_below_ours =
            |it: &&Process| self.tree.ancestors(it).take(1).all(|it| it.id.may_be_signalled());
        let held = forwarding::to_hold(self.tree, wrappers).into_iter().filter(is_below_ours);
        for wrapper in held.filter_map(NonTerraform::of) {
            ledger::signal(wrapper, Signal::SIGSTOP, "its parent may pass the signal on");
        }
    }

    /// Continues each parent in these groups, and waits until it sleeps again: by then it has passed on
    /// what it will. `su` and `sudo` suspend themselves on finding a child held, and are continued again.
    fn continue_in_turn(&self, groups: &[i32]) {
        let is_parent = |it: &Process| self.has_started_terraform(it) || self.children(it).next().is_some();
        let parents =
            forwarding::continuing_order(self.tree, |it| groups.contains(&it.group) && is_parent(it));
        let start = Instant::now();
        for parent in parents.into_iter().filter_map(NonTerraform::of).filter(|it| it.id().may_be_signalled())
        {
            ledger::signal(parent, Signal::SIGCONT, "its turn has come");
            // Threads are read one by one, so a single look can miss a hand-over between two.
            let mut quiet_looks = 0;
            while quiet_looks < 2 && start.elapsed() < TO_FORWARD {
                std::thread::sleep(Duration::from_millis(1));
                if parent.id().has_runnable_thread() {
                    quiet_looks = 0;
                } else if parent.id().is_stopped() {
                    quiet_looks = 0;
                    ledger::signal(parent, Signal::SIGCONT, "it has suspended itself");
                } else {
                    quiet_looks += 1;
                }
            }
        }
    }

    /// SIGINT for each process of a group that is not spared.
    fn interrupt(&self, group: WrapperGroup, spared: &[Identity], why: &str) {
        let is_member = |process: Identity| process.group() == Some(group.id());
        if !spared.iter().any(|&it| is_member(it)) {
            return ledger::interrupt_wrappers(group, self.terminal, why);
        }
        let others = self.tree.members.iter().filter(|it| is_member(it.id) && !spared.contains(&it.id));
        others.filter_map(NonTerraform::of).for_each(|it| ledger::signal(it, Signal::SIGINT, why));
    }
}

pub fn any_is_busy(tree: &ProcessTree) -> bool {
    tree.members.iter().any(|it| matches!(it.state, ProcessState::Running | ProcessState::WaitingForIo))
}
