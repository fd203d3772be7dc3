//! The Google providers' operation polls and retry loop. Their requests are logged, as SDK dumps,
//! only when `TF_LOG` itself is set; without it these lines are all that there is.

use bstr::ByteSlice;

use crate::calls::dump::Dump;
use crate::calls::event::{CallEvent, UnnamedFailure};
use crate::calls::message::{Message, duration, past, status};
use crate::calls::safe_text;

pub fn read(message: Message<'_>) -> Option<CallEvent<'_>> {
    if let Some(error) = message.after("Dismissed an error as retryable. ") {
        return Some(CallEvent::Failed(failure(error)));
    }
    if let Some(rest) = message.after("Retry Transport: ") {
        return Some(match rest.strip_prefix(b"Waiting ").and_then(duration) {
            Some(delay) => CallEvent::BackOff(delay),
            None if rest.starts_with(b"Stopping retries, last request was successful") => {
                CallEvent::Recovered
            }
            None => CallEvent::Dump(Dump::Rest),
        });
    }
    if message.after("Dismissed ").is_some() {
        // Other forms of the line above, each with the whole response.
        return Some(CallEvent::Dump(Dump::Rest));
    }
    let (state, _) = message.after("Got ")?.split_once_str(" while polling for operation")?;
    Some(CallEvent::Polled(if state == b"done: false" { b"RUNNING" } else { state }))
}

/// From `... got HTTP response code 429 with body: DUMP` or `... Error 429: MESSAGE, rateLimitExceeded`.
fn failure(text: &[u8]) -> UnnamedFailure<'_> {
    let dumped = past(text, "got HTTP response code ");
    let worded = past(text, "googleapi: Error ");
    let last_word = worded.and_then(|rest| Some(rest.lines().next()?.rsplit_once_str(", ")?.1));
    let code = last_word.filter(|word| !word.contains(&b' ')).and_then(safe_text::code);
    UnnamedFailure { status: dumped.or(worded).and_then(status), code, subject: b"", text }
}
