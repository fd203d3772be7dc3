//! Chooses, among the calls that could be a piece of work's, the one that says most about why it has
//! not finished, and puts it in words.

use std::cmp::Reverse;
use std::time::Duration;

use super::Activity;
use super::call::{Call, Failures, MOMENT};
use super::client::{Client, Kind};
use super::dialect::ssh;
use super::roster::{Turn, Work};
use super::thread::Thread;
use crate::pipeline::Moment;
use crate::record::{Api, Cause};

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
    Unanswered,
    Failure,
}

struct Finding<'a> {
    weight: Weight,
    cause: Cause,
    thread: &'a Thread,
    call: &'a Call,
    failures: Option<&'a Failures>,
}

impl Client {
    pub fn activity(&self, turn: Turn, now: Moment) -> Activity {
        let Some(work) = self.roster.running.get(&turn) else { return Activity::default() };
        let threads = self.threads.iter().filter(|(key, thread)| {
            let is_shared = || self.roster.among(&thread.candidates).nth(1).is_some();
            thread.candidates.contains(&turn)
                && !(self.is_occupied_elsewhere(work, **key, now) && is_shared())
        });
        let threads: Vec<_> = threads.map(|(_, thread)| thread).collect();
        let findings = self.findings(&threads, work.answered_at, now);
        let mut activity = match findings.first() {
            Some(finding) => self.describe(finding, Some(turn), now),
            None => self.without_calls(work, now),
        };
        if self.kind == Kind::Ssh {
            activity = over_ssh(activity, &threads);
        } else if activity.api.as_ref().is_some_and(|api| !api.shared_with.is_empty()) {
            // The call may be a sibling's, so this work may be behind another one.
            let other = findings
                .iter()
                .find(|other| other.weight >= Weight::Poll && Some(other.cause) != activity.cause);
            activity.detail.extend(other.map(|other| format!(", or {}", other.detail())));
        } else if let (Some(Cause::ApiPolling), Some(state)) = (activity.cause, &work.awaits) {
            activity.detail += &format!(", waiting for state {state}");
        }
        Activity { alive_at: self.alive_at(turn, now), ..activity }
    }

    pub fn unowned(&self, now: Moment) -> Vec<Activity> {
        let threads: Vec<_> = self.threads.values().filter(|thread| thread.candidates.is_empty()).collect();
        let latest = self.threads.values().map(|thread| thread.heard_at).max();
        let mut activities: Vec<Activity> = Vec::new();
        for finding in self.findings(&threads, None, now) {
            let is_last_word = self.kind == Kind::Provider && Some(finding.thread.heard_at) == latest;
            let matters = finding.weight > Weight::MaybeUnanswered || is_last_word;
            let mut activity = self.describe(&finding, None, now);
            if self.kind == Kind::Ssh {
                activity = over_ssh(activity, &threads);
            }
            if matters && activities.len() < MAX_UNOWNED && !activities.contains(&activity) {
                activities.push(activity);
            }
        }
        activities
    }

    /// The most telling first. `answered_at` is when their owner is known to have got further.
    fn findings<'a>(
        &self,
        threads: &[&'a Thread],
        answered_at: Option<Moment>,
        now: Moment,
    ) -> Vec<Finding<'a>> {
        let mut findings = Vec::new();
        for &thread in threads {
            let is_doubtful =
                thread.may_be_late || self.roster.among(&thread.candidates).count() < thread.candidates.len();
            let answers =
                thread.calls.iter().filter(|call| call.answers.count > 0).map(|call| call.answers.last);
            let answered_at = answered_at.max(answers.max());
            let judged = thread.calls.iter().rev().filter_map(|call| judge(thread, call, answered_at, now));
            findings.extend(judged.map(|finding| match finding.weight {
                Weight::Failure if is_doubtful => Finding { weight: Weight::DoubtfulFailure, ..finding },
                Weight::Poll if is_doubtful => Finding { weight: Weight::DoubtfulPoll, ..finding },
                _ => finding,
            }));
        }
        findings.sort_by_key(|finding| {
            (Reverse((finding.weight, finding.thread.heard_at)), &finding.call.api.operation)
        });
        findings
    }

    fn describe(&self, finding: &Finding<'_>, turn: Option<Turn>, now: Moment) -> Activity {
        let is_free = |work: &Work| {
            let own = work.thread.and_then(|key| self.threads.get(&key));
            own.is_none_or(|own| std::ptr::eq(own, finding.thread) || !own.occupies_owner(now))
        };
        let others = self.roster.among(&finding.thread.candidates);
        let others = others.filter(|(other, work)| Some(*other) != turn && is_free(work));
        let mut shared_with: Vec<_> = others.map(|(_, work)| work.vertex.clone()).collect();
        shared_with.sort();
        shared_with.truncate(MAX_SHARED);
        let only_account = if let [account] = &self.accounts[..] { Some(account.clone()) } else { None };
        let known = finding.call.api.clone();
        let api = Api {
            status: finding.status(),
            code: finding.failures.and_then(|failures| failures.error.code.clone()),
            attempts: finding.attempts(),
            account: known.account.clone().or(only_account),
            provider: (self.kind == Kind::Provider).then(|| self.name.clone()),
            shared_with,
            ..known
        };
        Activity { alive_at: None, cause: Some(finding.cause), api: Some(api), detail: finding.detail() }
    }

    fn without_calls(&self, work: &Work, now: Moment) -> Activity {
        if self.waiter.count > 1 && self.waiter.last >= work.began_at && self.waiter.goes_on(now) {
            let detail = "the provider's waiter is polling".into();
            return Activity { cause: Some(Cause::ApiPolling), detail, ..Activity::default() };
        }
        let mutex =
            self.mutexes.first().map(|(_, key)| format!("the provider is waiting for its own lock on {key}"));
        Activity { detail: mutex.unwrap_or_default(), ..Activity::default() }
    }
}

fn judge<'a>(
    thread: &'a Thread,
    call: &'a Call,
    answered_at: Option<Moment>,
    now: Moment,
) -> Option<Finding<'a>> {
    let found = |weight, cause, failures| Some(Finding { weight, cause, thread, call, failures });
    let is_passed = |at: Moment| answered_at > Some(at);
    let is_polled = call.is_polled(now);
    // The instance metadata service is where AWS clients look last for credentials.
    let seeks_credentials = call.api.operation.as_ref().is_some_and(|name| name.starts_with("ec2imds/"));
    let or_credentials = |cause| if seeks_credentials { Cause::Credentials } else { cause };
    if let Some(failures) = call.trouble() {
        let has_hung =
            call.sent.is_some_and(|sent| sent.at > failures.pace.last && now.since(sent.at) > LONG_WAIT);
        let is_probe = call.is_probe() && answered_at.is_some_and(|at| failures.pace.last.since(at) < MOMENT);
        if !has_hung && (call.obstacle(now).is_some() || !is_probe && !is_passed(failures.pace.last)) {
            return found(Weight::Failure, or_credentials(failures.error.cause()), Some(failures));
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

impl Finding<'_> {
    fn status(&self) -> Option<u16> {
        match self.failures {
            Some(failures) => failures.error.status,
            None => self.call.status.filter(|_| self.cause == Cause::ApiPolling),
        }
    }

    fn attempts(&self) -> u32 {
        match self.failures {
            Some(failures) => failures.pace.count,
            None if self.cause == Cause::ApiPolling => self.call.answers.count,
            None => 1,
        }
    }

    fn detail(&self) -> String {
        let operation = self.call.api.operation.as_deref().unwrap_or("a call");
        let times = times(self.attempts());
        let code = self.failures.and_then(|failures| failures.error.code.clone());
        let error = code.or(self.status().map(|status| format!("HTTP {status}")));
        match (self.cause, error) {
            (Cause::ApiThrottled, _) => format!("{operation} throttled {times}"),
            (Cause::ApiPolling, _) if self.status() >= Some(400) => {
                format!("{operation} polled {times}, not found")
            }
            (Cause::ApiPolling, _) => format!("{operation} polled {times}"),
            (_, Some(error)) => format!("{operation} failed {times} with {error}"),
            (_, None) if self.attempts() > 1 => format!("{operation} got no answer {times}"),
            (_, None) => format!("{operation} unanswered"),
        }
    }
}

/// Whatever happens over SSH has one cause, and only the connection names the host.
fn over_ssh(activity: Activity, threads: &[&Thread]) -> Activity {
    let mut hosts = threads.iter().flat_map(|thread| &thread.calls).filter_map(|call| call.api.host.clone());
    let only_host = hosts.next().filter(|_| hosts.next().is_none());
    let Some(api) = activity.api else { return activity };
    let host = api.host.or(only_host);
    let named = host.as_deref().unwrap_or("the remote host");
    let detail = match (api.operation.as_deref(), api.attempts) {
        (Some(ssh::RUN), _) => format!("a command is running on {named}"),
        (_, 1) => format!("SSH to {named} unanswered"),
        (_, attempts) => format!("SSH to {named} failed {}", times(attempts)),
    };
    let api = Api { host, status: None, ..api };
    Activity { alive_at: None, cause: Some(Cause::RemoteCommand), api: Some(api), detail }
}

fn times(count: u32) -> String {
    if count == 1 { "once".into() } else { format!("{count} times") }
}
