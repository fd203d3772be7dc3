//! Recognises the lines that make up most of a command's output, a plan's diff and the progress of
//! resources, without cleaning them. A line that is not recognised here is cleaned and read in full.

use bstr::ByteSlice;

use super::{has_colours_or_odd_spaces, has_pasted_colours};
use crate::parse::output::terragrunt::{self, MarkedLine, Speaker};
use crate::parse::output_event::WorkEvent;
use crate::parse::timestamp::TIME_OF_DAY;
use crate::parse::{colours, output};

/// How the attributes in a plan start, which are most of its lines.
pub(super) const DEEP_INDENT: &[u8] = b"   ";

/// More than the units that run at once, as a rule. Beyond it, marks are only read again.
const MOST_MARKS: usize = 64;
const LONGEST_MARK: usize = 400;

/// Terragrunt's prefix on a line that Terraform printed.
#[derive(Clone, Copy)]
pub struct TerragruntMark<'a> {
    pub unit: Option<&'a str>,
}

/// The marks that have been met, each as it is written after its time, with its colours.
#[derive(Default)]
pub(super) struct KnownMarks<'a>(Vec<(&'a [u8], TerragruntMark<'a>)>);

impl<'a> KnownMarks<'a> {
    /// Takes off a mark, and the colours after it.
    #[inline(always)]
    pub fn split(&mut self, line: &'a [u8]) -> (Option<TerragruntMark<'a>>, &'a [u8]) {
        if let Some(([_, _, b':', _, _, _, _, _, b'.', ..], rest)) = line.split_first_chunk::<TIME_OF_DAY>()
            && let Some((written, mark)) = self.starting(rest)
        {
            return (Some(mark), colours::skip(&rest[written.len()..]));
        }
        (None, line)
    }

    fn starting(&mut self, text: &'a [u8]) -> Option<(&'a [u8], TerragruntMark<'a>)> {
        if let Some(known) = self.0.iter().rfind(|(written, _)| text.starts_with(written)) {
            return Some(*known);
        }
        let written = &text[..text[..text.len().min(LONGEST_MARK)].find(": ")? + 2];
        let mut plain = b"00:00:00.000".to_vec();
        colours::strip_into(written, &mut plain);
        let marked = terragrunt::split(plain.to_str().ok().filter(|it| it.is_ascii())?)?;
        let MarkedLine { unit, speaker: Speaker::Terraform, text: "" } = marked else { return None };
        let unit = match unit {
            Some(unit) => Some(written[written.find(unit)?..][..unit.len()].to_str().ok()?),
            None => None,
        };
        if self.0.len() == MOST_MARKS {
            self.0.clear();
        }
        self.0.push((written, TerragruntMark { unit }));
        self.0.last().copied()
    }
}

/// Whether a line is blank, or tells nothing if it is part of a plan. Like [`progress`], it takes what
/// Terraform printed, from after its first colours.
#[inline(always)]
pub(super) fn is_filler(printed: &[u8]) -> bool {
    match printed {
        [] => true,
        _ if printed.starts_with(DEEP_INDENT) => true,
        [b' ', b' ', rest @ ..] => match colours::skip(rest) {
            // Of a plan's headings, only those of replacements tell anything.
            [b'#', ..] => {
                let heading = colours::without_final_resets(rest);
                heading.ends_with(b"created")
                    || heading.ends_with(b"in-place")
                    || heading.ends_with(b"destroyed")
            }
            rest => !output::may_tell_after_indent(rest),
        },
        _ => false,
    }
}

/// The resource whose progress a line tells of. Terraform has colours only around such a line.
#[inline(always)]
pub(super) fn progress(printed: &[u8]) -> Option<(&str, WorkEvent<'_>)> {
    if !printed.first()?.is_ascii_lowercase() {
        return None;
    }
    let text = colours::without_final_resets(printed).trim_ascii_end();
    if has_colours_or_odd_spaces(text) || has_pasted_colours(text) { None } else { output::progress(text) }
}

/// Whether a line of `-json` output is a planned change that tells nothing, unlike a replacement.
#[inline(always)]
pub(super) fn is_json_filler(line: &[u8], message: &[u8]) -> bool {
    line.ends_with(b"\"type\":\"planned_change\"}") && !message.ends_with(b"replace")
}

/// Like [`progress`], for a message of `-json` output. There a refresh means more, so it is read in full.
pub(super) fn json_progress(message: &[u8]) -> Option<(&str, WorkEvent<'_>)> {
    let (address, event) = output::progress(message)?;
    (!matches!(event, WorkEvent::Refreshing { .. }) && message.find_byte(b'\n').is_none())
        .then_some((address, event))
}
