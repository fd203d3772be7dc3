//! The supervisor while the run is stopping: Terraform first, the script last. Every way to stop a
//! run comes through here. `crate::stop` makes the choices, and this carries them out.

mod clean_up;
mod frozen;
mod relays;
mod terraforms;
mod wrappers;

use std::time::Duration;

use nix::sys::signal::Signal;

use super::Supervisor;
use crate::failure::OrLog;
use crate::os::program::Termination;
use crate::process::{Identity, Process};
use crate::record::{Action, Reason};
use crate::stop::plan::SETTLE;
use crate::store::ledger::{self, JobControl, RunFact};
use crate::time::Moment;
use clean_up::CleanUp;
use frozen::Frozen;
use relays::ThawedRelays;
pub use terraforms::Interrupter;
pub use wrappers::Wrappers;

/// Once Terraform has gone, a reader such as `tee` that is still busy gets this long for its last lines.
const LAST_LINES: Duration = Duration::from_millis(300);

pub struct Stop {
    /// That of the first request, which decides the exit code.
    pub reason: Reason,
    phase: StopPhase,
    /// When the phase began.
    since: Moment,
    /// The record holds the blockers, so signals may go.
    is_recorded: bool,
    has_met_terraform: bool,
    /// An exit code of 0 proves that the command did all its work.
    trusts_success: bool,
    frozen: Frozen,
    relays: ThawedRelays,
}

enum StopPhase {
    /// Waiting for every Terraform to go. `cuts` is the clean-up that this further stop is to end.
    Terraforms {
        cuts: Option<CleanUp>,
        gone_at: Option<Moment>,
    },
    CleanUp(CleanUp),
    Cutting(CleanUp),
    /// Processes cannot be listed, so the command's group has had the interrupt.
    Unseen {
        forced_at: Option<Moment>,
    },
}

impl Stop {
    /// Most runs end within moments of their interrupt, and are looked at more often till then.
    pub fn is_fresh(&self, now: Moment) -> bool {
        now.since(self.since) < Duration::from_secs(2)
    }

    pub fn is_cleaning_up(&self) -> bool {
        matches!(self.phase, StopPhase::CleanUp(_))
    }

    fn turn_to(&mut self, phase: StopPhase, now: Moment) {
        self.phase = phase;
        self.since = now;
    }
}

impl Supervisor {
    /// Whether the run is stopping and has not yet reached its clean-up, which is watched like a run.
    pub(super) fn is_interrupting(&self) -> bool {
        self.stop.as_ref().is_some_and(|stop| !stop.is_cleaning_up())
    }

    /// Why the run was stopped, unless the command did all its work in spite of that.
    pub(super) fn stopped_for(&self) -> Option<Reason> {
        let stop = self.stop.as_ref()?;
        // A provider may report a delete as done when it only gave up.
        let is_in_doubt = self.recorder.record.unconfirmed.iter().any(|cut| cut.action == Action::Delete);
        let has_finished =
            stop.trusts_success && !is_in_doubt && self.termination() == Some(Termination::Code(0));
        (!has_finished).then_some(stop.reason)
    }

    /// Begins to stop the run or, if that has begun, says what it waits for. Returns what it said.
    pub(super) fn request_stop(&mut self, reason: Reason, now: Moment) -> String {
        tracing::debug!(?reason, "a stop is asked for");
        let notice = match self.stop.take() {
            None if self.is_over(now) => return "the run has ended".into(),
            None => {
                self.ledger.note(RunFact::Stopping(reason));
                self.begin_stop(reason, now);
                // A stall is ruled on a fresh sample of the processes.
                if reason == Reason::Stall && self.tree.terraforms().next().is_none() {
                    "sending one interrupt to the command".into()
                } else {
                    "sending one interrupt, then waiting for state to be saved and unlocked".into()
                }
            }
            Some(mut stop) => {
                let notice = self.stop_again(&mut stop, reason, now);
                self.stop = Some(stop);
                notice
            }
        };
        if reason == Reason::Sigterm {
            self.plan(now).hurry();
        }
        self.say(&notice);
        notice
    }

    fn begin_stop(&mut self, reason: Reason, now: Moment) {
        self.resume();
        self.interrupter.plan = None;
        self.stop = Some(Stop {
            reason,
            phase: StopPhase::Terraforms { cuts: None, gone_at: None },
            since: now,
            is_recorded: false,
            has_met_terraform: false,
            trusts_success: false,
            frozen: Frozen::default(),
            relays: ThawedRelays::default(),
        });
    }

    /// Goes on with the stop that a dead supervisor had begun, if any.
    pub(super) fn take_over_stop(&mut self, now: Moment) {
        let Some(reason) = self.ledger.stops().next() else { return };
        self.begin_stop(reason, now);
        if let Some(stop) = &mut self.stop {
            stop.is_recorded =
                self.recorder.record.diagnosed_at.is_some() && !self.ledger.interrupts().is_empty();
            stop.has_met_terraform = !self.ledger.interrupts().is_empty();
            if self.ledger.times_told() >= self.ledger.stops().count() {
                stop.turn_to(StopPhase::CleanUp(CleanUp::default()), now);
            }
        }
    }

    fn stop_again(&mut self, stop: &mut Stop, reason: Reason, now: Moment) -> String {
        match &stop.phase {
            StopPhase::CleanUp(clean_up) => match clean_up.withstands(reason, now.since(stop.since)) {
                Some(what) => {
                    format!("already interrupted; waiting for {what}. {} ends it", self.force_hint())
                }
                None => self.cut_clean_up(stop, reason, "a further stop", now),
            },
            StopPhase::Terraforms { .. } if stop.is_recorded => {
                let targets = self.interrupter.targets.clone();
                format!("already interrupted; {}", self.plan(now).waiting_for(&targets))
            }
            _ => "already stopping".into(),
        }
    }

    pub(super) fn request_force(&mut self, now: Moment) -> String {
        if self.stop.is_none() {
            self.request_stop(Reason::Stop, now);
            self.advance_stop(now);
        }
        let Some(mut stop) = self.stop.take() else { return "the run has ended".into() };
        let answer = match &mut stop.phase {
            // A key that repeats was meant for Terraform.
            StopPhase::CleanUp(_) if stop.has_met_terraform && now.since(stop.since) < SETTLE => {
                "Terraform has gone; forcing again cuts the script's clean-up".into()
            }
            StopPhase::CleanUp(_) => {
                let notice = self.cut_clean_up(&mut stop, Reason::Stop, "force", now);
                self.say(&notice);
                notice
            }
            StopPhase::Cutting(_) => "already ending the clean-up".into(),
            StopPhase::Terraforms { .. } => self.plan(now).force(now).into(),
            StopPhase::Unseen { forced_at } => self.force_unseen(*forced_at.get_or_insert(now), now),
        };
        self.stop = Some(stop);
        answer
    }

    /// Providers cannot be told from Terraform, so there is only the last step, and it is asked for twice.
    fn force_unseen(&mut self, first_at: Moment, now: Moment) -> String {
        let loses = "state that is not yet saved is lost, and the lock stays held";
        if now.since(first_at) < SETTLE {
            let notice =
                format!("processes cannot be listed; forcing again kills the command's group: {loses}");
            self.say(&notice);
            return notice;
        }
        let note = format!("forced: killing the command's process group: {loses}");
        self.say_and_note(&note);
        self.ledger.kill_group(self.command);
        note
    }

    /// One look at a run that is stopping. Tells whether it is over.
    pub(super) fn advance_stop(&mut self, now: Moment) -> bool {
        self.console.drain();
        let is_seen = self.sample(now);
        let Some(mut stop) = self.stop.take() else { return false };
        let is_over = match stop.phase {
            StopPhase::Unseen { .. } => self.termination().is_some(),
            _ if !self.can_list_processes => self.interrupt_unseen(&mut stop, now),
            _ if !is_seen => self.termination().is_some(),
            StopPhase::Terraforms { .. } => self.stop_terraforms(&mut stop, now),
            StopPhase::CleanUp(_) => self.watch_clean_up(&mut stop, now),
            StopPhase::Cutting(_) => self.end_clean_up(&mut stop, now),
        };
        self.stop = Some(stop);
        is_over
    }

    fn interrupt_unseen(&mut self, stop: &mut Stop, now: Moment) -> bool {
        self.record_blockers(stop, now);
        self.say_and_note("Processes cannot be listed, so the interrupt goes to the command's whole group.");
        self.ledger.interrupt_group(self.command, stop.reason);
        self.ledger.note(RunFact::Reopened { terragrunts: Vec::new(), shims: Vec::new() });
        self.ledger.note(RunFact::Told);
        self.save_interrupts();
        stop.turn_to(StopPhase::Unseen { forced_at: None }, now);
        false
    }

    fn stop_terraforms(&mut self, stop: &mut Stop, now: Moment) -> bool {
        self.attention();
        stop.frozen.freeze(&self.tree, &self.scanner.shims);
        let command = self.scanner.shims.resolve(self.command);
        // An exit with 0 proves nothing up to 1.0, where the command is the outer of two processes, nor
        // for `test`, which passes with the rest of its tests skipped.
        let is_trusted = |terraform: &Process| terraform.id == command && terraform.subcommand() != "test";
        stop.trusts_success |= !stop.has_met_terraform && self.tree.terraforms().any(is_trusted);
        stop.has_met_terraform |= self.tree.terraforms().next().is_some();

        let reason = self.ledger.stops().last().unwrap_or(stop.reason);
        self.survey(|_| Some(reason), now);
        if !stop.is_recorded {
            if self.interrupter.is_deferring() && !self.plan(now).is_forced() {
                return false;
            }
            self.record_blockers(stop, now);
        }
        self.take_steps(now);

        let StopPhase::Terraforms { cuts, gone_at } = &mut stop.phase else { return false };
        if self.is_any_terraform_left() {
            *gone_at = None;
        } else if now.since(*gone_at.get_or_insert(now)) >= LAST_LINES || !wrappers::any_is_busy(&self.tree) {
            let held = self.hold_script(reason);
            if !self.is_any_terraform_left() {
                let cuts = cuts.take();
                self.tell_wrappers(stop, cuts, reason, now);
            }
            if let Some(group) = held {
                ledger::control_job(group, JobControl::Continue);
            }
        }
        false
    }

    fn is_any_terraform_left(&self) -> bool {
        self.tree.members.iter().any(Process::is_terraform_or_outer)
    }

    /// A SIGTERM goes to chosen processes, and would miss one that was forked since the last look. That
    /// could go on to start Terraform, with its script gone. So this holds the command's process group
    /// still and looks again. Returns the group.
    fn hold_script(&mut self, reason: Reason) -> Option<i32> {
        let group = self.command.group().filter(|_| ledger::stop_signal(reason) == Signal::SIGTERM)?;
        ledger::control_job(group, JobControl::Hold);
        if let Some(tree) = self.scanner.scan().or_log("list the run's processes") {
            self.tree = tree;
        }
        Some(group)
    }

    fn record_blockers(&mut self, stop: &mut Stop, now: Moment) {
        stop.is_recorded = true;
        self.guard.with(|live| live.interrupted(now));
        self.recorder.diagnose(&mut self.guard, now);
        let is_stall = matches!(stop.reason, Reason::Stall | Reason::Timeout);
        let hook: &[String] = if is_stall { &self.settings.hooks.on_stall } else { &[] };
        self.recorder.save_before_interrupt(super::ending::outcome(stop.reason), hook);
    }

    fn force_hint(&self) -> String {
        let key = if matches!(self.owner, super::Launcher::AtTerminal(_)) { "Ctrl-\\ or " } else { "" };
        format!("{key}`tfwatch stop {} --force`", self.recorder.record.id)
    }
}

fn ignores_interrupt(process: Identity) -> bool {
    process.ignores(Signal::SIGINT)
}
