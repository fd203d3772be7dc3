//! Joins the records of a log's Terragrunt units into one.

use super::runs::SavedRuns;
use crate::diagnosis;
use crate::parse::timestamp::LogClock;
use crate::record::{FORMAT, Outcome, Record};

impl SavedRuns {
    /// One record for all units: what any of them is stuck on, with the rest from the first.
    pub fn merge(units: Vec<Self>, clock: &LogClock) -> Record {
        let mut records: Vec<_> = units.into_iter().filter_map(|unit| unit.finish(clock)).collect();
        let started_at = records.iter().filter_map(|record| record.started_at).min();
        records.sort_by_key(|record| (record.blockers.is_empty(), record.outcome == Outcome::Succeeded));
        let mut whole = records.first().map_or_else(Record::default, |first| Record {
            command: first.command.clone(),
            directory: first.directory.clone(),
            outcome: first.outcome,
            ..Record::default()
        });
        for mut record in records {
            let offset = record
                .started_at
                .zip(started_at)
                .map_or(0, |(own, first)| own.duration_since(first).as_millis() as u64);
            let base = whole.timeline.len();
            for span in &mut record.timeline {
                span.start_ms += offset;
                (span.end_ms, span.after) =
                    (span.end_ms.map(|end| end + offset), span.after.map(|index| index + base));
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
        Record { format: FORMAT, started_at, ..whole }
    }
}
