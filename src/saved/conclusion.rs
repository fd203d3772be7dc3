//! Turns one run in a saved log into a record. Each outcome but `lost` needs a line that shows it.

use std::time::Duration;

use super::run::{Clocks, SavedRun, TimeSource};
use crate::diagnosis::advice::commands::{Commands, TypedCommand};
use crate::diagnosis::blockers::InFlight;
use crate::diagnosis::{self, Calendar, Diagnosis, stacks};
use crate::masking;
use crate::parse::output_event::{Awaited, JobEnd};
use crate::record::{ErroredState, Interrupt, Outcome, Phase, Reason, Record};
use crate::state::custody::Writing;
use crate::state::invocation::Purpose;
use crate::state::timeline;

/// Work that showed life this shortly before the log's end was busy: healthy polls are minutes apart.
const LATELY: Duration = Duration::from_mins(3);

/// Blocked vertices log a heartbeat this often.
const HEARTBEAT: Duration = Duration::from_secs(5);

impl SavedRun {
    pub fn conclude(
        &self,
        in_flight: Vec<InFlight>,
        notes: Vec<String>,
        typed: &TypedCommand,
        clocks: &Clocks,
    ) -> Record {
        let (first, last) = self.span.unwrap_or_default();
        let (terraform, at) = (&self.terraform, self.interrupted_at.unwrap_or(last));
        let wall = match self.time_source {
            TimeSource::Elapsed => None,
            TimeSource::Output => clocks.output.wall(last),
            TimeSource::Entries => clocks.entries.wall(last),
        };
        let calendar = Calendar { first, now: last, wall };
        let mut record = Record {
            command: terraform.invocation.as_ref().map(|it| masking::command(&it.argv)).unwrap_or_default(),
            started_at: calendar.at(first),
            ended_at: calendar.wall,
            diagnosed_at: calendar.at(at),
            notes,
            ..Record::default()
        };
        let commands = Commands::new(typed, Some(terraform), None);
        let diagnosis = Diagnosis { calendar, at, was_cut: self.cut_at().is_some(), patience: &|_| LATELY };
        diagnosis.write(&mut record, in_flight, Some(terraform), &commands);
        for blocker in &mut record.blockers {
            blocker.stack = stacks::of(blocker, terraform);
        }
        self.own_up_to_unknown_actions(&mut record);
        diagnosis::add_facts(&mut record, terraform);
        timeline::append(&mut record.timeline, &terraform.graph, terraform.origin.unit.as_deref(), first);
        if self.has_errored_state() {
            let command = commands.state_push("");
            record.errored_state.push(ErroredState { file: "errored.tfstate".into(), command });
        }
        let interrupt = self.interrupted_at.and_then(|moment| calendar.at(moment));
        record.interrupts.extend(interrupt.map(|at| Interrupt { pid: None, at, reason: Reason::External }));
        record.outcome = self.outcome(!record.blockers.is_empty());
        record.notes.extend(self.notes_on(record.outcome));
        record
    }

    pub fn has_errored_state(&self) -> bool {
        self.terraform.custody.writing == Writing::Failed || self.terraform.printed.wrote_errored_state
    }

    /// Raw.
    pub fn first_error(&self) -> Option<&str> {
        let printed = self.terraform.printed.errors.first().map(|error| &error.summary);
        printed.or(self.terraform.tally.errors.first().map(|(_, summary)| summary)).map(String::as_str)
    }

    /// Whether the log shows that Terraform has gone, or has done all that it does before it goes.
    pub fn has_ended(&self, outcome: Outcome) -> bool {
        match outcome {
            Outcome::Succeeded => true,
            Outcome::Failed | Outcome::Stopped => {
                self.is_over() || self.terraform.was_killed || self.terraform.outside.has_concluded()
            }
            _ => false,
        }
    }

    fn own_up_to_unknown_actions(&self, record: &mut Record) {
        let is_unknown = |vertex: &String| self.low_level.unknown_actions.contains(vertex);
        for blocker in record.blockers.iter_mut().filter(|it| it.vertex.as_ref().is_some_and(is_unknown)) {
            blocker.action = None;
        }
        if record.unconfirmed.iter().any(|change| is_unknown(&change.vertex)) {
            record.notes.push("At this level the log does not say whether a change creates, updates or deletes. The steps assume a create, which is the worst to cut.".into());
        }
    }

    fn outcome(&self, has_blockers: bool) -> Outcome {
        let (terraform, printed) = (&self.terraform, &self.terraform.printed);
        match self.job_end {
            _ if self.interrupted_at.is_some() => Outcome::Stopped,
            Some(JobEnd::Cancelled | JobEnd::TimedOut) => Outcome::Stopped,
            Some(_) => Outcome::Failed,
            None if printed.lock_not_acquired() => Outcome::Failed,
            None if has_blockers => Outcome::Stalled,
            None if terraform.has_failed || self.has_errored_state() || self.was_declined => Outcome::Failed,
            None if printed.completed.is_some() || printed.is_initialized || self.ends_with_plan() => {
                Outcome::Succeeded
            }
            None if self.trace_shows_success() => Outcome::Succeeded,
            None => Outcome::Lost,
        }
    }

    /// Only TRACE shows that a walk ended with no vertex failed or skipped.
    fn trace_shows_success(&self) -> bool {
        let terraform = &self.terraform;
        let has_written = terraform.custody.writing != Writing::Needed || terraform.outside.has_concluded();
        let has_applied = terraform.graph.has_ended && has_written;
        let has_planned = self.has_logged_plan_end && terraform.graph.phase == Some(Phase::Plan);
        terraform.is_legible && (has_applied || has_planned)
    }

    fn notes_on(&self, outcome: Outcome) -> Vec<String> {
        let terraform = &self.terraform;
        let mut notes = Vec::new();
        if let Some(end) = self.job_end.filter(|_| !terraform.printed.has_finished()) {
            let how = match end {
                JobEnd::Cancelled => "was cancelled",
                JobEnd::TimedOut => "ran out of time",
                JobEnd::Failed | JobEnd::Succeeded => "ended",
            };
            notes.push(format!("The CI job {how} before Terraform printed its result. Nothing shows that state was saved, or the lock released."));
        }
        if !self.refreshing.is_empty() && !terraform.is_legible && outcome != Outcome::Stalled {
            notes.push(format!(
                "It was refreshing state, last {}. Output does not show which refreshes ended, so any of them may be the one that it waited for.",
                self.refreshing
            ));
        }
        let since_progress = self.span.unwrap_or_default().1.since(terraform.advanced);
        let is_fresh = terraform.graph.last_heartbeat.is_none() && since_progress < HEARTBEAT;
        let note = match outcome {
            _ if terraform.was_killed => {
                "A second interrupt made Terraform exit at once. State may lack what it had done, and the lock may remain."
            }
            Outcome::Stalled
                if is_fresh && (terraform.graph.has_open_work() || !self.transform.is_empty()) =>
            {
                "The log ends right after its last progress, so it may only have been cut short."
            }
            Outcome::Failed if self.was_declined => "The plan was not approved, so nothing was changed.",
            Outcome::Succeeded
                if self.ends_with_plan()
                    && self.terraform.subcommand().is_empty()
                    && !self.has_logged_plan_end =>
            {
                "The log ends with a plan. If that was then applied, the log does not show it."
            }
            Outcome::Lost => self.why_lost(),
            _ => return notes,
        };
        notes.push(note.into());
        notes
    }

    fn why_lost(&self) -> &'static str {
        let terraform = &self.terraform;
        let is_operation = terraform.purpose().is_none_or(|purpose| purpose == Purpose::Operation);
        if !self.has_entries && matches!(terraform.printed.awaits, Some((Awaited::Unlock, _))) {
            "The log ends as Terraform releases the state lock, before its result."
        } else if !self.has_entries {
            "The log ends before Terraform's result, so it does not show how the run ended."
        } else if !is_operation {
            "No error is logged and nothing is shown in flight. This command does not log its end, so only its output shows how it went."
        } else if self.low_level.is_winding_down && !terraform.is_legible {
            "No error is logged and the providers have closed, so the run may well have succeeded. Only its output shows that."
        } else if terraform.outside.has_concluded() {
            "Terraform came to its last steps and logged no error. An error in the configuration, or a plan that was not approved, shows only in its output."
        } else {
            "The log does not show the run's end, or anything in flight. It may be cut short, or the run may have failed with an error that only its output has."
        }
    }
}
