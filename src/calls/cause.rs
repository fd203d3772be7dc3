//! Chooses, among the calls that could be a piece of work's, the one that says most about why it has
//! not finished, and puts it in words.

use std::cmp::Reverse;
use std::time::Duration;

use super::CallStatus;
use super::call::{Call, Failures, LONGEST_BACK_OFF, MOMENT};
use super::caller::{Caller, CallerKind};
use super::dialect::ssh;
use super::error::CallError;
use super::exchange::Exchange;
use super::owners::{Candidate, Turn, WaiterGoal};
use crate::record::{Api, Cause};
use crate::time::Moment;

/// A retry that has been out for this long is unanswered, whatever earlier attempts got.
const LONG_WAIT: Duration = Duration::from_secs(120);
const MAX_SHARED: usize = 20;
const MAX_UNOWNED: usize = 10;

/// From the least telling to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Weight {
    /// A poll that may have been made by work which has since ended.
    DoubtfulPoll,
    /// The last request of a client that logs no responses.
    MaybeUnanswered,
    DoubtfulFailure,
    Poll,
    HealthyError,
    Unanswered,
    Failure,
}

struct Evidence<'a> {
    weight: Weight,
    cause: Cause,
    exchange: &'a Exchange,
    call: &'a Call,
    failures: Option<&'a Failures>,
}

impl Caller {
    pub fn status(&self, turn: Turn, now: Moment) -> CallStatus {
        let Some(work) = self.owners.running.get(&turn) else { return CallStatus::default() };
        let exchanges = self.exchanges.iter().filter(|(key, exchange)| {
            let is_shared = || self.owners.among(&exchange.candidates).nth(1).is_some();
            exchange.candidates.contains(&turn)
                && !(self.is_occupied_elsewhere(work, **key, now) && is_shared())
        });
        let exchanges: Vec<_> = exchanges.map(|(_, exchange)| exchange).collect();
        let ranked_evidence = self.ranked_evidence(&exchanges, work.answered_at, now);
        let mut status = match ranked_evidence.first() {
            Some(evidence) => self.describe(evidence, Some(turn), now),
            None => self.without_calls(work, now),
        };
        let is_shared = status.api.as_ref().is_some_and(|api| !api.shared_with.is_empty());
        let is_vague = is_shared || status.api.is_none();
        if self.kind == CallerKind::Ssh {
            status = over_ssh(status, &exchanges);
        } else if let Some(asleep) = self.waits.sleep_status(now) {
            status = CallStatus { api: status.api, ..asleep };
        } else if let (true, Some(reason)) = (is_vague, self.waits.quiet_retry_reason(work, now)) {
            status = CallStatus::expected(Cause::ApiPolling, reason.into());
        } else if is_shared {
            // The call may be a sibling's, so this work may be behind another one.
            let other = ranked_evidence
                .iter()
                .find(|other| other.weight >= Weight::Poll && Some(other.cause) != status.cause);
            status.detail.extend(other.map(|other| format!(", or {}", other.detail())));
        } else if status.cause == Some(Cause::ApiPolling) && !status.is_expected {
            self.waits.add_states(&mut status, work.began_at, now);
            match &work.waiter {
                Some(WaiterGoal::State(state)) => status.detail += &format!(", waiting for state {state}"),
                Some(WaiterGoal::Success) if status.api.is_none() && status.state.is_none() => {
                    status.detail = "without logging why, the provider keeps repeating a call".into();
                }
                _ => {}
            }
        }
        CallStatus { alive_at: self.alive_at(turn, now), asks_sign_in: self.asks_sign_in, ..status }
    }

    pub fn unowned(&self, now: Moment) -> Vec<CallStatus> {
        let exchanges: Vec<_> =
            self.exchanges.values().filter(|exchange| exchange.candidates.is_empty()).collect();
        let latest = self.exchanges.values().map(|exchange| exchange.last_entry_at).max();
        let mut statuses: Vec<CallStatus> = Vec::new();
        for evidence in self.ranked_evidence(&exchanges, None, now) {
            let is_last_word =
                self.kind == CallerKind::Provider && Some(evidence.exchange.last_entry_at) == latest;
            let matters = evidence.weight > Weight::MaybeUnanswered || is_last_word;
            let mut status = self.describe(&evidence, None, now);
            if self.kind == CallerKind::Ssh {
                status = over_ssh(status, &exchanges);
            }
            if matters && statuses.len() < MAX_UNOWNED && !statuses.contains(&status) {
                statuses.push(status);
            }
        }
        if !self.owners.running.is_empty() {
            return statuses;
        }
        if let Some(asleep) = self.waits.sleep_status(now) {
            return vec![CallStatus { api: statuses.into_iter().find_map(|status| status.api), ..asleep }];
        }
        if statuses.is_empty()
            && let Some(mut polling) = self.waits.waiter_status(Moment::default(), now)
        {
            self.waits.add_states(&mut polling, Moment::default(), now);
            statuses.extend(polling.state.is_some().then_some(polling));
        }
        statuses
    }

    /// The most telling first. `answered_at` is when their owner is known to have got further.
    fn ranked_evidence<'a>(
        &self,
        exchanges: &[&'a Exchange],
        answered_at: Option<Moment>,
        now: Moment,
    ) -> Vec<Evidence<'a>> {
        let mut ranked_evidence = Vec::new();
        for &exchange in exchanges {
            let is_doubtful = exchange.may_be_late
                || self.owners.among(&exchange.candidates).count() < exchange.candidates.len();
            let answers =
                exchange.calls.iter().filter(|call| call.answers.count > 0).map(|call| call.answers.last);
            let answered_at = answered_at.max(answers.max());
            let calls = exchange.calls.iter().rev().filter(|call| !self.has_moved_on_from(call, now));
            let judged = calls.filter_map(|call| judge(exchange, call, answered_at, now));
            ranked_evidence.extend(judged.map(|evidence| match evidence.weight {
                Weight::Failure if is_doubtful => Evidence { weight: Weight::DoubtfulFailure, ..evidence },
                Weight::Poll if is_doubtful => Evidence { weight: Weight::DoubtfulPoll, ..evidence },
                _ => evidence,
            }));
        }
        ranked_evidence.sort_by_key(|evidence| {
            (Reverse((evidence.weight, evidence.exchange.last_entry_at)), &evidence.call.api.operation)
        });
        ranked_evidence
    }

    /// Nothing may log the success of such a call, so its failures count only while they are fresh.
    fn has_moved_on_from(&self, call: &Call, now: Moment) -> bool {
        let Some(Failures { pace, .. }) = &call.failures else { return false };
        let is_overtaken = self.chatter_at.is_some_and(|at| at.since(pace.last) > MOMENT);
        let is_old = now.since(pace.last) > LONGEST_BACK_OFF + MOMENT;
        call.shows_only_failures() && !pace.goes_on(now) && (is_overtaken || is_old)
    }

    fn describe(&self, evidence: &Evidence<'_>, turn: Option<Turn>, now: Moment) -> CallStatus {
        let is_free = |work: &Candidate| {
            let own = work.exchange.and_then(|key| self.exchanges.get(&key));
            own.is_none_or(|own| std::ptr::eq(own, evidence.exchange) || !own.occupies_owner(now))
        };
        let others = self.owners.among(&evidence.exchange.candidates);
        let others = others.filter(|(other, work)| Some(*other) != turn && is_free(work));
        let mut shared_with: Vec<_> = others.map(|(_, work)| work.vertex.clone()).collect();
        shared_with.sort();
        shared_with.truncate(MAX_SHARED);
        let only_account = if let [account] = &self.accounts[..] { Some(account.clone()) } else { None };
        let known = evidence.call.api.clone();
        let api = Api {
            status: evidence.status(),
            code: evidence.failures.and_then(|failures| failures.error.code.clone()),
            attempts: evidence.attempts(),
            account: known.account.clone().or(only_account),
            provider: (self.kind == CallerKind::Provider).then(|| self.name.clone()),
            shared_with,
            ..known
        };
        let error = evidence.failures.map(|failures| &failures.error);
        CallStatus {
            cause: Some(evidence.cause),
            api: Some(api),
            detail: evidence.detail(),
            is_expected: evidence.reason_to_wait().is_some(),
            is_certain: evidence.attempts() > 1 && error.is_some_and(CallError::is_certain),
            state: evidence.state().map(str::to_owned),
            connection: error.and_then(|error| error.connection.clone()),
            ..CallStatus::default()
        }
    }

    fn without_calls(&self, work: &Candidate, now: Moment) -> CallStatus {
        if let Some(polling) = self.waits.waiter_status(work.began_at, now) {
            return polling;
        }
        let detail = match (self.mutexes.first(), &work.waiter) {
            (Some((_, key)), _) => format!("the provider is waiting for its own lock on {key}"),
            (_, Some(WaiterGoal::State(state))) if self.chatter_at == Some(self.waits.waiter.last) => {
                format!("it last logged a wait for state {state}")
            }
            _ => String::new(),
        };
        CallStatus { detail, ..CallStatus::default() }
    }
}

fn judge<'a>(
    exchange: &'a Exchange,
    call: &'a Call,
    answered_at: Option<Moment>,
    now: Moment,
) -> Option<Evidence<'a>> {
    let found = |weight, cause, failures| Some(Evidence { weight, cause, exchange, call, failures });
    let is_passed = |at: Moment| answered_at > Some(at);
    let is_polled = call.is_polled(now);
    // The instance metadata service is where AWS clients look last for credentials.
    let seeks_credentials = call.api.operation.as_ref().is_some_and(|name| name.starts_with("ec2imds/"));
    let or_credentials = |cause| if seeks_credentials { Cause::Credentials } else { cause };
    if let Some(failures) = call.trouble() {
        let has_hung =
            call.sent.is_some_and(|sent| sent.at > failures.pace.last && now.since(sent.at) > LONG_WAIT);
        let is_probe = call.is_probe() && answered_at.is_some_and(|at| failures.pace.last.since(at) < MOMENT);
        let is_waiting = failures.expected.is_some() && failures.pace.goes_on(now);
        if !has_hung
            && (call.obstacle(now).is_some() || is_waiting || !is_probe && !is_passed(failures.pace.last))
        {
            return match failures.expected {
                Some(_) => found(Weight::HealthyError, Cause::ApiPolling, Some(failures)),
                None => found(Weight::Failure, or_credentials(failures.error.cause()), Some(failures)),
            };
        }
    }
    match call.sent.filter(|sent| !is_passed(sent.at)) {
        Some(sent) if is_polled && (sent.is_bare || now.since(sent.at) < MOMENT) => {
            found(Weight::Poll, Cause::ApiPolling, None)
        }
        Some(sent) if sent.is_bare => found(Weight::MaybeUnanswered, Cause::ApiUnanswered, None),
        Some(_) => found(Weight::Unanswered, or_credentials(Cause::ApiUnanswered), None),
        None if is_polled => found(Weight::Poll, Cause::ApiPolling, None),
        None => None,
    }
}

impl Evidence<'_> {
    fn status(&self) -> Option<u16> {
        match self.failures {
            Some(failures) => failures.error.status,
            None => self.call.status.filter(|_| self.cause == Cause::ApiPolling),
        }
    }

    fn attempts(&self) -> u32 {
        match self.failures {
            Some(failures) => failures.attempt.unwrap_or(failures.pace.count),
            None if self.cause == Cause::ApiPolling => self.call.answers.count,
            None => 1,
        }
    }

    fn reason_to_wait(&self) -> Option<&'static str> {
        match self.failures {
            Some(failures) => failures.expected,
            None if self.cause == Cause::ApiPolling => self.call.expected,
            None => None,
        }
    }

    fn state(&self) -> Option<&str> {
        let is_poll = self.cause == Cause::ApiPolling && self.failures.is_none();
        if is_poll { self.call.state.as_deref() } else { None }
    }

    fn detail(&self) -> String {
        let outcome = self.outcome();
        let explanation = self.failures.and_then(|failures| failures.error.explanation());
        match (self.reason_to_wait(), explanation, self.state()) {
            (Some(reason), ..) => format!("{reason} ({outcome})"),
            (_, Some(explanation), _) => format!("{outcome}: {explanation}"),
            (.., Some(state)) => format!("{outcome}, last state {state}"),
            _ => outcome,
        }
    }

    fn outcome(&self) -> String {
        let operation = self.call.api.operation.as_deref().unwrap_or("a call");
        let times = times(self.attempts());
        let code = self.failures.and_then(|failures| failures.error.code.clone());
        let error = code.or(self.status().map(|status| format!("HTTP {status}")));
        match (self.cause, error) {
            (Cause::ApiThrottled, _) => format!("{operation} throttled {times}"),
            (Cause::ApiPolling, Some(error)) if self.failures.is_some() => {
                format!("{operation} got {error} {times}")
            }
            (Cause::ApiPolling, None) if self.failures.is_some() => {
                format!("{operation} was put off {times}")
            }
            (Cause::ApiPolling, _) if self.status() >= Some(400) => {
                format!("{operation} polled {times}, not found")
            }
            (Cause::ApiPolling, _) => format!("{operation} polled {times}"),
            (_, Some(error)) => format!("{operation} failed {times} with {error}"),
            (Cause::ApiFailing, None) if self.failures.is_some_and(|failures| failures.attempt.is_some()) => {
                format!("{operation} keeps failing, and is at attempt {}", self.attempts())
            }
            (Cause::ApiFailing, None) => format!("{operation} failed {times}"),
            (_, None) if self.attempts() > 1 => format!("{operation} got no answer {times}"),
            (_, None) => format!("{operation} unanswered"),
        }
    }
}

/// Whatever happens over SSH has one cause, and only the connection names the host.
fn over_ssh(status: CallStatus, exchanges: &[&Exchange]) -> CallStatus {
    let mut hosts =
        exchanges.iter().flat_map(|exchange| &exchange.calls).filter_map(|call| call.api.host.clone());
    let only_host = hosts.next().filter(|_| hosts.next().is_none());
    let Some(api) = status.api else { return status };
    let host = api.host.or(only_host);
    let named = host.as_deref().unwrap_or("the remote host");
    let detail = match (api.operation.as_deref(), api.attempts) {
        (Some(ssh::RUN), _) => format!("a command is running on {named}"),
        (_, 1) => format!("SSH to {named} unanswered"),
        (_, attempts) => format!("SSH to {named} failed {}", times(attempts)),
    };
    let api = Api { host, status: None, ..api };
    CallStatus { cause: Some(Cause::RemoteCommand), api: Some(api), detail, ..CallStatus::default() }
}

fn times(count: u32) -> String {
    if count == 1 { "once".into() } else { format!("{count} times") }
}
