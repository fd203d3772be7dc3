//! Cuts a saved log into blocks of whole lines, and reads each block's lines. Only the cutting needs the
//! bytes in their order, so several blocks can be read at once.

use std::mem::ManuallyDrop;

use bstr::ByteSlice;

use super::bulk::{self, KnownMarks};
use super::{NO_BREAK_SPACE, SavedLine, clean, has_colours_or_odd_spaces, job_stamp};
use crate::parse::log_line::LogLine;
use crate::parse::{MAX_LINE, colours, json_line, lines};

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
        let mut list = LineList { lines: Vec::with_capacity(self.rest.len() / 80), ..LineList::default() };
        let mut marks = KnownMarks::default();
        // What is written to `spare` can be read once that has stopped growing. Till then the line is stored as text.
        let (mut rewritten, mut messages) = (Vec::new(), Vec::new());
        self.spare.clear();
        for text in [&self.joined[..], self.rest] {
            // Most blocks have neither, which one search shows.
            let unusual = memchr::memchr3(0x1b, NO_BREAK_SPACE.as_bytes()[0], b'\t', text)
                .map_or(&[][..], |at| &text[at..]);
            let may_be_coloured = has_colours_or_odd_spaces(unusual);
            let may_have_tabs = unusual.find_byte(b'\t').is_some();
            for place in lines::complete(text) {
                list.before = &text[..place.start];
                let line = text[place].trim_ascii_end();
                let as_text = || SavedLine::Text { text: line, job_stamp: b"" };
                if line.len() > MAX_LINE {
                    list.push(SavedLine::TooLong);
                } else if line.starts_with(bulk::DEEP_INDENT) {
                    list.add_filler();
                } else if !may_be_coloured && let Some(entry) = LogLine::parse(line) {
                    SavedLine::of_entry(entry, |line| list.push(line));
                } else if let Some(stamp) = json_line::sdk_step_time(line) {
                    list.push(SavedLine::SdkStep { stamp });
                } else if !may_be_coloured && let Some((message, stamp)) = json_line::output_message(line) {
                    if bulk::is_json_filler(line, &message) {
                        list.add_filler();
                    } else {
                        let start = self.spare.len();
                        self.spare.extend_from_slice(&message);
                        messages.push((list.push(as_text()), start..self.spare.len(), line, stamp));
                    }
                } else {
                    let (job_stamp, printed) = job_stamp::split(line, may_have_tabs);
                    let (mark, printed) = marks.split(colours::skip(printed));
                    if bulk::is_filler(printed) {
                        list.add_filler();
                    } else if let Some((address, event)) = bulk::progress(printed) {
                        list.push(SavedLine::Progress { line, job_stamp, mark, address, event });
                    } else if let Some(range) = clean(line, may_be_coloured, self.spare) {
                        rewritten.push((list.push(as_text()), range));
                    } else {
                        list.push(SavedLine::of(line));
                    }
                }
            }
            list.before = text;
            list.end_fillers();
        }
        let mut lines = list.lines;
        for (index, range) in rewritten {
            lines[index] = SavedLine::of(&self.spare[range]);
        }
        for (index, range, line, job_stamp) in messages {
            if let Some((address, event)) = bulk::json_progress(&self.spare[range]) {
                lines[index] = SavedLine::Progress { line, job_stamp, mark: None, address, event };
            }
        }
        lines
    }
}

/// The lines read so far, with each run of fillers as one.
#[derive(Default)]
struct LineList<'a> {
    lines: Vec<SavedLine<'a>>,
    /// The text up to the line that is being read.
    before: &'a [u8],
    /// Where in that the run of fillers starts that has yet to be stored, and how many it has.
    fillers_start: usize,
    fillers: u64,
}

impl<'a> LineList<'a> {
    #[inline(always)]
    fn add_filler(&mut self) {
        if self.fillers == 0 {
            self.fillers_start = self.before.len();
        }
        self.fillers += 1;
    }

    #[inline(always)]
    fn end_fillers(&mut self) {
        if self.fillers > 0 {
            self.lines.reserve(1);
            let count = std::mem::take(&mut self.fillers);
            self.lines.push(SavedLine::Filler { lines: &self.before[self.fillers_start..], count });
        }
    }

    /// Returns the line's index.
    #[inline(always)]
    fn push(&mut self, line: SavedLine<'a>) -> usize {
        // This has the line built in its place. Otherwise it is first put on the stack, to be dropped should
        // growing fail, and that copy costs a fifth of parsing it.
        let line = ManuallyDrop::new(line);
        self.end_fillers();
        self.lines.reserve(1);
        self.lines.push(ManuallyDrop::into_inner(line));
        self.lines.len() - 1
    }
}
