//! One call and all its repeats: whether it is out, and how it has fared.

use std::time::Duration;

use super::event::{ApiRequest, Operation, TextHash};
use super::safe_text;
use crate::record::{Api, Cause};
use crate::time::Moment;

/// Something that recurs, such as a poll or a retry.
#[derive(Clone, Copy, Default)]
pub struct Recurrence {
    pub count: u32,
    pub last: Moment,
    longest_gap: Duration,
}

impl Recurrence {
    pub fn beat(&mut self, now: Moment) {
        if self.count > 0 {
            self.longest_gap = self.longest_gap.max(now.since(self.last));
        }
        (self.count, self.last) = (self.count.saturating_add(1), now);
    }

    /// Whether the next beat may still come, given that back-offs double and have jitter.
    pub fn goes_on(self, now: Moment) -> bool {
        self.count > 0 && now.since(self.last) <= self.longest_gap.saturating_mul(3).saturating_add(MOMENT)
    }
}

/// A wait too short to mean anything.
pub const MOMENT: Duration = Duration::from_secs(3);

#[derive(Clone, Default, PartialEq)]
pub struct CallError {
    pub status: Option<u16>,
    pub code: Option<String>,
}

impl CallError {
    pub fn cause(&self) -> Cause {
        const THROTTLED: [&str; 7] = [
            "throttl",
            "requestlimitexceeded",
            "ratelimit",
            "toomanyrequests",
            "slowdown",
            "throughputexceeded",
            "priorrequestnotcomplete",
        ];
        const CREDENTIALS: [&str; 9] = [
            "expiredtoken",
            "requestexpired",
            "tokenrefreshrequired",
            "invalidclienttokenid",
            "invalidaccesskeyid",
            "unrecognizedclient",
            "signaturedoesnotmatch",
            "authfailure",
            "authenticationtoken",
        ];
        match self.status {
            status if status == Some(429) || self.mentions(&THROTTLED) => Cause::ApiThrottled,
            status if status == Some(401) || self.mentions(&CREDENTIALS) => Cause::Credentials,
            Some(_) => Cause::ApiFailing,
            None => Cause::ApiUnanswered,
        }
    }

    fn is_not_found(&self) -> bool {
        matches!(self.status, Some(404 | 410))
            || self.is_refusal()
                && self.mentions(&["notfound", "nosuch", ".unknown", "notexist", "nonexistent"])
    }

    /// The API understood the call and said no. A provider may well expect that, and carry on.
    fn is_refusal(&self) -> bool {
        matches!(self.status, Some(400..500)) && self.cause() == Cause::ApiFailing
    }

    fn mentions(&self, words: &[&str]) -> bool {
        let code = self.code.as_deref().unwrap_or_default().to_ascii_lowercase();
        words.iter().any(|word| code.contains(word))
    }
}

/// The failures of a call since it last succeeded.
#[derive(Clone, Default)]
pub struct Failures {
    pub pace: Recurrence,
    /// The first error that came twice running; until one has, the latest.
    pub error: CallError,
    is_repeated: bool,
    /// They come from logged responses, not from notices of retries.
    pub has_response: bool,
}

/// A request that has no answer yet.
#[derive(Clone, Copy)]
pub struct Sent {
    pub at: Moment,
    pub pair_key: Option<TextHash>,
    /// Its client logs no responses, so it may have been answered.
    pub is_bare: bool,
}

#[derive(Clone)]
pub struct Call {
    pub target: TextHash,
    pub api: Api,
    is_read: bool,
    /// To a read or a delete, "not found" is an answer: waiters poll for just that.
    takes_not_found: bool,
    pub sent: Option<Sent>,
    pub answers: Recurrence,
    /// The status of the latest answer.
    pub status: Option<u16>,
    pub failures: Option<Failures>,
}

impl Call {
    pub fn new(request: &ApiRequest<'_>, users_url: bool) -> Self {
        let is_read = request.target.is_read();
        Self {
            target: TextHash::of(request.target),
            api: safe_text::api(request, users_url),
            is_read,
            takes_not_found: is_read || matches!(request.target, Operation::Http { method: b"DELETE", .. }),
            sent: None,
            answers: Recurrence::default(),
            status: None,
            failures: None,
        }
    }

    pub fn is_read(&self) -> bool {
        self.is_read
    }

    /// Whether a request is certainly out.
    pub fn is_open(&self) -> bool {
        self.sent.is_some_and(|sent| !sent.is_bare)
    }

    pub fn is_polled(&self, now: Moment) -> bool {
        self.answers.count > 1 && self.answers.goes_on(now)
    }

    /// Takes a response, and says whether the call succeeded.
    pub fn conclude(&mut self, error: CallError, now: Moment) -> bool {
        self.sent = None;
        let succeeded = matches!(error.status, Some(..400)) || self.takes_not_found && error.is_not_found();
        if succeeded {
            self.succeed(error.status, now);
        } else {
            self.fail(error, now);
            self.failures.iter_mut().for_each(|failures| failures.has_response = true);
        }
        succeeded
    }

    pub fn succeed(&mut self, status: Option<u16>, now: Moment) {
        (self.status, self.failures) = (status, None);
        self.answers.beat(now);
    }

    pub fn fail(&mut self, error: CallError, now: Moment) {
        let failures = self.failures.get_or_insert_default();
        if !failures.is_repeated {
            let known = &failures.error;
            failures.is_repeated = failures.pace.count > 0
                && known.status == error.status
                && (error.code.is_none() || known.code == error.code);
            if !failures.is_repeated {
                failures.error = error;
            }
        }
        failures.pace.beat(now);
    }

    /// Its failures, if it is being retried.
    pub fn retried(&self, now: Moment) -> Option<&Failures> {
        self.failures.as_ref().filter(|failures| failures.pace.goes_on(now))
    }

    /// A read that is refused need not hold its work up: providers probe for optional features.
    pub fn is_probe(&self) -> bool {
        self.is_read && self.failures.as_ref().is_some_and(|failures| failures.error.is_refusal())
    }

    /// Its error, if it fails again and again in a way that keeps its work from going on.
    pub fn obstacle(&self, now: Moment) -> Option<&CallError> {
        let failures = self.retried(now).filter(|failures| failures.pace.count > 1)?;
        (!self.is_probe()).then_some(&failures.error)
    }

    /// Its failures, unless they are one refusal, which is part of many a healthy exchange.
    pub fn trouble(&self) -> Option<&Failures> {
        self.failures.as_ref().filter(|failures| failures.pace.count > 1 || !failures.error.is_refusal())
    }
}
