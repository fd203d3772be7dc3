//! The pipeline of a saved log: its lines in, a record out.

mod blockers;
mod conclusion;
mod merge;
mod runs;

use bstr::ByteSlice;

use crate::parse::core_event::CoreEvent;
use crate::parse::json_line;
use crate::parse::log_line::LogLine;
use crate::parse::output::{OutputParser, terragrunt};
use crate::parse::output_event::OutputEvent;
use crate::parse::prefix::{Content, SavedLine};
use crate::parse::timestamp::{LogClock, TIME_OF_DAY};
use crate::record::Record;
use crate::state::MAX_VERTICES;
use crate::time::Moment;
use runs::SavedRuns;

/// The most Terragrunt units that are told apart in one log.
pub const MAX_UNITS: usize = 1_000;

/// Why a file cannot be explained.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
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

/// The second half of the pipeline. The first is [`Framer`](super::Framer), which may work ahead of it.
pub struct Replay {
    clock: LogClock,
    output: OutputParser,
    /// The first is for lines that name no Terragrunt unit.
    units: Vec<SavedRuns>,
    /// The unit of the latest record.
    current: usize,
    now: Moment,
    has_lines: bool,
    is_terraforms: bool,
    has_output: bool,
    is_relogged: bool,
}

impl Default for Replay {
    fn default() -> Self {
        let (clock, output, current, now) = Default::default();
        let (has_lines, is_terraforms, has_output, is_relogged) = Default::default();
        let units = vec![SavedRuns::new(None)];
        Self { clock, output, units, current, now, has_lines, is_terraforms, has_output, is_relogged }
    }
}

impl Replay {
    /// The next lines of the log.
    pub fn read(&mut self, lines: &[SavedLine<'_>]) -> Result<(), Unreadable> {
        self.has_lines |= !lines.is_empty();
        let mut json = Vec::new();
        for SavedLine { line, prefix, content } in lines {
            match content {
                Content::Record(entry) => self.record(entry, *prefix),
                Content::Json(text) => match json_line::parse(text, &mut json) {
                    Some(entry) => self.record(&entry, *prefix),
                    None => self.printed(text, line),
                },
                Content::Text(text) => {
                    self.units[self.current].terraform.read_more(text);
                    self.printed(text, line);
                }
            }
        }
        if self.units.iter().any(SavedRuns::overflowed)
            || self.units.iter().map(SavedRuns::vertices).sum::<usize>() > MAX_VERTICES
        {
            Err(Unreadable::ManyVertices)
        } else if self.units.len() > MAX_UNITS + 1 {
            Err(Unreadable::ManyUnits)
        } else {
            Ok(())
        }
    }

    pub fn finish(self) -> Result<Record, Unreadable> {
        match (self.is_terraforms, self.has_output, self.has_lines) {
            (true, ..) => Ok(SavedRuns::merge(self.units, &self.clock)),
            (_, true, _) => Err(Unreadable::OnlyOutput),
            (.., false) => Err(Unreadable::Empty),
            _ => Err(Unreadable::NoLog),
        }
    }

    fn record(&mut self, entry: &LogLine<'_>, prefix: Option<&[u8]>) {
        self.now = self.clock.moment(entry.stamp).unwrap_or(self.now);
        self.current = match prefix {
            None => self.current,
            Some([]) => 0,
            Some(prefix) => self.unit(terragrunt::unit_in(prefix)),
        };
        self.is_relogged |= entry.stamp.len() == TIME_OF_DAY;
        // Terragrunt lets through scraps of the levels that it hides.
        if self.is_relogged && entry.stamp.is_empty() && !self.units[self.current].terraform.is_legible {
            return;
        }
        let event = CoreEvent::of(entry);
        self.is_terraforms = self.is_terraforms
            || !matches!(event, CoreEvent::Other | CoreEvent::Chatter | CoreEvent::Outside(_))
            || entry.source.contains_str("terraform-provider-")
            || entry.text.starts_with(b"backend/");
        self.units[self.current].read(entry, &event, &self.clock, self.now);
    }

    fn printed(&mut self, text: &[u8], line: &[u8]) {
        let mut output = std::mem::take(&mut self.output);
        output.read(text, |_, event| {
            if event != OutputEvent::Other {
                self.has_output = true;
                let unit = self.unit(terragrunt::unit_in(line));
                self.units[unit].read_output(&event, self.now);
            }
        });
        self.output = output;
    }

    fn unit(&mut self, name: Option<&str>) -> usize {
        let is_named = |unit: &SavedRuns| unit.terraform.origin.unit.as_deref() == name;
        if is_named(&self.units[self.current]) {
            return self.current;
        }
        self.units.iter().position(is_named).unwrap_or_else(|| {
            if self.units.len() <= MAX_UNITS + 1 {
                self.units.push(SavedRuns::new(name.map(str::to_owned)));
            }
            self.units.len() - 1
        })
    }
}
