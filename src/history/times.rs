//! How long each resource took in each of some runs.

use std::cmp::Reverse;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{stack, workspace};
use crate::record::{Action, Phase, Record, Span};
use crate::text::between;

/// The usual time is the median of this many of the newest.
const RECENT: usize = 5;

/// A record lists this many of its spans before its timeline.
const SLOWEST: usize = 20;

/// What is done to a resource. A create tells nothing about a delete or a refresh.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Activity {
    Plan,
    /// A provider's start has no action.
    Apply(Option<Action>),
}

impl Activity {
    pub fn of(phase: Phase, action: Option<Action>) -> Self {
        if phase == Phase::Apply { Self::Apply(action) } else { Self::Plan }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TimedWork<'a> {
    pub workspace: &'a str,
    /// See [`stack`].
    pub stack: &'a str,
    pub vertex: &'a str,
    pub activity: Activity,
}

#[derive(Debug)]
pub struct Series {
    /// Newest first, and never empty.
    pub times: Vec<Duration>,
    /// The index of the newest run that had it.
    pub newest_run: usize,
}

impl Series {
    pub fn usual(&self) -> Duration {
        median(self.times.iter().take(RECENT).copied())
    }

    pub fn longest(&self) -> Duration {
        self.times.iter().max().copied().unwrap_or_default()
    }
}

/// `records` are newest first. Work that failed, or that an interrupt cut short, is left out.
pub fn gather(records: &[Record]) -> FxHashMap<TimedWork<'_>, Series> {
    let mut all = FxHashMap::<_, Series>::default();
    for (run, record) in records.iter().enumerate() {
        let interrupted = record.interrupts.iter().map(|interrupt| interrupt.at).min();
        let cut_at =
            record.started_at.zip(interrupted).map_or(Duration::MAX, |(start, at)| between(start, at));
        // A cut change can end within a millisecond of the interrupt, and with no error.
        let in_flight: FxHashSet<_> =
            record.blockers.iter().map(|it| (it.vertex.as_deref(), it.unit.as_deref(), it.phase)).collect();
        for span in spans(record) {
            let Some(length) = span.length() else { continue };
            let was_cut = Duration::from_millis(span.start_ms).saturating_add(length) > cut_at
                || in_flight.contains(&(Some(&span.vertex), span.unit.as_deref(), span.phase));
            if span.failed || was_cut {
                continue;
            }
            let subject = TimedWork {
                workspace: workspace(record),
                stack: stack_of(span, record),
                vertex: &span.vertex,
                activity: Activity::of(span.phase, span.action),
            };
            all.entry(subject).or_insert(Series { times: Vec::new(), newest_run: run }).times.push(length);
        }
    }
    all
}

/// The timeline or, if that was not read, its longest spans.
pub fn spans(record: &Record) -> &[Span] {
    match &record.timings {
        Some(timings) if record.timeline.is_empty() => &timings.slowest,
        _ => &record.timeline,
    }
}

pub fn stack_of<'a>(span: &'a Span, record: &'a Record) -> &'a str {
    let directory = span.unit.as_deref().or(span.directory.as_deref());
    let chdir = || record.command.iter().find_map(|word| word.strip_prefix("-chdir="));
    stack(directory.or_else(chdir), record.directory.as_deref().unwrap_or_default())
}

/// Readies the record of a run that has ended, and has its timeline, for later runs to learn from.
pub fn complete(record: &mut Record) {
    record.clear_forecast();
    for span in record.timeline.iter_mut().filter(|span| span.directory == record.directory) {
        span.directory = None;
    }
    let mut spans: Vec<_> = record.timeline.iter().collect();
    spans.sort_by_key(|span| Reverse(span.length()));
    if let Some(timings) = &mut record.timings {
        timings.slowest =
            spans.into_iter().take(SLOWEST).map(|span| Span { after: None, ..span.clone() }).collect();
    }
}

/// Zero for no times.
pub fn median(times: impl IntoIterator<Item = Duration>) -> Duration {
    let mut times: Vec<_> = times.into_iter().collect();
    times.sort_unstable();
    match times.len() {
        0 => Duration::ZERO,
        count => (times[(count - 1) / 2] + times[count / 2]) / 2,
    }
}
