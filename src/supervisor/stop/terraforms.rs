//! Interrupts Terraforms and sees them out: all of them in a stop, and outside one those whose shim
//! was signalled. It also counts the interrupts that reach a Terraform from elsewhere.

use nix::sys::signal::Signal;
use rustc_hash::{FxHashMap, FxHashSet};

use super::ignores_interrupt;
use crate::process::{Identity, Process, TraceId};
use crate::record::Reason;
use crate::report;
use crate::state::KillRisk;
use crate::stop::leftovers::{Leftovers, SweepStep};
use crate::stop::outside_interrupts::{Occasion, OutsideInterrupts, Shown};
use crate::stop::plan::{InterruptState, Plan, StopAction, Target};
use crate::stop::{NonTerraform, choice};
use crate::store::ledger::{self, RunFact};
use crate::supervisor::Supervisor;
use crate::time::Moment;

/// The commands that quit at a second interrupt. The others take no notice of one.
const OPERATIONS: [&str; 5] = ["apply", "plan", "destroy", "refresh", "query"];

#[derive(Default)]
pub struct Interrupter {
    /// There is one for as long as any Terraform is being stopped.
    pub(super) plan: Option<Plan>,
    /// The Terraforms being stopped, at the last look.
    pub(super) targets: Vec<Target>,
    /// The supervisor itself has been signalled since the last look.
    pub was_signalled: bool,
    reasons: FxHashMap<Identity, Reason>,
    outside: OutsideInterrupts,
    leftovers: Leftovers,
    /// The programs whose shim was signalled, and which still run.
    asked: Vec<(Identity, Signal)>,
    /// Those among them that had no Terraform, and got the signal themselves.
    passed_on: FxHashSet<Identity>,
    /// The sessions of the Terraforms that have been stopped.
    sessions: FxHashSet<i32>,
    facts_read: usize,
}

impl Interrupter {
    /// Whether some Terraform is being stopped, or has left processes to be ended.
    pub fn is_busy(&self) -> bool {
        !self.asked.is_empty() || !self.targets.is_empty() || !self.leftovers.is_empty()
    }

    pub(super) fn is_deferring(&self) -> bool {
        self.targets.iter().any(|it| it.interrupt == InterruptState::Deferred)
    }
}

impl Supervisor {
    pub(super) fn plan(&mut self, now: Moment) -> &mut Plan {
        let (grace, force_after, hint) = (self.settings.grace, self.settings.force_after, self.force_hint());
        self.interrupter.plan.get_or_insert_with(|| Plan::new(grace, force_after, hint, now))
    }

    /// Reads what the shims have written, and tells whether any Terraform needs a look.
    pub(in crate::supervisor) fn has_interrupt_news(&mut self, now: Moment) -> bool {
        self.read_shims_facts();
        let (logged, printed) = self.answers();
        let interrupter = &self.interrupter;
        interrupter.is_busy()
            || interrupter.was_signalled
            || interrupter.outside.has_news(&logged, printed, now)
    }

    /// One look at the Terraforms of a run that is not stopping. The tree must be fresh.
    pub(in crate::supervisor) fn tend_terraforms(&mut self, now: Moment) {
        self.survey(|_| None, now);
        self.take_steps(now);
        self.sweep(true, &[], now);
    }

    fn read_shims_facts(&mut self) {
        self.ledger.refresh();
        let read = std::mem::replace(&mut self.interrupter.facts_read, self.ledger.facts().len());
        for index in read..self.interrupter.facts_read {
            match self.ledger.facts()[index] {
                RunFact::Asked { child, is_sigterm } => {
                    tracing::debug!(pid = child.pid, is_sigterm, "the shim of a process was signalled");
                    self.interrupter
                        .asked
                        .push((child, if is_sigterm { Signal::SIGTERM } else { Signal::SIGINT }));
                }
                RunFact::DiedOfSignal(process) => self.note_killed(process),
                _ => {}
            }
        }
    }

    /// A Terraform that dies of a signal neither saves nor unlocks.
    pub(in crate::supervisor) fn note_killed(&mut self, process: Identity) {
        if let Some(&trace) = self.traces_held.get(&process) {
            self.guard.with(|live| live.killed(trace));
        }
    }

    /// How many interrupts each open trace shows, and whether the output has shown one.
    fn answers(&mut self) -> (Vec<(TraceId, usize)>, bool) {
        let traces = &self.traces;
        let answers = self.guard.with(|live| {
            (traces.ids().map(|id| (id, live.interrupts_in_trace(id))).collect(), live.interrupt_in_output())
        });
        answers.unwrap_or_default()
    }

    /// Finds the Terraforms to stop: those that `stops` gives a reason for, and those that a shim asked for.
    pub(super) fn survey(&mut self, stops: impl Fn(&Process) -> Option<Reason>, now: Moment) {
        self.read_shims_facts();
        let terraforms: Vec<Process> = self.tree.terraforms().cloned().collect();
        let shown: Vec<Shown> = terraforms.iter().map(|terraform| self.shown_by(terraform)).collect();
        self.count_outside_interrupts(&shown, now);
        let asked = self.follow_asks();
        let broadcast = self.ledger.facts().iter().filter_map(|fact| match fact {
            RunFact::Broadcast(process) => Some(self.scanner.shims.resolve(*process)),
            _ => None,
        });
        let broadcast: FxHashSet<_> =
            broadcast.flat_map(|it| choice::family(&self.tree, it)).map(|it| it.id).collect();

        self.interrupter.targets.clear();
        self.interrupter.reasons.clear();
        for (terraform, shown) in terraforms.iter().zip(&shown) {
            let id = terraform.id;
            let Some(reason) = stops(terraform).or(asked.get(&id).map(|_| Reason::External)) else {
                continue;
            };
            if asked.get(&id) == Some(&Signal::SIGTERM) {
                self.plan(now).hurry();
            }
            let occasion = match reason {
                _ if broadcast.contains(&id) => Occasion::Broadcast,
                Reason::Stall | Reason::Timeout | Reason::Stop => Occasion::Decision,
                _ => Occasion::Signal,
            };
            let interrupt = if self.ledger.has(id) {
                InterruptState::Had
            } else {
                self.interrupter.outside.readiness(shown, occasion, now)
            };
            let seen = terraform.trace.and_then(|trace| {
                self.guard.trusting(|live| (live.kill_risk(trace), live.interrupts_in_trace(trace) > 0))
            });
            // Only a change runs provisioners, and Terraform logs when it cancels those.
            let has_cancelled = !matches!(seen, Some((KillRisk::Changes(_) | KillRisk::StateWrite, false)));
            self.interrupter.leftovers.follow(&self.tree, id, has_cancelled, now);
            self.interrupter.sessions.extend(id.session());
            self.interrupter.reasons.insert(id, reason);
            self.interrupter.targets.push(Target {
                id,
                name: format!("{} (pid {})", terraform.name(), id.pid),
                kill_risk: seen.map_or(KillRisk::Unsure, |(kill_risk, _)| kill_risk),
                writes_state: shown.writes_state,
                interrupt,
                has_nested: choice::runs_terraform(&self.tree, id),
                has_orphans: !self.interrupter.leftovers.orphans(&self.tree, id).is_empty(),
            });
        }
        // Ctrl-C does not reach a daemon that has made a session of its own.
        let Interrupter { leftovers, sessions, .. } = &mut self.interrupter;
        leftovers.refresh(&self.tree, |process| process.session().is_none_or(|it| !sessions.contains(&it)));
    }

    fn shown_by(&mut self, terraform: &Process) -> Shown {
        let is_operation = OPERATIONS.contains(&terraform.subcommand());
        let unknown = Shown {
            id: terraform.id,
            trace: terraform.trace,
            // It only bears on when to send the interrupt.
            is_runnable: !self.ledger.has(terraform.id) && terraform.id.has_runnable_thread(),
            cpu: terraform.cpu,
            ..Shown::default()
        };
        let seen = terraform.trace.and_then(|trace| {
            self.guard.trusting(|live| Shown {
                writes_state: live.writes_state(trace),
                is_changing: matches!(live.kill_risk(trace), KillRisk::Changes(_)),
                answers_later: is_operation && !live.answers_at_once(trace),
                ..unknown
            })
        });
        seen.unwrap_or(unknown)
    }

    fn count_outside_interrupts(&mut self, shown: &[Shown], now: Moment) {
        if std::mem::take(&mut self.interrupter.was_signalled) {
            tracing::debug!("the supervisor was signalled, and so most likely was every Terraform");
            let fresh = shown.iter().map(|it| RunFact::Broadcast(it.id));
            let fresh: Vec<_> = fresh.filter(|fact| !self.ledger.facts().contains(fact)).collect();
            fresh.into_iter().for_each(|fact| self.ledger.note(fact));
        }
        let (logged, printed) = self.answers();
        let answered = self.interrupter.outside.find(shown, &logged, printed, now);
        for terraform in answered.terraforms {
            if self.ledger.count(terraform, Reason::External) {
                let pid = terraform.pid;
                self.say(&format!(
                    "Terraform (pid {pid}) was interrupted from elsewhere; tfwatch sends it nothing more"
                ));
            }
        }
        (0..answered.departed).for_each(|_| self.ledger.count_departed());
    }

    /// The Terraforms below a shim that was signalled, each with that signal. A wrapper between the
    /// two that runs no Terraform just then gets the signal itself.
    fn follow_asks(&mut self) -> FxHashMap<Identity, Signal> {
        let mut terraforms = FxHashMap::default();
        self.interrupter.asked.retain(|(child, _)| child.is_alive());
        for &(child, signal) in &self.interrupter.asked {
            let family: Vec<_> = choice::family(&self.tree, self.scanner.shims.resolve(child)).collect();
            terraforms.extend(family.iter().filter(|it| it.is_terraform()).map(|it| (it.id, signal)));
            let others: Option<Vec<_>> = family.iter().map(|it| NonTerraform::of(it)).collect();
            if !family.is_empty() && self.interrupter.passed_on.insert(child) {
                others
                    .into_iter()
                    .flatten()
                    .for_each(|it| ledger::signal(it, signal, "its shim was signalled"));
            }
        }
        terraforms
    }

    /// Takes the steps that the plan decides for the Terraforms of the last survey.
    pub(super) fn take_steps(&mut self, now: Moment) {
        let targets = self.interrupter.targets.clone();
        if targets.is_empty() {
            self.interrupter.plan = None;
        } else {
            for step in self.plan(now).next(&targets, now) {
                tracing::debug!(?step, "a step of the stop");
                self.take_step(step, now);
            }
        }
        self.save_interrupts();
    }

    fn take_step(&mut self, step: StopAction, now: Moment) {
        let tree = &self.tree;
        match step {
            StopAction::Interrupt(id) => {
                let reason = self.interrupter.reasons.get(&id).copied().unwrap_or(Reason::Stop);
                if self.ledger.interrupt(id, reason) {
                    self.interrupter.outside.expect(self.traces_held.get(&id).copied());
                }
            }
            StopAction::EndProviders(id) => {
                quit(choice::providers(tree, id));
                kill(choice::programs_of_providers(tree, id), "it holds up a read");
            }
            StopAction::EndAllWork(id) => {
                quit(choice::providers(tree, id));
                kill(choice::commands(tree, id), "forced");
                kill(self.interrupter.leftovers.orphans(tree, id), "forced");
            }
            StopAction::KillProviders(id) => kill(choice::providers(tree, id), "it has outlived its SIGQUIT"),
            StopAction::EndOrphans(id) => {
                kill(self.interrupter.leftovers.orphans(tree, id), "Terraform may be waiting for it");
                // One that outlives this is not announced again.
                self.interrupter.leftovers.forget(id);
            }
            StopAction::Kill(id) => {
                self.ledger.kill(id);
                self.note_killed(id);
            }
            StopAction::ShowDiagnosis => {
                self.recorder.diagnose(&mut self.guard, now);
                let summary = report::summary(&self.recorder.record, self.uses_colour());
                self.console.print(&format!("\n{}\n\n", summary.trim_matches('\n')), &self.links);
            }
            StopAction::Say(text) => self.say(&text),
            StopAction::Note(text) => self.say_and_note(&text),
        }
    }

    pub(super) fn save_interrupts(&mut self) {
        if self.ledger.interrupts() != self.recorder.record.interrupts {
            self.recorder.record.interrupts = self.ledger.interrupts().to_vec();
            self.recorder.save();
        }
    }

    /// Signals what cut work has left running. The processes of `told` groups have just had their SIGINT.
    pub(super) fn sweep(&mut self, may_end: bool, told: &[i32], now: Moment) {
        for (process, step) in self.interrupter.leftovers.sweep(&self.tree, may_end, ignores_interrupt, now) {
            if step != SweepStep::Interrupt || process.id().group().is_none_or(|it| !told.contains(&it)) {
                ledger::sweep(process, step);
            }
        }
    }
}

/// A Go program answers SIGQUIT with its stack, which Terraform copies to the trace.
fn quit(providers: Vec<NonTerraform>) {
    for provider in providers {
        ledger::signal(provider, Signal::SIGQUIT, "it holds up Terraform");
        ledger::signal(provider, Signal::SIGCONT, "in case it is stopped");
    }
}

pub(super) fn kill(processes: Vec<NonTerraform>, why: &str) {
    processes.into_iter().for_each(|process| ledger::signal(process, Signal::SIGKILL, why));
}
