//! Cuts a saved log into blocks of whole lines, and reads each block's lines. Only the cutting needs the
//! bytes in their order, so several blocks can be read at once.

use std::mem::ManuallyDrop;

use bstr::ByteSlice;

use super::bulk::{self, KnownMarks};
use super::{SavedLine, clean, has_colours_or_odd_spaces, job_stamp};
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
        let mut lines = Vec::with_capacity(self.rest.len() / 80);
        let (mut rewritten, mut marks) = (Vec::new(), KnownMarks::default());
        self.spare.clear();
        for text in [&self.joined[..], self.rest] {
            let (may_be_coloured, may_have_tabs) =
                (has_colours_or_odd_spaces(text), text.find_byte(b'\t').is_some());
            let mut fillers = Fillers::default();
            for place in lines::complete(text) {
                let (before, line) = (&text[..place.start], text[place].trim_ascii_end());
                if line.len() > MAX_LINE {
                    fillers.end(before, &mut lines);
                    push(&mut lines, SavedLine::TooLong);
                    continue;
                }
                if line.starts_with(bulk::DEEP_INDENT) {
                    fillers.add(before.len());
                    continue;
                }
                if !may_be_coloured && let Some(entry) = LogLine::parse(line) {
                    fillers.end(before, &mut lines);
                    SavedLine::of_entry(entry, |line| push(&mut lines, line));
                    continue;
                }
                if let Some(stamp) = json_line::sdk_step_time(line) {
                    fillers.end(before, &mut lines);
                    push(&mut lines, SavedLine::SdkStep { stamp });
                    continue;
                }
                let (job_stamp, printed) = job_stamp::split(line, may_have_tabs);
                let (mark, printed) = marks.split(colours::skip(printed));
                if bulk::is_filler(printed) {
                    fillers.add(before.len());
                    continue;
                }
                fillers.end(before, &mut lines);
                if let Some((address, event)) = bulk::progress(printed) {
                    push(&mut lines, SavedLine::Progress { line, job_stamp, mark, address, event });
                } else if let Some(range) = clean(line, may_be_coloured, self.spare) {
                    // It can be read once `spare` has stopped growing. Any variant keeps its place till then.
                    rewritten.push((lines.len(), range));
                    push(&mut lines, SavedLine::TooLong);
                } else {
                    push(&mut lines, SavedLine::of(line));
                }
            }
            fillers.end(text, &mut lines);
        }
        for (index, range) in rewritten {
            lines[index] = SavedLine::of(&self.spare[range]);
        }
        lines
    }
}

/// Builds the line in its place. `Vec::push` would first copy it to the stack, to drop it should growing
/// fail, and that copy costs a fifth of parsing it.
#[inline(always)]
fn push<'a>(lines: &mut Vec<SavedLine<'a>>, line: SavedLine<'a>) {
    let line = ManuallyDrop::new(line);
    lines.reserve(1);
    lines.push(ManuallyDrop::into_inner(line));
}

/// The run of filler lines that has yet to be stored.
#[derive(Default)]
struct Fillers {
    start: usize,
    count: u64,
}

impl Fillers {
    #[inline(always)]
    fn add(&mut self, start: usize) {
        if self.count == 0 {
            self.start = start;
        }
        self.count += 1;
    }

    /// Stores the run, which goes on to the end of `text`.
    #[inline(always)]
    fn end<'a>(&mut self, text: &'a [u8], lines: &mut Vec<SavedLine<'a>>) {
        if self.count > 0 {
            push(
                lines,
                SavedLine::Filler { lines: &text[self.start..], count: std::mem::take(&mut self.count) },
            );
        }
    }
}
