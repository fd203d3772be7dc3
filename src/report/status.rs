//! `tfwatch status`: live runs with what they have in flight, then the recent ones.

use std::time::Duration;

use jiff::Timestamp;

use super::story;
use super::story::Story;
use crate::record::{Blocker, Outcome, Record};
use crate::text::{between, name_of, printable, some_of, spoken, typed};

const COMMAND_LENGTH: usize = 36;
const RECENT: usize = 10;
const IN_FLIGHT: usize = 10;

/// One line on what a live run has in flight, for `systemctl status`.
pub fn headline(record: &Record) -> String {
    let story = Story::brief(record);
    let Some(first) = story.findings.first() else { return story.verdict };
    let names: Vec<_> = story.findings.iter().flat_map(|finding| &finding.names).collect();
    let outlook =
        outlook(record, record.diagnosed_at).map(|outlook| format!("; {outlook}")).unwrap_or_default();
    format!("{}: {} ({}){outlook}", some_of(&names, 1), first.state, first.cause)
}

/// What tfwatch will do next with a live run.
fn outlook(record: &Record, now: Option<Timestamp>) -> Option<String> {
    if record.outcome != Outcome::Running {
        return None;
    }
    if !record.interrupts.is_empty() {
        return Some("interrupted, waiting for it to stop".into());
    }
    let since_saved =
        record.diagnosed_at.zip(now).map(|(saved, now)| between(saved, now)).unwrap_or_default();
    // Busy work keeps restarting the clock, so its time left has not run down since the save.
    let passed =
        if record.blockers.iter().any(|blocker| blocker.busy) { Duration::ZERO } else { since_saved };
    let left = Duration::from_secs(record.seconds_left?.saturating_sub(passed.as_secs()));
    Some(format!("interrupting in {} if nothing moves", spoken(left)))
}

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
    let header = ["RUN", "OUTCOME", "STARTED", "TOOK", "COMMAND", "DIRECTORY"].map(String::from);
    let rows: Vec<_> = records.iter().map(|record| cells(record, now)).collect();
    let width = |column: usize| rows.iter().chain([&header]).map(|row| row[column].chars().count()).max();
    let widths: Vec<_> = (0..header.len()).filter_map(width).collect();
    let line = |row: &[String; 6]| {
        let padded: String =
            row.iter().zip(&widths).map(|(cell, width)| format!("{cell:<width$}  ")).collect();
        format!("{}\n", padded.trim_end())
    };
    let mut text = line(&header);
    for (record, row) in records.iter().zip(&rows) {
        text += &line(row);
        let is_live = record.outcome == Outcome::Running;
        let most = if is_live || records.len() == 1 { most_in_flight } else { 1 };
        let at =
            if is_live && record.interrupts.is_empty() { Some(now) } else { story::diagnosed_at(record) };
        text.extend(record.blockers.iter().take(most).map(|blocker| in_flight(blocker, record, at)));
        if record.blockers.len() > most {
            text += &format!("  and {} more\n", record.blockers.len() - most);
        }
        text.extend(outlook(record, Some(now)).map(|outlook| format!("  {outlook}\n")));
    }
    text
}

fn cells(record: &Record, now: Timestamp) -> [String; 6] {
    let age = record.started_at.map(|start| between(start, now).max(Duration::from_secs(1)));
    let took = if record.outcome == Outcome::Running { age } else { story::length(record) };
    let mut command = typed(&record.command);
    if let Some((end, _)) = command.char_indices().nth(COMMAND_LENGTH) {
        command.replace_range(end.., "…");
    }
    [
        printable(&record.id),
        name_of(record.outcome),
        age.map_or("-".into(), |age| format!("{} ago", spoken(age))),
        took.map_or("-".into(), spoken),
        command,
        printable(record.directory.as_deref().unwrap_or("-")),
    ]
}

fn in_flight(blocker: &Blocker, record: &Record, at: Option<Timestamp>) -> String {
    let detail =
        if blocker.detail.is_empty() { String::new() } else { format!(": {}", printable(&blocker.detail)) };
    format!(
        "  {}: {} ({}{detail})\n",
        story::name(blocker),
        story::state(blocker, record, at),
        name_of(blocker.cause)
    )
}
