//! What one trace had in flight at its interrupt, and what became of those changes afterwards.

use std::time::Duration;

use super::provider::Activity;
use super::sighting::Sighting;
use super::trace::{Trace, Unended};
use super::{MAX_VERTICES, Moment};

/// A state write that began less than this before an interrupt was seen may be the answer to it.
const ANSWER_TO_INTERRUPT: Duration = Duration::from_secs(3);

/// What became of a change that the interrupt cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    Unknown,
    Failed,
    Completed,
    Tainted,
    /// It is not in state.
    Absent,
}

/// What was in flight at the interrupt.
#[derive(Debug, Default)]
pub struct Frozen {
    pub sightings: Vec<Sighting>,
    /// Calls and changes that a log without vertices cannot place.
    pub unowned: Vec<Activity>,
    pub unended: Unended,
    /// The run was too short for heartbeats, so the skipped vertices stand in for them.
    lists_skipped: bool,
}

impl Frozen {
    pub fn learn(&mut self, address: &[u8], fate: Fate) {
        let named = |sighting: &&mut Sighting| {
            sighting.blocker.vertex.as_ref().is_some_and(|name| name.as_bytes() == address)
        };
        for known in self.sightings.iter_mut().filter(named).filter_map(|sighting| sighting.fate.as_mut()) {
            *known = fate.max(*known);
        }
    }

    pub fn skip(&mut self, address: &str) {
        if let [Sighting { blocker, .. }] = &mut self.sightings[..]
            && self.lists_skipped
            && blocker.vertex.as_deref() != Some(address)
            && blocker.waiting.last().is_none_or(|last| last != address)
            && blocker.waiting.len() < MAX_VERTICES
        {
            blocker.waiting.push(address.to_owned());
        }
    }
}

impl Trace {
    pub fn freeze(&mut self, now: Moment) {
        if self.frozen.is_none() {
            self.flush();
            self.settle(now);
            let lists_skipped = self.graph.last_heartbeat.is_none();
            let mut sightings = self.sight(now);
            // Terraform answers an interrupt with a save, before anything shows that it has had one.
            if !self.graph.running.is_empty() {
                sightings.retain(|it| !it.writes_state || now.since(it.began) > ANSWER_TO_INTERRUPT);
            }
            self.frozen = Some(Frozen {
                sightings,
                unowned: self.calls.unowned_at(now),
                unended: self.unended.clone(),
                lists_skipped,
            });
        }
    }
}
