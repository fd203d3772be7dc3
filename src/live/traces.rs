//! A run's traces. Those that have gone idle are set aside, so that a tick costs no more after
//! thousands of Terraforms than after one.

use std::ops::{Index, IndexMut};

use super::trace::LiveTrace;
use crate::process::TraceId;
use crate::state::Origin;
use crate::time::Moment;

#[derive(Debug, Default)]
pub struct TraceList {
    /// In the order of their ids.
    pub active: Vec<LiveTrace>,
    /// A place for every id, which is empty while its trace is active.
    idle: Vec<Option<Box<LiveTrace>>>,
    has_idle_walk: bool,
}

impl TraceList {
    pub fn add(&mut self, origin: Origin) -> TraceId {
        let id = TraceId(self.idle.len());
        self.idle.push(None);
        self.active.push(LiveTrace::new(id, origin));
        id
    }

    /// Whether any Terraform has walked a graph, here or in a remote run.
    pub fn has_walk(&self) -> bool {
        self.has_idle_walk || self.active.iter().any(has_walk)
    }

    /// All of them, in the order in which they were added.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &LiveTrace> + Clone {
        (0..self.idle.len()).map(|index| &self[index])
    }

    /// Those whose work is in flight.
    pub fn held(&self) -> impl Iterator<Item = &LiveTrace> + Clone {
        self.active.iter().filter(|trace| trace.is_held())
    }

    /// The trace with this id, which is active from now on.
    pub fn wake(&mut self, id: TraceId) -> &mut LiveTrace {
        let place = self.active.partition_point(|trace| trace.id < id);
        if let Some(trace) = self.idle[id.0].take() {
            self.active.insert(place, *trace);
        }
        &mut self.active[place]
    }

    pub fn set_idle_aside(&mut self, now: Moment) {
        for mut trace in self.active.extract_if(.., |trace| trace.is_idle(now)) {
            trace.free_buffers();
            self.has_idle_walk |= has_walk(&trace);
            let place = &mut self.idle[trace.id.0];
            *place = Some(Box::new(trace));
        }
    }
}

fn has_walk(trace: &LiveTrace) -> bool {
    trace.terraform.has_walked || trace.terraform.remote_run.is_some()
}

impl Index<usize> for TraceList {
    type Output = LiveTrace;

    fn index(&self, index: usize) -> &LiveTrace {
        match &self.idle[index] {
            Some(trace) => trace,
            None => &self.active[self.active.partition_point(|trace| trace.id.0 < index)],
        }
    }
}

impl IndexMut<usize> for TraceList {
    fn index_mut(&mut self, index: usize) -> &mut LiveTrace {
        self.wake(TraceId(index))
    }
}

impl<'a> IntoIterator for &'a TraceList {
    type Item = &'a LiveTrace;
    type IntoIter = Box<dyn Iterator<Item = Self::Item> + 'a>;

    fn into_iter(self) -> Self::IntoIter {
        Box::new(self.iter())
    }
}
