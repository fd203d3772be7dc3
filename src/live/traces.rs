//! A run's traces. Those that have gone idle are set aside, so that a tick costs no more after
//! thousands of Terraforms than after one.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use super::trace::LiveTrace;
use crate::process::TraceId;
use crate::time::Moment;

#[derive(Debug, Default)]
pub struct TraceList {
    /// In the order of their ids.
    pub active: Vec<LiveTrace>,
    idle: BTreeMap<TraceId, Box<LiveTrace>>,
}

impl TraceList {
    pub fn next_id(&self) -> TraceId {
        TraceId(self.active.len() + self.idle.len())
    }

    /// All of them, in the order in which they were added.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &LiveTrace> + Clone {
        (0..self.next_id().0).map(|index| &self[index])
    }

    /// Those whose work is in flight.
    pub fn held(&self) -> impl Iterator<Item = &LiveTrace> + Clone {
        self.active.iter().filter(|trace| trace.is_held())
    }

    /// The trace with this id, which is active from now on.
    pub fn wake(&mut self, id: TraceId) -> &mut LiveTrace {
        let place = self.active.partition_point(|trace| trace.id < id);
        if let Some(trace) = self.idle.remove(&id) {
            self.active.insert(place, *trace);
        }
        &mut self.active[place]
    }

    pub fn set_idle_aside(&mut self, now: Moment) {
        for mut trace in self.active.extract_if(.., |trace| trace.is_idle(now)) {
            trace.free_buffers();
            self.idle.insert(trace.id, Box::new(trace));
        }
    }
}

impl Index<usize> for TraceList {
    type Output = LiveTrace;

    fn index(&self, index: usize) -> &LiveTrace {
        match self.active.binary_search_by_key(&index, |trace| trace.id.0) {
            Ok(place) => &self.active[place],
            Err(_) => &self.idle[&TraceId(index)],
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
