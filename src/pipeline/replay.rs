//! The pipeline of a saved log: its bytes in, a record out.

use bstr::ByteSlice;

use super::event::Event;
use super::framing::{Framed, Prefix, Stamps, TIME_OF_DAY};
use super::head::{self, Head};
use super::lines::Lines;
use super::output::{MAX_OUTPUT_LINE, Output, Said, terragrunt_unit, without_colours};
use super::saved::SavedRuns;
use super::{MAX_LINE, MAX_VERTICES, Moment};
use crate::record::Record;

/// The most Terragrunt units that are told apart in one log.
pub const MAX_UNITS: usize = 1_000;

/// Why a file cannot be explained.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("line {0} is longer than {limit} MiB, which no Terraform log has", limit = MAX_LINE >> 20)]
    LongLine(u64),
    #[error("it has more than {MAX_VERTICES} vertices, the most that tfwatch follows")]
    ManyVertices,
    #[error("it has more than {MAX_UNITS} Terragrunt units, the most that tfwatch follows")]
    ManyUnits,
    #[error("it is empty")]
    Empty,
    #[error("it is not a Terraform log; to get one, run with TF_LOG=TRACE and TF_LOG_PATH=FILE")]
    NoLog,
    #[error(
        "it is Terraform's output, not its log; to get the log, run with TF_LOG=TRACE and TF_LOG_PATH=FILE"
    )]
    OnlyOutput,
}

pub struct Replay {
    lines: Lines,
    json: Vec<u8>,
    reader: Reader,
}

#[derive(Default)]
struct Reader {
    prefix: Prefix,
    stamps: Stamps,
    output: Output,
    /// The first is for lines that name no Terragrunt unit.
    units: Vec<SavedRuns>,
    /// The unit of the latest record.
    current: usize,
    now: Moment,
    line_count: u64,
    is_terraforms: bool,
    has_output: bool,
    is_relogged: bool,
}

impl Default for Replay {
    fn default() -> Self {
        let reader = Reader { units: vec![SavedRuns::new(None)], ..Reader::default() };
        Self { lines: Lines::new(MAX_LINE), json: Vec::new(), reader }
    }
}

impl Replay {
    /// The next bytes of the log, as UTF-8, split anywhere.
    pub fn read(&mut self, bytes: &[u8]) -> Result<(), Unreadable> {
        let has_colours = [self.lines.unfinished(), bytes].iter().any(|bytes| bytes.contains(&0x1b));
        let mut long_line = None;
        self.lines.feed(bytes, |line| {
            self.reader.line_count += 1;
            if line.len() >= MAX_LINE {
                long_line = long_line.or(Some(self.reader.line_count));
            }
            match has_colours {
                true => self.reader.read(&without_colours(line), &mut self.json),
                false => self.reader.read(line, &mut self.json),
            }
        });
        let units = &self.reader.units;
        if self.lines.overflowed() {
            Err(Unreadable::LongLine(long_line.unwrap_or(self.reader.line_count + 1)))
        } else if units.iter().any(SavedRuns::overflowed)
            || units.iter().map(SavedRuns::vertices).sum::<usize>() > MAX_VERTICES
        {
            Err(Unreadable::ManyVertices)
        } else if units.len() > MAX_UNITS + 1 {
            Err(Unreadable::ManyUnits)
        } else {
            Ok(())
        }
    }

    pub fn finish(mut self) -> Result<Record, Unreadable> {
        if !self.lines.unfinished().is_empty() {
            self.read(b"\n")?;
        }
        let Reader { units, stamps, line_count, is_terraforms, has_output, .. } = self.reader;
        match (is_terraforms, has_output, line_count) {
            (true, ..) => Ok(SavedRuns::merge(units, &stamps)),
            (_, true, _) => Err(Unreadable::OnlyOutput),
            (.., 0) => Err(Unreadable::Empty),
            _ => Err(Unreadable::NoLog),
        }
    }
}

impl Reader {
    fn read(&mut self, line: &[u8], json: &mut Vec<u8>) {
        match self.prefix.frame(line) {
            Framed::Record(head) => self.record(&head),
            Framed::Json(text) => match head::from_json(text, json) {
                Some(head) => self.record(&head),
                None => self.printed(text, line),
            },
            Framed::Text(text) => {
                self.units[self.current].trace.read_more(text);
                if !text.starts_with(b"  ") || self.output.reads_lock() {
                    self.printed(text, line);
                }
            }
        }
    }

    fn record(&mut self, head: &Head<'_>) {
        self.now = self.stamps.moment(head.stamp).unwrap_or(self.now);
        self.current = match self.prefix.bytes() {
            [] => 0,
            prefix => self.unit(terragrunt_unit(prefix).map(<[u8]>::to_vec).as_deref()),
        };
        self.is_relogged |= head.stamp.len() == TIME_OF_DAY;
        // Terragrunt lets through scraps of the levels that it hides.
        if self.is_relogged && head.stamp.is_empty() && !self.units[self.current].trace.is_legible {
            return;
        }
        let event = Event::of(head);
        self.is_terraforms |= !matches!(event, Event::Other | Event::Chatter | Event::Outside(_))
            || head.source.contains_str("terraform-provider-")
            || head.text.starts_with(b"backend/");
        self.units[self.current].read(head, event, &self.stamps, self.now);
    }

    fn printed(&mut self, text: &[u8], line: &[u8]) {
        let (_, said) = self.output.read(&text[..text.len().min(MAX_OUTPUT_LINE)]);
        self.has_output |=
            matches!(said, Said::Heartbeat | Said::AcquiringLock) || text.starts_with(b"Plan: ");
        if said != Said::Other {
            let unit = self.unit(terragrunt_unit(line));
            self.units[unit].hear(&said, self.now);
        }
    }

    fn unit(&mut self, name: Option<&[u8]>) -> usize {
        let is_named = |unit: &SavedRuns| unit.trace.origin.unit.as_deref().map(str::as_bytes) == name;
        if is_named(&self.units[self.current]) {
            return self.current;
        }
        self.units.iter().position(is_named).unwrap_or_else(|| {
            if self.units.len() <= MAX_UNITS + 1 {
                self.units.push(SavedRuns::new(name.map(|name| name.to_str_lossy().into_owned())));
            }
            self.units.len() - 1
        })
    }
}
