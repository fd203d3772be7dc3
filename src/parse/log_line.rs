//! The first line of a log entry: its time, level, logger and text.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Level {
    Off,
    Error,
    Warn,
    Info,
    Debug,
    Trace,
}

impl Level {
    /// As in Terraform, any other word means TRACE.
    pub fn named(word: &[u8]) -> Self {
        let names = [
            ("OFF", Self::Off),
            ("ERROR", Self::Error),
            ("WARN", Self::Warn),
            ("INFO", Self::Info),
            ("DEBUG", Self::Debug),
        ];
        names
            .into_iter()
            .find(|(name, _)| word.eq_ignore_ascii_case(name.as_bytes()))
            .map_or(Self::Trace, |it| it.1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogLine<'a> {
    /// Unparsed, since a live run has a clock of its own. Empty if an excerpt has lost it.
    pub stamp: &'a [u8],
    pub level: Level,
    /// Empty for Terraform's core.
    pub source: &'a [u8],
    pub text: &'a [u8],
}

impl<'a> LogLine<'a> {
    /// Reads `2025-01-10T19:38:57.398-0800 [TRACE] ...`, or `2020/07/17 23:44:49 [TRACE] ...`.
    #[inline(always)]
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let length = time_length(line)?;
        Self::at_level(&line[..length], &line[length + 1..])
    }

    /// Reads what follows the time.
    #[inline(always)]
    pub fn at_level(stamp: &'a [u8], rest: &'a [u8]) -> Option<Self> {
        let (level, rest) = split_level(rest)?;
        let (source, text) = split_source(rest.trim_ascii_start());
        Some(Self { stamp, level, source, text })
    }

    /// The entry whose level starts at `bracket` and has a time just before it, and where that time starts.
    pub fn around_level(line: &'a [u8], bracket: usize) -> Option<(usize, Self)> {
        split_level(&line[bracket..])?;
        // Every form of time is between 19 and 35 bytes long.
        (bracket.saturating_sub(36)..bracket.saturating_sub(19)).find_map(|start| {
            let entry = Self::parse(&line[start..])?;
            (start + entry.stamp.len() + 1 == bracket).then_some((start, entry))
        })
    }

    pub fn is_trace_level(&self) -> bool {
        self.level == Level::Trace
    }
}

/// The length of the time that the line starts with, if a space follows it.
#[inline(always)]
fn time_length(line: &[u8]) -> Option<usize> {
    match time_form(line)? {
        TimeForm::Iso if matches!(line.get(22..25), Some([b'0'..=b'9', b'Z', b' '])) => Some(24),
        TimeForm::Iso => Some(
            TO_SECONDS
                + line[TO_SECONDS..].iter().take(MOST_AFTER_SECONDS + 1).position(|&byte| byte == b' ')?,
        ),
        TimeForm::Old => (line.get(TO_SECONDS) == Some(&b' ')).then_some(TO_SECONDS),
    }
}

/// Whether this is a time that a line may start with.
#[inline(always)]
pub fn is_time(text: &[u8]) -> bool {
    match time_form(text) {
        Some(TimeForm::Iso) => {
            let rest = &text[TO_SECONDS..];
            rest.len() <= MOST_AFTER_SECONDS && rest.iter().all(|&byte| byte != b' ')
        }
        Some(TimeForm::Old) => text.len() == TO_SECONDS,
        None => false,
    }
}

#[derive(PartialEq)]
pub enum TimeForm {
    /// `2025-01-10T19:38:57`, and then perhaps a fraction and a zone.
    Iso,
    /// `2020/07/17 23:44:49`
    Old,
}

/// The length of a time up to its seconds, and the most that may follow them.
pub const TO_SECONDS: usize = 19;
const MOST_AFTER_SECONDS: usize = 16;

#[inline(always)]
pub fn time_form(text: &[u8]) -> Option<TimeForm> {
    let start =
        text.first_chunk::<TO_SECONDS>().filter(|start| start[0].is_ascii_digit() && start[13] == b':')?;
    match (start[4], start[10]) {
        (b'-', b'T') => Some(TimeForm::Iso),
        (b'/', b' ') => Some(TimeForm::Old),
        _ => None,
    }
}

#[inline(always)]
fn split_level(text: &[u8]) -> Option<(Level, &[u8])> {
    Some(match text.split_first_chunk::<7>()? {
        (b"[TRACE]", rest) => (Level::Trace, rest),
        (b"[DEBUG]", rest) => (Level::Debug, rest),
        (b"[INFO] ", rest) => (Level::Info, rest),
        (b"[WARN] ", rest) => (Level::Warn, rest),
        (b"[ERROR]", rest) => (Level::Error, rest),
        _ => (Level::Error, text.strip_prefix(b"[ERR]")?),
    })
}

/// An entry's text without the time and level that a provider's own logger put in front of it.
pub fn without_own_head(text: &[u8]) -> &[u8] {
    let text = time_length(text).map_or(text, |length| &text[length + 1..]);
    split_level(text).map_or(text, |(_, rest)| rest.trim_ascii_start())
}

/// Whether a provider's entry is one in which its SDK logs a step of its own. They are two thirds of
/// a plan's trace and tell nothing, so a supervised run turns them off.
#[inline(always)]
pub fn is_sdk_step(text: &[u8]) -> bool {
    text.starts_with(b"Calling provider defined ")
        || text.starts_with(b"Called provider defined ")
        || text.starts_with(b"Type implements TypeWith")
        || text.starts_with(b"Value switched to prior value")
        || text.starts_with(b"Announced client capabilities")
        || text.starts_with(b"Checking ResourceTypes lock")
        || text.starts_with(b"Checking ResourceBehaviors lock")
}

pub fn names_logger(text: &[u8]) -> bool {
    let plugin =
        [&b"provider"[..], b"provisioner", b"plugin"].iter().find_map(|name| text.strip_prefix(*name));
    matches!(plugin, Some([] | [b'.' | b':', ..])) || text.starts_with(b"backend-")
}

#[inline(always)]
pub fn split_source(text: &[u8]) -> (&[u8], &[u8]) {
    if matches!(text.first(), Some(b'p' | b'b'))
        && names_logger(text)
        && let Some(end) = memchr::memchr2(b':', b' ', text).filter(|&end| text[end] == b':')
    {
        let rest = &text[end + 1..];
        return (&text[..end], rest.strip_prefix(b" ").unwrap_or(rest));
    }
    (b"", text)
}
