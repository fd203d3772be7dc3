//! Terragrunt's prefix on each line, and its own words on its units.

use bstr::ByteSlice;

use crate::parse::output_event::{Awaited, OutputEvent, UnitEvent};

/// The levels in Terragrunt's prefix.
pub const LEVELS: [&str; 7] = ["STDOUT", "STDERR", "TRACE", "DEBUG", "INFO", "WARN", "ERROR"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Speaker {
    Terraform,
    Terragrunt { is_error: bool },
}

/// A line that has Terragrunt's prefix.
#[derive(Debug, PartialEq, Eq)]
pub struct MarkedLine<'a> {
    pub unit: Option<&'a str>,
    pub speaker: Speaker,
    pub text: &'a str,
}

/// Whether the line starts with Terragrunt's time and level.
#[inline]
pub fn has_prefix(line: &[u8]) -> bool {
    line.len() > 13
        && (line[2], line[8], line[12]) == (b':', b'.', b' ')
        && LEVELS.iter().any(|level| line[13..].starts_with(level.as_bytes()))
}

/// Where Terragrunt's time and level are, if they start before `limit`.
#[inline]
pub fn find_prefix(line: &[u8], limit: usize) -> Option<usize> {
    let first_colons = line.iter().skip(2).take(limit).enumerate().filter(|(_, byte)| **byte == b':');
    first_colons.map(|(start, _)| start).find(|&start| has_prefix(&line[start..]))
}

/// Takes apart `12:00:01.234 STDOUT [unit] terraform: text`, or the `[/unit] text` of versions before 0.67.
#[inline]
pub fn split(line: &str) -> Option<MarkedLine<'_>> {
    if line.starts_with("[/") || line.starts_with("[./") {
        let (unit, text) = bracketed(line)?;
        return Some(MarkedLine { unit: Some(unit), speaker: Speaker::Terraform, text });
    }
    if !has_prefix(line.as_bytes()) {
        return split_old_message(line);
    }
    let rest = line[13..].trim_start_matches(|letter: char| letter.is_ascii_uppercase()).trim_ascii_start();
    let (unit, rest) = bracketed(rest).map_or((None, rest), |(unit, rest)| (Some(unit), rest));
    let (first, after) = rest.split_at(rest.bytes().position(|byte| byte == b' ').unwrap_or(rest.len()));
    let is_error = line[13..].starts_with("ERROR");
    // The program may have any name.
    let is_output = line[13..].starts_with("STD") || first.contains("terraform") || first.contains("tofu");
    Some(match first.ends_with(':') && is_output {
        true => MarkedLine { unit, speaker: Speaker::Terraform, text: after.get(1..).unwrap_or_default() },
        false => MarkedLine { unit, speaker: Speaker::Terragrunt { is_error }, text: rest },
    })
}

/// Before 0.67 its own messages were `time=... level=error msg=text prefix=[/unit]` or `ERRO[0012] text`.
#[inline]
fn split_old_message(line: &str) -> Option<MarkedLine<'_>> {
    let (level, text) = match line.as_bytes().first_chunk::<5>()? {
        b"time=" => line.split_once(" level=")?.1.split_once(" msg=")?,
        b"INFO[" | b"WARN[" | b"ERRO[" => (&line[..4], line.split_once("] ")?.1),
        _ => return None,
    };
    let (text, unit) = match text.rsplit_once(" prefix=") {
        Some((text, prefix)) => (text.trim_end(), bracketed(prefix).map(|(unit, _)| unit)),
        None => (text, None),
    };
    Some(MarkedLine {
        unit,
        speaker: Speaker::Terragrunt { is_error: matches!(level, "error" | "ERRO") },
        text,
    })
}

fn bracketed(text: &str) -> Option<(&str, &str)> {
    let inside = text.strip_prefix('[')?;
    let end = memchr::memchr(b']', inside.as_bytes())?;
    let rest = &inside[end + 1..];
    Some((without_dot(&inside[..end]), rest.strip_prefix(' ').unwrap_or(rest)))
}

fn without_dot(path: &str) -> &str {
    path.strip_prefix("./").unwrap_or(path)
}

/// The unit in a Terragrunt prefix, behind whatever a CI system put before it.
pub fn unit_in(prefix: &[u8]) -> Option<&str> {
    let start = &prefix[..prefix.len().min(400)];
    let follows_level =
        |&at: &usize| LEVELS.iter().any(|level| start[..at].trim_ascii_end().ends_with(level.as_bytes()));
    let at = memchr::memchr_iter(b'[', start).find(follows_level)?;
    start[at + 1..].split_once_str("] ")?.0.to_str().ok().map(without_dot)
}

/// What the further lines of Terragrunt's latest message are.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum OpenMessage {
    /// It has ended, so a line without a prefix is some other program's.
    #[default]
    None,
    /// The list of units to run.
    Queue,
    /// A failed Terraform's output, once more.
    Repeat,
    Errors,
}

#[derive(Debug, Default)]
pub struct TerragruntWords {
    message: OpenMessage,
}

impl TerragruntWords {
    /// The first line of one of Terragrunt's own messages.
    pub fn message(&mut self, unit: Option<&str>, text: &str, is_error: bool) -> OutputEvent<'static> {
        let has = |words: &str| text.contains(words);
        let lists_units =
            has(" will be processed in ") || has("units will be run") || text.starts_with("- Unit ");
        self.message = if lists_units {
            OpenMessage::Queue
        } else if text.starts_with("Failed to execute ") || has(" invocation failed in ") {
            OpenMessage::Repeat
        } else if has("error occurred") || has("errors occurred") {
            OpenMessage::Errors
        } else {
            OpenMessage::None
        };
        if let Some(unit) = unit.filter(|_| text.starts_with("Dependency ") && has("return an error too")) {
            return OutputEvent::Terragrunt(UnitEvent::DidNotRun(unit.to_owned()));
        }
        if has("signal received") {
            return OutputEvent::Stopping;
        }
        let event = queued(text).or_else(|| did_not_run(text)).or_else(|| question(text));
        let is_summary = is_error && self.message != OpenMessage::Errors;
        event.or_else(|| is_summary.then(|| own_error(text))).unwrap_or(OutputEvent::Other)
    }

    pub fn is_in_message(&self) -> bool {
        self.message != OpenMessage::None
    }

    pub fn end_message(&mut self) {
        self.message = OpenMessage::None;
    }

    /// A line without a prefix. Returns nothing if it is not Terragrunt's.
    #[inline]
    pub fn further_line(&mut self, text: &str) -> Option<OutputEvent<'static>> {
        let event =
            match self.message {
                OpenMessage::None => return question(text),
                OpenMessage::Repeat if text.starts_with("exit status ") => None,
                OpenMessage::Repeat => Some(OutputEvent::Other),
                _ if text.is_empty() => Some(OutputEvent::Other),
                OpenMessage::Queue if text == "." || text.starts_with("Group ") => Some(OutputEvent::Other),
                OpenMessage::Queue => queued(text),
                OpenMessage::Errors if text.starts_with([' ', '\t', '*']) => {
                    let item = text.trim_start().strip_prefix("* ");
                    Some(item.map_or(OutputEvent::Other, |item| {
                        did_not_run(item).unwrap_or_else(|| own_error(item))
                    }))
                }
                OpenMessage::Errors => None,
            };
        if event.is_none() {
            self.end_message();
        }
        event.or_else(|| question(text))
    }
}

/// `- Unit net` in 1.0, `- Module ./net` in 0.67, and a branch of a tree from 1.1 on.
fn queued(text: &str) -> Option<OutputEvent<'static>> {
    let branch = || text.trim_start_matches(['│', ' ']).strip_prefix(['├', '╰', '└'])?.strip_prefix("── ");
    let unit = text.strip_prefix("- Unit ").or_else(|| text.strip_prefix("- Module ")).or_else(branch)?;
    Some(OutputEvent::Terragrunt(UnitEvent::Queued(without_dot(unit).to_owned())))
}

fn did_not_run(text: &str) -> Option<OutputEvent<'static>> {
    let (unit, _) = text.strip_prefix("Unit '")?.split_once("' did not run")?;
    Some(OutputEvent::Terragrunt(UnitEvent::DidNotRun(without_dot(unit).to_owned())))
}

fn own_error(text: &str) -> OutputEvent<'static> {
    OutputEvent::TerragruntError(text.trim_start_matches("Error: ").to_owned())
}

#[inline]
fn question(text: &str) -> Option<OutputEvent<'static>> {
    Some(OutputEvent::Awaits(Awaited::Prompt(text.strip_suffix(" (y/n)")?.to_owned())))
}
