//! Turns one run in a saved log into a record.

use std::time::Duration;

use super::runs::SavedRuns;
use crate::diagnosis;
use crate::diagnosis::advice::commands::{Commands, TypedCommand};
use crate::diagnosis::{Calendar, Diagnosis};
use crate::masking::patterns;
use crate::parse::timestamp::LogClock;
use crate::record::{ErroredState, Interrupt, Outcome, Reason, Record};
use crate::state::invocation::Purpose;
use crate::state::outside_graph::Stage;
use crate::state::timeline;
use crate::time::Moment;

/// Work that showed life this shortly before the log's end was busy: healthy polls are minutes apart.
const LATELY: Duration = Duration::from_mins(3);

impl SavedRuns {
    pub fn conclude(&mut self, clock: &LogClock) -> Record {
        let (first, last) = self.span.unwrap_or_default();
        self.terraform.flush();
        self.terraform.settle(last);
        let (terraform, at) = (&self.terraform, self.interrupted_at.unwrap_or(last));
        let calendar = Calendar { first, now: last, wall: clock.wall(last) };
        let invocation = terraform.invocation.clone().unwrap_or_default();
        let mut record = Record {
            command: patterns::command(&invocation.argv),
            started_at: calendar.at(first),
            ended_at: calendar.wall,
            diagnosed_at: calendar.at(at),
            ..Record::default()
        };
        let in_flight = self.in_flight(&mut record.notes, at);
        let commands = Commands::new(&TypedCommand::default(), Some(terraform), None);
        let diagnosis =
            Diagnosis { calendar, at, was_cut: self.interrupted_at.is_some(), patience: &|_| LATELY };
        diagnosis.write(&mut record, in_flight, Some(terraform), &commands);
        diagnosis::add_facts(&mut record, terraform);
        timeline::append(&mut record.timeline, &terraform.graph, terraform.origin.unit.as_deref(), first);
        if self.has_errored_state {
            let command = commands.state_push("");
            record.errored_state.push(ErroredState { file: "errored.tfstate".into(), command });
        }
        let interrupt = self.interrupted_at.and_then(|moment| calendar.at(moment));
        record.interrupts.extend(interrupt.map(|at| Interrupt { pid: None, at, reason: Reason::External }));
        record.outcome = self.outcome(&mut record, last);
        record
    }

    fn outcome(&self, record: &mut Record, last: Moment) -> Outcome {
        let terraform = &self.terraform;
        let has_ended = terraform.outside.has_concluded()
            || terraform.outside.stage == Stage::Write
            || terraform.graph.has_ended;
        if self.interrupted_at.is_some() {
            Outcome::Stopped
        } else if !record.blockers.is_empty() {
            if terraform.graph.has_open_work()
                && terraform.graph.last_heartbeat.is_none()
                && last.since(terraform.advanced).as_secs() < 5
            {
                record.notes.push(
                    "The log ends right after its last progress, so it may only have been cut short.".into(),
                );
            }
            Outcome::Stalled
        } else if terraform.has_failed || self.has_errored_state {
            Outcome::Failed
        } else if has_ended || terraform.purpose().is_some_and(|purpose| purpose != Purpose::Operation) {
            Outcome::Succeeded
        } else {
            record.notes.push("The log does not show the run's end, or anything in flight. It may be cut short, or the run may have failed with an error that only its output has.".into());
            Outcome::Lost
        }
    }
}
