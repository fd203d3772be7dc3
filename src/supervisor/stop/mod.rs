//! Stops a run: holds its wrappers, takes the steps that the plan decides, and ends what is left.

mod echoes;
mod ledger;
mod plan;
mod wrappers;

use std::time::Duration;

use nix::sys::signal::Signal;
use rustc_hash::FxHashMap;

use super::sight::Sight;
use super::traces::Traces;
use crate::linux::{Identity, Member, Tree};
use crate::pipeline::{Exposure, Moment, Role, TraceId};
use crate::record::Reason;

use echoes::Echoes;
pub use ledger::Ledger;
pub use plan::{Plan, Step, Target};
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
    pub echoes: Echoes,
    /// Each process that has been below a Terraform, and the nearest such Terraform.
    started_by: FxHashMap<Identity, Identity>,
    /// Processes that read another's output, and when they last had a writer.
    fed_at: FxHashMap<Identity, Moment>,
    sweeping_since: Option<Moment>,
    terminated: Vec<Identity>,
}

impl Stop {
    pub fn new(reason: Reason, plan: Plan) -> Self {
        let (echoes, started_by, fed_at) = <_>::default();
        let (targets, terminated) = <_>::default();
        Self {
            reason,
            plan,
            wrappers: Wrappers::default(),
            targets,
            echoes,
            started_by,
            fed_at,
            sweeping_since: None,
            terminated,
        }
    }

    /// Notes who reads another's output now, so that it is let finish when its writer has gone.
    pub fn note_readers(&mut self, tree: &Tree, now: Moment) {
        self.fed_at
            .extend(tree.others().filter(|it| wrappers::is_downstream(it, tree)).map(|it| (it.id, now)));
        self.fed_at
            .retain(|id, at| now.since(*at) < LAST_LINES && tree.members.iter().any(|it| it.id == *id));
    }

    /// Finds what the run waits for, counting first any interrupt that came from elsewhere.
    pub fn survey(
        &mut self,
        tree: &Tree,
        command: Identity,
        traces: &Traces,
        sight: &mut Sight,
        ledger: &mut Ledger,
    ) {
        let terraforms: Vec<_> = tree.terraforms().map(|it| (it, traces.held_by(it.id))).collect();
        self.echoes.count(&terraforms, sight, ledger);
        for (terraform, _) in &terraforms {
            self.started_by.extend(tree.descendants(terraform.id).map(|it| (it.id, terraform.id)));
        }
        let bereft: Vec<_> = tree.others().filter_map(|it| self.started_by.get(&it.id)).copied().collect();
        let target = |member: &Member, exposure| Target {
            id: member.id,
            name: format!("{} (pid {})", member.process.name(), member.id.pid),
            exposure,
            is_interrupted: ledger.has(member.id),
            has_nested: tree.descendants(member.id).any(Member::is_terraform),
            has_orphans: bereft.contains(&member.id),
        };
        self.targets = if terraforms.is_empty() {
            self.wrappers.freeze_needed();
            let is_step = |it: &&Member| {
                let is_leaf = || !tree.descendants(it.id).any(|child| child.id.may_be_signalled());
                let is_work = || {
                    !it.is_outer_terraform
                        && !self.wrappers.includes(it.id)
                        && !self.fed_at.contains_key(&it.id)
                };
                let is_own = || !tree.ancestors(it).any(|above| ledger.has(above.id));
                ledger.has(it.id) || (it.id.may_be_signalled() && is_leaf() && is_work() && is_own())
            };
            let script = tree.members.iter().filter(|it| it.id == command).chain(tree.descendants(command));
            script.filter(is_step).map(|step| target(step, None)).collect()
        } else {
            let mut exposure =
                |trace: Option<TraceId>| sight.trusting(|watch| Some(watch.exposure(trace?))).flatten();
            terraforms
                .iter()
                .map(|(it, trace)| target(it, Some(exposure(*trace).unwrap_or(Exposure::Unsure))))
                .collect()
        };
    }

    /// Takes a step that acts on processes.
    pub fn take(&mut self, step: &Step, tree: &Tree, ledger: &mut Ledger) {
        match *step {
            Step::Interrupt(id) => {
                let reason = if self.reason == Reason::External { Reason::Stop } else { self.reason };
                ledger.interrupt(id, reason);
                self.echoes.expect(id);
            }
            Step::EndProviders(id) => {
                let providers = tree.descendants(id).filter(|it| it.process.role == Role::Provider);
                end(
                    providers
                        .flat_map(|provider| [provider].into_iter().chain(tree.descendants(provider.id))),
                    tree,
                );
            }
            Step::EndAllWork(id) => {
                self.end_orphans(id, tree);
                end(tree.descendants(id), tree);
            }
            Step::EndOrphans(id) => self.end_orphans(id, tree),
            Step::Kill(id) => id.signal(Signal::SIGKILL),
            Step::Say(_) | Step::Note(_) => {}
        }
    }

    fn end_orphans(&mut self, terraform: Identity, tree: &Tree) {
        let orphans = || tree.others().filter(|it| self.started_by.get(&it.id) == Some(&terraform));
        end(orphans().flat_map(|it| tree.descendants(it.id)).chain(orphans()), tree);
        // One that outlives this is not announced again.
        self.started_by.retain(|_, started_by| *started_by != terraform);
    }

    /// Once nothing is waited for, ends what the run left behind. Tells whether that is done.
    pub fn sweep(&mut self, tree: &Tree, now: Moment) -> bool {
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
fn end<'a>(members: impl Iterator<Item = &'a Member>, tree: &Tree) {
    members
        .filter(|it| !it.is_terraform() && !tree.descendants(it.id).any(Member::is_terraform))
        .for_each(|it| it.id.signal(Signal::SIGKILL));
}
