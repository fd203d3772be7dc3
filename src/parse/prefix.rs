//! Finds the log or the output in lines that have something before them: Terragrunt's prefix, a
//! container's name, a line number, a forum's indent. The prefix is learnt from a line that tells.

use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use bstr::ByteSlice;

use super::log_line::{Level, LogLine};
use super::output::terragrunt::{self, LEVELS};
use super::timestamp::TIME_OF_DAY;
use super::{json_line, log_line, output};

/// A prefix longer than this is text that happens to quote a log.
const MAX_PREFIX: usize = 300;

/// Words that come right after an address.
const AFTER_ADDRESS: [&str; 12] = [
    ": Still ",
    ": Creating...",
    ": Modifying...",
    ": Destroying...",
    ": Reading...",
    ": Refreshing state...",
    ": Creation complete",
    ": Modifications complete",
    ": Destruction complete",
    ": Provisioning with",
    " (local-exec): ",
    " (remote-exec): ",
];

/// Words that start a line of output.
const AT_MARGIN: [&str; 13] = [
    "╷",
    "│ Error: ",
    "Error: Error acquiring the state lock",
    "Acquiring state lock.",
    "Apply complete!",
    "Destroy complete!",
    "Do you want to perform",
    "Initializing modules...",
    "Initializing provider plugins",
    "Initializing the backend...",
    "Interrupt received.",
    "Plan: ",
    "Terraform will perform the following actions",
];

static ANCHORS: LazyLock<AhoCorasick> =
    LazyLock::new(|| AhoCorasick::new(AFTER_ADDRESS.iter().chain(&AT_MARGIN)).expect("the words are few"));

/// A line without its prefix.
pub enum Content<'a> {
    Entry(LogLine<'a>),
    /// It starts like a `TF_LOG=JSON` entry.
    Json(&'a [u8]),
    /// More of an entry, or the command's output.
    Text(&'a [u8]),
}

/// What came before the latest entry or the first output, which further lines have too.
#[derive(Debug, Default)]
pub struct Prefix {
    bytes: Vec<u8>,
    words: usize,
    has_met_time: bool,
    /// How many lines about resources have been read since the prefix last changed its form.
    agreeing: u8,
}

impl Prefix {
    /// A line was an entry from its first byte on.
    #[inline]
    pub fn note_absent(&mut self) {
        self.bytes.clear();
        (self.words, self.has_met_time) = (0, true);
    }

    /// A line about a resource has been recognised where output is taken to start.
    pub fn confirm(&mut self) {
        self.agreeing = self.agreeing.saturating_add(1);
    }

    /// Whether output is known to have nothing before it.
    pub fn is_known_absent(&self) -> bool {
        self.is_settled() && self.bytes.is_empty()
    }

    /// From then on, text that only quotes output cannot mislead.
    fn is_settled(&self) -> bool {
        self.agreeing >= 3
    }

    /// Returns what came before an entry, unless that is unknown, and the rest of the line.
    pub fn split<'a>(&mut self, line: &'a [u8]) -> (Option<&'a [u8]>, Content<'a>) {
        let rest = self.strip(line);
        let is_absent = self.has_met_time && self.bytes.is_empty();
        if (self.has_met_time && rest.starts_with(b"  | "))
            || ((is_absent || self.is_settled()) && rest.starts_with(b"  "))
        {
            return (None, Content::Text(rest));
        }
        let Some((start, content)) = find(line) else {
            let may_learn = !self.is_settled() && !self.has_met_time;
            let lacks_it = || (!self.bytes.is_empty() && output::is_telling(line)).then_some(0);
            let Some(start) = may_learn.then(|| lacks_it().or_else(|| find_output(line))).flatten() else {
                return (None, Content::Text(rest));
            };
            self.learn(&line[..start]);
            return (None, Content::Text(&line[start..]));
        };
        // An entry that has lost its time, among others that have theirs, is a scrap with more before it.
        let is_timed = !matches!(content, Content::Entry(LogLine { stamp: [], .. }));
        self.has_met_time |= is_timed;
        let prefix = (is_timed || !self.has_met_time).then(|| &line[..start]);
        if let Some(prefix) = prefix {
            self.learn(prefix);
        }
        (prefix, content)
    }

    fn learn(&mut self, prefix: &[u8]) {
        prefix.clone_into(&mut self.bytes);
        let words = prefix.split(|byte| matches!(byte, b' ' | b'\t')).filter(|word| !word.is_empty()).count();
        if std::mem::replace(&mut self.words, words) != words {
            self.agreeing = 0;
        }
    }

    /// A prefix's fields may vary in width, but not in number.
    fn strip<'a>(&self, line: &'a [u8]) -> &'a [u8] {
        let Some(first) = self.bytes.first() else { return line };
        // Jenkins gives a time to what a step prints, and none to its own lines.
        if first.is_ascii_digit() && !line.first().is_some_and(u8::is_ascii_digit) {
            return line;
        }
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

/// Where output starts in a line that has words which Terraform prints.
fn find_output(line: &[u8]) -> Option<usize> {
    let prefixed = terragrunt::find_prefix(line, MAX_PREFIX);
    if prefixed.is_some() {
        return prefixed;
    }
    let anchor = ANCHORS.find(line)?;
    let start = match anchor.pattern().as_usize() < AFTER_ADDRESS.len() {
        true => address_start(&line[..anchor.start()]),
        false => anchor.start(),
    };
    // Terragrunt before 0.67 has only the unit before each line, and the output's parser reads that.
    let start = [&b"[/"[..], b"[./"].iter().find_map(|unit| line[..start].find(unit)).unwrap_or(start);
    let text = &line[start..];
    let is_quoted = line[..start].contains(&b'"') || line[..start].contains_str("-exec):");
    (start <= MAX_PREFIX && !is_quoted && (text == "╷".as_bytes() || output::is_telling(text)))
        .then_some(start)
}

/// Where the address starts that this text ends with. A key may hold any character.
fn address_start(text: &[u8]) -> usize {
    let mut is_in_key = false;
    let before = text.iter().enumerate().rposition(|(at, &byte)| {
        is_in_key ^= byte == b'"' && !text[..at].ends_with(b"\\");
        !is_in_key && matches!(byte, b' ' | b'\t' | b':' | b'>' | b'|' | b'`')
    });
    before.map_or(0, |at| at + 1)
}

/// The entry in a line, and where it starts.
fn find(line: &[u8]) -> Option<(usize, Content<'_>)> {
    if json_line::starts_entry(line) {
        return Some((0, Content::Json(line)));
    }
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
            Some((start, entry)) => return Some((start, Content::Entry(entry))),
            None if entry.is_trace_level() || at == 0 => {
                untimed = untimed.or(Some((at, Content::Entry(entry))))
            }
            None => {}
        }
    }
    untimed
}

/// Terragrunt logs Terraform's entries again as its own: `12:00:01.234 TRACE  [unit] tofu: TF_LOG: text`.
fn relogged(line: &[u8]) -> Option<(usize, Content<'_>)> {
    const MARK: &str = "TF_LOG: ";
    let marks = |&start: &usize| line[start..].starts_with(MARK.as_bytes()) && line[..start].ends_with(b": ");
    let start = memchr::memchr_iter(b'T', &line[..line.len().min(MAX_PREFIX)]).find(marks)?;
    let words = || line[..start].fields();
    let (time, level) = words()
        .zip(words().skip(1))
        .find(|(_, level)| LEVELS.iter().any(|known| known.as_bytes() == *level))?;
    let (stamp, level) = (&time[time.len().checked_sub(TIME_OF_DAY)?..], Level::named(level));
    let (source, text) = log_line::split_source(&line[start + MARK.len()..]);
    Some((start, Content::Entry(LogLine { stamp, level, source, text })))
}
