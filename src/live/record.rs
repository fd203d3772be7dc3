//! What a live run's record gets from the pipeline.

use jiff::Timestamp;

use super::LiveRun;
use super::trace::LiveTrace;
use crate::diagnosis::advice::commands::Commands;
use crate::diagnosis::blockers::InFlight;
use crate::diagnosis::{Calendar, Diagnosis};
use crate::record::{Action, Outcome, Record, Span};
use crate::state::timeline;
use crate::time::Moment;
use crate::{diagnosis, watchdog};

impl LiveRun {
    /// The `state push` line for an `errored.tfstate` in this directory.
    pub fn state_push_command(&self, directory: &str) -> String {
        let own =
            self.terraforms().rfind(|terraform| terraform.origin.directory.as_deref() == Some(directory));
        let commands = Commands::new(
            &self.launch,
            own.or(self.terraforms().rfind(|terraform| terraform.tool_version.is_some())),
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
        let patience = |work: &InFlight| {
            let is_change = work.blocker.action.is_some_and(Action::is_change);
            let windows = self.settings.windows(work.blocker.vertex.as_deref(), is_change);
            watchdog::first_notice(self.settings.warn_after, windows.window)
        };
        let diagnosis = Diagnosis { calendar, at, was_cut: self.interrupt.is_some(), patience: &patience };
        let has_ended = matches!(record.outcome, Outcome::Succeeded | Outcome::Failed);
        let here = record.directory.clone();
        (record.blockers, record.unconfirmed) = Default::default();
        for LiveTrace { terraform, .. } in
            self.traces.iter().filter(|trace| trace.terraform.tool_version.is_some())
        {
            diagnosis::add_facts(record, terraform);
        }
        for trace in &self.traces {
            let in_flight = match &trace.at_interrupt {
                Some(at_interrupt) => at_interrupt.in_flight.clone(),
                None if self.interrupt.is_none() && !has_ended && trace.is_held() => {
                    trace.terraform.in_flight(now)
                }
                None => continue,
            };
            let commands = Commands::new(&self.launch, Some(&trace.terraform), here.as_deref())
                .with_plan_from(&trace.terraform, self.terraforms());
            diagnosis.write(record, in_flight, Some(&trace.terraform), &commands);
        }
        let outside = match &self.interrupt {
            Some((_, outside)) => outside.clone(),
            None if has_ended => Vec::new(),
            None => self.outside_terraform(),
        };
        diagnosis.write(record, outside, None, &Commands::new(&self.launch, None, here.as_deref()));
        record.diagnosed_at = calendar.at(at);
        let is_live = self.interrupt.is_none() && !has_ended;
        record.seconds_left = self.time_left.filter(|_| is_live).map(|left| left.as_secs());
    }

    pub fn timeline(&self) -> Vec<Span> {
        let mut spans = Vec::new();
        for terraform in self.terraforms() {
            timeline::append(
                &mut spans,
                &terraform.graph,
                terraform.origin.unit.as_deref(),
                Moment::default(),
            );
        }
        spans
    }
}
