//! What a live run's record gets from its traces and output.

use jiff::Timestamp;

use super::LiveRun;
use super::trace::LiveTrace;
use crate::diagnosis::advice::commands::Commands;
use crate::diagnosis::blockers::InFlight;
use crate::diagnosis::verdict::{self, Witness};
use crate::diagnosis::{Calendar, Diagnosis, stacks};
use crate::record::{Action, Outcome, Record};
use crate::state::terraform::Terraform;
use crate::text::utc;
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

    /// Fills in all that is known, except the timeline. `wall` is the time at `now`.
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
            let mut in_flight = match &trace.at_interrupt {
                Some(at_interrupt) => at_interrupt.in_flight.clone(),
                None if self.interrupt.is_none() && !has_ended && trace.is_held() => {
                    trace.terraform.in_flight(now)
                }
                None => continue,
            };
            let commands = Commands::new(&self.launch, Some(&trace.terraform), here.as_deref())
                .with_earlier(&trace.terraform, self.terraforms());
            for work in &mut in_flight {
                work.blocker.stack = stacks::of(&work.blocker, &trace.terraform);
            }
            diagnosis.write(record, in_flight, Some(&trace.terraform), &commands);
        }
        let outside = match &self.interrupt {
            Some((_, outside)) => outside.clone(),
            None if has_ended => Vec::new(),
            None => self.outside_terraform(),
        };
        diagnosis.write(record, outside, None, &Commands::new(&self.launch, None, here.as_deref()));
        record.diagnosed_at = calendar.at(at);
        record.stalls = self.stalls(calendar);
        self.write_verdict(record, false);
        self.add_progress(record, now, wall);
        let is_live = self.interrupt.is_none() && !has_ended;
        record.seconds_left = self.time_left.filter(|_| is_live).map(|left| left.as_secs());
    }

    /// Gives the record of a run that has ended its verdict, with `outcome` and `exit_code` already set.
    pub fn conclude(&self, record: &mut Record) {
        if record.outcome == Outcome::Failed && record.exit_code == Some(2) && self.has_only_planned_changes()
        {
            record.outcome = Outcome::Succeeded;
        }
        self.write_verdict(record, true);
        if record.outcome == Outcome::Failed {
            diagnosis::add_new(
                &mut record.notes,
                self.terraforms().filter_map(refused_lock).collect::<Vec<_>>(),
            );
        }
        match record.outcome {
            Outcome::Succeeded => record.resume = None,
            // Terraform may have run out of sight, as in a container.
            Outcome::Failed if record.errors.is_empty() => {
                let unseen = self.unseen_output();
                record.errors =
                    unseen.flat_map(|(unit, printed)| verdict::printed_errors(printed, unit)).collect();
            }
            _ => {}
        }
    }

    /// With `-detailed-exitcode`, exit code 2 says that the plan worked and has changes.
    fn has_only_planned_changes(&self) -> bool {
        let has_planned = |terraform: &Terraform| {
            terraform.invocation.as_ref().is_some_and(|it| it.parsed.is_on("detailed-exitcode"))
                && (terraform.has_concluded || terraform.printed.planned.is_some())
        };
        self.terraforms().any(has_planned) && !self.terraforms().any(|terraform| terraform.has_failed)
    }

    fn write_verdict(&self, record: &mut Record, is_over: bool) {
        let witnesses: Vec<_> = (self.traces.iter())
            .map(|trace| Witness { terraform: &trace.terraform, has_ended: is_over || !trace.is_held() })
            .collect();
        verdict::write(record, &witnesses, self.unit_queue(), &self.launch);
        if !is_over {
            // A script may be between two Terraforms.
            (record.state, record.resume) = (None, None);
        }
    }
}

/// Who held the lock that this Terraform gave up on.
fn refused_lock(terraform: &Terraform) -> Option<String> {
    let lock = terraform.printed.lock.as_ref().filter(|_| terraform.printed.lock_not_acquired())?;
    let since = lock.created.map(|at| format!(" since {}", utc(at))).unwrap_or_default();
    let id = lock.id.as_ref().map(|id| format!(" Its id is {id}.")).unwrap_or_default();
    Some(format!("The state lock was held by {}{since}.{id}", lock.who.as_ref()?))
}
