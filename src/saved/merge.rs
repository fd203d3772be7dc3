//! Joins the records of a log's Terragrunt units into one, and gives that its verdict.

use super::run::{Clocks, SavedRun};
use super::runs::SavedRuns;
use super::terragrunt_run::TerragruntRun;
use crate::diagnosis::verdict::{self, Witness};
use crate::record::{FORMAT, LockOutcome, Outcome, Record, Unit, UnitOutcome};
use crate::{diagnosis, masking};

/// One record for all units: what any of them is stuck on, with the rest from the worst.
/// `is_cut_in_errors` says that the log ends in the middle of an error.
pub fn record(
    units: Vec<SavedRuns>,
    terragrunt: &TerragruntRun,
    clocks: &Clocks,
    is_cut_in_errors: bool,
) -> Record {
    let typed = &terragrunt.typed;
    let (runs, records): (Vec<_>, Vec<_>) =
        units.into_iter().filter_map(|unit| unit.finish(typed, clocks)).unzip();
    let runs: Vec<(&SavedRun, Outcome)> =
        runs.iter().zip(&records).map(|(run, it)| (run, it.outcome)).collect();
    let mut record = join(records);
    if !typed.command.is_empty() {
        record.command = masking::command(&typed.command);
    }
    let witnesses: Vec<_> = runs
        .iter()
        .map(|(run, outcome)| Witness { terraform: &run.terraform, has_ended: run.has_ended(*outcome) })
        .collect();
    verdict::write(&mut record, &witnesses, &terragrunt.queue, typed);
    terragrunt.correct(&mut record, &runs);
    if witnesses.iter().any(|it| !it.has_ended) {
        record.state =
            record.state.filter(|state| state.saved == Some(false) || state.lock == Some(LockOutcome::Held));
    }
    let lacks_counts = |unit: &Unit| unit.changes.is_none() && unit.outcome != Some(UnitOutcome::NotStarted);
    if let Some(changes) = &mut record.changes {
        if record.units.iter().any(lacks_counts) {
            (changes.planned, changes.not_started) = (None, None);
        }
        changes.cut = changes.cut.max(record.unconfirmed.len() as u32);
    }
    // An error about state or its lock comes after all others.
    if let Some(state) = record.state.as_mut().filter(|_| is_cut_in_errors) {
        state.saved = state.saved.filter(|&saved| !saved);
        state.lock = state.lock.filter(|&lock| lock != LockOutcome::Released);
    }
    if record.outcome == Outcome::Succeeded {
        record.resume = None;
    }
    record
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
