//! One provider, the backend or SSH: follows its calls, and decides which work each entry is a
//! sign of life for.

use std::time::Duration;

use bstr::ByteSlice;
use rustc_hash::FxHashMap;

use super::call::{Call, LONGEST_BACK_OFF, MOMENT, Sent};
use super::dialect::prose;
use super::dump::Dump;
use super::error::CallError;
use super::event::{ApiRequest, ApiResponse, CallEvent, TextHash, UnnamedFailure};
use super::exchange::Exchange;
use super::expected::{ANY_RATE_LIMIT, AnnouncedSleep};
use super::message::Message;
use super::owners::{Owners, Turn, WaiterGoal};
use super::safe_text;
use super::waits::ProviderWaits;
use crate::record::Cause;
use crate::time::Moment;

const MAX_MUTEXES: usize = 64;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum CallerKind {
    #[default]
    Provider,
    Backend,
    Ssh,
}

#[derive(Default)]
pub struct Caller {
    pub kind: CallerKind,
    /// A provider's type, up to any dash: `google-beta` serves `google_*` resources.
    pub name: String,
    pub has_logged: bool,
    pub owners: Owners,
    pub exchanges: FxHashMap<TextHash, Exchange>,
    /// Exchanges that have a request out, oldest first.
    pub open: Vec<TextHash>,
    /// Exchanges that have failed lately, the latest last.
    pub failing: Vec<TextHash>,
    dump: Option<Dump>,
    /// Its latest sign of life that could be any work's.
    pub chatter_at: Option<Moment>,
    /// It has logged a request or a response, so its notices of retries add nothing.
    logs_calls: bool,
    /// The error of the request whose retry is about to be logged.
    transport_error: Option<CallError>,
    /// One of its credential plugins has asked someone to sign in.
    pub asks_sign_in: bool,
    /// Work has ended since the latest entry.
    pub has_ended: bool,
    /// Until then, entries may be those of work that has ended.
    pub late_until: Moment,
    /// When a call was last heard of while no work was known to run.
    pub ownerless_at: Option<Moment>,
    pub waits: ProviderWaits,
    /// Its own locks that work has asked for and not got.
    pub mutexes: Vec<(TextHash, String)>,
    /// The first two accounts seen. Aliases of one provider log under one name.
    pub accounts: Vec<String>,
}

impl Caller {
    pub fn new(kind: CallerKind, name: &str) -> Self {
        Self { kind, name: name.into(), ..Self::default() }
    }

    pub fn read<'a>(&mut self, message: Message<'a>, event: Option<CallEvent<'a>>, now: Moment) {
        if std::mem::take(&mut self.has_ended) {
            self.late_until = Moment(now.0.saturating_add(MOMENT));
        }
        let continues_dump = self.dump.is_some() && !message.is_stamped && message.rpc_id().is_none();
        let event = event.or_else(|| self.prose(message, continues_dump));
        let (dump, skip) = match (event, self.dump.take()) {
            (Some(CallEvent::Dump(dump)), _) => (dump, 1),
            (Some(CallEvent::Failed(failure)), _) => {
                if self.logs_calls {
                    (Dump::Rest, 1)
                } else {
                    self.unnamed_failure(failure, message, now);
                    (Dump::Failure, 1)
                }
            }
            (Some(event), _) => return self.take(event, message, now),
            (None, Some(dump)) if continues_dump => (dump, 0),
            (None, _) => return self.chatter(message, now),
        };
        let mut lines = message.text.split_str("\n").skip(skip);
        let unstructured = Message::new(b"");
        self.dump = lines.try_fold(dump, |dump, text| {
            dump.read(text.trim_ascii_end(), |event| self.take(event, unstructured, now))
        });
    }

    /// A line inside a dump is data, whatever its words.
    fn prose<'a>(&self, message: Message<'a>, continues_dump: bool) -> Option<CallEvent<'a>> {
        if self.kind == CallerKind::Provider && !continues_dump { prose::read(message) } else { None }
    }

    fn take(&mut self, event: CallEvent<'_>, message: Message<'_>, now: Moment) {
        match event {
            CallEvent::Request(request) => self.request(&request, message, now),
            CallEvent::Response(response) => self.response(response, message, now),
            CallEvent::BareRequest(request) => self.bare_request(&request, message, now),
            CallEvent::RoundTrip(request, response) => {
                self.request(&request, message, now);
                self.response(response, message, now);
            }
            CallEvent::Retry { request, status, delay } => {
                self.retry(&request, status, message, now);
                self.back_off(delay, now);
            }
            CallEvent::Attempt { request, number } => self.attempt(&request, number, message, now),
            CallEvent::TransportError(text) => self.transport_error = Some(CallError::new(None, None, text)),
            CallEvent::ErrorLine(line) => {
                let Some(&key) = self.failing.last() else { return };
                if let Some(call) = self.exchange(key).calls.last_mut() {
                    call.read_error_line(line);
                }
                self.credit_if_expected(key, now);
            }
            CallEvent::Recovered => self.recover(now),
            CallEvent::BackOff(delay) => self.back_off(delay, now),
            CallEvent::Sleep(sleep) => self.waits.sleep(sleep, now),
            CallEvent::MentionedSleep(sleep) => {
                if !self.failing.iter().any(|key| self.exchanges[key].is_retrying(now)) {
                    self.waits.sleep(sleep, now);
                }
                self.chatter(message, now);
            }
            CallEvent::Pause(length) => {
                self.waits.waiter.beat(now);
                self.chatter(message, now);
                // Beside a call that fails, the pause may be that call's.
                if self.chatter_at == Some(now) && self.failing.is_empty() {
                    self.waits.pause(length, now);
                }
            }
            CallEvent::RetryLoop => {
                self.waits.waiter.beat(now);
                if self.owners.running.len() == 1 {
                    self.owners.running.values_mut().for_each(|work| work.waiter = Some(WaiterGoal::Success));
                }
                self.chatter(message, now);
            }
            CallEvent::QuietRetry(retry) => {
                self.waits.retry_quietly(retry, now);
                self.chatter(message, now);
            }
            CallEvent::Polled(state) => {
                self.waits.poll(safe_text::code(state), now);
                if self.logs_calls {
                    self.chatter(message, now);
                } else {
                    self.chatter_at = Some(now);
                }
            }
            CallEvent::Waiter(state) => {
                self.waits.waiter.beat(now);
                if let (1, Some(state)) = (self.owners.running.len(), state) {
                    self.owners
                        .running
                        .values_mut()
                        .for_each(|work| work.waiter = safe_text::code(state).map(WaiterGoal::State));
                }
                self.chatter(message, now);
            }
            CallEvent::Mutex { key, acquired } => {
                let pair_key = TextHash::of(key);
                if acquired {
                    let asked = self.mutexes.iter().position(|(asked, _)| *asked == pair_key);
                    asked.map(|index| self.mutexes.remove(index));
                } else if self.mutexes.len() < MAX_MUTEXES {
                    self.mutexes.push((pair_key, safe_text::path(key, 16)[1..].into()));
                }
                self.chatter(message, now);
            }
            CallEvent::Account(account) => self.note_account(account),
            CallEvent::Dump(_) | CallEvent::Failed(_) | CallEvent::Noise => {}
        }
    }

    fn request(&mut self, request: &ApiRequest<'_>, message: Message<'_>, now: Moment) {
        if !std::mem::replace(&mut self.logs_calls, true) {
            self.forget_vague_failures();
        }
        let key = self.exchange_for(request, message, now);
        let users_url = self.takes_users_urls();
        let earlier = self.exchange(key).call(request, users_url).sent.filter(|sent| !sent.is_bare);
        if earlier.is_some_and(|earlier| !self.take_back_guess(earlier)) {
            self.fail(key, CallError::default(), b"", now);
        }
        let sent = Sent { at: now, pair_key: request.pair_key, is_bare: false };
        self.exchange(key).call(request, users_url).sent = Some(sent);
        self.open.retain(|open| *open != key);
        self.open.push(key);
    }

    /// A request that seemed open is being made again, so it did get a response. Reopens the request
    /// to which that response was given, if there is one.
    fn take_back_guess(&mut self, earlier: Sent) -> bool {
        let guesses = self.exchanges.iter_mut().filter(|(_, exchange)| exchange.guessed.is_some());
        let guesses = guesses.filter(|(_, exchange)| exchange.last_entry_at >= earlier.at);
        let Some((&key, exchange)) = guesses.min_by_key(|(_, exchange)| exchange.last_entry_at) else {
            return false;
        };
        exchange.calls = exchange.guessed.take().into_iter().collect();
        self.open.insert(0, key);
        true
    }

    fn response(&mut self, response: ApiResponse<'_>, message: Message<'_>, now: Moment) {
        let ApiResponse { pair_key, status, code, body, account } = response;
        self.logs_calls = true;
        account.into_iter().for_each(|account| self.note_account(account));
        let rpc = message.rpc_id().map(TextHash::of).filter(|key| self.exchanges.contains_key(key));
        let answers = |key: &&TextHash| {
            let sent = self.exchanges[*key].calls.last().and_then(|call| call.sent);
            pair_key.is_none() || sent.is_some_and(|sent| sent.pair_key == pair_key)
        };
        let mut asked = self.open.iter().rev().filter(answers).copied();
        let Some(key) = rpc.or_else(|| asked.next()) else {
            if matches!(status, Some(..400 | 404)) {
                self.chatter(message, now);
            }
            return;
        };
        let is_guess = rpc.is_none() && asked.next().is_some();
        self.update_candidates(key, message, now);
        let exchange = self.exchange(key);
        // An RPC may have several calls out at once.
        let is_asked = |call: &Call| call.sent.is_some_and(|sent| sent.pair_key == pair_key);
        if let Some(index) =
            exchange.calls.iter().position(|call| is_asked(call) || Some(call.target) == pair_key)
        {
            exchange.calls[index..].rotate_left(1);
        }
        let Some(call) = exchange.calls.last_mut() else { return };
        exchange.guessed = is_guess.then(|| call.clone());
        let error_text = if matches!(status, Some(..400)) { b"" } else { body };
        let succeeded = call.conclude(CallError::new(status, code, error_text), body, now);
        let is_read = call.is_read();
        self.open.retain(|open| *open != key);
        if succeeded { self.succeeded(key, is_read, now) } else { self.note_failure(key, now) }
    }

    fn bare_request(&mut self, request: &ApiRequest<'_>, message: Message<'_>, now: Moment) {
        if self.open_exchange(request).is_some() {
            return;
        }
        let key = self.exchange_for(request, message, now);
        let users_url = self.takes_users_urls();
        let call = self.exchange(key).call(request, users_url);
        // After a retry nothing is sent, as far as the log shows: the client may have given up and
        // been called again. Only a request that no retry followed is known to have been answered.
        let earlier = call.sent.replace(Sent { at: now, pair_key: request.pair_key, is_bare: true });
        if earlier.is_some() {
            call.succeed(None, now);
        }
        // The backend repeats a request only while it waits for a lock.
        if call.failures.is_none() && self.kind != CallerKind::Backend {
            self.succeeded(key, true, now);
        }
    }

    fn retry(&mut self, request: &ApiRequest<'_>, status: Option<u16>, message: Message<'_>, now: Moment) {
        let key = self.open_exchange(request).unwrap_or_else(|| self.exchange_for(request, message, now));
        self.update_candidates(key, message, now);
        let users_url = self.takes_users_urls();
        let call = self.exchange(key).call(request, users_url);
        call.sent.take_if(|sent| sent.is_bare);
        // A client that also logs responses has just reported this failure.
        let is_known = call.failures.as_ref().is_some_and(|failures| failures.has_response);
        let transport_error = self.transport_error.take().filter(|_| status.is_none());
        if !is_known {
            self.fail(key, transport_error.unwrap_or(CallError { status, ..CallError::default() }), b"", now);
        }
    }

    fn attempt(&mut self, request: &ApiRequest<'_>, number: u32, message: Message<'_>, now: Moment) {
        if self.logs_calls {
            return;
        }
        let key = self.exchange_for(request, message, now);
        let call = self.exchange(key).call(request, false);
        call.fail(CallError { is_vague: true, ..CallError::default() }, b"", now);
        call.failures.iter_mut().for_each(|failures| failures.attempt = Some(number));
        self.note_failure(key, now);
    }

    /// Failures with the same subject and status are taken for those of one call.
    fn unnamed_failure(&mut self, failure: UnnamedFailure<'_>, message: Message<'_>, now: Moment) {
        let UnnamedFailure { status, code, subject, text } = failure;
        let identity = [subject, b" ", &status.unwrap_or_default().to_be_bytes()].concat();
        let request = ApiRequest { body: &identity, ..ApiRequest::default() };
        let key = self.exchange_for(&request, message, now);
        self.exchange(key).call(&request, false);
        self.fail(key, CallError { is_vague: true, ..CallError::new(status, code, text) }, text, now);
    }

    /// One of the unnamed calls that were failing has succeeded. Those that still fail will say so again.
    fn recover(&mut self, now: Moment) {
        if self.logs_calls {
            return;
        }
        self.forget_vague_failures();
        self.chatter_at = Some(now);
    }

    fn forget_vague_failures(&mut self) {
        for exchange in self.exchanges.values_mut() {
            exchange.calls.retain(|call| !call.shows_only_failures());
        }
    }

    /// A delay longer than any client's own back-off is one that the server asked for.
    fn back_off(&mut self, delay: Duration, now: Moment) {
        let failed = self.failing.last().and_then(|key| self.exchanges[key].calls.last()?.failures.as_ref());
        if failed.is_some_and(|failures| failures.expected.is_some()) {
            return self.waits.pause(delay, now);
        }
        if delay <= LONGEST_BACK_OFF {
            return self.waits.back_off(delay, now);
        }
        let is_throttled = failed.is_some_and(|failures| failures.error.cause() == Cause::ApiThrottled);
        self.waits
            .sleep(AnnouncedSleep { length: delay, rate_limit: is_throttled.then_some(ANY_RATE_LIMIT) }, now);
    }

    /// An entry that no dialect knows is a sign of life, unless calls that fail could account for it.
    fn chatter(&mut self, message: Message<'_>, now: Moment) {
        if self.kind != CallerKind::Provider {
            return;
        }
        let rpc = if self.exchanges.is_empty() { None } else { message.rpc_id().map(TextHash::of) };
        if let Some(key) = rpc.filter(|key| self.exchanges.contains_key(key)) {
            self.update_candidates(key, message, now);
            if !self.exchanges[&key].is_retrying(now) {
                self.credit(key, now);
            }
            return;
        }
        self.failing.retain(|key| self.exchanges[key].is_retrying(now));
        let only_open = || self.open.iter().filter(|key| !self.failing.contains(key)).count();
        // Unnamed calls that fail alike look like one, but each waits out a back-off of its own.
        let failing = || self.failing.len().max(self.waits.backing_off(now));
        if self.failing.is_empty() || failing() + only_open() < self.owners.running.len() {
            self.chatter_at = Some(now);
        }
    }

    /// A read that succeeds is no sign of life if it only comes between the failures of another call.
    fn succeeded(&mut self, key: TextHash, is_read: bool, now: Moment) {
        let exchange = &self.exchanges[&key];
        let is_futile =
            if exchange.is_rpc { exchange.is_obstructed(now) } else { self.is_all_obstructed(now) };
        if is_read && is_futile {
            return;
        }
        if let (false, &[only]) = (exchange.may_be_late, &exchange.candidates[..]) {
            self.owners.running.entry(only).and_modify(|work| work.answered_at = Some(now));
        }
        self.credit(key, now);
    }

    /// Whether as many calls keep failing as there is work. Only those that fail alike are added up,
    /// as two that fail differently may be one piece of work's.
    fn is_all_obstructed(&self, now: Moment) -> bool {
        let calls = self.failing.iter().flat_map(|key| &self.exchanges[key].calls);
        let errors: Vec<_> = calls.filter_map(|call| call.obstacle(now)).collect();
        let alike = |error| errors.iter().filter(|other| *other == error).count();
        errors.last().is_some_and(|error| alike(error) >= self.owners.running.len())
    }

    fn credit(&mut self, key: TextHash, now: Moment) {
        for turn in &self.exchanges[&key].candidates {
            self.owners.running.entry(*turn).and_modify(|work| work.alive_at = Some(now));
        }
    }

    fn fail(&mut self, key: TextHash, error: CallError, text: &[u8], now: Moment) {
        if let Some(call) = self.exchange(key).calls.last_mut() {
            call.fail(error, text, now);
            self.note_failure(key, now);
        }
    }

    fn note_failure(&mut self, key: TextHash, now: Moment) {
        self.failing.retain(|other| *other != key && self.exchanges[other].is_retrying(now));
        self.failing.push(key);
        self.credit_if_expected(key, now);
    }

    /// An error that only says "not yet" is as good as a poll.
    fn credit_if_expected(&mut self, key: TextHash, now: Moment) {
        let failures = self.exchanges[&key].calls.last().and_then(|call| call.failures.as_ref());
        if failures.is_some_and(|failures| failures.expected.is_some()) {
            self.credit(key, now);
        }
    }

    fn note_account(&mut self, account: String) {
        if self.accounts.len() < 2 && !self.accounts.contains(&account) {
            self.accounts.push(account);
        }
    }

    fn takes_users_urls(&self) -> bool {
        self.kind == CallerKind::Backend || self.name == "http"
    }

    /// The exchange in which a client that does log responses has this request out.
    fn open_exchange(&self, request: &ApiRequest<'_>) -> Option<TextHash> {
        let target = TextHash::of(request.target);
        let asks =
            |key: &TextHash| self.exchanges[key].calls.last().is_some_and(|call| call.target == target);
        self.open.iter().copied().rfind(asks)
    }

    pub fn alive_at(&self, turn: Turn, now: Moment) -> Option<Moment> {
        let work = self.owners.running.get(&turn)?;
        let own = work.exchange.and_then(|key| self.exchanges.get(&key));
        let is_held_up = own.is_some_and(|own| own.is_open() || own.is_obstructed(now));
        let could_be_others = is_held_up && self.owners.running.len() > 1;
        let chatter_at =
            if could_be_others { None } else { self.chatter_at.max(self.waits.paused_until(now)) };
        let shared_life = chatter_at.max(self.waits.slept_until(now));
        work.alive_at.max(shared_life.filter(|at| *at >= work.began_at))
    }
}
