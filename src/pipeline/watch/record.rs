//! What a live run's record gets from the pipeline.

use jiff::Timestamp;

use super::Watch;
use crate::pipeline::commands::Commands;
use crate::pipeline::diagnosis::{self, Calendar, Diagnosis};
use crate::pipeline::sighting::Sighting;
use crate::pipeline::tail::Tail;
use crate::pipeline::watchdog;
use crate::pipeline::{Moment, timeline};
use crate::record::{Action, Outcome, Record, Span};

impl Watch {
    /// The `state push` line for an `errored.tfstate` in this directory.
    pub fn state_push_command(&self, directory: &str) -> String {
        let own = self.traces().rfind(|trace| trace.origin.directory.as_deref() == Some(directory));
        let commands = Commands::new(
            &self.launch,
            own.or(self.traces().rfind(|trace| trace.tool_version.is_some())),
            None,
        );
        match commands.is_terragrunt() {
            true => commands.state_push(directory),
            false => commands.within(Some(directory), None).state_push(directory),
        }
    }

    /// Fills in all that the pipeline knows, except the timeline. `wall` is the time at `now`.
    /// `record.notes` is only added to.
    pub fn diagnose(&self, record: &mut Record, now: Moment, wall: Timestamp) {
        let calendar = Calendar { first: Moment::default(), now, wall: Some(wall) };
        let at = self.interrupt.as_ref().map_or(now, |(at, _)| *at);
        let patience = |sighting: &Sighting| {
            let is_change = sighting.blocker.action.is_some_and(|action| action != Action::Read);
            let windows = self.settings.windows(sighting.blocker.vertex.as_deref(), is_change);
            watchdog::first_notice(self.settings.warn_after, windows.window)
        };
        let diagnosis = Diagnosis { calendar, at, was_cut: self.interrupt.is_some(), patience: &patience };
        let has_ended = matches!(record.outcome, Outcome::Succeeded | Outcome::Failed);
        let here = record.directory.clone();
        (record.blockers, record.unconfirmed) = Default::default();
        for Tail { trace, .. } in self.tails.iter().filter(|tail| tail.trace.tool_version.is_some()) {
            diagnosis::add_facts(record, trace);
        }
        for tail in &self.tails {
            let sightings = match &tail.trace.frozen {
                Some(frozen) => frozen.sightings.clone(),
                None if self.interrupt.is_none() && !has_ended && tail.is_held() => tail.trace.sight(now),
                None => continue,
            };
            let commands = Commands::new(&self.launch, Some(&tail.trace), here.as_deref());
            diagnosis.write(record, sightings, Some(&tail.trace), &commands);
        }
        let outside = match &self.interrupt {
            Some((_, outside)) => outside.clone(),
            None if has_ended => Vec::new(),
            None => self.sight_outside(),
        };
        diagnosis.write(record, outside, None, &Commands::new(&self.launch, None, here.as_deref()));
        record.diagnosed_at = calendar.at(at);
        let is_live = self.interrupt.is_none() && !has_ended;
        record.seconds_left = self.time_left.filter(|_| is_live).map(|left| left.as_secs());
    }

    pub fn timeline(&self) -> Vec<Span> {
        let mut spans = Vec::new();
        for trace in self.traces() {
            timeline::append(&mut spans, &trace.graph, trace.origin.unit.as_deref(), Moment::default());
        }
        spans
    }
}
