//! Joins the records of a log's Terragrunt units into one, and gives that its verdict.

use super::run::{Clocks, SavedRun};
use super::runs::SavedRuns;
use crate::diagnosis::advice::commands::TypedCommand;
use crate::diagnosis::verdict::{self, Witness};
use crate::record::{FORMAT, Failure, Outcome, Record, UnitOutcome};
use crate::state::printed_units::UnitQueue;
use crate::{diagnosis, masking};

/// What Terragrunt says of the whole run.
#[derive(Debug, Default)]
pub struct TerragruntRun {
    pub typed: TypedCommand,
    pub queue: UnitQueue,
    /// Its first error: the later ones mostly repeat it.
    error: Option<Failure>,
}

impl TerragruntRun {
    pub fn note_error(&mut self, unit: Option<&str>, summary: &str) {
        let failure =
            || Failure { vertex: None, unit: unit.map(str::to_owned), summary: masking::line(summary) };
        self.error.get_or_insert_with(failure);
    }
}

/// One record for all units: what any of them is stuck on, with the rest from the worst.
pub fn record(units: Vec<SavedRuns>, terragrunt: &TerragruntRun, clocks: &Clocks) -> Record {
    let typed = &terragrunt.typed;
    let (runs, records): (Vec<_>, Vec<_>) =
        units.into_iter().filter_map(|unit| unit.finish(typed, clocks)).unzip();
    let outcomes: Vec<_> = runs.iter().zip(&records).map(|(run, record)| (run, record.outcome)).collect();
    let mut whole = join(records);
    if !typed.command.is_empty() {
        whole.command = masking::command(&typed.command);
    }
    add_verdict(&mut whole, &outcomes, terragrunt);
    whole
}

fn add_verdict(record: &mut Record, runs: &[(&SavedRun, Outcome)], terragrunt: &TerragruntRun) {
    let witnesses: Vec<_> = runs
        .iter()
        .map(|(run, outcome)| Witness { terraform: &run.terraform, has_ended: run.has_ended(*outcome) })
        .collect();
    verdict::write(record, &witnesses, &terragrunt.queue, &terragrunt.typed);
    if let Some(changes) = &mut record.changes {
        changes.cut = changes.cut.max(record.unconfirmed.len() as u32);
    }
    for unit in &mut record.units {
        let own = runs.iter().find(|(run, _)| run.terraform.origin.unit.as_ref() == Some(&unit.unit));
        unit.outcome = match own {
            Some((_, Outcome::Stopped)) => Some(UnitOutcome::Interrupted),
            Some((_, Outcome::Failed)) => Some(UnitOutcome::Failed),
            Some((_, Outcome::Lost)) => None,
            Some((run, Outcome::Succeeded)) if run.ends_with_plan() => Some(UnitOutcome::Succeeded),
            _ => unit.outcome,
        };
    }
    let is_open = matches!(record.outcome, Outcome::Succeeded | Outcome::Lost);
    if let Some(error) = terragrunt.error.as_ref().filter(|_| is_open) {
        record.outcome = Outcome::Failed;
        record.errors.push(error.clone());
    } else if is_open && record.units.iter().any(|unit| unit.outcome == Some(UnitOutcome::NotStarted)) {
        record.outcome = Outcome::Lost;
        record.notes.push("The log ends before every unit in Terragrunt's list has run.".into());
    }
    if record.outcome == Outcome::Succeeded {
        record.resume = None;
    }
}

fn join(mut records: Vec<Record>) -> Record {
    let started_at = records.iter().filter_map(|record| record.started_at).min();
    let worst_first =
        [Outcome::Stopped, Outcome::Stalled, Outcome::Failed, Outcome::Lost, Outcome::Succeeded];
    records.sort_by_key(|record| worst_first.iter().position(|&outcome| outcome == record.outcome));
    let mut whole = Record {
        format: FORMAT,
        started_at,
        command: records.first().map(|worst| worst.command.clone()).unwrap_or_default(),
        outcome: records.first().map_or(Outcome::Lost, |worst| worst.outcome),
        ..Record::default()
    };
    for mut record in records {
        let offset = record
            .started_at
            .zip(started_at)
            .map_or(0, |(own, first)| own.duration_since(first).as_millis() as u64);
        let base = whole.timeline.len();
        for span in &mut record.timeline {
            span.start_ms += offset;
            span.end_ms = span.end_ms.map(|end| end + offset);
            span.after = span.after.map(|index| index + base);
        }
        whole.timeline.append(&mut record.timeline);
        whole.blockers.append(&mut record.blockers);
        whole.unconfirmed.append(&mut record.unconfirmed);
        whole.interrupts.append(&mut record.interrupts);
        whole.errored_state.append(&mut record.errored_state);
        diagnosis::add_new(&mut whole.versions, record.versions);
        diagnosis::add_new(&mut whole.notes, record.notes);
        whole.remote_run = whole.remote_run.or(record.remote_run);
        whole.ended_at = whole.ended_at.max(record.ended_at);
        whole.diagnosed_at = whole.diagnosed_at.max(record.diagnosed_at);
    }
    whole
}
