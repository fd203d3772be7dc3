//! Decides the steps of stopping a run. A plain state machine: it is told what is still running
//! and the time, and answers with what to do.

use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::process::Identity;
use crate::state::KillRisk;
use crate::text::spoken;
use crate::time::{Limit, Moment};

/// What Terraform is doing must have stood this long before anything is ended: it may only be
/// passing from one thing to the next.
const SETTLE: Duration = Duration::from_secs(1);

/// Even in a hurry, a Terraform that may hold a lock gets this long to release it.
const UNLOCK: Duration = Duration::from_secs(10);

/// A process that the run waits for: a Terraform or, where there is none, a script's step.
#[derive(Clone, Debug)]
pub struct Target {
    pub id: Identity,
    pub name: String,
    /// `None` for a step, of which nothing is known.
    pub kill_risk: Option<KillRisk>,
    pub is_interrupted: bool,
    /// A Terraform runs in one of its provisioners, and has to go first.
    pub has_nested: bool,
    /// A command that it ended has left children, which may hold a pipe that it reads to the end.
    pub has_orphans: bool,
}

#[derive(Debug, PartialEq)]
pub enum StopAction {
    Interrupt(Identity),
    /// End its providers, and the programs that they run.
    EndProviders(Identity),
    /// End its providers and provisioners.
    EndAllWork(Identity),
    EndOrphans(Identity),
    Kill(Identity),
    Say(String),
    /// Say it, and keep it in the record.
    Note(String),
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Force {
    None,
    EndWork,
    Kill,
}

struct Wait {
    kill_risk: Option<KillRisk>,
    /// When it was interrupted, or last began to wait on something else.
    since: Moment,
    interrupted_at: Moment,
    providers_ended: bool,
    forced: Force,
}

pub struct Plan {
    grace: Limit,
    force_after: Limit,
    force_hint: String,
    began: Moment,
    in_a_hurry: bool,
    force: Force,
    forced_at: Option<Moment>,
    waits: FxHashMap<Identity, Wait>,
    next_notice: Limit,
}

impl Plan {
    /// `force_hint` tells the user how to take a forced step.
    pub fn new(grace: Limit, force_after: Limit, force_hint: String, now: Moment) -> Self {
        let waits = FxHashMap::default();
        let next_notice = grace.min(Limit::After(Duration::from_mins(1)));
        Self {
            grace,
            force_after,
            force_hint,
            began: now,
            in_a_hurry: false,
            force: Force::None,
            forced_at: None,
            waits,
            next_notice,
        }
    }

    /// A SIGTERM warns of a kill, so reads get no grace.
    pub fn hurry(&mut self) {
        self.in_a_hurry = true;
    }

    pub fn is_forced(&self) -> bool {
        self.force != Force::None
    }

    /// One more forced step, if the last has been taken and has had a moment: a key that repeats
    /// must not kill Terraform.
    /// Returns what the step is.
    pub fn force(&mut self, now: Moment) -> &'static str {
        if self.forced_at.is_some_and(|at| now.since(at) >= SETTLE) {
            self.force = Force::Kill;
            "killing Terraform: state that is not yet saved is lost, and the lock stays held"
        } else {
            self.force = Force::EndWork;
            "ending the providers: a resource that is being created will not be recorded in state"
        }
    }

    /// `has_changed` is whether the run may have changed anything.
    pub fn next(&mut self, targets: &[Target], has_changed: bool, now: Moment) -> Vec<StopAction> {
        let elapsed = now.since(self.began);
        if self.force == Force::None && Limit::After(elapsed) >= self.force_after {
            self.force = Force::EndWork;
        }
        let mut steps = Vec::new();
        for target in targets {
            if target.is_interrupted {
                steps.extend(self.escalate(target, has_changed, now).into_iter().flatten());
            } else if !target.has_nested {
                steps.push(StopAction::Interrupt(target.id));
            }
        }
        // Left until after `grace`, so that it does not announce a wait that is about to be ended.
        if !targets.is_empty() && Limit::After(elapsed.saturating_sub(SETTLE)) >= self.next_notice {
            self.next_notice = Limit::After((elapsed * 2).max(Duration::from_secs(30)));
            steps.push(StopAction::Say(format!(
                "interrupted {} ago; {}",
                spoken(elapsed),
                self.waiting_for(targets)
            )));
        }
        steps
    }

    fn escalate(&mut self, target: &Target, has_changed: bool, now: Moment) -> Option<[StopAction; 2]> {
        let (id, name, kill_risk) = (target.id, &target.name, &target.kill_risk);
        let fresh = || Wait {
            kill_risk: None,
            since: now,
            interrupted_at: now,
            providers_ended: false,
            forced: Force::None,
        };
        let wait = self.waits.entry(id).or_insert_with(fresh);
        if wait.kill_risk != *kill_risk {
            (wait.kill_risk, wait.since) = (kill_risk.clone(), now);
        }
        if wait.forced < self.force && now.since(wait.interrupted_at) >= SETTLE {
            wait.forced =
                if wait.forced == Force::None && kill_risk.is_some() { Force::EndWork } else { Force::Kill };
            self.forced_at.get_or_insert(now);
            return Some(match wait.forced {
                Force::Kill => [
                    StopAction::Note(format!("forced: killing {name}. {}", kill_loses(target))),
                    StopAction::Kill(id),
                ],
                _ => {
                    let note = format!(
                        "forced: ending the providers and provisioners of {name}. {}",
                        ending_work_loses(target)
                    );
                    [StopAction::Note(note), StopAction::EndAllWork(id)]
                }
            });
        }

        let has_waited = |hurried| {
            let grace = if self.in_a_hurry { self.grace.min(Limit::After(hurried)) } else { self.grace };
            Limit::After(now.since(wait.since)) >= grace.max(Limit::After(SETTLE))
        };
        let is_at_work = matches!(kill_risk, Some(KillRisk::Changes(_) | KillRisk::StateWrite));
        if target.has_orphans && !is_at_work && has_waited(SETTLE) {
            // Terraform gets time to notice before it is killed. Its providers need none.
            if *kill_risk != Some(KillRisk::Reads) {
                wait.since = now;
            }
            let notice =
                format!("ending what the commands of {name} left behind, which it may be waiting for");
            return Some([StopAction::Say(notice), StopAction::EndOrphans(id)]);
        }
        let lock_may_remain = match kill_risk {
            Some(KillRisk::Reads) if !wait.providers_ended => None,
            // The read was Terraform's own, such as another project's state.
            Some(KillRisk::Reads) if !has_changed => Some(true),
            Some(KillRisk::NothingUnsaved { lock_may_remain }) => Some(*lock_may_remain),
            _ => return None,
        };
        if wait.forced == Force::Kill
            || !has_waited(if lock_may_remain == Some(true) { UNLOCK } else { SETTLE })
        {
            return None;
        }
        let Some(lock_may_remain) = lock_may_remain else {
            (wait.providers_ended, wait.since) = (true, now);
            let note =
                format!("{name} is held only by reads; ending its providers, so that it exits and unlocks");
            return Some([StopAction::Note(note), StopAction::EndProviders(id)]);
        };
        wait.forced = Force::Kill;
        let lock = if lock_may_remain { "; its state lock may remain" } else { "" };
        Some([
            StopAction::Note(format!(
                "{name} ignores the interrupt and has nothing unsaved; killing it{lock}"
            )),
            StopAction::Kill(id),
        ])
    }

    /// What the run waits for, and what the next forced step would lose.
    pub fn waiting_for(&self, targets: &[Target]) -> String {
        let Some(target) = targets
            .iter()
            .filter(|it| !it.has_nested)
            .max_by_key(|it| matches!(it.kill_risk, Some(KillRisk::Changes(_))))
        else {
            return "waiting for the last processes to end".into();
        };
        let name = &target.name;
        let what = match &target.kill_risk {
            Some(KillRisk::Changes(vertices)) => format!("{name} to finish changing {}", list(vertices)),
            Some(KillRisk::StateWrite) => format!("{name} to write its state"),
            Some(KillRisk::Reads) => format!("{name} to finish its reads"),
            Some(_) => format!("{name} to save its state and unlock"),
            None => format!("{name} to exit"),
        };
        let others =
            if targets.len() > 1 { format!(" (and {} more)", targets.len() - 1) } else { String::new() };
        let next = match (self.forced_at, &target.kill_risk) {
            (None, Some(_)) => format!("ends its providers. {}", ending_work_loses(target)),
            _ => format!("kills it. {}", kill_loses(target)),
        };
        format!("waiting for {what}{others}. {} {next}", self.force_hint)
    }
}

fn ending_work_loses(target: &Target) -> String {
    match &target.kill_risk {
        Some(KillRisk::Changes(vertices)) => format!("State may then be wrong about {}.", list(vertices)),
        _ => "A resource that is being created would not be recorded in state.".into(),
    }
}

fn kill_loses(target: &Target) -> &'static str {
    match target.kill_risk {
        Some(_) => "State that is not yet saved is lost, and the lock stays held.",
        None => "If it runs Terraform out of sight, unsaved state may be lost and a lock may stay held.",
    }
}

fn list(vertices: &[String]) -> String {
    match vertices {
        [first, second, rest @ ..] if rest.len() > 1 => format!("{first}, {second} and {} more", rest.len()),
        _ => vertices.join(", "),
    }
}

#[cfg(test)]
mod tests;
