//! `tfwatch status`: live runs with how far they are and what they have in flight, then the recent ones.

use std::time::Duration;

use jiff::Timestamp;

use super::progress::{cause_and_detail, how_far, outlook, times_of};
use super::story;
use super::table::{age, ago, aligned, command_cell};
use crate::record::{Blocker, Outcome, Record};
use crate::text::{name_of, printable, spoken};

const RECENT: usize = 10;
const IN_FLIGHT: usize = 10;

pub fn one_run(record: &Record, now: Timestamp) -> String {
    table(&[record], now, usize::MAX) + &format!("\nFull report: tfwatch report {}\n", printable(&record.id))
}

pub fn all_runs(records: &[Record], now: Timestamp) -> String {
    if records.is_empty() {
        return "No runs yet. Start one with: tfwatch -- terraform plan\n".into();
    }
    let (mut shown, ended): (Vec<_>, Vec<_>) =
        records.iter().partition(|record| record.outcome == Outcome::Running);
    shown.extend(ended.iter().take(RECENT));
    let mut text = table(&shown, now, IN_FLIGHT);
    if ended.len() > RECENT {
        text += &format!("\n{} older runs are in: tfwatch status --json\n", ended.len() - RECENT);
    }
    text
}

fn table(records: &[&Record], now: Timestamp, most_in_flight: usize) -> String {
    let header = ["RUN", "OUTCOME", "STARTED", "TOOK", "COMMAND", "DIRECTORY"];
    let mut lines = aligned(header, records.iter().map(|record| cells(record, now))).into_iter();
    let mut text = lines.next().unwrap_or_default();
    for (record, line) in records.iter().zip(lines) {
        text += &line;
        text.extend(how_far(record, now).map(|how_far| format!("  {how_far}\n")));
        let is_live = record.outcome == Outcome::Running;
        let most = if is_live || records.len() == 1 { most_in_flight } else { 1 };
        let at = if is_live && record.stopping_interrupt().is_none() {
            Some(now)
        } else {
            story::diagnosed_at(record)
        };
        text.extend(record.blockers.iter().take(most).map(|blocker| in_flight(blocker, record, at)));
        if record.blockers.len() > most {
            text += &format!("  and {} more\n", record.blockers.len() - most);
        }
        text.extend(outlook(record, now).map(|outlook| format!("  {outlook}\n")));
    }
    text
}

fn cells(record: &Record, now: Timestamp) -> [String; 6] {
    let took = match record.outcome {
        Outcome::Running => record.started_at.map(|start| age(start, now)),
        _ => story::length(record),
    };
    [
        printable(&record.id),
        name_of(record.outcome),
        ago(record.started_at, now),
        took.map_or("-".into(), spoken),
        command_cell(&record.command),
        printable(record.directory.as_deref().unwrap_or("-")),
    ]
}

fn in_flight(blocker: &Blocker, record: &Record, at: Option<Timestamp>) -> String {
    let usual = times_of(blocker, record).and_then(|times| times.usual_ms);
    let usual = usual.map(|ms| format!("; usually {}", spoken(Duration::from_millis(ms))));
    format!(
        "  {}: {} ({}){}\n",
        story::name(blocker),
        story::state(blocker, record, at),
        cause_and_detail(blocker),
        usual.unwrap_or_default()
    )
}
