//! One call and all its repeats: whether it is out, and how it has fared.

use std::time::Duration;

use bstr::ByteSlice;

use super::error::CallError;
use super::event::{ApiRequest, Operation, TextHash};
use super::{expected, safe_text};
use crate::record::Api;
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
        self.count = self.count.saturating_add(1);
        self.last = now;
    }

    /// Whether it has come more than once, has come since that moment, and goes on.
    pub fn has_recurred(self, since: Moment, now: Moment) -> bool {
        self.count > 1 && self.last >= since && self.goes_on(now)
    }

    /// Whether the next beat may still come, given that back-offs double and have jitter.
    pub fn goes_on(self, now: Moment) -> bool {
        self.count > 0 && now.since(self.last) <= self.longest_gap.saturating_mul(3).saturating_add(MOMENT)
    }
}

/// A wait too short to mean anything.
pub const MOMENT: Duration = Duration::from_secs(3);

/// No known client waits longer between retries of its own accord.
pub const LONGEST_BACK_OFF: Duration = Duration::from_mins(5);

/// The failures of a call since it last succeeded.
#[derive(Clone, Default)]
pub struct Failures {
    pub pace: Recurrence,
    /// The first error that came twice running; until one has, the latest.
    pub error: CallError,
    is_repeated: bool,
    /// They come from logged responses, not from notices of retries.
    pub has_response: bool,
    /// The number of its latest attempt, if the client logs that.
    pub attempt: Option<u32>,
    /// Why it has to wait, if its latest error is a healthy one.
    pub expected: Option<&'static str>,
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
    /// The state that the latest answer gave, once the call has been repeated.
    pub state: Option<String>,
    /// Why it is polled for long, if the latest answer shows that.
    pub expected: Option<&'static str>,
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
            state: None,
            expected: None,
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
    pub fn conclude(&mut self, error: CallError, body: &[u8], now: Moment) -> bool {
        self.sent = None;
        let succeeded = matches!(error.status, Some(..400)) || self.takes_not_found && error.is_not_found();
        if succeeded {
            self.succeed(error.status, now);
            if self.answers.count > 1 {
                self.state = safe_text::passing_state(body);
                let lists_interfaces = self.api.operation.as_deref() == Some("EC2/DescribeNetworkInterfaces");
                let awaits_lambda = lists_interfaces && body.contains_str("AWS Lambda VPC ENI");
                self.expected = awaits_lambda.then_some(expected::LAMBDA_INTERFACES);
            }
        } else {
            self.fail(error, body, now);
            self.failures.iter_mut().for_each(|failures| failures.has_response = true);
        }
        succeeded
    }

    pub fn succeed(&mut self, status: Option<u16>, now: Moment) {
        self.status = status;
        self.failures = None;
        self.answers.beat(now);
    }

    /// `text` is the error's raw message.
    pub fn fail(&mut self, error: CallError, text: &[u8], now: Moment) {
        let expected = self.reason_to_wait(error.status, error.code.as_deref(), text);
        let failures = self.failures.get_or_insert_default();
        failures.expected = expected;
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

    /// Takes a further line of its latest error.
    pub fn read_error_line(&mut self, line: &[u8]) {
        let code = safe_text::code_in(line);
        let expected = self.reason_to_wait(None, code.as_deref(), line);
        let Some(failures) = &mut self.failures else { return };
        failures.expected = failures.expected.or(expected);
        let error = &mut failures.error;
        error.hint = error.hint.or(CallError::new(error.status, None, line).hint);
        error.code = error.code.take().or(code);
    }

    fn reason_to_wait(&self, status: Option<u16>, code: Option<&str>, text: &[u8]) -> Option<&'static str> {
        expected::reason_for_error(
            self.api.operation.as_deref().unwrap_or_default(),
            status,
            code.unwrap_or_default(),
            text,
        )
    }

    /// Whether the log shows only its failures, and so will not show that it has succeeded.
    pub fn shows_only_failures(&self) -> bool {
        self.failures.as_ref().is_some_and(|failures| failures.error.is_vague)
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
        let failures =
            self.retried(now).filter(|failures| failures.pace.count > 1 && failures.expected.is_none())?;
        (!self.is_probe()).then_some(&failures.error)
    }

    /// Its failures, unless they are one refusal, which is part of many a healthy exchange.
    pub fn trouble(&self) -> Option<&Failures> {
        self.failures.as_ref().filter(|failures| failures.pace.count > 1 || !failures.error.is_refusal())
    }
}
