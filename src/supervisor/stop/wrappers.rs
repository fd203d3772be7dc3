//! Holds wrappers while Terraform shuts down, and tells them of the stop afterwards. Only those of a
//! Terraform that passed the shim by need holding. Each is frozen, so that it can neither signal
//! Terraform on a timer nor start its next command.

use std::fs::File;

use nix::sys::signal::Signal;
use rustc_hash::FxHashMap;

use super::ignores_interrupt;
use crate::identify::Shims;
use crate::os::Listeners;
use crate::process::{Identity, Process, ProcessTree, Role};
use crate::record::ProcessState;
use crate::stop::{NonTerraform, WrapperGroup, choice};
use crate::store::ledger::{self, JobControl, Ledger, RunFact};

#[derive(Default)]
pub struct Frozen {
    /// Parents first.
    pub wrappers: Vec<NonTerraform>,
    /// Whether Terraform may need each wrapper that has been looked at.
    is_needed: FxHashMap<Identity, bool>,
}

impl Frozen {
    pub fn holds(&self, process: Identity) -> bool {
        self.wrappers.iter().any(|it| it.id() == process)
    }

    pub fn freeze(&mut self, tree: &ProcessTree, shims: &Shims) {
        for process in choice::wrappers_to_freeze(tree, &shims.children) {
            let Some(wrapper) = NonTerraform::of(process) else { continue };
            if *self.is_needed.entry(process.id).or_insert_with(|| is_needed(process, tree)) {
                continue;
            }
            if !self.wrappers.contains(&wrapper) {
                self.wrappers.push(wrapper);
            }
            // A frozen reader blocks its writer once the pipe is full, so it runs until the next look.
            let must_read = tree.descendants(process.id).any(|it| it.id.is_blocked_writing() == Some(true));
            match (must_read, process.state == ProcessState::Stopped) {
                (true, true) => ledger::signal(wrapper, Signal::SIGCONT, "it has output to read"),
                (false, false) => ledger::signal(wrapper, Signal::SIGSTOP, "it runs Terraform with no shim"),
                _ => {}
            }
        }
    }
}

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
        ledger.note(RunFact::Reopened { terragrunts: choice::terragrunts(self.tree) });
        // Plain `timeout` takes its part of the script to a group of its own.
        let members = self.frozen.iter().map(|it| it.id()).chain(self.shims.all.iter().copied());
        let mut ids: Vec<_> = members.chain([self.command]).filter_map(Identity::group).collect();
        ids.sort_unstable();
        ids.dedup();
        let groups: Vec<_> = ids.iter().filter_map(|&group| WrapperGroup::of(group, self.tree)).collect();
        let relays = choice::relays(self.tree, |it| self.has_started_terraform(it));
        match signal {
            Some(Signal::SIGINT) => groups.iter().for_each(|&group| self.interrupt(group, &relays, WHY)),
            Some(signal) => {
                let mut chosen =
                    choice::to_terminate(self.tree, self.command, &self.shims.parents, ignores_interrupt);
                chosen.retain(|it| {
                    !relays.contains(&it.id()) && it.id().group().is_some_and(|group| ids.contains(&group))
                });
                chosen.into_iter().for_each(|wrapper| ledger::signal(wrapper, signal, WHY));
                // A version manager below a shim may be about to start its Terraform.
                for &child in &self.shims.children {
                    ledger.note(RunFact::Asked { child, is_sigterm: true });
                }
            }
            None => {}
        }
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

    /// SIGINT for each process of a group that is no relay.
    fn interrupt(&self, group: WrapperGroup, relays: &[Identity], why: &str) {
        let is_member = |process: Identity| process.group() == Some(group.id());
        if !relays.iter().any(|&relay| is_member(relay)) {
            return ledger::interrupt_wrappers(group, self.terminal, why);
        }
        let others = self.tree.members.iter().filter(|it| is_member(it.id) && !relays.contains(&it.id));
        others.filter_map(NonTerraform::of).for_each(|it| ledger::signal(it, Signal::SIGINT, why));
    }
}

/// Terraform may save its state through it, or be blocked by it without that showing.
fn is_needed(wrapper: &Process, tree: &ProcessTree) -> bool {
    let terminal =
        |process: &Process| process.id.descriptor(1).filter(|it| it.is_terminal()).map(|it| it.file_id());
    let mut children = tree.members.iter().filter(|it| it.parent == wrapper.id.pid);
    let reads_its_terminal =
        children.any(|child| terminal(child).is_some_and(|it| Some(it) != terminal(wrapper)));
    let serves = || wrapper.role != Role::Terragrunt && Listeners::read().include_one_of(wrapper.id);
    let is_visible = tree.descendants(wrapper.id).any(|it| it.id.is_blocked_writing().is_some());
    let is_needed = reads_its_terminal || serves() || !is_visible;
    tracing::debug!(
        pid = wrapper.id.pid,
        is_needed,
        reads_its_terminal,
        is_visible,
        "a wrapper with no shim below it"
    );
    is_needed
}

pub fn any_is_busy(tree: &ProcessTree) -> bool {
    tree.members.iter().any(|it| matches!(it.state, ProcessState::Running | ProcessState::WaitingForIo))
}
