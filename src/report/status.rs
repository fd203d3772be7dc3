//! `tfwatch status`: live runs with how far they are and what they have in flight, then the recent ones.

use std::time::Duration;

use jiff::Timestamp;

use super::story;
use super::story::Story;
use crate::record::{Blocker, Cause, Outcome, Phase, Record, ResourceCounts, WorkProgress};
use crate::text::{between, count, name_of, printable, some_of, spoken, typed};

const COMMAND_LENGTH: usize = 36;
const RECENT: usize = 10;
const IN_FLIGHT: usize = 10;

/// A live run in one line, for `systemctl status`.
pub fn headline(record: &Record) -> String {
    headline_at(record, record.diagnosed_at.unwrap_or_default())
}

pub fn headline_at(record: &Record, now: Timestamp) -> String {
    let story = Story::of(record);
    let names: Vec<_> = story.findings.iter().flat_map(|finding| &finding.names).collect();
    let work = story
        .findings
        .first()
        .map(|first| format!("{}{}: {} ({})", some_of(&names, 1), first.place, first.state, first.cause));
    let outlook = work.as_ref().and_then(|_| outlook(record, now));
    let parts: Vec<_> = [how_far(record, now), work, outlook].into_iter().flatten().collect();
    if parts.is_empty() { verdict(record) } else { parts.join("; ") }
}

/// `terraform apply succeeded after 3m`
pub fn verdict(record: &Record) -> String {
    Story::of(record).verdict
}

pub(super) fn resources(record: &Record) -> Option<ResourceCounts> {
    record.progress.as_ref()?.resources
}

/// `12 of 40 changes done`
pub(super) fn done_of_total(counts: ResourceCounts) -> String {
    let what = if counts.phase == Phase::Apply { "changes done" } else { "resources refreshed" };
    format!("{} of {} {what}", count(counts.done as usize), count(counts.total() as usize))
}

/// `12 of 40 changes done, 1 failed, about 3m left`
fn how_far(record: &Record, now: Timestamp) -> Option<String> {
    let counts = resources(record);
    let failed = counts.filter(|counts| counts.failed > 0).map(|counts| format!("{} failed", counts.failed));
    let expected = expected(record, now).map(|(_, words)| words);
    let parts: Vec<_> = [counts.map(done_of_total), failed, expected].into_iter().flatten().collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}

pub(super) fn since_saved(record: &Record, now: Timestamp) -> Duration {
    Duration::from_secs(record.diagnosed_at.map_or(0, |saved| between(saved, now).as_secs()))
}

/// The time that the run, or else its plan, should still take, and that in words.
pub(super) fn expected(record: &Record, now: Timestamp) -> Option<(Duration, String)> {
    let progress = record.progress.as_ref()?;
    let seconds = record.seconds_expected.or(progress.seconds_planning)?;
    let left =
        Duration::from_secs(seconds).saturating_sub(since_saved(record, now)).max(Duration::from_secs(1));
    let how = if progress.estimate_is_partial { "at least" } else { "about" };
    let of = if record.seconds_expected.is_some() { "" } else { " in the plan" };
    Some((left, format!("{how} {} left{of}", spoken(left))))
}

/// What tfwatch will do next with a live run.
pub(super) fn outlook(record: &Record, now: Timestamp) -> Option<String> {
    if record.outcome != Outcome::Running {
        return None;
    }
    if record.stopping_interrupt().is_some() {
        return Some("interrupted, waiting for it to stop".into());
    }
    let left = |passed| Some(spoken(Duration::from_secs(record.seconds_left?).saturating_sub(passed)));
    if record.warn_only {
        let timeout = left(since_saved(record, now)).map(|left| format!(", but --timeout ends it in {left}"));
        return Some(format!("a stall is only reported (--warn-only){}", timeout.unwrap_or_default()));
    }
    // Busy work keeps restarting the clock, so its time left has not run down since the save.
    let is_busy = record.blockers.iter().any(|blocker| blocker.busy);
    let passed = if is_busy { Duration::ZERO } else { since_saved(record, now) };
    Some(format!("interrupting in {} if nothing moves", left(passed)?))
}

pub(super) fn times_of<'a>(blocker: &Blocker, record: &'a Record) -> Option<&'a WorkProgress> {
    record
        .progress
        .as_ref()?
        .work
        .iter()
        .find(|work| work.vertex == blocker.vertex && work.unit == blocker.unit)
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

/// A line for the header and one for each row, with the cells in columns.
pub(super) fn aligned<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Vec<String> {
    let rows: Vec<_> = [header.map(String::from)].into_iter().chain(rows).collect();
    let widths: Vec<_> =
        (0..N).filter_map(|column| rows.iter().map(|row| row[column].chars().count()).max()).collect();
    let line = |row: &[String; N]| {
        let padding = |cell: &str, width: usize| " ".repeat(width + 2 - cell.chars().count());
        let padded: String =
            row.iter().zip(&widths).map(|(cell, &width)| cell.clone() + &padding(cell, width)).collect();
        format!("{}\n", padded.trim_end())
    };
    rows.iter().map(line).collect()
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

/// `14m ago`
pub(super) fn ago(then: Option<Timestamp>, now: Timestamp) -> String {
    then.map_or("-".into(), |then| format!("{} ago", spoken(age(then, now))))
}

pub(super) fn age(since: Timestamp, now: Timestamp) -> Duration {
    between(since, now).max(Duration::from_secs(1))
}

/// The start of a command line.
pub(super) fn command_cell(command: &[String]) -> String {
    let mut command = typed(command);
    if let Some((end, _)) = command.char_indices().nth(COMMAND_LENGTH) {
        command.replace_range(end.., "…");
    }
    command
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

/// `api_throttled: EC2/CreateSecurityGroup throttled 14 times`
pub(super) fn cause_and_detail(blocker: &Blocker) -> String {
    match blocker.detail.as_str() {
        "" => name_of(blocker.cause),
        detail if blocker.cause == Cause::Unknown => printable(detail),
        detail => format!("{}: {}", name_of(blocker.cause), printable(detail)),
    }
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
