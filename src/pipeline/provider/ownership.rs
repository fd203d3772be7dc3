//! Ties a client's threads to its work. Records carry no address, so a thread starts with all the
//! work that fits it as candidates, and loses them as the trace rules them out.

use super::client::Client;
use super::line::Line;
use super::roster::{MAX_CANDIDATES, Turn, Work};
use super::signal::{Request, Ticket};
use super::thread::Thread;
use crate::pipeline::Moment;

/// Threads that are kept beyond two for each piece of running work.
const SPARE_THREADS: usize = 128;
/// How many of the oldest open calls are looked at when work ends.
const ELIMINATIONS: usize = 16;

impl Client {
    pub fn begin(&mut self, turn: Turn, work: Work) {
        // Some work is known to have begun only after its first calls have been read.
        if self.ownerless_at >= Some(work.began_at) {
            let is_early = |thread: &&mut Thread| thread.was_ownerless && thread.heard_at >= work.began_at;
            for thread in self.threads.values_mut().filter(is_early) {
                thread.candidates.extend((thread.candidates.len() < MAX_CANDIDATES).then_some(turn));
            }
        }
        self.roster.running.insert(turn, work);
    }

    pub fn identify(&mut self, turn: Turn, remote_id: &str) {
        self.roster.running.entry(turn).and_modify(|work| work.identify(remote_id));
        for key in self.open.iter().chain(&self.failing).take(ELIMINATIONS) {
            if let Some(thread) = self.threads.get_mut(key) {
                self.roster.narrow_by_id(&mut thread.candidates, &thread.subject);
            }
        }
    }

    /// Finished work has no call out, so a call that is still out belongs to the candidates left.
    pub fn end(&mut self, turn: Turn, now: Moment) -> Option<Work> {
        let work = self.roster.running.remove(&turn)?;
        self.has_ended = true;
        for index in 0..self.open.len().min(ELIMINATIONS) {
            let key = self.open[index];
            if work.thread != Some(key) && self.threads[&key].is_whole_task {
                self.claim(key, now);
            }
        }
        if self.roster.running.is_empty() {
            self.mutexes.clear();
        }
        Some(work)
    }

    pub fn thread(&mut self, key: Ticket) -> &mut Thread {
        self.threads.entry(key).or_default()
    }

    /// The thread that a request belongs to, made if it is new.
    pub fn thread_for(&mut self, request: &Request<'_>, line: Line<'_>, now: Moment) -> Ticket {
        let rpc = line.rpc_id().map(Ticket::of);
        let key = rpc.unwrap_or_else(|| Ticket::of((request.target, request.body)));
        if !self.threads.contains_key(&key) {
            self.make_room();
            let thread = self.threads.entry(key).or_default();
            thread.is_rpc = rpc.is_some();
            thread.remember(request);
        }
        let thread = self.threads.entry(key).or_default();
        if !thread.is_rpc {
            // Any work may make the same request anew. Only a retry is sure to be the same work's.
            let is_orphan = self.roster.among(&thread.candidates).next().is_none();
            if is_orphan && !thread.candidates.is_empty() {
                thread.calls.clear();
            }
            if !thread.has_trouble() {
                thread.candidates.clear();
            }
        }
        self.hear(key, line, now);
        key
    }

    /// Brings the candidates of a thread up to date with a record of its own.
    pub fn hear(&mut self, key: Ticket, line: Line<'_>, now: Moment) {
        let thread = self.threads.entry(key).or_default();
        (thread.heard_at, thread.guessed) = (now, None);
        thread.may_be_late = now < self.late_until;
        let mut candidates = std::mem::take(&mut thread.candidates);
        candidates.retain(|turn| self.roster.running.contains_key(turn));
        if candidates.is_empty() && !self.roster.running.is_empty() {
            let keys = ["tf_resource_type", "tf_data_source_type", "tf_rpc"];
            let [resource, data_source, rpc] =
                if thread.is_rpc { line.fields(keys) } else { Default::default() };
            thread.is_whole_task =
                matches!(rpc, b"ApplyResourceChange" | b"ReadResource" | b"ReadDataSource");
            candidates = self.roster.candidates(resource.max(data_source), rpc);
        }
        if candidates.len() > 1 {
            self.roster.narrow_by_id(&mut candidates, &thread.subject);
            let is_free = |turn: &Turn| !self.is_occupied_elsewhere(&self.roster.running[turn], key, now);
            if candidates.iter().any(is_free) {
                candidates.retain(is_free);
            }
        }
        if candidates.is_empty() {
            self.ownerless_at = Some(now);
        }
        let thread = self.thread(key);
        (thread.was_ownerless, thread.candidates) = (candidates.is_empty(), candidates);
        self.claim(key, now);
    }

    /// Makes a thread with one candidate left that work's own, unless the work is in another.
    fn claim(&mut self, key: Ticket, now: Moment) {
        let thread = &self.threads[&key];
        let mut left = self.roster.among(&thread.candidates);
        let (Some((turn, work)), None) = (left.next(), left.next()) else { return };
        drop(left);
        if (thread.is_whole_task || thread.occupies_owner(now)) && !self.is_occupied_elsewhere(work, key, now)
        {
            self.roster.running.entry(turn).and_modify(|work| work.thread = Some(key));
        }
    }

    pub fn is_occupied_elsewhere(&self, work: &Work, key: Ticket, now: Moment) -> bool {
        let own = work.thread.filter(|own| *own != key).and_then(|own| self.threads.get(&own));
        own.is_some_and(|own| own.occupies_owner(now))
    }

    /// The end of an RPC is not logged, so threads pile up. Forgets half of them: those whose work has
    /// ended, then the settled, then the oldest. One that is heard from again is made anew.
    fn make_room(&mut self) {
        let limit = SPARE_THREADS + 2 * self.roster.running.len();
        if self.threads.len() < limit {
            return;
        }
        let worth = |thread: &Thread| {
            let matters =
                thread.candidates.is_empty() || self.roster.among(&thread.candidates).next().is_some();
            (matters, thread.has_trouble(), thread.heard_at)
        };
        let mut ranked: Vec<_> = self.threads.iter().map(|(key, thread)| (worth(thread), *key)).collect();
        ranked.sort_unstable_by_key(|(worth, _)| std::cmp::Reverse(*worth));
        for (_, key) in &ranked[limit / 2..] {
            self.threads.remove(key);
        }
        self.open.retain(|key| self.threads.contains_key(key));
        self.failing.retain(|key| self.threads.contains_key(key));
    }
}
