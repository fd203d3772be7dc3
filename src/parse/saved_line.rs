//! The bytes of a saved log to clean lines. Only cutting the bytes at line ends needs their order, so
//! the rest can be done for several blocks at once.

use std::borrow::Cow;
use std::ops::Range;

use bstr::ByteSlice;

use super::core_event::CoreEvent;
use super::json_line::JsonHead;
use super::log_line::{self, LogLine};
use super::output_event::WorkEvent;
use super::{MAX_LINE, colours, lines, output};

/// What a web page makes of some spaces. In a vertex's name Terraform escapes it.
const NO_BREAK_SPACE: &str = "\u{a0}";

/// One line, free of colours and of the time that a CI system put before it. The kinds that make up
/// most of a large log have variants of their own, so that they cost next to nothing.
pub enum SavedLine<'a> {
    /// An entry starts at its first byte.
    Entry(LogLine<'a>, CoreEvent<'a>),
    /// A `dag/walk` entry, with the text after its level.
    Heartbeat { stamp: &'a [u8], text: &'a [u8] },
    /// An entry in which a provider's SDK logs one of its own steps.
    SdkStep { stamp: &'a [u8] },
    /// More of an entry, the command's output, or either behind a prefix.
    Text { text: &'a [u8], job_stamp: &'a [u8] },
    /// The same, where it reads as the progress of one resource if nothing is before it.
    Progress { text: &'a [u8], job_stamp: &'a [u8], address: &'a str, event: WorkEvent<'a> },
    /// A run of lines that are blank, or are indented and tell nothing if they are part of a plan. They
    /// have their endings and have not been cleaned, which [`Self::cleaned`] does where they may be anything else.
    Filler { lines: &'a [u8], count: u64 },
    /// It is longer than the limit, and nothing after it is read.
    TooLong,
}

/// How the text of a [`SavedLine::Heartbeat`] starts.
pub const HEARTBEAT_START: &[u8] = b"dag/walk: vertex ";

/// Whole lines.
pub struct LineBlock<'a> {
    /// The line that earlier bytes began.
    joined: Vec<u8>,
    rest: &'a [u8],
    /// Room for the lines that have to be rewritten.
    spare: &'a mut Vec<u8>,
}

/// Cuts a log into blocks of whole lines.
#[derive(Debug, Default)]
pub struct LineCutter {
    unfinished: Vec<u8>,
}

impl LineCutter {
    /// The lines that these bytes complete. They are UTF-8, split anywhere, and empty at the log's end.
    pub fn cut<'a>(&mut self, bytes: &'a [u8], spare: &'a mut Vec<u8>) -> LineBlock<'a> {
        let bytes = if bytes.is_empty() && !self.unfinished.is_empty() { b"\n" } else { bytes };
        let Some((first, last)) = bytes.find_byte(b'\n').zip(bytes.rfind_byte(b'\n')) else {
            self.unfinished.extend_from_slice(bytes);
            let mut joined = Vec::new();
            if self.unfinished.len() > MAX_LINE {
                joined = std::mem::take(&mut self.unfinished);
                joined.push(b'\n');
            }
            return LineBlock { joined, rest: &[], spare };
        };
        let mut joined = std::mem::replace(&mut self.unfinished, bytes[last + 1..].to_vec());
        joined.extend_from_slice(&bytes[..=first]);
        LineBlock { joined, rest: &bytes[first + 1..=last], spare }
    }
}

impl LineBlock<'_> {
    pub fn lines(&mut self) -> Vec<SavedLine<'_>> {
        let mut lines = Vec::with_capacity(self.rest.len() / 80);
        let mut rewritten = Vec::new();
        self.spare.clear();
        for text in [&self.joined[..], self.rest] {
            let may_be_marked = is_marked(text);
            let mut filler_start = 0;
            for place in lines::complete(text) {
                let line = text[place.clone()].trim_ascii_end();
                if line.len() > MAX_LINE {
                    lines.push(SavedLine::TooLong);
                } else if let Some(entry) = (!may_be_marked).then(|| LogLine::parse(line)).flatten() {
                    SavedLine::of_entry(entry, |line| lines.push(line));
                } else if is_filler(line) {
                    if let Some(SavedLine::Filler { lines, count }) =
                        lines.last_mut().filter(|_| place.start > 0)
                    {
                        (*lines, *count) = (&text[filler_start..=place.end], *count + 1);
                    } else {
                        filler_start = place.start;
                        lines.push(SavedLine::Filler { lines: &text[place.start..=place.end], count: 1 });
                    }
                } else {
                    match clean(line, may_be_marked, self.spare) {
                        Cleaned::Unchanged => lines.push(SavedLine::of(line)),
                        Cleaned::SdkStep { stamp } => lines.push(SavedLine::SdkStep { stamp }),
                        // It can be read once `spare` has stopped growing. Any variant keeps its place till then.
                        Cleaned::Rewritten(range) => {
                            rewritten.push((lines.len(), range));
                            lines.push(SavedLine::TooLong);
                        }
                    }
                }
            }
        }
        for (index, range) in rewritten {
            lines[index] = SavedLine::of(&self.spare[range]);
        }
        lines
    }
}

#[inline(always)]
fn is_filler(line: &[u8]) -> bool {
    let text = if line.first().is_some_and(u8::is_ascii_digit) {
        split_job_stamp(line).map_or(line, |it| it.1)
    } else {
        line
    };
    match colours::skip(text) {
        [] => true,
        [b' ', b' ', rest @ ..] => match colours::skip(rest) {
            [b'#', ..] => line.ends_with(b" will be created") || line.ends_with(b" in-place"),
            rest => !output::may_tell_after_indent(rest),
        },
        _ => false,
    }
}

/// Whether it may have colours or no-break spaces.
#[inline]
fn is_marked(text: &[u8]) -> bool {
    memchr::memchr2(0x1b, NO_BREAK_SPACE.as_bytes()[0], text).is_some()
}

enum Cleaned<'a> {
    Unchanged,
    /// A JSON entry that is not worth rewriting.
    SdkStep {
        stamp: &'a [u8],
    },
    Rewritten(Range<usize>),
}

/// Appends the line as a clean text log would have it, unless it is clean.
#[inline(always)]
fn clean<'a>(line: &'a [u8], may_be_marked: bool, spare: &mut Vec<u8>) -> Cleaned<'a> {
    let start = spare.len();
    if !(may_be_marked && is_marked(line)) {
        let Some(head) = JsonHead::of_entry(line) else { return Cleaned::Unchanged };
        return match head.sdk_step_time() {
            Some(stamp) => Cleaned::SdkStep { stamp },
            None => {
                head.rewrite(spare);
                Cleaned::Rewritten(start..spare.len())
            }
        };
    }
    colours::strip_into(line, spare);
    if spare[start..].contains(&NO_BREAK_SPACE.as_bytes()[0]) {
        let spaced = spare[start..].replace(NO_BREAK_SPACE, " ");
        spare.truncate(start);
        spare.extend(spaced);
    }
    Cleaned::Rewritten(start..start + spare[start..].trim_ascii_end().len())
}

impl<'a> SavedLine<'a> {
    /// What a filler is when it is read like any other line.
    pub fn cleaned(line: &'a [u8], spare: &'a mut Vec<u8>) -> Self {
        spare.clear();
        match clean(line, true, spare) {
            Cleaned::Unchanged => Self::of(line),
            Cleaned::SdkStep { stamp } => Self::SdkStep { stamp },
            Cleaned::Rewritten(range) => Self::of(&spare[range]),
        }
    }

    #[inline(always)]
    fn of(line: &'a [u8]) -> Self {
        let entry = match LogLine::parse(line) {
            Some(entry) => entry,
            None => {
                let (job_stamp, text) = split_job_stamp(line).unwrap_or((&[], line));
                let Some(entry) = LogLine::parse(text) else { return Self::of_text(text, job_stamp) };
                entry
            }
        };
        Self::of_entry(entry, |line| line)
    }

    #[inline(always)]
    fn of_text(text: &'a [u8], job_stamp: &'a [u8]) -> Self {
        match (!has_pasted_colours(text)).then(|| output::progress(text)).flatten() {
            Some((address, event)) => Self::Progress { text, job_stamp, address, event },
            None => Self::Text { text, job_stamp },
        }
    }

    /// Passes on each variant by itself, so that it is built where it is stored: moving the largest
    /// variant's size costs more than parsing a line.
    #[inline(always)]
    fn of_entry<T>(entry: LogLine<'a>, store: impl FnOnce(Self) -> T) -> T {
        let LogLine { stamp, source, text, .. } = entry;
        if source.is_empty() && entry.is_trace_level() && text.starts_with(HEARTBEAT_START) {
            store(Self::Heartbeat { stamp, text })
        } else if !source.is_empty() && log_line::is_sdk_step(text) {
            store(Self::SdkStep { stamp })
        } else {
            store(Self::Entry(entry, CoreEvent::of(&entry)))
        }
    }
}

/// Takes off the time before each line of a job's log: `TIME ` in GitHub Actions and Azure DevOps,
/// `JOB<tab>STEP<tab>TIME ` from `gh run view`, `TIME 01O ` in GitLab and `[TIME] ` in Jenkins.
#[inline]
fn split_job_stamp(line: &[u8]) -> Option<(&[u8], &[u8])> {
    if let Some((stamp, rest)) = line.strip_prefix(b"[").and_then(split_time) {
        let rest = rest.strip_prefix(b"]")?;
        return Some((stamp, rest.strip_prefix(b" ").unwrap_or(rest)));
    }
    let (stamp, rest) = split_time(line).or_else(|| {
        let tab = memchr::memchr_iter(b'\t', line).nth(1)?;
        split_time(line[tab + 1..].strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line[tab + 1..]))
    })?;
    Some(match rest {
        [b' ', b'0'..=b'9', b'0'..=b'9', b'O' | b'E'] | [] => (stamp, &[]),
        [b' ', b'0'..=b'9', b'0'..=b'9', b'O' | b'E', b' ' | b'+', text @ ..] | [b' ', text @ ..] => {
            (stamp, text)
        }
        _ => return None,
    })
}

/// Splits after a time such as `2025-03-01T10:58:40.1000000Z`.
#[inline]
fn split_time(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let start = text.first_chunk::<20>()?;
    if (start[4], start[10], start[13]) != (b'-', b'T', b':') || !start[0].is_ascii_digit() {
        return None;
    }
    // GitHub and Azure DevOps always write seven decimals.
    if let Some([b'0'..=b'9', _, _, b'0'..=b'9', b'Z']) = text.get(23..28) {
        return Some(text.split_at(28));
    }
    let more = text[19..].iter().take(17).take_while(|byte| !matches!(byte, b' ' | b']')).count();
    Some(text.split_at(19 + more))
}

/// Whether it was pasted with its colours, of which the escape character did not survive.
#[inline]
fn has_pasted_colours(text: &[u8]) -> bool {
    text.ends_with(b"[0m") || text.starts_with(b"[0m") || text.starts_with("\u{fffd}[".as_bytes())
}

#[inline]
pub fn without_pasted_colours(text: &[u8]) -> Cow<'_, [u8]> {
    if has_pasted_colours(text) { Cow::Owned(colours::strip_pasted(text)) } else { Cow::Borrowed(text) }
}
