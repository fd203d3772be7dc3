//! What a provider logs of its waiting without naming a call: its waiters, the states that they see,
//! its back-offs and its sleeps.

use std::time::Duration;

use super::CallStatus;
use super::call::{MOMENT, Recurrence};
use super::expected::{AnnouncedSleep, QuietRetry};
use super::owners::{Candidate, MAX_CANDIDATES};
use crate::address::Kind;
use crate::record::Cause;
use crate::text::spoken;
use crate::time::Moment;

const MAX_STATES: usize = 4;
/// A line that has come this often, each time after a waiter's pause, belongs to a retry loop.
const QUIET_ATTEMPTS: u32 = 3;

#[derive(Default)]
pub struct ProviderWaits {
    pub waiter: Recurrence,
    /// The states that polls have found, the latest last.
    states: Vec<(String, Recurrence)>,
    /// When each call that is backing off will be tried again.
    back_offs: Vec<Moment>,
    /// The end of the latest pause between healthy polls.
    pause_end: Option<Moment>,
    /// The sleep that ends last, and its end.
    sleep: Option<(AnnouncedSleep, Moment)>,
    quiet_retry: Option<(&'static QuietRetry, Recurrence)>,
    /// The waiter's count at the latest attempt of that retry loop.
    waiter_count_at_retry: u32,
}

impl ProviderWaits {
    pub fn poll(&mut self, state: Option<String>, now: Moment) {
        self.waiter.beat(now);
        let Some(state) = state else { return };
        let known = self.states.iter().position(|(seen, _)| *seen == state);
        let mut pace = known.map(|index| self.states.remove(index).1).unwrap_or_default();
        pace.beat(now);
        if self.states.len() == MAX_STATES {
            self.states.remove(0);
        }
        self.states.push((state, pace));
    }

    pub fn waiter_status(&self, since: Moment, now: Moment) -> Option<CallStatus> {
        let detail = "the provider's waiter is polling".into();
        let status = CallStatus { cause: Some(Cause::ApiPolling), detail, ..CallStatus::default() };
        self.waiter.has_recurred(since, now).then_some(status)
    }

    /// Adds the states that polls keep finding. There are several when several waiters run at once.
    pub fn add_states(&self, status: &mut CallStatus, since: Moment, now: Moment) {
        let current = self.states.iter().filter(|(_, pace)| pace.has_recurred(since, now));
        let states: Vec<_> = current.map(|(state, _)| state.as_str()).collect();
        if status.state.is_none() && !states.is_empty() {
            status.detail += &format!(", last state {}", states.join(" or "));
            status.state = if let [only] = states[..] { Some(only.to_owned()) } else { None };
        }
    }

    pub fn back_off(&mut self, delay: Duration, now: Moment) {
        self.back_offs.retain(|end| *end > now);
        if self.back_offs.len() < MAX_CANDIDATES {
            self.back_offs.push(Moment(now.0.saturating_add(delay)));
        }
    }

    /// How many calls are waiting to be tried again.
    pub fn backing_off(&self, now: Moment) -> usize {
        self.back_offs.iter().filter(|end| **end > now).count()
    }

    pub fn pause(&mut self, length: Duration, now: Moment) {
        self.pause_end = self.pause_end.max(Some(Moment(now.0.saturating_add(length))));
    }

    /// The latest moment so far that was in a pause between healthy polls.
    pub fn paused_until(&self, now: Moment) -> Option<Moment> {
        self.pause_end.map(|end| end.min(now))
    }

    pub fn sleep(&mut self, sleep: AnnouncedSleep, now: Moment) {
        let end = Moment(now.0.saturating_add(sleep.length));
        if self.sleep.is_none_or(|(_, known)| known < end) {
            self.sleep = Some((sleep, end));
        }
    }

    /// The latest moment so far at which the provider was in a sleep that it had announced.
    pub fn slept_until(&self, now: Moment) -> Option<Moment> {
        self.sleep.map(|(_, end)| end.min(now))
    }

    pub fn sleep_status(&self, now: Moment) -> Option<CallStatus> {
        let (sleep, end) = self.sleep.filter(|(_, end)| *end > now)?;
        let left = spoken(Duration::from_secs(end.since(now).as_secs().max(1)));
        let status = match sleep.rate_limit {
            Some(limit) => CallStatus::expected(
                Cause::ApiThrottled,
                format!("{limit} resets in {left}, and the provider sleeps until then"),
            ),
            None => CallStatus::expected(
                Cause::ApiPolling,
                format!("the provider says that it sleeps for {left} more"),
            ),
        };
        // A provider may also pause for a moment between calls, which is worth no notice.
        Some(CallStatus { is_certain: sleep.length > MOMENT, ..status })
    }

    pub fn retry_quietly(&mut self, retry: &'static QuietRetry, now: Moment) {
        if std::mem::replace(&mut self.waiter_count_at_retry, self.waiter.count) == self.waiter.count {
            return;
        }
        let mut pace = match self.quiet_retry {
            Some((known, pace)) if std::ptr::eq(known, retry) && pace.goes_on(now) => pace,
            _ => Recurrence::default(),
        };
        pace.beat(now);
        self.quiet_retry = Some((retry, pace));
    }

    pub fn quiet_retry_reason(&self, work: &Candidate, now: Moment) -> Option<&'static str> {
        let (retry, pace) = self.quiet_retry?;
        let has_loop =
            matches!(Kind::of(&work.vertex), Kind::Resource(name) if name.starts_with(retry.resource_type));
        let is_looping = pace.count >= QUIET_ATTEMPTS && pace.has_recurred(work.began_at, now);
        (has_loop && is_looping).then_some(retry.reason)
    }
}
