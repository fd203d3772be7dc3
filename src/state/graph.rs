//! The graph of one trace: which vertices are open, which of them really run, and who waits for whom.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use bstr::ByteSlice;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::MAX_VERTICES;
use super::invocation::DEFAULT_PARALLELISM;
use super::timeline::Timeline;
use super::vertex::RunningVertex;
use crate::address;
use crate::address::Kind;
use crate::calls::{Calls, WorkId};
use crate::parse::core_event::{Heartbeat, Step};
use crate::record::{Action, Phase};
use crate::time::Moment;

/// The names of all vertices together may take this much.
const MAX_NAME_BYTES: usize = 128 * MAX_VERTICES;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VertexId(pub u32);

/// Visits are counted, since a parent can share its instance's name, and so can the vertices of
/// several Terraforms in one trace.
#[derive(Debug)]
pub struct Vertex {
    pub name: Arc<[u8]>,
    /// Open visits that are queued or running.
    leaves: u32,
    /// Open visits that wait for their subgraph.
    parents: u32,
    /// From its latest heartbeat.
    pub waits_for: Option<VertexId>,
    /// The time of that heartbeat, in whole seconds.
    pub waited_at: u32,
    /// It has finished since anything last waited for it.
    pub finished: bool,
}

impl Vertex {
    pub fn is_open(&self) -> bool {
        self.leaves + self.parents > 0
    }

    /// [`Graph::intern`] has made the name valid UTF-8.
    pub fn name(&self) -> &str {
        self.name.to_str().unwrap_or_default()
    }
}

/// A vertex that has started, and may still be waiting for a `-parallelism` slot.
#[derive(Clone, Copy, Debug)]
struct Queued {
    at: Moment,
    order: u64,
    after: Option<u32>,
}

#[derive(Debug, Default)]
pub struct Graph {
    ids: FxHashMap<Arc<[u8]>, VertexId>,
    pub vertices: Vec<Vertex>,
    name_bytes: usize,
    /// The open vertices named like `X (destroy)`, under X.
    variants: FxHashMap<VertexId, Vec<VertexId>>,
    queued: FxHashMap<VertexId, Queued>,
    /// A cache of the two vertices that each heartbeat names, by the hash of its text.
    heartbeat_cache: FxHashMap<u64, (VertexId, VertexId)>,
    pub running: BTreeMap<VertexId, RunningVertex>,
    pub timeline: Timeline,
    /// Absent in a log that starts in the middle of a walk.
    pub phase: Option<Phase>,
    /// An apply walk has run to its end.
    pub has_ended: bool,
    pub last_heartbeat: Option<Moment>,
    /// It has more vertices than the limit, so it can no longer be followed.
    pub overflowed: bool,
    order: u64,
}

impl Graph {
    pub fn name(&self, id: VertexId) -> &str {
        self.vertices[id.0 as usize].name()
    }

    pub fn has_open_work(&self) -> bool {
        !self.running.is_empty() || !self.queued.is_empty()
    }

    pub fn next_work(&mut self) -> WorkId {
        self.order += 1;
        WorkId(self.order)
    }

    pub fn walk(&mut self, phase: Phase) {
        (self.phase, self.has_ended) = (Some(phase), false);
        if !self.has_open_work() && self.last_heartbeat.take().is_some() {
            self.vertices.iter_mut().for_each(|vertex| vertex.waits_for = None);
        }
    }

    pub fn start(&mut self, name: &[u8], now: Moment) {
        self.has_ended = false;
        let Some(id) = self.intern(name) else { return };
        let vertex = &mut self.vertices[id.0 as usize];
        (vertex.waits_for, vertex.finished) = (None, false);
        if name == b"root" {
            return;
        }
        vertex.leaves += 1;
        if vertex.leaves == 1 {
            let order = self.next_work().0;
            self.queued.insert(id, Queued { at: now, order, after: self.timeline.last_ended() });
            if let Some(base) = variant_base(name).and_then(|base| self.intern(base)) {
                self.variants.entry(base).or_default().push(id);
            }
        }
    }

    pub fn expand(&mut self, name: &[u8], calls: &mut Calls, now: Moment) {
        let Some(&id) = self.ids.get(name) else { return };
        self.vertices[id.0 as usize].parents += 1;
        self.close(id, calls, now);
    }

    /// Returns the work that this ends, if it was running.
    pub fn finish(&mut self, name: &[u8], calls: &mut Calls, now: Moment) -> Option<RunningVertex> {
        let mut id = *self.ids.get(name).or_else(|| self.ids.get(variant_base(name)?))?;
        let vertex = &mut self.vertices[id.0 as usize];
        (vertex.waits_for, vertex.finished) = (None, true);
        if vertex.leaves == 0 {
            vertex.parents = vertex.parents.saturating_sub(1);
            // In a log that starts mid-walk, `X (destroy)` was first seen in a line that says only `X`.
            if self.phase.is_some() {
                return None;
            }
            id = *self.ids.get(variant_base(name)?)?;
        }
        self.close(id, calls, now)
    }

    pub fn wait(&mut self, heartbeat: &Heartbeat<'_>, now: Moment) {
        let Some((id, on)) = self.named_in(heartbeat) else { return };
        self.vertices[on.0 as usize].finished = false;
        let vertex = &mut self.vertices[id.0 as usize];
        (vertex.waits_for, vertex.waited_at) = (Some(on), now.0.as_secs() as u32);
        self.last_heartbeat = Some(now);
    }

    pub fn skip(&mut self, name: &[u8]) {
        if let Some(id) = self.ids.get(name) {
            let vertex = &mut self.vertices[id.0 as usize];
            (vertex.waits_for, vertex.finished) = (None, true);
        }
    }

    /// Evidence that the vertex with this address runs.
    pub fn step(&mut self, address: &[u8], step: Step, calls: &mut Calls, now: Moment) {
        let deletes = matches!(step, Step::Change(Action::Delete) | Step::Prepare(Some(Action::Delete)));
        let mut found = self.open_vertex(address, deletes);
        if found.is_none() && self.phase.is_none() {
            self.start(address, now);
            found = self.open_vertex(address, deletes);
        }
        let Some(id) = found else { return };
        self.run(id, now);
        let order = self.next_work().0;
        if let Some(running) = self.running.get_mut(&id) {
            running.step_order = order;
            running.step_to(step, calls, now);
        }
    }

    pub fn knows(&self, address: &[u8]) -> bool {
        self.ids.contains_key(address)
    }

    pub fn is_running(&self, address: &[u8]) -> bool {
        self.open_vertex(address, false).is_some_and(|id| self.running.contains_key(&id))
    }

    pub fn running_at(&mut self, address: &[u8]) -> Option<&mut RunningVertex> {
        let id = self.open_vertex(address, false)?;
        self.running.get_mut(&id)
    }

    /// Marks as running the vertices that log nothing once they run. If `-parallelism` has a slot for
    /// every open vertex, all are running. Otherwise, if none is known to run, the oldest must be.
    pub fn settle(&mut self, parallelism: Option<usize>, calls: &mut Calls, now: Moment) {
        let all_fit = self.running.len() + self.queued.len() <= parallelism.unwrap_or(1);
        if self.queued.is_empty() || !(all_fit || self.running.is_empty()) {
            return;
        }
        let old_enough = |queued: &Queued| all_fit || now.since(queued.at) >= Duration::from_secs(1);
        let mut oldest: Vec<_> = self.queued.iter().filter(|(_, queued)| old_enough(queued)).collect();
        oldest.sort_unstable_by_key(|(_, queued)| queued.order);
        let oldest: Vec<_> = oldest
            .into_iter()
            .take(parallelism.unwrap_or(DEFAULT_PARALLELISM))
            .map(|(&id, queued)| (id, queued.at))
            .collect();
        for (id, at) in oldest {
            self.run(id, at);
            if let Some(running) = self.running.get_mut(&id) {
                let acts = running.phase == Phase::Apply && matches!(running.kind(), Kind::Action(_));
                running.step_to(if acts { Step::Change(Action::Update) } else { Step::Start }, calls, at);
            }
        }
    }

    /// No Terraform is left to finish what is open.
    pub fn abandon(&mut self) {
        for vertex in &mut self.vertices {
            (vertex.leaves, vertex.parents, vertex.waits_for) = (0, 0, None);
        }
        (self.variants, self.queued, self.running) = Default::default();
    }

    fn run(&mut self, id: VertexId, now: Moment) {
        let Some(queued) = self.queued.remove(&id) else { return };
        let phase = self.phase.unwrap_or_default();
        let name = self.vertices[id.0 as usize].name.clone();
        let mut running = RunningVertex::new(WorkId(queued.order), name, phase, now);
        if phase != Phase::Validate && running.is_timed() {
            // A vertex that had to queue got the slot of the one that ended last.
            let had_to_queue = now.since(queued.at) > Duration::from_millis(50);
            let after = if had_to_queue { self.timeline.last_ended() } else { queued.after };
            running.span = self.timeline.open(id, phase, after, now);
        }
        self.running.insert(id, running);
    }

    fn close(&mut self, id: VertexId, calls: &mut Calls, now: Moment) -> Option<RunningVertex> {
        let vertex = &mut self.vertices[id.0 as usize];
        vertex.leaves = vertex.leaves.checked_sub(1)?;
        if vertex.leaves > 0 {
            return None;
        }
        if let Some(base) = variant_base(&vertex.name).and_then(|base| self.ids.get(base))
            && let Some(open) = self.variants.get_mut(base)
        {
            open.retain(|&variant| variant != id);
        }
        if self.queued.remove(&id).is_some() {
            return None;
        }
        let running = self.running.remove(&id)?;
        calls.end(running.id);
        self.timeline.close(&running, now);
        Some(running)
    }

    /// Lines about work name an address, which a destroy or an orphan shares with the plain vertex.
    fn open_vertex(&self, address: &[u8], deletes: bool) -> Option<VertexId> {
        let base = *self.ids.get(address)?;
        let plain = (self.vertices[base.0 as usize].leaves > 0).then_some(base);
        if plain.is_some() && !deletes {
            return plain;
        }
        let variants = self.variants.get(&base).map_or(&[][..], Vec::as_slice);
        let not_begun = |id: &&VertexId| deletes && self.running.get(id).is_none_or(|running| !running.cut);
        variants.iter().find(not_begun).or(variants.first()).copied().or(plain)
    }

    fn named_in(&mut self, heartbeat: &Heartbeat<'_>) -> Option<(VertexId, VertexId)> {
        let hash = FxBuildHasher.hash_one(heartbeat.0);
        if let Some(&pair) = self.heartbeat_cache.get(&hash) {
            return Some(pair);
        }
        let (name, on) = heartbeat.vertices()?;
        let pair = (self.intern(&name)?, self.intern(&on)?);
        if self.heartbeat_cache.len() > MAX_VERTICES {
            self.heartbeat_cache.clear();
        }
        self.heartbeat_cache.insert(hash, pair);
        Some(pair)
    }

    fn intern(&mut self, name: &[u8]) -> Option<VertexId> {
        if let Some(&id) = self.ids.get(name) {
            return Some(id);
        }
        if !name.is_utf8() {
            return self.intern(name.to_str_lossy().as_bytes());
        }
        self.overflowed |=
            self.vertices.len() >= MAX_VERTICES || self.name_bytes + name.len() > MAX_NAME_BYTES;
        if self.overflowed {
            return None;
        }
        self.name_bytes += name.len();
        let (id, name) = (VertexId(self.vertices.len() as u32), Arc::<[u8]>::from(name));
        self.ids.insert(name.clone(), id);
        self.vertices.push(Vertex {
            name,
            leaves: 0,
            parents: 0,
            waits_for: None,
            waited_at: 0,
            finished: false,
        });
        Some(id)
    }
}

/// The address in `X (destroy)`, `X (orphan)`, `X (deposed K)` or `X (import id "I")`.
fn variant_base(name: &[u8]) -> Option<&[u8]> {
    if !name.ends_with(b")") || name.ends_with(b"(expand)") {
        return None;
    }
    let (address, suffix) = address::split(name.to_str().ok()?);
    ["(destroy", "(orphan", "(deposed", "(import"]
        .iter()
        .any(|kind| suffix.starts_with(kind))
        .then_some(address.as_bytes())
}
