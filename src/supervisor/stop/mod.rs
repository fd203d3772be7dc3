//! Stops a run: holds its wrappers, takes the steps that the plan decides, and ends what is left.

mod outside_interrupts;
mod wrappers;

use std::time::Duration;

use nix::sys::signal::Signal;
use rustc_hash::FxHashMap;

use super::guard::Guard;
use super::traces::Traces;
use crate::process::{Identity, Process, ProcessTree, Role, TraceId};
use crate::record::Reason;
use crate::state::KillRisk;
use crate::stop::plan::{Plan, StopAction, Target};
use crate::store::ledger::Ledger;
use crate::time::Moment;
use outside_interrupts::OutsideInterrupts;
use wrappers::Wrappers;

/// After Terraform has gone, leftovers get this long to end by themselves, then SIGTERM, then
/// SIGKILL; and at last one that cannot be killed is given up on.
const SWEEP: [Duration; 3] = [Duration::from_millis(200), Duration::from_secs(2), Duration::from_secs(5)];

/// A reader such as `tee` has this long to end after its writer. Then it is a step like any other.
const LAST_LINES: Duration = Duration::from_millis(500);

pub struct Stop {
    pub reason: Reason,
    pub plan: Plan,
    pub wrappers: Wrappers,
    /// What the run waited for at the last look.
    pub targets: Vec<Target>,
    pub outside_interrupts: OutsideInterrupts,
    /// Each process that has been below a Terraform, and the nearest such Terraform.
    started_by: FxHashMap<Identity, Identity>,
    /// Processes that read another's output, and when they last had a writer.
    fed_at: FxHashMap<Identity, Moment>,
    sweeping_since: Option<Moment>,
    terminated: Vec<Identity>,
}

impl Stop {
    pub fn new(reason: Reason, plan: Plan) -> Self {
        let (outside_interrupts, started_by, fed_at) = <_>::default();
        let (targets, terminated) = <_>::default();
        Self {
            reason,
            plan,
            wrappers: Wrappers::default(),
            targets,
            outside_interrupts,
            started_by,
            fed_at,
            sweeping_since: None,
            terminated,
        }
    }

    /// Notes who reads another's output now, so that it is let finish when its writer has gone.
    pub fn note_readers(&mut self, tree: &ProcessTree, now: Moment) {
        self.fed_at
            .extend(tree.others().filter(|it| wrappers::is_downstream(it, tree)).map(|it| (it.id, now)));
        self.fed_at
            .retain(|id, at| now.since(*at) < LAST_LINES && tree.members.iter().any(|it| it.id == *id));
    }

    /// Finds what the run waits for, counting first any interrupt that came from elsewhere.
    pub fn survey(
        &mut self,
        tree: &ProcessTree,
        command: Identity,
        traces: &Traces,
        guard: &mut Guard,
        ledger: &mut Ledger,
    ) {
        let terraforms: Vec<_> = tree.terraforms().map(|it| (it, traces.held_by(it.id))).collect();
        self.outside_interrupts.count(&terraforms, guard, ledger);
        for (terraform, _) in &terraforms {
            self.started_by.extend(tree.descendants(terraform.id).map(|it| (it.id, terraform.id)));
        }
        let with_orphans: Vec<_> =
            tree.others().filter_map(|it| self.started_by.get(&it.id)).copied().collect();
        let target = |member: &Process, kill_risk| Target {
            id: member.id,
            name: format!("{} (pid {})", member.name(), member.id.pid),
            kill_risk,
            is_interrupted: ledger.has(member.id),
            has_nested: tree.descendants(member.id).any(Process::is_terraform),
            has_orphans: with_orphans.contains(&member.id),
        };
        self.targets = if terraforms.is_empty() {
            self.wrappers.freeze_needed();
            let is_step = |it: &&Process| {
                let is_leaf = || !tree.descendants(it.id).any(|child| child.id.may_be_signalled());
                let is_work = || {
                    it.role != Role::OuterTerraform
                        && !self.wrappers.includes(it.id)
                        && !self.fed_at.contains_key(&it.id)
                };
                let is_own = || !tree.ancestors(it).any(|above| ledger.has(above.id));
                ledger.has(it.id) || (it.id.may_be_signalled() && is_leaf() && is_work() && is_own())
            };
            let script = tree.members.iter().filter(|it| it.id == command).chain(tree.descendants(command));
            script.filter(is_step).map(|step| target(step, None)).collect()
        } else {
            let mut kill_risk =
                |trace: Option<TraceId>| guard.trusting(|watch| Some(watch.kill_risk(trace?))).flatten();
            terraforms
                .iter()
                .map(|(it, trace)| target(it, Some(kill_risk(*trace).unwrap_or(KillRisk::Unsure))))
                .collect()
        };
    }

    /// Takes a step that acts on processes.
    pub fn take(&mut self, step: &StopAction, tree: &ProcessTree, ledger: &mut Ledger) {
        match *step {
            StopAction::Interrupt(id) => {
                let reason = if self.reason == Reason::External { Reason::Stop } else { self.reason };
                ledger.interrupt(id, reason);
                self.outside_interrupts.expect(id);
            }
            StopAction::EndProviders(id) => {
                let providers = tree.descendants(id).filter(|it| it.role == Role::Provider);
                end(
                    providers
                        .flat_map(|provider| [provider].into_iter().chain(tree.descendants(provider.id))),
                    tree,
                );
            }
            StopAction::EndAllWork(id) => {
                self.end_orphans(id, tree);
                end(tree.descendants(id), tree);
            }
            StopAction::EndOrphans(id) => self.end_orphans(id, tree),
            StopAction::Kill(id) => id.signal(Signal::SIGKILL),
            StopAction::Say(_) | StopAction::Note(_) => {}
        }
    }

    fn end_orphans(&mut self, terraform: Identity, tree: &ProcessTree) {
        let orphans = || tree.others().filter(|it| self.started_by.get(&it.id) == Some(&terraform));
        end(orphans().flat_map(|it| tree.descendants(it.id)).chain(orphans()), tree);
        // One that outlives this is not announced again.
        self.started_by.retain(|_, started_by| *started_by != terraform);
    }

    /// Once nothing is waited for, ends what the run left behind. Tells whether that is done.
    pub fn sweep(&mut self, tree: &ProcessTree, now: Moment) -> bool {
        if !self.targets.is_empty()
            || (self.sweeping_since.is_none() && self.fed_at.values().any(|at| *at < now))
        {
            self.sweeping_since = None;
            return false;
        }
        let elapsed = now.since(*self.sweeping_since.get_or_insert(now));
        self.wrappers.kill();
        for member in &tree.members {
            if elapsed >= SWEEP[1] {
                member.id.signal(Signal::SIGKILL);
            } else if elapsed >= SWEEP[0] && !self.terminated.contains(&member.id) {
                self.terminated.push(member.id);
                member.id.signal(Signal::SIGTERM);
                member.id.signal(Signal::SIGCONT);
            }
        }
        tree.members.is_empty() || elapsed >= SWEEP[2]
    }
}

/// Kills these processes, except any that is or runs a Terraform.
fn end<'a>(members: impl Iterator<Item = &'a Process>, tree: &ProcessTree) {
    members
        .filter(|it| !it.is_terraform() && !tree.descendants(it.id).any(Process::is_terraform))
        .for_each(|it| it.id.signal(Signal::SIGKILL));
}
