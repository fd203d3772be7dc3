//! What `tfwatch history` tells about some runs. Its JSON is this, field for field.

use std::cmp::Reverse;
use std::time::Duration;

use jiff::Timestamp;
use rustc_hash::FxHashSet;
use serde::Serialize;

use super::silences::share;
use super::times::{self, Activity, Series, TimedWork, median};
use super::{stack, workspace};
use crate::address::{self, Kind};
use crate::record::{Action, Changes, Outcome, Phase, Record, Silence, Stall};
use crate::text::between;

/// How many resources and silences are listed.
const LISTED: usize = 100;

/// A resource is getting slower when its newest times are half as long again as those before, and
/// longer by at least a second.
const SLOWER_BY: f64 = 1.5;
const SLOWER_AT_LEAST: Duration = Duration::from_secs(1);

#[derive(Debug, Serialize)]
pub struct HistorySummary<'a> {
    /// Newest first.
    pub runs: Vec<PastRun<'a>>,
    pub slowest: Vec<ResourceTimes<'a>>,
    pub slower: Vec<ResourceTimes<'a>>,
    /// Each block's longest, nearest to its window first.
    pub silences: Vec<OfRun<'a, Silence>>,
    /// Newest first.
    pub stalls: Vec<OfRun<'a, Stall>>,
}

#[derive(Debug, Serialize)]
pub struct PastRun<'a> {
    pub id: &'a str,
    pub command: &'a [String],
    pub workspace: Option<&'a str>,
    pub started_at: Option<Timestamp>,
    pub took_ms: Option<u64>,
    pub outcome: Outcome,
    pub changes: Option<Changes>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ResourceTimes<'a> {
    pub vertex: &'a str,
    /// Its unit or directory, from the one that the run started in.
    pub unit: Option<&'a str>,
    pub workspace: &'a str,
    pub phase: Phase,
    pub action: Option<Action>,
    /// How many times it was timed.
    pub runs: usize,
    pub usual_ms: u64,
    pub longest_ms: u64,
    /// The medians of its newest times and of those before them, if it was timed three times.
    pub lately_ms: Option<u64>,
    pub before_ms: Option<u64>,
}

#[derive(Debug, Serialize)]
pub struct OfRun<'a, T> {
    pub run: &'a str,
    #[serde(flatten)]
    pub what: T,
}

impl<'a> HistorySummary<'a> {
    /// `records` are newest first.
    pub fn of(records: &'a [Record]) -> Self {
        let is_resource = |subject: &TimedWork<'_>| !matches!(Kind::of(subject.vertex), Kind::Provider(_));
        let mut slowest: Vec<_> = times::gather(records)
            .iter()
            .filter(|(subject, _)| is_resource(subject))
            .map(|(subject, series)| ResourceTimes::of(subject, series))
            .collect();
        slowest.sort_unstable_by_key(|it| {
            (Reverse(it.usual_ms), it.vertex, it.unit, it.workspace, Reverse(it.longest_ms))
        });
        let slower = slowest.iter().filter(|it| it.is_getting_slower()).take(LISTED).cloned().collect();
        slowest.truncate(LISTED);
        Self {
            runs: records.iter().map(PastRun::of).collect(),
            slowest,
            slower,
            silences: silences(records),
            stalls: records.iter().flat_map(stalls).collect(),
        }
    }
}

impl<'a> PastRun<'a> {
    fn of(record: &'a Record) -> Self {
        let took = record.started_at.zip(record.ended_at).map(|(start, end)| between(start, end));
        Self {
            id: &record.id,
            command: &record.command,
            workspace: record.origin.is_some().then(|| workspace(record)),
            started_at: record.started_at,
            took_ms: took.map(millis),
            outcome: record.outcome,
            changes: record.changes,
        }
    }
}

impl<'a> ResourceTimes<'a> {
    fn of(subject: &TimedWork<'a>, series: &Series) -> Self {
        let (phase, action) = match subject.activity {
            Activity::Plan => (Phase::Plan, None),
            Activity::Apply(action) => (Phase::Apply, action),
        };
        let runs = series.times.len();
        let (lately, before) = series.times.split_at((runs / 2).min(3));
        let trend = |times: &[Duration]| (runs >= 3).then(|| millis(median(times.iter().copied())));
        Self {
            vertex: subject.vertex,
            unit: Some(subject.stack).filter(|stack| !stack.is_empty()),
            workspace: subject.workspace,
            phase,
            action,
            runs,
            usual_ms: millis(series.usual()),
            longest_ms: millis(series.longest()),
            lately_ms: trend(lately),
            before_ms: trend(before),
        }
    }

    fn is_getting_slower(&self) -> bool {
        self.lately_ms.zip(self.before_ms).is_some_and(|(lately, before)| {
            lately as f64 >= before as f64 * SLOWER_BY
                && lately.saturating_sub(before) >= millis(SLOWER_AT_LEAST)
        })
    }
}

fn millis(time: Duration) -> u64 {
    time.as_millis() as u64
}

fn short_unit(unit: Option<&str>, record: &Record) -> Option<String> {
    let name = stack(unit, record.directory.as_deref().unwrap_or_default());
    (!name.is_empty()).then(|| name.to_owned())
}

fn silences(records: &[Record]) -> Vec<OfRun<'_, Silence>> {
    let mut all: Vec<_> = records
        .iter()
        .filter_map(|record| Some((record, record.timings.as_ref()?)))
        .flat_map(|(record, timings)| timings.silences.iter().map(move |silence| (record, silence)))
        .collect();
    all.sort_by(|(_, a), (_, b)| share(b).total_cmp(&share(a)).then(b.quiet_ms.cmp(&a.quiet_ms)));
    let mut seen = FxHashSet::default();
    let mut listed = Vec::new();
    for (record, silence) in all {
        let unit = short_unit(silence.unit.as_deref(), record);
        let block = silence.vertex.as_deref().map(address::any_instance);
        if listed.len() < LISTED && seen.insert((block, unit.clone(), silence.cause)) {
            listed.push(OfRun { run: &record.id, what: Silence { unit, ..silence.clone() } });
        }
    }
    listed
}

fn stalls(record: &Record) -> Vec<OfRun<'_, Stall>> {
    let mut stalls = record.stalls.clone();
    // Older records tell of a stall only by their outcome.
    if stalls.is_empty()
        && record.outcome == Outcome::Stalled
        && let Some(at) = record.diagnosed_at.or(record.ended_at)
    {
        let blocker = record.main_blocker();
        stalls.push(Stall {
            at,
            vertex: blocker.and_then(|blocker| blocker.vertex.clone()),
            unit: blocker.and_then(|blocker| blocker.unit.clone()),
            cause: blocker.map(|blocker| blocker.cause).unwrap_or_default(),
            interrupted: !record.interrupts.is_empty(),
        });
    }
    let of_run = |stall: Stall| OfRun {
        run: &record.id,
        what: Stall { unit: short_unit(stall.unit.as_deref(), record), ..stall },
    };
    stalls.into_iter().rev().map(of_run).collect()
}
