//! The bytes of a saved log to clean lines. Only cutting the bytes at line ends needs their order, so
//! the rest can be done for several blocks at once.

use std::borrow::Cow;
use std::mem::ManuallyDrop;
use std::ops::Range;

use bstr::ByteSlice;

use super::core_event::CoreEvent;
use super::json_line::{self, JsonHead};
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
            let mut fillers = Fillers::default();
            for place in lines::complete(text) {
                let line = text[place.clone()].trim_ascii_end();
                if line.len() > MAX_LINE {
                    fillers.end(&text[..place.start], &mut lines);
                    push(&mut lines, SavedLine::TooLong);
                    continue;
                }
                if let Some(entry) = (!may_be_marked).then(|| LogLine::parse(line)).flatten() {
                    fillers.end(&text[..place.start], &mut lines);
                    SavedLine::of_entry(entry, |line| push(&mut lines, line));
                    continue;
                }
                if let Some(stamp) = json_line::sdk_step_time(line) {
                    fillers.end(&text[..place.start], &mut lines);
                    push(&mut lines, SavedLine::SdkStep { stamp });
                    continue;
                }
                let is_dated = line.first().is_some_and(u8::is_ascii_digit);
                let (job_stamp, printed) =
                    is_dated.then(|| split_job_stamp(line)).flatten().unwrap_or((&[], line));
                let printed = colours::skip(printed);
                if is_filler(printed) {
                    fillers.add(place.start);
                    continue;
                }
                fillers.end(&text[..place.start], &mut lines);
                if let Some(text) = plain_sentence(printed) {
                    SavedLine::of_text(text, job_stamp, |line| push(&mut lines, line));
                    continue;
                }
                if let Some(range) = clean(line, may_be_marked, self.spare) {
                    // It can be read once `spare` has stopped growing. Any variant keeps its place till then.
                    rewritten.push((lines.len(), range));
                    push(&mut lines, SavedLine::TooLong);
                } else {
                    lines.push(SavedLine::of(line));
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

/// `printed` is a line without the job's time and the colours before it.
#[inline(always)]
fn is_filler(printed: &[u8]) -> bool {
    match printed {
        [] | [b' ', b' ', b' ', ..] => true,
        [b' ', b' ', rest @ ..] => match colours::skip(rest) {
            [b'#', ..] => rest.ends_with(b" will be created") || rest.ends_with(b" in-place"),
            rest => !output::may_tell_after_indent(rest),
        },
        _ => false,
    }
}

/// The text of a line that starts as an address does and has colours only around it. That is how
/// Terraform prints progress, so most of an apply's output is read where it lies.
#[inline(always)]
fn plain_sentence(printed: &[u8]) -> Option<&[u8]> {
    if !printed.first()?.is_ascii_lowercase() {
        return None;
    }
    let text = colours::without_final_resets(printed).trim_ascii_end();
    // A tab may follow a job's name.
    memchr::memchr3(0x1b, NO_BREAK_SPACE.as_bytes()[0], b'\t', text).is_none().then_some(text)
}

/// Whether it may have colours or no-break spaces.
#[inline]
fn is_marked(text: &[u8]) -> bool {
    memchr::memchr2(0x1b, NO_BREAK_SPACE.as_bytes()[0], text).is_some()
}

/// Appends the line as a clean text log would have it, and returns where. `None` if it is clean.
#[inline(always)]
fn clean(line: &[u8], may_be_marked: bool, spare: &mut Vec<u8>) -> Option<Range<usize>> {
    let start = spare.len();
    if !(may_be_marked && is_marked(line)) {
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
    /// What a filler is when it is read like any other line.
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
                let (job_stamp, text) = split_job_stamp(line).unwrap_or((&[], line));
                let Some(entry) = LogLine::parse(text) else {
                    return Self::of_text(text, job_stamp, |line| line);
                };
                entry
            }
        };
        Self::of_entry(entry, |line| line)
    }

    #[inline(always)]
    fn of_text<T>(text: &'a [u8], job_stamp: &'a [u8], store: impl FnOnce(Self) -> T) -> T {
        match (!has_pasted_colours(text)).then(|| output::progress(text)).flatten() {
            Some((address, event)) => store(Self::Progress { text, job_stamp, address, event }),
            None => store(Self::Text { text, job_stamp }),
        }
    }

    /// Passes on each variant by itself, so that [`push`] can build it in its place.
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
#[inline(always)]
fn split_job_stamp(line: &[u8]) -> Option<(&[u8], &[u8])> {
    if let Some((stamp, rest)) = line.strip_prefix(b"[").and_then(split_time) {
        let rest = rest.strip_prefix(b"]")?;
        return Some((stamp, rest.strip_prefix(b" ").unwrap_or(rest)));
    }
    let (stamp, rest) = split_time(line).or_else(|| split_job_step_and_time(line))?;
    Some(match rest {
        [b' ', b'0'..=b'9', b'0'..=b'9', b'O' | b'E'] | [] => (stamp, &[]),
        [b' ', b'0'..=b'9', b'0'..=b'9', b'O' | b'E', b' ' | b'+', text @ ..] | [b' ', text @ ..] => {
            (stamp, text)
        }
        _ => return None,
    })
}

#[inline(never)]
fn split_job_step_and_time(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let rest = &line[memchr::memchr_iter(b'\t', line).nth(1)? + 1..];
    split_time(rest.strip_prefix("\u{feff}".as_bytes()).unwrap_or(rest))
}

/// Splits after a time such as `2025-03-01T10:58:40.1000000Z`.
#[inline(always)]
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
