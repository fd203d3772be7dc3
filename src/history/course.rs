//! The order in which an earlier run planned and applied its stacks. It stands in for what no graph
//! shows: Terragrunt's units that have yet to start, and what a script does around Terraform.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::times::stack_of;
use crate::record::{Phase, Record};
use crate::text::between;

#[derive(Debug)]
pub struct RunCourse {
    /// In the order of their starts.
    legs: Vec<Leg>,
    /// From the end of the last leg to the end of the run.
    afterwards: Duration,
}

/// The plan or the apply of one stack.
#[derive(Debug)]
struct Leg {
    stack: String,
    phase: Phase,
    start: Duration,
    end: Duration,
    /// The leg that ended last before it started, and that it is taken to wait for.
    follows: Option<usize>,
}

impl RunCourse {
    /// Absent for a record whose timeline was not read.
    pub fn of(record: &Record) -> Option<Self> {
        let mut extents = FxHashMap::default();
        for span in record.timeline.iter().filter(|span| matches!(span.phase, Phase::Plan | Phase::Apply)) {
            let (start, end) = extents.entry((stack_of(span, record), span.phase)).or_insert((u64::MAX, 0));
            *start = span.start_ms.min(*start);
            *end = span.end_ms.unwrap_or_default().max(span.start_ms).max(*end);
        }
        let leg = |((stack, phase), (start, end)): ((&str, _), _)| Leg {
            stack: stack.to_owned(),
            phase,
            start: Duration::from_millis(start),
            end: Duration::from_millis(end),
            follows: None,
        };
        let mut legs: Vec<_> = extents.into_iter().map(leg).collect();
        legs.sort_by_key(|leg| (leg.start, leg.end));
        for index in 0..legs.len() {
            let before = (0..index).filter(|&earlier| legs[earlier].end <= legs[index].start);
            let is_own_plan = |earlier: usize| legs[earlier].stack == legs[index].stack;
            legs[index].follows = before.max_by_key(|&earlier| (is_own_plan(earlier), legs[earlier].end));
        }
        let last_end = legs.iter().map(|leg| leg.end).max()?;
        Some(Self {
            legs,
            afterwards: between(record.started_at?, record.ended_at?).saturating_sub(last_end),
        })
    }

    pub fn has_several_stacks(&self) -> bool {
        self.legs.iter().any(|leg| leg.stack != self.legs[0].stack)
    }

    pub fn applies(&self) -> bool {
        self.legs.iter().any(|leg| leg.phase == Phase::Apply)
    }

    /// When the run should end, counted from its start. `end_of` tells when a leg that has begun in this run
    /// ended or should end, and `last_end` is the latest such time. The other legs take as long as they did.
    pub fn end(
        &self,
        end_of: impl Fn(&str, Phase) -> Option<Duration>,
        last_end: Duration,
        now: Duration,
    ) -> Duration {
        let mut ends: Vec<Duration> = Vec::new();
        for leg in &self.legs {
            let start = match leg.follows {
                Some(earlier) => ends[earlier].saturating_add(leg.start - self.legs[earlier].end),
                None => leg.start,
            };
            let as_before = start.max(now).saturating_add(leg.end - leg.start);
            ends.push(end_of(&leg.stack, leg.phase).unwrap_or(as_before));
        }
        ends.into_iter().fold(last_end, Duration::max).saturating_add(self.afterwards)
    }
}
