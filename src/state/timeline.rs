//! When each resource and provider ran, and what let it start.

use super::MAX_VERTICES;
use super::graph::{Graph, VertexId};
use super::vertex::RunningVertex;
use crate::address;
use crate::record::{Action, Phase, Span};
use crate::time::Moment;

#[derive(Debug)]
struct Interval {
    vertex: VertexId,
    phase: Phase,
    action: Option<Action>,
    start_ms: u64,
    end_ms: Option<u64>,
    after: Option<u32>,
    failed: bool,
}

#[derive(Debug, Default)]
pub struct Timeline {
    intervals: Vec<Interval>,
    last_ended: Option<u32>,
}

impl Timeline {
    /// A vertex starts within microseconds of its last dependency's end, so this is that dependency.
    pub fn last_ended(&self) -> Option<u32> {
        self.last_ended
    }

    pub fn open(&mut self, vertex: VertexId, phase: Phase, after: Option<u32>, now: Moment) -> Option<u32> {
        let index = Some(self.intervals.len()).filter(|&index| index < MAX_VERTICES)?;
        let start_ms = now.0.as_millis() as u64;
        self.intervals.push(Interval {
            vertex,
            phase,
            action: None,
            start_ms,
            end_ms: None,
            after,
            failed: false,
        });
        Some(index as u32)
    }

    pub fn mark_failed(&mut self, index: u32) {
        self.intervals[index as usize].failed = true;
    }

    pub fn close(&mut self, running: &RunningVertex, now: Moment) {
        let Some(index) = running.span else { return };
        let interval = &mut self.intervals[index as usize];
        interval.end_ms = Some((now.0.as_millis() as u64).max(interval.start_ms));
        interval.action = running.action;
        self.last_ended = Some(index);
    }
}

/// Appends a graph's spans, with times counted from `origin`.
pub fn append(spans: &mut Vec<Span>, graph: &Graph, unit: Option<&str>, origin: Moment) {
    let (first, origin_ms) = (spans.len(), origin.0.as_millis() as u64);
    spans.extend(graph.timeline.intervals.iter().map(|interval| Span {
        vertex: address::label(graph.name(interval.vertex)).to_owned(),
        unit: unit.map(str::to_owned),
        directory: None,
        phase: interval.phase,
        action: interval.action,
        start_ms: interval.start_ms.saturating_sub(origin_ms),
        end_ms: interval.end_ms.map(|end_ms| end_ms.saturating_sub(origin_ms)),
        failed: interval.failed,
        after: interval.after.map(|index| first + index as usize),
    }));
    for running in graph.running.values() {
        if let Some(index) = running.span {
            spans[first + index as usize].action = running.action;
        }
    }
}
