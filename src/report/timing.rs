//! Where a run's time went: its slowest resources and its critical path.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use super::story;
use super::story::in_unit;
use crate::address::any_instance;
use crate::record::{Action, Blocker, Record, Span};
use crate::text::{count, name_of, spoken};

const SLOWEST: usize = 10;
const PATH_STEPS: usize = 15;

pub struct Timing<'a> {
    pub spans: &'a [Span],
    /// Where the run, and every span that never finished, ends.
    pub end_ms: u64,
    /// Indices of spans, first to last: each let the next one start, and the last ended the run.
    pub critical_path: Vec<usize>,
    /// The spans that blockers name, by index.
    pub blocked: BTreeMap<usize, &'a Blocker>,
}

pub struct Table {
    pub title: String,
    pub rows: Vec<Row>,
}

pub struct Row {
    pub name: String,
    /// The action or, without one, the phase.
    pub work: String,
    pub start: String,
    pub took: String,
    /// Empty, or a remark in brackets with a space before it.
    pub remark: &'static str,
    /// Of the whole run.
    pub percent: f64,
}

impl<'a> Timing<'a> {
    pub fn of(record: &'a Record) -> Option<Self> {
        let spans = record.timeline.as_slice();
        let last_ms = spans.iter().map(|span| span.end_ms.unwrap_or(0).max(span.start_ms)).max()?;
        let run_ms = story::length(record).map_or(0, |length| length.as_millis() as u64);
        let mut timing = Self {
            spans,
            end_ms: last_ms.max(run_ms).max(1),
            critical_path: Vec::new(),
            blocked: blocked(record),
        };
        // After a stall the path that matters leads to the blocker, whatever ended last.
        let last = (0..spans.len()).max_by_key(|index| {
            let stuck = timing
                .blocked
                .get(index)
                .map(|blocker| (!blocker.busy, Reverse(spans[*index].start_ms), Reverse(*index)));
            (stuck, timing.end_of(&spans[*index]))
        });
        // A record is only a file, so its links may dangle or loop.
        let mut seen = vec![false; spans.len()];
        let path =
            std::iter::successors(last, |index| spans[*index].after.filter(|after| *after < spans.len()));
        timing.critical_path = path.take_while(|index| !std::mem::replace(&mut seen[*index], true)).collect();
        timing.critical_path.reverse();
        Some(timing)
    }

    pub fn end_of(&self, span: &Span) -> u64 {
        span.end_ms.unwrap_or(self.end_ms).max(span.start_ms)
    }

    pub fn took_ms(&self, span: &Span) -> u64 {
        self.end_of(span) - span.start_ms
    }

    pub fn total_ms(&self, indices: &[usize]) -> u64 {
        indices.iter().map(|index| self.took_ms(&self.spans[*index])).fold(0, u64::saturating_add)
    }

    /// For how long any of these spans, given by start, was running.
    pub fn covered_ms(&self, indices: &[usize]) -> u64 {
        let (mut covered, mut reached) = (0, 0);
        for span in indices.iter().map(|index| &self.spans[*index]) {
            covered += self.end_of(span).saturating_sub(span.start_ms.max(reached));
            reached = self.end_of(span).max(reached);
        }
        covered
    }

    /// The `most` longest of these spans, longest first.
    pub fn longest(&self, indices: impl IntoIterator<Item = usize>, most: usize) -> Vec<usize> {
        let mut indices: Vec<_> = indices.into_iter().collect();
        indices.sort_by_key(|index| Reverse(self.took_ms(&self.spans[*index])));
        indices.truncate(most);
        indices
    }

    /// The slowest resources and the critical path.
    pub fn tables(&self) -> Vec<Table> {
        let lasting = (0..self.spans.len()).filter(|index| self.took_ms(&self.spans[*index]) > 0);
        let slowest = self.longest(lasting, SLOWEST).into_iter().map(|index| self.row(&self.spans[index]));
        let slowest = Table { title: "Slowest resources".into(), rows: slowest.collect() };
        [slowest, self.path_table()].into_iter().filter(|table| !table.rows.is_empty()).collect()
    }

    /// A long path is mostly instances that queued for `-parallelism`, so those are told together.
    fn path_table(&self) -> Table {
        let is_long = self.critical_path.len() > PATH_STEPS;
        let resource = |index: &usize| {
            let span = &self.spans[*index];
            (any_instance(&span.vertex), &span.unit, span.phase)
        };
        let stretches = self.critical_path.chunk_by(|a, b| is_long && resource(a) == resource(b));
        let mut stretches: Vec<_> = stretches.filter(|steps| self.matters(steps)).enumerate().collect();
        let mut title = "Critical path".to_owned();
        if stretches.len() > PATH_STEPS {
            title += &format!(" (the {PATH_STEPS} longest of {} steps)", count(stretches.len()));
            stretches.sort_by_cached_key(|(_, steps)| Reverse(self.total_ms(steps)));
            stretches.truncate(PATH_STEPS);
            stretches.sort_unstable();
        }
        let row = |(_, steps): (usize, &[usize])| {
            let last = &self.spans[steps[steps.len() - 1]];
            let mut row = self.row(last);
            if steps.len() > 1 {
                row.name = format!(
                    "{} ×{}",
                    in_unit(&any_instance(&last.vertex), last.unit.as_deref()),
                    count(steps.len())
                );
                (row.took, row.percent) = (took(self.total_ms(steps)), self.percent(self.total_ms(steps)));
            }
            row
        };
        Table { title, rows: stretches.into_iter().map(row).collect() }
    }

    /// Whether this work is worth a place. Planning a resource often takes no time at all.
    pub fn matters(&self, indices: &[usize]) -> bool {
        let stands_out = |index: &usize| {
            let span = &self.spans[*index];
            self.blocked.contains_key(index) || span.failed || span.action.is_some_and(Action::is_change)
        };
        indices.iter().any(stands_out) || self.percent(self.total_ms(indices)) >= 0.5
    }

    fn percent(&self, millis: u64) -> f64 {
        millis as f64 * 100.0 / self.end_ms as f64
    }

    pub fn row(&self, span: &Span) -> Row {
        Row {
            name: in_unit(&span.vertex, span.unit.as_deref()),
            work: span.action.map_or_else(|| name_of(span.phase), name_of),
            start: took(span.start_ms),
            took: took(self.took_ms(span)),
            remark: match span.end_ms {
                None => " (unfinished)",
                Some(_) if span.failed => " (failed)",
                Some(_) => "",
            },
            percent: self.percent(self.took_ms(span)),
        }
    }
}

/// A blocker's span is the last one of its vertex in its phase.
fn blocked(record: &Record) -> BTreeMap<usize, &Blocker> {
    let spans = record.timeline.iter().enumerate();
    let last: HashMap<_, _> =
        spans.map(|(index, span)| ((&span.vertex, &span.unit, span.phase), index)).collect();
    let index =
        |blocker: &Blocker| last.get(&(blocker.vertex.as_ref()?, &blocker.unit, blocker.phase)).copied();
    record.blockers.iter().filter_map(|blocker| Some((index(blocker)?, blocker))).collect()
}

/// As `spoken`, but fine enough to rank short spans by.
pub fn took(millis: u64) -> String {
    match millis {
        0..1_000 => format!("{millis}ms"),
        1_000..9_950 => format!("{:.1}s", millis as f64 / 1000.0),
        _ => spoken(Duration::from_millis(millis)),
    }
}
