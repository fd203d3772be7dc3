//! The lines of a saved log, free of colours and of a CI system's times.

mod block;
mod bulk;
mod job_stamp;

use std::borrow::Cow;
use std::ops::Range;

use bstr::ByteSlice;

use super::colours;
use super::core_event::CoreEvent;
use super::json_line::JsonHead;
use super::log_line::{self, LogLine};
use super::output_event::WorkEvent;

pub use block::{LineBlock, LineCutter};
pub use bulk::TerragruntMark;

/// What a web page makes of some spaces. In a vertex's name Terraform escapes it.
const NO_BREAK_SPACE: &str = "\u{a0}";

/// The kinds of line that make up most of a large log have variants of their own, so that they cost
/// next to nothing.
pub enum SavedLine<'a> {
    /// An entry starts at its first byte.
    Entry(LogLine<'a>, CoreEvent<'a>),
    /// A `dag/walk` entry, with the text after its level.
    Heartbeat { stamp: &'a [u8], text: &'a [u8] },
    /// An entry in which a provider's SDK logs one of its own steps.
    SdkStep { stamp: &'a [u8] },
    /// More of an entry, the command's output, or either behind a prefix.
    Text { text: &'a [u8], job_stamp: &'a [u8] },
    /// A line that reads as the progress of one resource.
    Progress {
        line: &'a [u8],
        job_stamp: &'a [u8],
        mark: Option<TerragruntMark<'a>>,
        address: &'a str,
        event: WorkEvent<'a>,
    },
    /// A run of lines, with their endings, that are blank or tell nothing if they are part of a plan.
    Filler { lines: &'a [u8], count: u64 },
    /// It is longer than the limit, and nothing after it is read.
    TooLong,
}

/// How the text of a [`SavedLine::Heartbeat`] starts.
pub const HEARTBEAT_START: &[u8] = b"dag/walk: vertex ";

/// It may also say so of a text with some other letters that are not ASCII.
#[inline]
fn has_colours_or_odd_spaces(text: &[u8]) -> bool {
    memchr::memchr2(0x1b, NO_BREAK_SPACE.as_bytes()[0], text).is_some()
}

/// Appends the line as a clean text log would have it, and returns where. `None` if it is clean.
#[inline(always)]
fn clean(line: &[u8], may_be_coloured: bool, spare: &mut Vec<u8>) -> Option<Range<usize>> {
    let start = spare.len();
    if !(may_be_coloured && has_colours_or_odd_spaces(line)) {
        JsonHead::of_entry(line)?.rewrite(spare);
        return Some(start..spare.len());
    }
    colours::strip_into(line, spare);
    if spare[start..].contains(&NO_BREAK_SPACE.as_bytes()[0]) {
        let spaced = spare[start..].replace(NO_BREAK_SPACE, " ");
        spare.truncate(start);
        spare.extend(spaced);
    }
    Some(start..start + spare[start..].trim_ascii_end().len())
}

impl<'a> SavedLine<'a> {
    /// A filler or a line of progress, read like any other line. That is needed where earlier lines may
    /// give it another meaning, as inside a log entry or an error.
    pub fn cleaned(line: &'a [u8], spare: &'a mut Vec<u8>) -> Self {
        spare.clear();
        let rewritten = clean(line, true, spare);
        Self::of(rewritten.map_or(line, |range| &spare[range]))
    }

    #[inline(always)]
    fn of(line: &'a [u8]) -> Self {
        let entry = match LogLine::parse(line) {
            Some(entry) => entry,
            None => {
                let (job_stamp, text) = job_stamp::split(line, true);
                let Some(entry) = LogLine::parse(text) else { return Self::Text { text, job_stamp } };
                entry
            }
        };
        Self::of_entry(entry, |line| line)
    }

    /// Passes on each variant by itself, so that it can be built where it is stored.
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

/// Whether it was pasted with its colours, of which the escape character did not survive.
#[inline]
fn has_pasted_colours(text: &[u8]) -> bool {
    text.ends_with(b"[0m") || text.starts_with(b"[0m") || text.starts_with("\u{fffd}[".as_bytes())
}

#[inline]
pub fn without_pasted_colours(text: &[u8]) -> Cow<'_, [u8]> {
    if has_pasted_colours(text) { Cow::Owned(colours::strip_pasted(text)) } else { Cow::Borrowed(text) }
}
