//! One entry as dialects see it: its message, and the `key=value` fields of a structured one.

use std::sync::LazyLock;
use std::time::Duration;

use bstr::ByteSlice;
use memchr::memmem::Finder;
use memchr::{memchr, memchr2, memchr3};

use crate::parse::log_line;
use crate::time::go_duration;

#[derive(Clone, Copy)]
pub struct Message<'a> {
    /// Without the date and level that a provider's own logger puts in front.
    pub text: &'a [u8],
    /// It had such a date or level, so it does not continue the entry before it.
    pub is_stamped: bool,
}

impl<'a> Message<'a> {
    pub fn new(whole: &'a [u8]) -> Self {
        let text = log_line::without_own_head(whole);
        Self { text, is_stamped: text.len() < whole.len() }
    }

    pub fn after(self, prefix: &str) -> Option<&'a [u8]> {
        self.text.strip_prefix(prefix.as_bytes())
    }

    pub fn starts_with_any(self, prefixes: &[&str]) -> bool {
        prefixes.iter().any(|prefix| self.text.starts_with_str(prefix))
    }

    /// The id of the RPC that logged this entry. A body that holds the same key can only make one
    /// RPC look like two.
    pub fn rpc_id(self) -> Option<&'a [u8]> {
        static KEY: LazyLock<Finder> = LazyLock::new(|| Finder::new(" tf_req_id="));
        let start = KEY.find(self.text)? + KEY.needle().len();
        Some(word(&self.text[start..]))
    }

    /// The values of these fields, still escaped; empty for a missing one. Text inside another
    /// field's value is never taken for a field.
    pub fn fields<const N: usize>(self, keys: [&str; N]) -> [&'a [u8]; N] {
        let mut values = [&b""[..]; N];
        let mut rest = self.text;
        while let Some(equals) = memchr(b'=', rest) {
            let (before, after) = (&rest[..equals], &rest[equals + 1..]);
            let (value, remainder) = split_value(after);
            let is_key = |key: &&str| {
                before
                    .strip_suffix(key.as_bytes())
                    .is_some_and(|front| matches!(front.last(), None | Some(b' ')))
            };
            if let Some(index) = keys.iter().position(is_key) {
                values[index] = value;
            }
            rest = remainder;
        }
        values
    }
}

/// A value is bare, quoted, or a block of lines that start with `  | `.
fn split_value(text: &[u8]) -> (&[u8], &[u8]) {
    match text {
        [b'"', inside @ ..] => {
            let mut at = 0;
            while let Some(found) = inside.get(at..).and_then(|rest| memchr2(b'"', b'\\', rest)) {
                at += found;
                if inside[at] == b'"' {
                    return (&inside[..at], &inside[at + 1..]);
                }
                at += 2;
            }
            (inside, b"")
        }
        [b'\n', ..] | [b'\r', b'\n', ..] => {
            let mut ends = memchr::memchr_iter(b'\n', text);
            let end = ends.find(|&end| !text[end + 1..].trim_ascii_start().starts_with(b"|"));
            text.split_at(end.unwrap_or(text.len()))
        }
        _ => text.split_at(word(text).len()),
    }
}

/// The text up to the first space or line end.
pub fn word(text: &[u8]) -> &[u8] {
    &text[..memchr3(b' ', b'\n', b'\r', text).unwrap_or(text.len())]
}

/// The HTTP status that the text starts with.
pub fn status(text: &[u8]) -> Option<u16> {
    text.get(..3)?.to_str().ok()?.parse().ok().filter(|status| (100..600).contains(status))
}

/// The duration that the text starts with, as Go prints one: `49m58.2s`.
pub fn duration(text: &[u8]) -> Option<Duration> {
    let written = word(text).to_str().ok()?.trim_end_matches([':', ',', '.', ';', ')']);
    go_duration(written)
}

/// The HTTP method that the text starts with, and what follows the space after it.
pub fn method(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let length = text.iter().take(8).position(|byte| !byte.is_ascii_uppercase())?;
    let (method, rest) = text.split_at(length);
    if length < 3 { None } else { Some((method, rest.strip_prefix(b" ")?)) }
}

/// The text after the first `marker`.
pub fn past<'a>(text: &'a [u8], marker: &str) -> Option<&'a [u8]> {
    text.split_once_str(marker).map(|(_, rest)| rest)
}
