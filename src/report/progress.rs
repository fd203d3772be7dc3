//! How far a live run is, and what comes next, in the words that `status` and the live view share.

use std::time::Duration;

use jiff::Timestamp;

use super::story::Story;
use crate::record::{Blocker, Cause, Outcome, Phase, Record, ResourceCounts, WorkProgress};
use crate::text::{between, count, name_of, printable, some_of, spoken};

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
pub(super) fn how_far(record: &Record, now: Timestamp) -> Option<String> {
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

/// `api_throttled: EC2/CreateSecurityGroup throttled 14 times`
pub(super) fn cause_and_detail(blocker: &Blocker) -> String {
    match blocker.detail.as_str() {
        "" => name_of(blocker.cause),
        detail if blocker.cause == Cause::Unknown => printable(detail),
        detail => format!("{}: {}", name_of(blocker.cause), printable(detail)),
    }
}
