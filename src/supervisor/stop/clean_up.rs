//! The second half of a stop. Every Terraform has gone, so the script gets the signal and runs its
//! traps. That clean-up is watched like a run, and only its stall, `force_after` or a further stop cuts it.

use std::time::Duration;

use nix::sys::signal::Signal;

use super::relays::ThawedRelays;
use super::terraforms::kill;
use super::wrappers::Wrappers;
use super::{Stop, StopPhase, ignores_interrupt};
use crate::os::program::Termination;
use crate::process::{Identity, Process};
use crate::record::Reason;
use crate::stop::choice;
use crate::stop::plan::SETTLE;
use crate::store::ledger::{self, RunFact};
use crate::supervisor::Supervisor;
use crate::time::{Limit, Moment};

/// Clean-up that is being cut has this long to answer the signal before it is killed.
const TO_EXIT: Duration = Duration::from_secs(3);

#[derive(Clone, Default)]
pub struct CleanUp {
    /// Where no Terraform was running, the steps that were. One may run a Terraform out of sight, in
    /// a container or as another user, so it is never signalled twice.
    steps: Vec<(Identity, String)>,
    /// The script and what it waited for when the cut began.
    doomed: Vec<Identity>,
    /// The scripts above Terraform. An inner one may still run its trap when the command has died.
    wrappers: Vec<Identity>,
    /// Terraform was running past the shim, so a shell above it has not learnt to abandon its script.
    may_go_on: bool,
}

impl CleanUp {
    /// What is waited for, if a request for this reason is no further stop.
    pub fn withstands(&self, reason: Reason, age: Duration) -> Option<&str> {
        match self.living_step() {
            Some(name) => Some(name),
            // A key that repeats is one request, and a client that has gone makes none.
            None if age < SETTLE || matches!(reason, Reason::Killed | Reason::Hangup) => Some("the clean-up"),
            None => None,
        }
    }

    fn living_step(&self) -> Option<&str> {
        self.steps.iter().find(|(step, _)| step.is_alive()).map(|(_, name)| name.as_str())
    }
}

impl Supervisor {
    /// Gives the wrappers the signal that began the stop. `cuts` is the clean-up that it is to end.
    pub(super) fn tell_wrappers(
        &mut self,
        stop: &mut Stop,
        cuts: Option<CleanUp>,
        reason: Reason,
        now: Moment,
    ) {
        let script = choice::foreground(&self.tree, self.command, ignores_interrupt);
        let is_step = |it: &&&Process| script.iter().all(|child| child.parent != it.id.pid);
        let steps =
            script.iter().filter(is_step).map(|it| (it.id, format!("{} (pid {})", it.name(), it.id.pid)));
        let mut clean_up = CleanUp {
            wrappers: Vec::new(),
            steps: if stop.has_met_terraform { Vec::new() } else { steps.collect() },
            doomed: script
                .iter()
                .map(|it| it.id)
                .chain(cuts.iter().flat_map(|it| it.wrappers.clone()))
                .collect(),
            may_go_on: self.tree.members.iter().any(|it| it.is_shell() && stop.frozen.holds(it.id)),
        };
        let signal = ledger::stop_signal(reason);
        let is_typed = signal == Signal::SIGINT && self.terminal.is_some();
        let hears = |process: Identity| !process.ignores(signal) && (is_typed || process.may_be_signalled());
        let is_unheard = !script.iter().any(|it| hears(it.id)) && self.scanner.shims.all.is_empty();
        let reached =
            clean_up.steps.iter().map(|(step, _)| *step).find(|step| is_typed || step.may_be_signalled());
        if !stop.has_met_terraform && cuts.is_none() && is_unheard {
            stop.trusts_success = true;
        }

        let frozen = std::mem::take(&mut stop.frozen).wrappers;
        stop.relays = ThawedRelays::above(&frozen, &self.tree);
        let may_signal = cuts.as_ref().is_none_or(|earlier| earlier.living_step().is_none());
        let wrappers = Wrappers {
            tree: &self.tree,
            shims: &self.scanner.shims,
            command: self.command,
            frozen: &frozen,
            terminal: self.terminal.as_ref(),
        };
        clean_up.wrappers =
            script.iter().filter(|it| wrappers.is_above_terraform(it)).map(|it| it.id).collect();
        let groups = wrappers.tell(&mut self.ledger, may_signal.then_some(signal));
        if let Some(step) = reached {
            self.ledger.count(step, reason);
            self.save_interrupts();
        }
        self.sweep(false, if signal == Signal::SIGINT { &groups } else { &[] }, now);

        self.pace.timeout = Limit::Never;
        self.guard.with(|live| live.begin_clean_up(now));
        stop.turn_to(
            if cuts.is_some() { StopPhase::Cutting(clean_up) } else { StopPhase::CleanUp(clean_up) },
            now,
        );
    }

    /// One look at the clean-up. Tells whether the run is over.
    pub(super) fn watch_clean_up(&mut self, stop: &mut Stop, now: Moment) -> bool {
        let StopPhase::CleanUp(clean_up) = &stop.phase else { return false };
        stop.relays.end_those_left_waiting(ledger::stop_signal(stop.reason), now);
        if self.tend_clean_up(clean_up, now) {
            if !stop.trusts_success {
                self.note_how_script_ended(clean_up, stop.reason);
            }
            return !self.interrupter.is_busy();
        }
        let cause =
            if Limit::After(now.since(stop.since)) >= self.settings.force_after.max(Limit::After(SETTLE)) {
                Some("force_after")
            } else {
                self.judge(now).then_some("it stalled")
            };
        if let Some(cause) = cause {
            let notice = self.cut_clean_up(stop, Reason::Stall, cause, now);
            self.say(&notice);
        }
        false
    }

    /// Tells whether the command and every Terraform have ended.
    fn tend_clean_up(&mut self, clean_up: &CleanUp, now: Moment) -> bool {
        // Terragrunt 0.67 answers a signal by retrying, and goes on to the units in its queue.
        let is_late =
            |terraform: &&Process| self.ledger.is_stopped_terragrunt(terraform.parent, self.session);
        let outers = self.tree.members.iter().filter(|it| it.is_terraform_or_outer());
        let late: Vec<_> =
            outers.filter(is_late).flat_map(|it| choice::family(&self.tree, it.id)).map(|it| it.id).collect();
        self.survey(|terraform| late.contains(&terraform.id).then_some(Reason::Stop), now);
        self.take_steps(now);
        let has_ended = self.has_clean_up_ended(clean_up);
        self.sweep(has_ended, &[], now);
        has_ended
    }

    fn has_clean_up_ended(&self, clean_up: &CleanUp) -> bool {
        self.termination().is_some()
            && !clean_up.wrappers.iter().any(|wrapper| wrapper.is_alive())
            && self.tree.terraforms().next().is_none()
            && self.scanner.shims.all.is_empty()
    }

    fn note_how_script_ended(&mut self, clean_up: &CleanUp, reason: Reason) {
        let Some(Termination::Code(code)) = self.termination() else { return };
        let is_abandoned = i32::from(code) == 128 + ledger::stop_signal(reason) as i32;
        if code == 0 && (clean_up.may_go_on || !clean_up.steps.is_empty()) {
            self.recorder
                .note("The script went on after the interrupt, as it would after Ctrl-C, and exited with 0.");
        } else if clean_up.may_go_on && !is_abandoned {
            self.recorder.note(&format!(
                "The script went on after the interrupt, to its error handling or its next command, and exited with {code}."
            ));
        }
    }

    /// Begins a further stop, in the same order as the first. Returns the notice.
    pub(super) fn cut_clean_up(
        &mut self,
        stop: &mut Stop,
        reason: Reason,
        cause: &str,
        now: Moment,
    ) -> String {
        let StopPhase::CleanUp(clean_up) = &stop.phase else { return "already stopping".into() };
        if self.has_clean_up_ended(clean_up) {
            return "already stopping".into();
        }
        let note = match clean_up.living_step() {
            Some(name) => format!(
                "{name} outlived its interrupt, and was killed ({cause}). If it ran Terraform out of sight, \
                 unsaved state may be lost and a lock may stay held."
            ),
            None => format!("The script's clean-up was cut ({cause}), so it may not have finished."),
        };
        self.recorder.note(&note);
        self.ledger.note(RunFact::Stopping(reason));
        self.resume();
        self.interrupter.plan = None;
        stop.trusts_success = false;
        stop.turn_to(StopPhase::Terraforms { cuts: Some(clean_up.clone()), gone_at: None }, now);
        format!("cutting the clean-up ({cause})")
    }

    /// Kills a script that outlives the signal of a further stop. Tells whether the run is over.
    pub(super) fn end_clean_up(&mut self, stop: &mut Stop, now: Moment) -> bool {
        let StopPhase::Cutting(clean_up) = &stop.phase else { return false };
        self.survey(|_| Some(Reason::Stop), now);
        self.take_steps(now);
        if self.tree.terraforms().next().is_some() {
            return false;
        }
        let roots =
            clean_up.doomed.iter().flat_map(|&root| choice::foreground(&self.tree, root, ignores_interrupt));
        let mut doomed = choice::safe_to_end(&self.tree, roots);
        doomed.retain(|it| it.id().may_be_signalled());
        let waited = now.since(stop.since);
        let has_ended = self.termination().is_some() && (doomed.is_empty() || waited >= 2 * TO_EXIT);
        if waited >= TO_EXIT {
            kill(doomed, "the clean-up is cut");
        }
        self.sweep(true, &[], now);
        has_ended && !self.interrupter.is_busy()
    }
}
