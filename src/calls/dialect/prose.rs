//! What any provider may say in its own words. It is tried only on entries that no other dialect
//! knows, and takes only words that leave no doubt.

use std::sync::LazyLock;
use std::time::Duration;

use bstr::ByteSlice;
use memchr::memmem::Finder;

use crate::calls::error::failed_connection;
use crate::calls::event::{CallEvent, UnnamedFailure};
use crate::calls::expected::{ANY_RATE_LIMIT, AnnouncedSleep};
use crate::calls::message::{Message, duration, past, status, word};

/// Longer entries are dumps of data, which can hold any words.
const LONGEST_SENTENCE: usize = 1024;
/// A shorter sleep is a pause between calls.
const SHORTEST_SLEEP: Duration = Duration::from_secs(15);

const FAILURES: [&str; 6] = [
    "401 Unauthorized",
    "429 Too Many Requests",
    "500 Internal Server Error",
    "502 Bad Gateway",
    "503 Service Unavailable",
    "504 Gateway Timeout",
];

pub fn read(message: Message<'_>) -> Option<CallEvent<'_>> {
    static MENTIONS: LazyLock<[Finder<'static>; 2]> = LazyLock::new(|| ["etry", "leeping "].map(Finder::new));
    let text = message.text;
    if text.len() > LONGEST_SENTENCE || MENTIONS.iter().all(|words| words.find(text).is_none()) {
        return None;
    }
    retry(text).or_else(|| sleep(text))
}

/// `Retrying after error: dial tcp 10.0.0.1:443: connect: connection refused`
fn retry(text: &[u8]) -> Option<CallEvent<'_>> {
    if !text.contains_str("etrying") && !text.contains_str("ill retry") {
        return None;
    }
    let status =
        FAILURES.iter().find(|words| text.contains_str(words)).and_then(|words| status(words.as_bytes()));
    let has_failed = status.is_some() || failed_connection(text).is_some();
    has_failed.then(|| CallEvent::Failed(UnnamedFailure { status, text, ..UnnamedFailure::default() }))
}

/// `Throttling API requests; sleeping for 58 seconds`, `Sleeping 3m0s`
fn sleep(text: &[u8]) -> Option<CallEvent<'_>> {
    let rest = past(text, "leeping ")?;
    let rest = rest.strip_prefix(b"for ").unwrap_or(rest);
    let length = duration(rest).or_else(|| {
        let number = word(rest);
        let seconds = match &rest[number.len()..] {
            unit if unit.starts_with(b" sec") => 1.0,
            unit if unit.starts_with(b" min") => 60.0,
            _ => return None,
        };
        Duration::try_from_secs_f64(number.to_str().ok()?.parse::<f64>().ok()? * seconds).ok()
    })?;
    let lower = text.to_ascii_lowercase();
    let is_throttled = ["rate limit", "ratelimit", "throttl"].iter().any(|words| lower.contains_str(words));
    let sleep = AnnouncedSleep { length, rate_limit: is_throttled.then_some(ANY_RATE_LIMIT) };
    (length >= SHORTEST_SLEEP).then_some(CallEvent::MentionedSleep(sleep))
}
