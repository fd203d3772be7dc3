//! Finds the log in the lines of a saved file, behind colours and the prefixes of CI systems and
//! Terragrunt.

use bstr::ByteSlice;

use super::lines::Lines;
use super::log_line::{Level, LogLine};
use super::output::terragrunt::LEVELS;
use super::output::without_colours;
use super::timestamp::TIME_OF_DAY;
use super::{MAX_LINE, json_line, lines, log_line};

/// A prefix longer than this is text that happens to quote a log.
const MAX_PREFIX: usize = 300;

/// What a web page makes of some spaces. In a vertex's name Terraform escapes it.
const NO_BREAK_SPACE: &str = "\u{a0}";

/// Turns a saved log's bytes into lines for [`Replay`](crate::saved::Replay).
#[derive(Debug)]
pub struct LineReader {
    lines: Lines,
    prefix: Prefix,
    count: u64,
}

/// The number of a line that is too long to read.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {0} is longer than {limit} MiB, which no Terraform log has", limit = MAX_LINE >> 20)]
pub struct LongLine(pub u64);

/// One line, free of colours.
pub struct SavedLine<'a> {
    pub line: &'a [u8],
    /// What came before a record, unless that is unknown.
    pub prefix: Option<&'a [u8]>,
    pub content: Content<'a>,
}

/// A line without its prefix.
pub enum Content<'a> {
    Record(LogLine<'a>),
    /// It starts like a `TF_LOG=JSON` record.
    Json(&'a [u8]),
    /// More of a record, or the command's output.
    Text(&'a [u8]),
}

impl Default for LineReader {
    fn default() -> Self {
        Self { lines: Lines::new(MAX_LINE), prefix: Prefix::default(), count: 0 }
    }
}

impl LineReader {
    /// The lines that these bytes complete. They are UTF-8, split anywhere, and empty at the log's
    /// end. `spare` holds the lines that had to be joined or cleaned; the rest are not copied.
    pub fn frame<'a>(
        &mut self,
        bytes: &'a [u8],
        spare: &'a mut Vec<u8>,
    ) -> Result<Vec<SavedLine<'a>>, LongLine> {
        let bytes = if bytes.is_empty() && !self.lines.unfinished().is_empty() { b"\n" } else { bytes };
        let is_plain = memchr::memchr2(0x1b, NO_BREAK_SPACE.as_bytes()[0], bytes).is_none();
        let whole = match (bytes.find_byte(b'\n'), bytes.rfind_byte(b'\n')) {
            (Some(first), Some(last)) if bytes.len() <= MAX_LINE && is_plain => first + 1..last + 1,
            _ => 0..0,
        };
        spare.clear();
        for piece in [&bytes[..whole.start], &bytes[whole.end..]] {
            self.lines.feed(piece, |line| {
                let line = without_colours(line);
                match line.find_byte(NO_BREAK_SPACE.as_bytes()[0]) {
                    Some(_) => line.replace_into(NO_BREAK_SPACE, " ", spare),
                    None => spare.extend_from_slice(&line),
                }
                spare.push(b'\n');
            });
        }
        let mut framed = Vec::with_capacity(bytes.len() / 128);
        for text in [spare, &bytes[whole]] {
            for line in lines::complete(text) {
                // Nearly every line of nearly every log is a record with nothing before it.
                match self.prefix.is_absent().then(|| LogLine::parse(line)).flatten() {
                    Some(entry) => {
                        framed.push(SavedLine { line, prefix: Some(&[]), content: Content::Record(entry) })
                    }
                    None => framed.push(self.prefix.frame(line)),
                }
            }
        }
        if self.lines.overflowed() {
            let before = framed.iter().take_while(|framed| framed.line.len() < MAX_LINE / 2).count();
            return Err(LongLine(self.count + before as u64 + 1));
        }
        self.count += framed.len() as u64;
        Ok(framed)
    }
}

/// What came before the latest record, which its further lines have too.
#[derive(Debug, Default)]
struct Prefix {
    bytes: Vec<u8>,
    words: usize,
    has_met_time: bool,
}

impl Prefix {
    fn is_absent(&self) -> bool {
        self.has_met_time && self.bytes.is_empty()
    }

    fn frame<'a>(&mut self, line: &'a [u8]) -> SavedLine<'a> {
        let rest = self.strip(line);
        let text = SavedLine { line, prefix: None, content: Content::Text(rest) };
        if rest.starts_with(b"  | ") || (self.is_absent() && line.starts_with(b"  ")) {
            return text;
        }
        let Some((start, content)) =
            LogLine::parse(line).map(|entry| (0, Content::Record(entry))).or_else(|| find(line))
        else {
            return text;
        };
        // A record that has lost its time, among others that have theirs, is a scrap with more before it.
        let is_timed = !matches!(content, Content::Record(LogLine { stamp: [], .. }));
        self.has_met_time |= is_timed;
        let prefix = (is_timed || !self.has_met_time).then(|| &line[..start]);
        if let Some(prefix) = prefix.filter(|_| start != 0 || !self.bytes.is_empty()) {
            prefix.clone_into(&mut self.bytes);
            self.words = prefix.fields_with(|letter| letter == ' ' || letter == '\t').count();
        }
        SavedLine { line, prefix, content }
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
fn find(line: &[u8]) -> Option<(usize, Content<'_>)> {
    if let Some(found) = relogged(line) {
        return Some(found);
    }
    let mut untimed = None;
    for at in memchr::memchr2_iter(b'[', b'{', &line[..line.len().min(MAX_PREFIX)]) {
        if json_line::starts_entry(&line[at..]) {
            return Some((at, Content::Json(&line[at..])));
        }
        let Some(entry) = LogLine::at_level(b"", &line[at..]) else { continue };
        let timed = LogLine::around_level(line, at);
        match timed {
            // Some other program's log, or a Terraform's inside a provisioner.
            _ if line[..at].contains_str("-exec):") => return None,
            Some((start, entry)) => return Some((start, Content::Record(entry))),
            None if entry.is_trace_level() || at == 0 => {
                untimed = untimed.or(Some((at, Content::Record(entry))))
            }
            None => {}
        }
    }
    untimed
}

/// Terragrunt logs Terraform's records again as its own: `12:00:01.234 TRACE  [unit] tofu: TF_LOG: text`.
fn relogged(line: &[u8]) -> Option<(usize, Content<'_>)> {
    const MARK: &str = "TF_LOG: ";
    let start =
        line[..line.len().min(MAX_PREFIX)].find(MARK).filter(|&start| line[..start].ends_with(b": "))?;
    let words = || line[..start].fields();
    let (time, level) = words()
        .zip(words().skip(1))
        .find(|(_, level)| LEVELS.iter().any(|known| known.as_bytes() == *level))?;
    let (stamp, level) = (&time[time.len().checked_sub(TIME_OF_DAY)?..], Level::named(level));
    let (source, text) = log_line::split_source(&line[start + MARK.len()..]);
    Some((start, Content::Record(LogLine { stamp, level, source, text })))
}
