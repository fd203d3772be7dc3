//! `tfwatch history`, `wait`, `logs` and the live view, on invented records.

mod ended;
mod rules;
mod summary;
mod view;

use std::time::Duration;

use jiff::Timestamp;
use tfwatch::history;
use tfwatch::record::{Action, Outcome, Phase, Record, Span};
use tfwatch::settings::Settings;
use tfwatch::store::Store;

use crate::sandbox::Sandbox;

const STATE: &str = "home/.local/state/tfwatch";

/// A create, with its times in seconds.
pub fn created(vertex: &str, start: u64, length: u64) -> Span {
    Span {
        vertex: vertex.into(),
        phase: Phase::Apply,
        action: Some(Action::Create),
        start_ms: start * 1000,
        end_ms: Some((start + length) * 1000),
        ..Span::default()
    }
}

/// An apply in `/work` that succeeded, and ended with its last span. Higher numbers are newer.
pub fn past_run(number: u64, timeline: Vec<Span>) -> Record {
    let start = "2026-01-01T00:00:00Z".parse::<Timestamp>().unwrap() + Duration::from_hours(number);
    let length = timeline.iter().filter_map(|span| span.end_ms).max().unwrap_or_default();
    let mut record = Record {
        format: 1,
        id: format!("run{number:05}"),
        command: vec!["terraform".into(), "apply".into()],
        directory: Some("/work".into()),
        started_at: Some(start),
        ended_at: Some(start + Duration::from_millis(length)),
        outcome: Outcome::Succeeded,
        exit_code: Some(0),
        timings: Some(history::rules::timings_under(&Settings::default())),
        timeline,
        ..Record::default()
    };
    history::times::complete(&mut record);
    record
}

/// Stores a record as one of the sandbox's working directory.
fn store(sandbox: &Sandbox, record: Record) {
    let directory = Some(sandbox.path("work").display().to_string());
    Store::at(sandbox.path(STATE)).save(&Record { directory, ..record }).unwrap();
}
