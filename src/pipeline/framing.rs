//! Finds the log in the lines of a saved file, behind colours and the prefixes of CI systems and
//! Terragrunt.

use std::time::Duration;

use bstr::ByteSlice;
use jiff::tz::Offset;
use jiff::{Timestamp, civil};

use super::Moment;
use super::head::{self, Head};
use super::output::LEVELS;

/// A prefix longer than this is text that happens to quote a log.
const MAX_PREFIX: usize = 300;

/// The length of Terragrunt's times, which have no date.
pub const TIME_OF_DAY: usize = "12:00:01.234".len();

/// What came before the latest record, which its further lines have too.
#[derive(Debug, Default)]
pub struct Prefix {
    bytes: Vec<u8>,
    words: usize,
    has_met_time: bool,
}

/// A line without its prefix.
pub enum Framed<'a> {
    Record(Head<'a>),
    /// It starts like a `TF_LOG=JSON` record.
    Json(&'a [u8]),
    /// More of a record, or the command's output.
    Text(&'a [u8]),
}

impl Prefix {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The line must be free of colours.
    pub fn frame<'a>(&mut self, line: &'a [u8]) -> Framed<'a> {
        let rest = self.strip(line);
        if rest.starts_with(b"  | ")
            || (self.has_met_time && self.bytes.is_empty() && line.starts_with(b"  "))
        {
            return Framed::Text(rest);
        }
        let Some((start, framed)) =
            Head::parse(line).map(|head| (0, Framed::Record(head))).or_else(|| find(line))
        else {
            return Framed::Text(rest);
        };
        // A record that has lost its time, among others that have theirs, is a scrap with more before it.
        let is_timed = !matches!(framed, Framed::Record(Head { stamp: [], .. }));
        self.has_met_time |= is_timed;
        if (is_timed || !self.has_met_time) && (start != 0 || !self.bytes.is_empty()) {
            line[..start].clone_into(&mut self.bytes);
            self.words = self.bytes.fields_with(|letter| letter == ' ' || letter == '\t').count();
        }
        framed
    }

    /// A prefix's fields may vary in width, but not in number.
    fn strip<'a>(&self, line: &'a [u8]) -> &'a [u8] {
        let padding = self.bytes.len() - self.bytes.trim_ascii_end().len();
        if let Some(&last) = self.bytes.last().filter(|_| padding == 0) {
            let count = self.bytes.iter().filter(|&&byte| byte == last).count();
            return memchr::memchr_iter(last, line).nth(count - 1).map_or(line, |end| &line[end + 1..]);
        }
        let mut rest = line;
        for _ in 0..self.words {
            rest = rest.trim_ascii_start();
            rest = &rest[rest.find_byteset(b" \t").unwrap_or(rest.len())..];
        }
        &rest[padding.min(rest.len() - rest.trim_ascii_start().len())..]
    }
}

/// The record in a line, and where it starts.
fn find(line: &[u8]) -> Option<(usize, Framed<'_>)> {
    if let Some(found) = relogged(line) {
        return Some(found);
    }
    let mut untimed = None;
    for at in memchr::memchr2_iter(b'[', b'{', &line[..line.len().min(MAX_PREFIX)]) {
        if line[at..].starts_with(b"{\"@") {
            return Some((at, Framed::Json(&line[at..])));
        }
        let Some(head) = Head::at_level(b"", &line[at..]) else { continue };
        // Every form of time is between 19 and 35 bytes long.
        let timed = (at.saturating_sub(36)..at.saturating_sub(19)).find_map(|start| {
            Head::parse(&line[start..])
                .filter(|head| start + head.stamp.len() + 1 == at)
                .map(|head| (start, head))
        });
        match timed {
            // Some other program's log, or a Terraform's inside a provisioner.
            _ if line[..at].contains_str("-exec):") => return None,
            Some((start, head)) => return Some((start, Framed::Record(head))),
            None if head.is_trace_level || at == 0 => untimed = untimed.or(Some((at, Framed::Record(head)))),
            None => {}
        }
    }
    untimed
}

/// Terragrunt logs Terraform's records again as its own: `12:00:01.234 TRACE  [unit] tofu: TF_LOG: text`.
fn relogged(line: &[u8]) -> Option<(usize, Framed<'_>)> {
    const MARK: &str = "TF_LOG: ";
    let start =
        line[..line.len().min(MAX_PREFIX)].find(MARK).filter(|&start| line[..start].ends_with(b": "))?;
    let words = || line[..start].fields();
    let (time, level) = words()
        .zip(words().skip(1))
        .find(|(_, level)| LEVELS.iter().any(|known| known.as_bytes() == *level))?;
    let (stamp, is_trace_level) = (&time[time.len().checked_sub(TIME_OF_DAY)?..], level == b"TRACE");
    let (source, text) = head::split_source(&line[start + MARK.len()..]);
    Some((start, Framed::Record(Head { stamp, is_trace_level, source, text })))
}

/// Turns a log's times into moments, counted from 1970 in the log's own zone, since old versions
/// mix times that name their zone with times that do not.
#[derive(Debug, Default)]
pub struct Stamps {
    zone: Option<Offset>,
    /// The latest date, hour, minute and zone, and their seconds: most lines share them.
    minute: ([u8; 16], Vec<u8>, Option<u64>),
}

impl Stamps {
    pub fn moment(&mut self, stamp: &[u8]) -> Option<Moment> {
        if stamp.len() == TIME_OF_DAY {
            return self.moment(&[b"1970-01-01T", stamp].concat());
        }
        let (minute, rest) = stamp.split_first_chunk::<16>()?;
        let (seconds, rest) = rest.split_first_chunk::<3>()?;
        let digits = rest
            .strip_prefix(b".")
            .map_or(0, |rest| 1 + rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
        let (fraction, zone) = rest.split_at(digits);
        if self.minute.0 != *minute || self.minute.1 != zone {
            self.minute = (*minute, zone.to_vec(), self.seconds_at(minute, zone));
        }
        let millis = fraction.get(1..4).and_then(number).unwrap_or(0);
        Some(Moment(Duration::new(self.minute.2? + u64::from(number(&seconds[1..])?), millis * 1_000_000)))
    }

    pub fn wall(&self, moment: Moment) -> Option<Timestamp> {
        let local = Timestamp::UNIX_EPOCH
            .checked_add(moment.0)
            .ok()
            .filter(|_| moment.0 >= Duration::from_hours(24))?;
        local.checked_sub(jiff::SignedDuration::from(self.zone.unwrap_or(Offset::UTC))).ok()
    }

    fn seconds_at(&mut self, minute: &[u8], zone: &[u8]) -> Option<u64> {
        let text = format!("{}:00{}", minute.to_str().ok()?.replace('/', "-"), zone.to_str().ok()?);
        let local =
            Offset::UTC.to_timestamp(text.get(..19)?.parse::<civil::DateTime>().ok()?).ok()?.as_second();
        let Ok(exact) = text.parse::<Timestamp>() else { return local.try_into().ok() };
        let own = Offset::from_seconds((local - exact.as_second()).try_into().ok()?).ok()?;
        (exact.as_second() + i64::from(self.zone.get_or_insert(own).seconds())).try_into().ok()
    }
}

fn number(digits: &[u8]) -> Option<u32> {
    digits.iter().try_fold(0, |value, &digit| Some(value * 10 + char::from(digit).to_digit(10)?))
}
