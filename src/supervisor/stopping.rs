//! The supervisor while the run is stopping. Every way to stop a run comes through here.

use std::time::Duration;

use super::stop::Stop;
use super::{Launcher, Supervisor};
use crate::record::Reason;
use crate::stop::plan::{Plan, StopAction};
use crate::time::Moment;

/// Whoever signalled tfwatch may have signalled Terraform too. This is the time that Terraform gets
/// to show it, and the longer time when one has, or every process of the run seems to have been signalled.
const WAIT_FOR_ECHO: Duration = Duration::from_millis(150);
const WAIT_FOR_BROADCAST: Duration = Duration::from_secs(2);
const WAIT_FOR_SAVE: Duration = Duration::from_mins(1);

pub struct Stopping {
    pub stop: Stop,
    requested_at: Moment,
    /// The record holds the blockers, so signals may go.
    is_recorded: bool,
}

impl Stopping {
    /// Most runs end within moments of their interrupt, and are looked at more often till then.
    pub fn is_fresh(&self, now: Moment) -> bool {
        now.since(self.requested_at) < Duration::from_secs(2)
    }
}

impl Supervisor {
    /// Begins to stop the run or, if that has begun, says what it waits for. Returns what it said.
    pub(super) fn request_stop(&mut self, reason: Reason, now: Moment) -> String {
        let is_first = self.stopping.is_none();
        if is_first {
            if self.exit_code().is_some_and(|code| code <= 128)
                && reason != Reason::External
                && self.ledger.reason().is_none()
            {
                return "the run has ended".into();
            }
            self.ledger.begin(reason);
            self.resume();
        }
        let stopping = self.stopping.get_or_insert_with(|| {
            let key = if matches!(self.owner, Launcher::AtTerminal(_)) { "Ctrl-\\ or " } else { "" };
            let hint = format!("{key}`tfwatch stop {} --force`", self.recorder.record.id);
            let plan = Plan::new(self.settings.grace, self.settings.force_after, hint, now);
            Stopping { stop: Stop::new(reason, plan), requested_at: now, is_recorded: false }
        });
        if reason == Reason::Sigterm {
            stopping.stop.plan.hurry();
        }
        let notice = match reason {
            _ if !is_first && !stopping.is_recorded => "already stopping".into(),
            _ if !is_first => {
                format!("already interrupted; {}", stopping.stop.plan.waiting_for(&stopping.stop.targets))
            }
            Reason::External => {
                "Terraform was interrupted from elsewhere; tfwatch sends it nothing more".into()
            }
            _ => "sending one interrupt, then waiting for state to be saved and unlocked".to_owned(),
        };
        self.say(&notice);
        self.advance_stop(now);
        notice
    }

    pub(super) fn request_force(&mut self, now: Moment) -> String {
        if self.stopping.is_none() {
            self.request_stop(Reason::Stop, now);
        }
        self.stopping
            .as_mut()
            .map_or("the run has ended".into(), |stopping| stopping.stop.plan.force(now).into())
    }

    /// One look at a run that is stopping. Tells whether it is over.
    pub(super) fn advance_stop(&mut self, now: Moment) -> bool {
        let Some(mut stopping) = self.stopping.take() else { return false };
        let is_over = self.look_at_stop(&mut stopping, now);
        self.stopping = Some(stopping);
        is_over
    }

    fn look_at_stop(&mut self, stopping: &mut Stopping, now: Moment) -> bool {
        let stop = &mut stopping.stop;
        self.console.drain();
        self.attention();
        // A wrapper may start a child between the look and the freeze, so look until none moves.
        for _ in 0..8 {
            if !self.sample(now) {
                return self.exit_code().is_some();
            }
            if !stop.wrappers.freeze(&self.tree, &self.ledger) {
                break;
            }
        }
        let held_back = stop.wrappers.drain();
        if !held_back.is_empty() {
            self.console.relay(held_back, &self.links);
        }
        stop.note_readers(&self.tree, now);
        stop.survey(&self.tree, self.command, &self.traces, &mut self.guard, &mut self.ledger);

        if !stopping.is_recorded {
            let hold = match stop.reason {
                // An interrupt's own save would only queue behind that one.
                _ if stop.outside_interrupts.may_be_coming && !stop.plan.is_forced() => WAIT_FOR_SAVE,
                _ if stop.outside_interrupts.in_output => WAIT_FOR_BROADCAST,
                Reason::Stall | Reason::Timeout | Reason::Stop => Duration::ZERO,
                _ if self.signalled_at.is_some_and(|at| now.since(at) < 2 * WAIT_FOR_BROADCAST) => {
                    WAIT_FOR_BROADCAST
                }
                _ => WAIT_FOR_ECHO,
            };
            if now.since(stopping.requested_at) < hold
                && stop.targets.iter().any(|it| it.kill_risk.is_some() && !it.is_interrupted)
            {
                return false;
            }
            stopping.is_recorded = true;
            self.guard.with(|watch| watch.interrupted(now));
            self.recorder.diagnose(&mut self.guard, now);
            let is_stall = matches!(stop.reason, Reason::Stall | Reason::Timeout);
            let hook: &[String] = if is_stall { &self.settings.hooks.on_stall } else { &[] };
            self.recorder.save_before_interrupt(super::ending::outcome(stop.reason), hook);
        }

        let has_changed = self.guard.trusting(|watch| watch.has_begun_changes()) != Some(false);
        for step in stop.plan.next(&stop.targets, has_changed, now) {
            match &step {
                StopAction::Say(text) => self.say(text),
                StopAction::Note(text) => {
                    self.say(text);
                    self.recorder.note(text);
                }
                _ => stop.take(&step, &self.tree, &mut self.ledger),
            }
        }
        let interrupts = self.ledger.interrupts();
        if interrupts != self.recorder.record.interrupts {
            self.recorder.record.interrupts = interrupts;
            self.recorder.save();
        }
        stop.sweep(&self.tree, now) && self.exit_code().is_some()
    }
}
