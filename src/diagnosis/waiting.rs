//! Reads the heartbeats of a graph: who waits on a blocker, and what an excerpt is stuck on.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::address;
use crate::state::graph::{Graph, Vertex, VertexId};

/// Heartbeats come every 5 s, so a vertex that has missed two no longer waits.
const STALE_SECONDS: u32 = 11;

/// All blockers together list at most this many waiting vertices.
const MAX_LISTED: usize = 100_000;

pub struct Waits<'a> {
    graph: &'a Graph,
    /// For each vertex, those that wait for it now.
    waiters: FxHashMap<VertexId, Vec<VertexId>>,
    /// Under a block's address: its expansions and instances that something waits for. A
    /// heartbeat names only one of them, but a reference waits for all.
    blocks: FxHashMap<String, Vec<VertexId>>,
    listed: usize,
}

impl<'a> Waits<'a> {
    pub fn of(graph: &'a Graph) -> Self {
        let mut waits =
            Self { graph, waiters: FxHashMap::default(), blocks: FxHashMap::default(), listed: 0 };
        for id in (0..graph.vertices.len() as u32).map(VertexId) {
            if let Some(on) = waits.target(id) {
                waits.waiters.entry(on).or_default().push(id);
            }
        }
        for id in waits.ends() {
            waits.blocks.entry(waits.block(id)).or_default().push(id);
        }
        waits
    }

    /// The addresses that wait on a vertex, directly or not, nearest first.
    pub fn waiting_on(&mut self, blocker: VertexId) -> Vec<String> {
        if self.listed >= MAX_LISTED {
            return Vec::new();
        }
        let mut queue = vec![blocker];
        queue
            .extend(self.blocks.get(&self.block(blocker)).into_iter().flatten().filter(|&&id| id != blocker));
        let (sources, mut next) = (queue.len(), 0);
        while let Some(id) = queue.get(next) {
            // Each vertex waits for one other, so only a cycle through the blocker comes back.
            queue.extend(self.waiters.get(id).into_iter().flatten().filter(|&&waiter| waiter != blocker));
            next += 1;
        }
        self.listed += queue.len();
        let mut seen = FxHashSet::from_iter([address::label(self.graph.name(blocker))]);
        let names = queue[sources..].iter().filter_map(|&id| listed_as(self.graph.name(id)));
        names.filter(|&name| seen.insert(name)).map(str::to_owned).collect()
    }

    /// What is waited for and waits for nothing, although the log does not show it to have started.
    pub fn unexplained(&self) -> Vec<VertexId> {
        let running: FxHashSet<_> = self.graph.running.keys().map(|&id| self.block(id)).collect();
        let mut ends = self.ends();
        ends.retain(|&id| !self.vertex(id).is_open() && !running.contains(&self.block(id)));
        // An expansion is only the parent of an instance that is itself waited for.
        let is_parent = |id: VertexId| self.graph.name(id).ends_with(" (expand)");
        let instances: FxHashSet<_> =
            ends.iter().filter(|&&id| !is_parent(id)).map(|&id| self.block(id)).collect();
        ends.retain(|&id| {
            self.graph.name(id) != "root" && !(is_parent(id) && instances.contains(&self.block(id)))
        });
        ends
    }

    /// The members of every cycle.
    pub fn cycles(&self) -> Vec<VertexId> {
        let mut reached_from = FxHashMap::default();
        let mut members = Vec::new();
        for &start in self.waiters.keys() {
            let mut at = Some(start);
            while let Some(id) = at.filter(|id| !reached_from.contains_key(id)) {
                reached_from.insert(id, start);
                at = self.target(id);
            }
            if let Some(first) = at.filter(|id| reached_from[id] == start) {
                let cycle =
                    std::iter::successors(Some(first), |&id| self.target(id).filter(|&next| next != first));
                members.extend(cycle);
            }
        }
        members.sort_unstable();
        members.dedup();
        members
    }

    /// What this vertex waits for now.
    pub fn target(&self, id: VertexId) -> Option<VertexId> {
        let newest = self.graph.last_heartbeat?.0.as_secs() as u32;
        let vertex = self.vertex(id);
        let is_fresh = newest.saturating_sub(vertex.waited_at) <= STALE_SECONDS;
        vertex.waits_for.filter(|&on| is_fresh && !self.vertex(on).finished)
    }

    fn ends(&self) -> Vec<VertexId> {
        let mut ends: Vec<_> = self.waiters.keys().copied().filter(|&id| self.target(id).is_none()).collect();
        ends.sort_unstable();
        ends
    }

    fn vertex(&self, id: VertexId) -> &'a Vertex {
        &self.graph.vertices[id.0 as usize]
    }

    fn block(&self, id: VertexId) -> String {
        address::without_keys(address::label(self.graph.name(id)))
    }
}

/// The address under which a waiting vertex is listed. The graph's own bookkeeping has none.
pub fn listed_as(name: &str) -> Option<&str> {
    let (address, suffix) = address::split(name);
    (name != "root" && !matches!(suffix, "(close)" | "(EachMode fixup)")).then_some(address)
}
