//! Reads a command's output line by line: plain, coloured or `-json`, with or without Terragrunt's
//! prefix. Live runs and saved logs share it.

mod diagnostic;
mod job;
mod milestone;
pub mod terragrunt;
mod work;

use std::borrow::Cow;

use bstr::ByteSlice;
use rustc_hash::FxHashMap;

use super::colours;
use super::json_line::{self, JsonHead};
use super::output_event::{Awaited, ErrorPlace, OutputEvent, WorkEvent};
use crate::masking;
use crate::record::Action;
use diagnostic::Diagnostics;
use terragrunt::{Speaker, TerragruntWords};

/// More of a line than this tells nothing more.
pub const MAX_OUTPUT_LINE: usize = 16 << 10;

/// The most units whose lines are read apart. Beyond it, what is half read is forgotten.
const MAX_OPEN_UNITS: usize = 4096;

/// Reads one stream's lines, some of which only mean something after another.
#[derive(Debug, Default)]
pub struct OutputParser {
    unmarked: TerraformWords,
    /// The units that are in the middle of a message. The lines of units that run together are interleaved.
    units: FxHashMap<String, TerraformWords>,
    terragrunt: TerragruntWords,
}

impl OutputParser {
    /// Passes on what a line without colours says, with the Terragrunt unit that it is marked with.
    /// A line of `-json` output may say several things.
    pub fn read(&mut self, line: &[u8], mut each: impl FnMut(Option<&str>, OutputEvent<'_>)) {
        if self.is_bulk(line) {
            return each(None, OutputEvent::Other);
        }
        let line = line[..line.len().min(MAX_OUTPUT_LINE)].to_str_lossy();
        let line = line.trim_ascii_end();
        let marked = terragrunt::split(line);
        let (unit, text) = marked.as_ref().map_or((None, line), |marked| (marked.unit, marked.text));
        let own = match marked.map(|marked| marked.speaker) {
            Some(Speaker::Terragrunt { is_error }) => Some(self.terragrunt.message(unit, text, is_error)),
            Some(Speaker::Terraform) => {
                self.terragrunt.end_message();
                None
            }
            None => self.terragrunt.further_line(text),
        };
        if let Some(event) = own {
            return each(unit, event);
        }
        let Some(name) = unit else { return self.unmarked.read(text, |event| each(None, event)) };
        let open = (!self.units.is_empty()).then(|| self.units.remove_entry(name)).flatten();
        let (key, mut words) = open.map_or_else(Default::default, |(key, words)| (Some(key), words));
        words.read(text, |event| each(unit, event));
        if words.is_in_message() {
            if self.units.len() >= MAX_OPEN_UNITS {
                self.units.clear();
            }
            self.units.insert(key.unwrap_or_else(|| name.to_owned()), words);
        }
    }

    /// Takes note of a line without a unit that [`progress`] has read, while [`Self::is_between_messages`].
    #[inline]
    pub fn pass_progress(&mut self) {
        self.unmarked.previous = Previous::Other;
    }

    /// Most of a plan's diff, and of a log entry's further lines, is indented and tells nothing.
    #[inline]
    fn is_bulk(&self, line: &[u8]) -> bool {
        line.strip_prefix(b"  ").is_some_and(|rest| !may_tell_after_indent(rest))
            && self.is_between_messages()
    }

    /// Whether no diagnostic is open, nor a message of Terragrunt's, so that a blank line means nothing.
    #[inline]
    pub fn is_between_messages(&self) -> bool {
        !self.unmarked.diagnostics.is_open() && !self.terragrunt.is_in_message()
    }

    /// Whether the lines so far end inside the box of a diagnostic.
    pub fn is_in_box(&self) -> bool {
        self.units.values().chain([&self.unmarked]).any(|words| words.diagnostics.is_boxed)
    }

    /// Whether no unit's next line depends on its last.
    #[inline]
    pub fn has_no_open_unit(&self) -> bool {
        self.units.is_empty()
    }
}

/// Whether what follows two spaces may be a resource's heading in a plan, `Enter a value:`, or a field of JSON.
#[inline]
pub fn may_tell_after_indent(text: &[u8]) -> bool {
    matches!(text.first(), Some(b'#' | b'E' | b'"'))
}

/// The resource whose progress this line tells of. That needs no earlier line, so it can be read out of turn.
#[inline(always)]
pub fn progress(line: &[u8]) -> Option<(&str, WorkEvent<'_>)> {
    if line.len() <= MAX_OUTPUT_LINE { work::read_progress(line.to_str().ok()?) } else { None }
}

/// Whether a line means something by itself, which shows where output starts behind a prefix.
pub fn is_telling(line: &[u8]) -> bool {
    let mut tells = false;
    OutputParser::default().read(line, |_, event| tells |= event != OutputEvent::Other);
    tells
}

/// The line before, where it gives the next one its meaning.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Previous {
    #[default]
    Other,
    InterruptReceived,
    ToViewThisRun,
    InitializingBackend,
}

/// Reads what one Terraform prints.
#[derive(Debug, Default)]
struct TerraformWords {
    diagnostics: Diagnostics,
    previous: Previous,
    /// A prompt's question has been printed, and not yet its last line.
    has_asked: bool,
}

impl TerraformWords {
    fn read(&mut self, text: &str, mut each: impl FnMut(OutputEvent<'_>)) {
        if json_line::starts_entry(text.as_bytes()) {
            self.json(text.as_bytes(), each);
        } else if let Some(field) = text.strip_prefix("  \"@message\": ") {
            // The same, as jq lays it out.
            self.json(format!("{{\"@message\":{field}").as_bytes(), each);
        } else {
            each(self.line(text));
        }
    }

    /// Whether the lines so far bear on the next.
    fn is_in_message(&self) -> bool {
        self.diagnostics.is_open()
            || self.diagnostics.is_boxed
            || self.previous != Previous::Other
            || self.has_asked
    }

    fn line<'a>(&mut self, text: &'a str) -> OutputEvent<'a> {
        if let Some(event) = self.diagnostics.read(text) {
            return event;
        }
        if text.starts_with([' ', '\t']) {
            return self.indented(text);
        }
        // A terminal echoes Ctrl-C in front of whatever is printed next.
        let (has_ctrl_c, text) = (text.starts_with("^C"), text.strip_prefix("^C").unwrap_or(text));
        let event = self.at_margin(text);
        if !matches!(event, OutputEvent::Other) {
            self.diagnostics.close();
        } else if has_ctrl_c {
            return OutputEvent::Stopping;
        }
        event
    }

    /// A plan's diff is indented and a provisioner's text is prefixed, so neither gets here.
    fn at_margin<'a>(&mut self, text: &'a str) -> OutputEvent<'a> {
        let previous = std::mem::take(&mut self.previous);
        if let Some(event) = work::read(text) {
            return event;
        }
        match previous {
            Previous::InterruptReceived
                if text.starts_with("Please wait for ") && text.ends_with(" or data loss may occur.") =>
            {
                return OutputEvent::Interrupted;
            }
            Previous::ToViewThisRun if text.starts_with("http") && text.contains("/runs/") => {
                return OutputEvent::RemoteRun(masking::url(text));
            }
            // It asks for a missing setting by its name.
            Previous::InitializingBackend
                if text.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_') =>
            {
                return self.ask(text);
            }
            _ => {}
        }
        if text == "Interrupt received." {
            self.previous = Previous::InterruptReceived;
            return OutputEvent::Stopping;
        }
        if text.starts_with("To view this run in a browser") {
            self.previous = Previous::ToViewThisRun;
        } else if is_question(text) {
            return self.ask(text);
        }
        let event = milestone::read(text).or_else(|| job::read(text)).unwrap_or(OutputEvent::Other);
        if event == OutputEvent::Awaits(Awaited::Backend) {
            self.previous = Previous::InitializingBackend;
        }
        event
    }

    /// `Enter a value:` has no line end, so a CI system shows it late or never.
    fn ask(&mut self, question: &str) -> OutputEvent<'static> {
        self.has_asked = true;
        OutputEvent::Awaits(Awaited::Prompt(question.to_owned()))
    }

    fn indented<'a>(&mut self, text: &'a str) -> OutputEvent<'a> {
        if let Some(heading) = text.strip_prefix("  # ") {
            return work::planned(heading).unwrap_or(OutputEvent::Other);
        }
        let Some(answer) = text.strip_prefix("  Enter a value:") else { return OutputEvent::Other };
        let has_asked = std::mem::take(&mut self.has_asked);
        // Where the answer is not echoed, the next line follows on the same one.
        match answer.trim_start() {
            "" if has_asked => OutputEvent::Other,
            "" => OutputEvent::Awaits(Awaited::Prompt(String::new())),
            answer => match self.line(answer) {
                OutputEvent::Other => OutputEvent::MovedOn,
                event => event,
            },
        }
    }

    /// A line that was cut still gives the fields before the cut.
    fn json(&mut self, line: &[u8], mut each: impl FnMut(OutputEvent<'_>)) {
        let message = json_line::text_of(JsonHead::of(line).message);
        if let Some(summary) = message.strip_prefix("Error: ") {
            each(self.diagnostics.open_error(summary.lines().next().unwrap_or_default()));
            if let Some(address) = json_line::string_at(line, "\"address\":") {
                each(OutputEvent::ErrorAt(ErrorPlace::Address(address.into_owned())));
            }
            let detail = json_line::string_at(line, "\"detail\":").unwrap_or_default();
            detail.lines().filter_map(|line| self.diagnostics.detail(line)).for_each(each);
            return self.diagnostics.close();
        }
        if line.ends_with(b"\"type\":\"log\"}") {
            return message.lines().for_each(|line| each(self.at_margin(line)));
        }
        each(match self.at_margin(message.lines().next().unwrap_or_default()) {
            // Here the end of a refresh is shown too.
            OutputEvent::About(address, WorkEvent::Refreshing { id }) => {
                OutputEvent::About(address, WorkEvent::Began { action: Action::Read, id })
            }
            event => event,
        });
    }
}

fn is_question(text: &str) -> bool {
    const STARTS: [&str; 5] = [
        "Do you want to perform these actions",
        "Do you really want to destroy",
        "Do you want to copy ",
        "Do you want to migrate ",
        "Do you really want to force-unlock",
    ];
    let is_input =
        text.starts_with("var.") || (text.starts_with("provider.") && text.matches('.').count() > 1);
    (is_input && !text.contains(' ')) || STARTS.iter().any(|start| text.starts_with(start))
}

/// A short value with nothing in it that a terminal would act on.
fn plain(value: &str) -> Option<String> {
    (!value.is_empty() && value.len() <= 200 && !value.contains(char::is_control)).then(|| value.to_owned())
}

pub fn without_colours(line: &[u8]) -> Cow<'_, [u8]> {
    match memchr::memchr(0x1b, line) {
        Some(_) => {
            let mut plain = Vec::with_capacity(line.len());
            colours::strip_into(line, &mut plain);
            Cow::Owned(plain)
        }
        None => Cow::Borrowed(line),
    }
}
