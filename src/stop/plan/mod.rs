//! Decides the steps of stopping Terraforms. A plain state machine: it is told which still run
//! and the time, and answers with what to do.

mod wording;

use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::process::Identity;
use crate::state::KillRisk;
use crate::text::spoken;
use crate::time::{Limit, Moment};

/// What Terraform is doing must have stood this long before anything is ended: it may only be
/// passing from one thing to the next.
pub const SETTLE: Duration = Duration::from_secs(1);

/// A provider has this long after SIGQUIT to print its stack and exit.
const TO_QUIT: Duration = Duration::from_secs(2);

/// A change that is still going this long after the interrupt ignores it. GitHub kills a cancelled
/// job after ten seconds, and the diagnosis has to be out before that.
const IGNORES_AFTER: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InterruptState {
    Due,
    /// An interrupt from elsewhere may be about to show.
    Deferred,
    /// It has most likely had one from elsewhere, and cannot show that yet.
    Presumed,
    Had,
}

/// A Terraform that is to be stopped.
#[derive(Clone, Debug)]
pub struct Target {
    pub id: Identity,
    pub name: String,
    pub kill_risk: KillRisk,
    pub writes_state: bool,
    pub interrupt: InterruptState,
    /// A Terraform runs in one of its provisioners, and has to go first.
    pub has_nested: bool,
    /// A command that it ended has left children, which may hold a pipe that it reads to the end.
    pub has_orphans: bool,
}

#[derive(Debug, PartialEq)]
pub enum StopAction {
    Interrupt(Identity),
    /// End its providers, with SIGQUIT so that each logs its stack, and the programs that they run.
    EndProviders(Identity),
    /// The same, and its provisioners.
    EndAllWork(Identity),
    /// Kill those of its providers that have outlived their SIGQUIT.
    KillProviders(Identity),
    EndOrphans(Identity),
    Kill(Identity),
    ShowDiagnosis,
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

#[derive(Clone, Copy, Debug, PartialEq)]
enum Providers {
    Untouched,
    QuitAt(Moment),
    Killed,
}

struct Wait {
    kill_risk: KillRisk,
    /// When it was interrupted, or last began to wait on something else.
    since: Moment,
    interrupted_at: Moment,
    providers: Providers,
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
    has_shown_diagnosis: bool,
}

impl Plan {
    /// `force_hint` tells the user how to take a forced step.
    pub fn new(grace: Limit, force_after: Limit, force_hint: String, now: Moment) -> Self {
        Self {
            grace,
            force_after,
            force_hint,
            began: now,
            in_a_hurry: false,
            force: Force::None,
            forced_at: None,
            waits: FxHashMap::default(),
            next_notice: grace.min(Limit::After(Duration::from_mins(1))),
            has_shown_diagnosis: false,
        }
    }

    /// A SIGTERM warns of a kill, so what can be ended at no cost gets no grace.
    pub fn hurry(&mut self) {
        self.in_a_hurry = true;
    }

    pub fn is_forced(&self) -> bool {
        self.force != Force::None
    }

    /// One more forced step, if the last has been taken and has had a moment: a key that repeats
    /// must not kill Terraform. Returns what the step is.
    pub fn force(&mut self, now: Moment) -> &'static str {
        if self.forced_at.is_some_and(|at| now.since(at) >= SETTLE) {
            self.force = Force::Kill;
            "killing Terraform: state that is not yet saved is lost, and the lock stays held"
        } else {
            self.force = Force::EndWork;
            "ending the providers that outlast the interrupt: a resource that is being created may not be recorded in state"
        }
    }

    pub fn next(&mut self, targets: &[Target], now: Moment) -> Vec<StopAction> {
        let elapsed = now.since(self.began);
        if self.force == Force::None && Limit::After(elapsed) >= self.force_after {
            self.force = Force::EndWork;
        }
        let mut steps = Vec::new();
        for target in targets {
            match target.interrupt {
                InterruptState::Had | InterruptState::Presumed => steps.extend(self.escalate(target, now)),
                _ if target.has_nested => {}
                InterruptState::Deferred if !self.is_forced() => {}
                InterruptState::Due | InterruptState::Deferred => {
                    steps.push(StopAction::Interrupt(target.id))
                }
            }
        }
        let waiting =
            |plan: &Self| format!("interrupted {} ago; {}", spoken(elapsed), plan.waiting_for(targets));
        if !self.has_shown_diagnosis && targets.iter().any(|it| self.ignores_interrupt(it, now)) {
            self.has_shown_diagnosis = true;
            steps.extend([StopAction::ShowDiagnosis, StopAction::Say(waiting(self))]);
        }
        // Left until after `grace`, so that it does not announce a wait that is about to be ended.
        if !targets.is_empty() && Limit::After(elapsed.saturating_sub(SETTLE)) >= self.next_notice {
            self.next_notice = Limit::After((elapsed * 2).max(Duration::from_secs(30)));
            steps.push(StopAction::Say(waiting(self)));
        }
        steps
    }

    fn ignores_interrupt(&self, target: &Target, now: Moment) -> bool {
        let has_waited =
            |wait: &Wait| wait.forced == Force::None && now.since(wait.interrupted_at) >= IGNORES_AFTER;
        matches!(target.kill_risk, KillRisk::Changes(_))
            && !target.writes_state
            && self.waits.get(&target.id).is_some_and(has_waited)
    }

    fn escalate(&mut self, target: &Target, now: Moment) -> Vec<StopAction> {
        let (id, name, kill_risk) = (target.id, &target.name, &target.kill_risk);
        let wait = self.waits.entry(id).or_insert_with(|| Wait {
            kill_risk: kill_risk.clone(),
            since: now,
            interrupted_at: now,
            providers: Providers::Untouched,
            forced: Force::None,
        });
        if wait.kill_risk != *kill_risk {
            wait.kill_risk = kill_risk.clone();
            wait.since = now;
        }
        if wait.forced < self.force && now.since(wait.interrupted_at) >= SETTLE {
            self.forced_at.get_or_insert(now);
            if wait.forced == Force::None {
                wait.forced = Force::EndWork;
                wait.providers = Providers::QuitAt(now);
                return vec![StopAction::Note(wording::ending_work(target)), StopAction::EndAllWork(id)];
            }
            wait.forced = Force::Kill;
            let note = format!("forced: killing {name}. {}", wording::KILL_LOSES);
            return vec![StopAction::Note(note), StopAction::Kill(id)];
        }
        if matches!(wait.providers, Providers::QuitAt(at) if now.since(at) >= TO_QUIT) {
            wait.providers = Providers::Killed;
            return vec![StopAction::KillProviders(id)];
        }

        let waited = Limit::After(now.since(wait.since));
        let has_had_grace = waited >= self.grace.max(Limit::After(SETTLE));
        let has_had_hurried_grace = has_had_grace || (self.in_a_hurry && waited >= Limit::After(SETTLE));
        if wait.forced == Force::Kill || !has_had_hurried_grace {
            return Vec::new();
        }
        if target.has_orphans && !matches!(kill_risk, KillRisk::Changes(_) | KillRisk::StateWrite) {
            // Terraform gets time to notice before it is killed. Its providers need none.
            if *kill_risk != KillRisk::Reads {
                wait.since = now;
            }
            let notice =
                format!("ending what the commands of {name} left behind, which it may be waiting for");
            return vec![StopAction::Say(notice), StopAction::EndOrphans(id)];
        }
        match *kill_risk {
            KillRisk::Reads if wait.providers == Providers::Untouched => {
                wait.providers = Providers::QuitAt(now);
                let note = format!(
                    "{name} is held only by reads; ending its providers, so that it exits and unlocks"
                );
                vec![StopAction::Note(note), StopAction::EndProviders(id)]
            }
            KillRisk::NothingUnsaved { lock_may_remain } | KillRisk::OwnRead { lock_may_remain }
                if has_had_grace || !lock_may_remain =>
            {
                wait.forced = Force::Kill;
                let lock = if lock_may_remain { "; its state lock may remain" } else { "" };
                let note = format!("{name} ignores the interrupt and has nothing unsaved; killing it{lock}");
                vec![StopAction::Note(note), StopAction::Kill(id)]
            }
            _ => Vec::new(),
        }
    }
}

#[cfg(test)]
mod tests;
