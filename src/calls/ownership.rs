//! Ties a caller's exchanges to its work. Entries carry no address, so an exchange starts with all the
//! work that fits it as candidates, and loses them as the trace rules them out.

use super::caller::Caller;
use super::event::{ApiRequest, Operation, TextHash};
use super::exchange::Exchange;
use super::message::Message;
use super::owners::{Candidate, MAX_CANDIDATES, Turn};
use crate::time::Moment;

/// Exchanges that are kept beyond two for each piece of running work.
const SPARE_EXCHANGES: usize = 128;
/// How many of the oldest open calls are looked at when work ends.
const ELIMINATIONS: usize = 16;

impl Caller {
    pub fn begin(&mut self, turn: Turn, work: Candidate) {
        // Some work is known to have begun only after its first calls have been read.
        if self.ownerless_at >= Some(work.began_at) {
            let is_early =
                |exchange: &&mut Exchange| exchange.was_ownerless && exchange.last_entry_at >= work.began_at;
            for exchange in self.exchanges.values_mut().filter(is_early) {
                exchange.candidates.extend((exchange.candidates.len() < MAX_CANDIDATES).then_some(turn));
            }
        }
        self.owners.running.insert(turn, work);
    }

    pub fn identify(&mut self, turn: Turn, remote_id: &str) {
        self.owners.running.entry(turn).and_modify(|work| work.identify(remote_id));
        for key in self.open.iter().chain(&self.failing).take(ELIMINATIONS) {
            if let Some(exchange) = self.exchanges.get_mut(key) {
                self.owners.narrow_by_id(&mut exchange.candidates, &exchange.subject);
            }
        }
    }

    /// Finished work has no call out, so a call that is still out belongs to the candidates left.
    pub fn end(&mut self, turn: Turn, now: Moment) -> Option<Candidate> {
        let work = self.owners.running.remove(&turn)?;
        self.has_ended = true;
        for index in 0..self.open.len().min(ELIMINATIONS) {
            let key = self.open[index];
            if work.exchange != Some(key) && self.exchanges[&key].is_whole_task {
                self.claim(key, now);
            }
        }
        if self.owners.running.is_empty() {
            self.mutexes.clear();
            self.asks_sign_in = false;
        }
        Some(work)
    }

    pub fn exchange(&mut self, key: TextHash) -> &mut Exchange {
        self.exchanges.entry(key).or_default()
    }

    /// The exchange that a request belongs to, made if it is new.
    pub fn exchange_for(&mut self, request: &ApiRequest<'_>, message: Message<'_>, now: Moment) -> TextHash {
        let rpc = message.rpc_id().map(TextHash::of);
        let key = rpc.unwrap_or_else(|| TextHash::of((request.target, request.body)));
        if !self.exchanges.contains_key(&key) {
            self.make_room();
            let exchange = self.exchanges.entry(key).or_default();
            exchange.is_rpc = rpc.is_some();
            exchange.remember(request);
        }
        let exchange = self.exchanges.entry(key).or_default();
        if !exchange.is_rpc {
            // Any work may make the same request anew. Only a retry is sure to be the same work's.
            let is_orphan = self.owners.among(&exchange.candidates).next().is_none();
            if is_orphan && !exchange.candidates.is_empty() {
                exchange.calls.clear();
            }
            // An unnamed failure may be that of any work, however long it has been seen.
            if !exchange.has_trouble() || matches!(request.target, Operation::Unnamed) {
                exchange.candidates.clear();
            }
        }
        self.update_candidates(key, message, now);
        key
    }

    /// Brings the candidates of an exchange up to date with an entry of its own.
    pub fn update_candidates(&mut self, key: TextHash, message: Message<'_>, now: Moment) {
        let exchange = self.exchanges.entry(key).or_default();
        exchange.last_entry_at = now;
        exchange.guessed = None;
        exchange.may_be_late = now < self.late_until;
        let mut candidates = std::mem::take(&mut exchange.candidates);
        candidates.retain(|turn| self.owners.running.contains_key(turn));
        if candidates.is_empty() && !self.owners.running.is_empty() {
            let keys = ["tf_resource_type", "tf_data_source_type", "tf_rpc"];
            let [resource, data_source, rpc] =
                if exchange.is_rpc { message.fields(keys) } else { Default::default() };
            exchange.is_whole_task =
                matches!(rpc, b"ApplyResourceChange" | b"ReadResource" | b"ReadDataSource");
            candidates = self.owners.candidates(resource.max(data_source), rpc);
        }
        if candidates.len() > 1 {
            self.owners.narrow_by_id(&mut candidates, &exchange.subject);
            let is_free = |turn: &Turn| !self.is_occupied_elsewhere(&self.owners.running[turn], key, now);
            if candidates.iter().any(is_free) {
                candidates.retain(is_free);
            }
        }
        if candidates.is_empty() {
            self.ownerless_at = Some(now);
        }
        let exchange = self.exchange(key);
        exchange.was_ownerless = candidates.is_empty();
        exchange.candidates = candidates;
        self.claim(key, now);
    }

    /// Makes an exchange with one candidate left that work's own, unless the work is in another.
    fn claim(&mut self, key: TextHash, now: Moment) {
        let exchange = &self.exchanges[&key];
        let mut left = self.owners.among(&exchange.candidates);
        let (Some((turn, work)), None) = (left.next(), left.next()) else { return };
        drop(left);
        if (exchange.is_whole_task || exchange.occupies_owner(now))
            && !self.is_occupied_elsewhere(work, key, now)
        {
            self.owners.running.entry(turn).and_modify(|work| work.exchange = Some(key));
        }
    }

    pub fn is_occupied_elsewhere(&self, work: &Candidate, key: TextHash, now: Moment) -> bool {
        let own = work.exchange.filter(|own| *own != key).and_then(|own| self.exchanges.get(&own));
        own.is_some_and(|own| own.occupies_owner(now))
    }

    /// The end of an RPC is not logged, so exchanges pile up. Forgets half of them: those whose work has
    /// ended, then the settled, then the oldest. One that is heard from again is made anew.
    fn make_room(&mut self) {
        let limit = SPARE_EXCHANGES + 2 * self.owners.running.len();
        if self.exchanges.len() < limit {
            return;
        }
        let worth = |exchange: &Exchange| {
            let matters =
                exchange.candidates.is_empty() || self.owners.among(&exchange.candidates).next().is_some();
            (matters, exchange.has_trouble(), exchange.last_entry_at)
        };
        let mut ranked: Vec<_> =
            self.exchanges.iter().map(|(key, exchange)| (worth(exchange), *key)).collect();
        ranked.sort_unstable_by_key(|(worth, _)| std::cmp::Reverse(*worth));
        for (_, key) in &ranked[limit / 2..] {
            self.exchanges.remove(key);
        }
        self.open.retain(|key| self.exchanges.contains_key(key));
        self.failing.retain(|key| self.exchanges.contains_key(key));
    }
}
