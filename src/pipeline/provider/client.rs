//! One provider, the backend or SSH: follows its calls, and decides which work each record is a
//! sign of life for.

use bstr::ByteSlice;
use rustc_hash::FxHashMap;

use super::allow;
use super::call::{Call, Error, MOMENT, Pace, Sent};
use super::dump::Dump;
use super::line::Line;
use super::roster::{Roster, Turn};
use super::signal::{Request, Response, Signal, Ticket};
use super::thread::Thread;
use crate::pipeline::Moment;

const MAX_MUTEXES: usize = 64;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Kind {
    #[default]
    Provider,
    Backend,
    Ssh,
}

#[derive(Default)]
pub struct Client {
    pub kind: Kind,
    /// A provider's type, up to any dash: `google-beta` serves `google_*` resources.
    pub name: String,
    pub has_logged: bool,
    pub roster: Roster,
    pub threads: FxHashMap<Ticket, Thread>,
    /// Threads that have a request out, oldest first.
    pub open: Vec<Ticket>,
    /// Threads that have failed lately, the latest last.
    pub failing: Vec<Ticket>,
    dump: Option<Dump>,
    /// Its latest sign of life that could be any work's.
    chatter_at: Option<Moment>,
    /// Work has ended since the latest record.
    pub has_ended: bool,
    /// Until then, records may be those of work that has ended.
    pub late_until: Moment,
    /// When a call was last heard of while no work was known to run.
    pub ownerless_at: Option<Moment>,
    pub waiter: Pace,
    /// Its own locks that work has asked for and not got.
    pub mutexes: Vec<(Ticket, String)>,
    /// The first two accounts seen. Aliases of one provider log under one name.
    pub accounts: Vec<String>,
}

impl Client {
    pub fn new(kind: Kind, name: &str) -> Self {
        Self { kind, name: name.into(), ..Self::default() }
    }

    pub fn read(&mut self, line: Line<'_>, signal: Option<Signal<'_>>, now: Moment) {
        if std::mem::take(&mut self.has_ended) {
            self.late_until = Moment(now.0.saturating_add(MOMENT));
        }
        let (dump, skip) = match (signal, self.dump.take()) {
            (Some(Signal::Dump(dump)), _) => (dump, 1),
            (Some(signal), _) => return self.take(signal, line, now),
            (None, Some(dump)) if !line.is_stamped && line.rpc_id().is_none() => (dump, 0),
            (None, _) => return self.chatter(line, now),
        };
        let mut lines = line.text.split_str("\n").skip(skip);
        let unstructured = Line::new(b"");
        self.dump = lines.try_fold(dump, |dump, text| {
            dump.read(text.trim_ascii_end(), |signal| self.take(signal, unstructured, now))
        });
    }

    fn take(&mut self, signal: Signal<'_>, line: Line<'_>, now: Moment) {
        match signal {
            Signal::Request(request) => self.request(&request, line, now),
            Signal::Response(response) => self.response(response, line, now),
            Signal::BareRequest(request) => self.bare_request(&request, line, now),
            Signal::Retry(request, status) => self.retry(&request, status, line, now),
            Signal::Code(code) => {
                let call = self.failing.last().and_then(|key| self.threads.get_mut(key)?.calls.last_mut());
                if let Some(failures) = call.and_then(|call| call.failures.as_mut()) {
                    failures.error.code.get_or_insert(code);
                }
            }
            Signal::RateLimited => {
                for key in self.open.clone() {
                    self.fail(key, Error { status: None, code: Some("RateLimit".into()) }, now);
                }
            }
            Signal::Waiter(state) => {
                self.waiter.beat(now);
                if let (1, Some(state)) = (self.roster.running.len(), state) {
                    self.roster.running.values_mut().for_each(|work| work.awaits = allow::code(state));
                }
                self.chatter(line, now);
            }
            Signal::Mutex { key, acquired } => {
                let ticket = Ticket::of(key);
                if acquired {
                    let asked = self.mutexes.iter().position(|(asked, _)| *asked == ticket);
                    asked.map(|index| self.mutexes.remove(index));
                } else if self.mutexes.len() < MAX_MUTEXES {
                    self.mutexes.push((ticket, allow::path(key, 16)[1..].into()));
                }
                self.chatter(line, now);
            }
            Signal::Account(account) => self.note_account(account),
            Signal::Dump(_) | Signal::Noise => {}
        }
    }

    fn request(&mut self, request: &Request<'_>, line: Line<'_>, now: Moment) {
        let (key, users_url) = (self.thread_for(request, line, now), self.takes_users_urls());
        let earlier = self.thread(key).call(request, users_url).sent.filter(|sent| !sent.is_bare);
        if earlier.is_some_and(|earlier| !self.take_back_guess(earlier)) {
            self.fail(key, Error::default(), now);
        }
        let sent = Sent { at: now, ticket: request.ticket, is_bare: false };
        self.thread(key).call(request, users_url).sent = Some(sent);
        self.open.retain(|open| *open != key);
        self.open.push(key);
    }

    /// A request that seemed open is being made again, so it did get a response. Reopens the request
    /// to which that response was given, if there is one.
    fn take_back_guess(&mut self, earlier: Sent) -> bool {
        let guesses = self.threads.iter_mut().filter(|(_, thread)| thread.guessed.is_some());
        let guesses = guesses.filter(|(_, thread)| thread.heard_at >= earlier.at);
        let Some((&key, thread)) = guesses.min_by_key(|(_, thread)| thread.heard_at) else { return false };
        thread.calls = thread.guessed.take().into_iter().collect();
        self.open.insert(0, key);
        true
    }

    fn response(&mut self, response: Response, line: Line<'_>, now: Moment) {
        let Response { ticket, status, code, account } = response;
        account.into_iter().for_each(|account| self.note_account(account));
        let rpc = line.rpc_id().map(Ticket::of).filter(|key| self.threads.contains_key(key));
        let answers = |key: &&Ticket| {
            let sent = self.threads[*key].calls.last().and_then(|call| call.sent);
            ticket.is_none() || sent.is_some_and(|sent| sent.ticket == ticket)
        };
        let mut asked = self.open.iter().rev().filter(answers).copied();
        let Some(key) = rpc.or_else(|| asked.next()) else {
            if matches!(status, Some(..400 | 404)) {
                self.chatter(line, now);
            }
            return;
        };
        let is_guess = rpc.is_none() && asked.next().is_some();
        self.hear(key, line, now);
        let thread = self.thread(key);
        // An RPC may have several calls out at once.
        let is_asked = |call: &Call| call.sent.is_some_and(|sent| sent.ticket == ticket);
        if let Some(index) =
            thread.calls.iter().position(|call| is_asked(call) || Some(call.target) == ticket)
        {
            thread.calls[index..].rotate_left(1);
        }
        let Some(call) = thread.calls.last_mut() else { return };
        thread.guessed = is_guess.then(|| call.clone());
        let (succeeded, is_read) = (call.conclude(Error { status, code }, now), call.is_read());
        self.open.retain(|open| *open != key);
        if succeeded { self.succeeded(key, is_read, now) } else { self.note_failure(key, now) }
    }

    fn bare_request(&mut self, request: &Request<'_>, line: Line<'_>, now: Moment) {
        if self.open_thread(request).is_some() {
            return;
        }
        let (key, users_url) = (self.thread_for(request, line, now), self.takes_users_urls());
        let call = self.thread(key).call(request, users_url);
        // After a retry nothing is sent, as far as the log shows: the client may have given up and
        // been called again. Only a request that no retry followed is known to have been answered.
        let earlier = call.sent.replace(Sent { at: now, ticket: request.ticket, is_bare: true });
        if earlier.is_some() {
            call.succeed(None, now);
        }
        // The backend repeats a request only while it waits for a lock.
        if call.failures.is_none() && self.kind != Kind::Backend {
            self.succeeded(key, true, now);
        }
    }

    fn retry(&mut self, request: &Request<'_>, status: Option<u16>, line: Line<'_>, now: Moment) {
        let key = self.open_thread(request).unwrap_or_else(|| self.thread_for(request, line, now));
        self.hear(key, line, now);
        let users_url = self.takes_users_urls();
        let call = self.thread(key).call(request, users_url);
        call.sent.take_if(|sent| sent.is_bare);
        // A client that also logs responses has just reported this failure.
        let is_known = call.failures.as_ref().is_some_and(|failures| failures.has_response);
        if !is_known {
            self.fail(key, Error { status, code: None }, now);
        }
    }

    /// A record that no dialect knows is a sign of life, unless calls that fail could account for it.
    fn chatter(&mut self, line: Line<'_>, now: Moment) {
        if self.kind != Kind::Provider {
            return;
        }
        let rpc = if self.threads.is_empty() { None } else { line.rpc_id().map(Ticket::of) };
        if let Some(key) = rpc.filter(|key| self.threads.contains_key(key)) {
            self.hear(key, line, now);
            if !self.threads[&key].is_retrying(now) {
                self.credit(key, now);
            }
            return;
        }
        self.failing.retain(|key| self.threads[key].is_retrying(now));
        let only_open = || self.open.iter().filter(|key| !self.failing.contains(key)).count();
        if self.failing.is_empty() || self.failing.len() + only_open() < self.roster.running.len() {
            self.chatter_at = Some(now);
        }
    }

    /// A read that succeeds is no sign of life if it only comes between the failures of another call.
    fn succeeded(&mut self, key: Ticket, is_read: bool, now: Moment) {
        let thread = &self.threads[&key];
        let is_futile = if thread.is_rpc { thread.is_obstructed(now) } else { self.is_all_obstructed(now) };
        if is_read && is_futile {
            return;
        }
        if let (false, &[only]) = (thread.may_be_late, &thread.candidates[..]) {
            self.roster.running.entry(only).and_modify(|work| work.answered_at = Some(now));
        }
        self.credit(key, now);
    }

    /// Whether as many calls keep failing as there is work. Only those that fail alike are added up,
    /// as two that fail differently may be one piece of work's.
    fn is_all_obstructed(&self, now: Moment) -> bool {
        let calls = self.failing.iter().flat_map(|key| &self.threads[key].calls);
        let errors: Vec<_> = calls.filter_map(|call| call.obstacle(now)).collect();
        let alike = |error| errors.iter().filter(|other| *other == error).count();
        errors.last().is_some_and(|error| alike(error) >= self.roster.running.len())
    }

    fn credit(&mut self, key: Ticket, now: Moment) {
        for turn in &self.threads[&key].candidates {
            self.roster.running.entry(*turn).and_modify(|work| work.alive_at = Some(now));
        }
    }

    fn fail(&mut self, key: Ticket, error: Error, now: Moment) {
        if let Some(call) = self.thread(key).calls.last_mut() {
            call.fail(error, now);
            self.note_failure(key, now);
        }
    }

    fn note_failure(&mut self, key: Ticket, now: Moment) {
        self.failing.retain(|other| *other != key && self.threads[other].is_retrying(now));
        self.failing.push(key);
    }

    fn note_account(&mut self, account: String) {
        if self.accounts.len() < 2 && !self.accounts.contains(&account) {
            self.accounts.push(account);
        }
    }

    fn takes_users_urls(&self) -> bool {
        self.kind == Kind::Backend || self.name == "http"
    }

    /// The thread in which a client that does log responses has this request out.
    fn open_thread(&self, request: &Request<'_>) -> Option<Ticket> {
        let target = Ticket::of(request.target);
        let asks = |key: &Ticket| self.threads[key].calls.last().is_some_and(|call| call.target == target);
        self.open.iter().copied().rfind(asks)
    }

    pub fn alive_at(&self, turn: Turn, now: Moment) -> Option<Moment> {
        let work = self.roster.running.get(&turn)?;
        let own = work.thread.and_then(|key| self.threads.get(&key));
        let is_held_up = own.is_some_and(|own| own.is_open() || own.is_obstructed(now));
        let could_be_others = is_held_up && self.roster.running.len() > 1;
        work.alive_at.max(self.chatter_at.filter(|at| *at >= work.began_at && !could_be_others))
    }
}
