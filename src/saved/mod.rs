//! Replays a saved log: its lines in, a record out. The log may be a trace, a command's
//! output, a CI job's log, or a mixture.

mod blockers;
mod conclusion;
mod low_level;
mod merge;
mod printed_blockers;
mod run;
mod runs;
mod terragrunt_run;

use bstr::ByteSlice;
use rustc_hash::FxHashMap;

use crate::diagnosis::advice::commands::TypedCommand;
use crate::parse::core_event::{CoreEvent, Heartbeat};
use crate::parse::json_line::{self, JsonHead};
use crate::parse::log_line::{Level, LogLine};
use crate::parse::output::{OutputParser, terragrunt};
use crate::parse::output_event::{Awaited, JobEnd, OutputEvent};
use crate::parse::prefix::{Content, Prefix};
use crate::parse::saved_line::{HEARTBEAT_START, SavedLine, TerragruntMark, without_pasted_colours};
use crate::parse::timestamp::{LogClock, TIME_OF_DAY};
use crate::parse::{MAX_LINE, lines};
use crate::record::Record;
use crate::state::MAX_VERTICES;
use crate::time::Moment;
use run::Clocks;
use runs::SavedRuns;
use terragrunt_run::TerragruntRun;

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
    #[error(
        "it is not a Terraform log, and has none of the lines that Terraform prints as it works; \
         to get a log, run with TF_LOG=TRACE and TF_LOG_PATH=FILE"
    )]
    NoLog,
}

/// Follows a log's lines in order.
#[derive(Default)]
pub struct Replay {
    prefix: Prefix,
    parser: OutputParser,
    log: SavedLog,
    line_count: u64,
    /// Room to rewrite a JSON entry in.
    json: Vec<u8>,
}

/// All that the lines so far have shown.
struct SavedLog {
    clocks: Clocks,
    /// The first is for lines that name no Terragrunt unit.
    units: Vec<SavedRuns>,
    unit_indexes: FxHashMap<String, usize>,
    /// The unit of the latest entry, and that entry's time.
    current: usize,
    now: Moment,
    terragrunt: TerragruntRun,
    is_terraforms: bool,
    is_relogged: bool,
}

impl Default for SavedLog {
    fn default() -> Self {
        Self {
            clocks: Clocks { entries: LogClock::default(), output: LogClock::default() },
            units: vec![SavedRuns::new(None)],
            unit_indexes: FxHashMap::default(),
            current: 0,
            now: Moment::default(),
            terragrunt: TerragruntRun::default(),
            is_terraforms: false,
            is_relogged: false,
        }
    }
}

impl Replay {
    /// The next lines of the log.
    pub fn read(&mut self, lines: &[SavedLine<'_>]) -> Result<(), Unreadable> {
        let mut spare = Vec::new();
        for line in lines {
            self.line_count += if let SavedLine::Filler { count, .. } = line { *count } else { 1 };
            match line {
                SavedLine::Filler { .. } if self.is_in_plain_output() => {}
                SavedLine::Filler { lines, .. } => self.fillers(lines, &mut spare),
                SavedLine::Progress { job_stamp, mark, address, event, .. } if self.is_in_plain_output() => {
                    self.progress(*mark, OutputEvent::About((*address).into(), event.clone()), job_stamp);
                }
                SavedLine::Progress { line, .. } => self.line(&SavedLine::cleaned(line, &mut spare)),
                SavedLine::TooLong => return Err(Unreadable::LongLine(self.line_count)),
                line => self.line(line),
            }
        }
        let runs = || self.log.units.iter().map(|unit| &unit.latest);
        if runs().any(|run| run.overflowed())
            || runs().map(|run| run.vertices()).sum::<usize>() > MAX_VERTICES
        {
            Err(Unreadable::ManyVertices)
        } else if self.log.units.len() > MAX_UNITS + 1 {
            Err(Unreadable::ManyUnits)
        } else {
            Ok(())
        }
    }

    /// The command lines that the record may rest on. Raw: they may hold secrets.
    pub fn commands(&self) -> impl Iterator<Item = &[String]> {
        let runs = self.log.units.iter().flat_map(SavedRuns::kept);
        let invocations = runs.filter_map(|run| run.terraform.invocation.as_ref());
        invocations
            .flat_map(|it| [&it.argv[..], &it.arguments])
            .chain([&self.log.terragrunt.typed.command[..]])
    }

    pub fn finish(self) -> Result<Record, Unreadable> {
        let SavedLog { units, clocks, terragrunt, is_terraforms, .. } = self.log;
        match self.line_count {
            0 => Err(Unreadable::Empty),
            _ if !is_terraforms => Err(Unreadable::NoLog),
            _ => Ok(merge::record(units, &terragrunt, &clocks, self.parser.is_in_box())),
        }
    }

    #[inline(always)]
    fn is_in_plain_output(&self) -> bool {
        self.prefix.is_known_absent()
            && self.parser.is_between_messages()
            && self.parser.has_no_open_unit()
            && !self.log.units[self.log.current].latest.has_entries
    }

    fn fillers(&mut self, lines: &[u8], spare: &mut Vec<u8>) {
        for place in lines::complete(lines) {
            if !self.is_in_plain_output() {
                self.line(&SavedLine::cleaned(lines[place].trim_ascii_end(), spare));
            }
        }
    }

    #[inline(always)]
    fn progress(&mut self, mark: Option<TerragruntMark<'_>>, event: OutputEvent<'_>, job_stamp: &[u8]) {
        let unit = mark.and_then(|mark| mark.unit);
        if unit.is_none() {
            self.parser.pass_progress();
        }
        self.log.terragrunt.typed.under_terragrunt |= mark.is_some();
        self.log.output(unit, event, job_stamp, true);
    }

    #[inline(always)]
    fn line(&mut self, line: &SavedLine<'_>) {
        if let SavedLine::Text { text, job_stamp } = line {
            return self.text(&without_pasted_colours(text), job_stamp);
        }
        let log = &mut self.log;
        self.prefix.note_absent();
        log.current = 0;
        match *line {
            SavedLine::Entry(ref entry, ref event) => log.entry(entry, event),
            SavedLine::Heartbeat { stamp, text } => {
                let (heartbeat, now) = (Heartbeat(&text[HEARTBEAT_START.len()..]), log.time_of(stamp));
                if !log.units[0].latest.read_next_heartbeat(&heartbeat, now) {
                    let entry = LogLine { stamp, level: Level::Trace, source: b"", text };
                    log.entry(&entry, &CoreEvent::of(&entry));
                }
            }
            SavedLine::SdkStep { stamp } => {
                let now = log.time_of(stamp);
                log.is_terraforms = true;
                log.units[0].latest.read_sdk_step(now);
            }
            _ => {}
        }
    }

    fn text(&mut self, line: &[u8], job_stamp: &[u8]) {
        let Self { prefix, parser, log, json, .. } = self;
        let (before, content) = prefix.split(line);
        let (text, stamp) = match content {
            Content::Entry(entry) => return log.entry_behind(before, &entry),
            Content::Json(text) => {
                let head = JsonHead::of(text);
                if let Some(entry) = head.to_entry(json) {
                    return log.entry_behind(before, &entry);
                }
                (text, head.timestamp)
            }
            Content::Text(text) => {
                log.units[log.current].latest.terraform.read_more(text);
                (text, job_stamp.into())
            }
        };
        // An entry behind Terragrunt's prefix makes that the prefix of all lines, but it names their unit.
        let terragrunt_at = terragrunt::find_prefix(line, line.len() - text.len());
        let text = terragrunt_at.map_or(text, |start| &line[start..]);
        parser.read(text, |unit, event| {
            if !matches!(event, OutputEvent::Other) {
                let is_own = is_terraforms(&event, text);
                let is_marked = unit.is_some() || terragrunt::has_prefix(text);
                log.terragrunt.typed.under_terragrunt |= is_own && is_marked;
                if matches!(event, OutputEvent::About(..)) {
                    prefix.confirm();
                }
                log.output(unit, event, &stamp, is_own);
            }
        });
    }
}

/// Whether only Terraform or Terragrunt would have printed this line.
fn is_terraforms(event: &OutputEvent<'_>, line: &[u8]) -> bool {
    match event {
        OutputEvent::Error(summary) => {
            !line.starts_with(b"Error: ") || summary.contains("state lock") || summary.contains(" state: ")
        }
        OutputEvent::Awaits(Awaited::Prompt(question)) => {
            !line.ends_with(b"(y/n)") || question.contains("terragrunt")
        }
        OutputEvent::Awaits(Awaited::Download(what)) => what.contains("provider "),
        OutputEvent::Command(_) | OutputEvent::JobEnded(_) | OutputEvent::MovedOn | OutputEvent::Stopping => {
            false
        }
        OutputEvent::TerragruntError(summary) => {
            summary.contains("terragrunt") || summary.contains("terraform")
        }
        OutputEvent::Version { .. } => json_line::starts_entry(line),
        _ => true,
    }
}

impl SavedLog {
    fn entry_behind(&mut self, prefix: Option<&[u8]>, entry: &LogLine<'_>) {
        if let Some(prefix) = prefix {
            self.current = self.unit(terragrunt::unit_in(prefix));
        }
        self.is_relogged |= entry.stamp.len() == TIME_OF_DAY;
        // Terragrunt lets through scraps of the levels that it hides.
        let is_scrap = self.is_relogged && entry.stamp.is_empty();
        if !is_scrap || self.units[self.current].latest.terraform.is_legible {
            self.entry(entry, &CoreEvent::of(entry));
        }
    }

    #[inline(always)]
    fn time_of(&mut self, stamp: &[u8]) -> Moment {
        self.now = self.clocks.entries.moment(stamp).unwrap_or(self.now);
        self.now
    }

    fn entry(&mut self, entry: &LogLine<'_>, event: &CoreEvent<'_>) {
        let now = self.time_of(entry.stamp);
        self.is_terraforms = self.is_terraforms
            || !matches!(event, CoreEvent::Other | CoreEvent::Chatter | CoreEvent::Outside(_))
            || entry.source.starts_with(b"provider")
            || entry.source.contains_str("terraform-provider-")
            || ["backend/", "Meta.Backend", "statemgr.", "providercache."]
                .iter()
                .any(|it| entry.text.starts_with_str(it))
            || ["Transformer", "terraform-provider-"].iter().any(|it| entry.text.contains_str(it));
        self.units[self.current].read_entry(entry, event, now);
    }

    fn output(&mut self, unit: Option<&str>, event: OutputEvent<'_>, stamp: &[u8], is_own: bool) {
        self.is_terraforms |= is_own;
        let time = self.clocks.output.moment(stamp);
        match event {
            OutputEvent::Terragrunt(event) => self.terragrunt.queue.read(&event),
            OutputEvent::TerragruntError(summary) => self.terragrunt.note_error(unit, summary),
            OutputEvent::Command(words) if words[0] == "terragrunt" => {
                self.terragrunt.typed = TypedCommand { command: words, ..TypedCommand::default() };
            }
            // These reach every unit that is still at work.
            OutputEvent::JobEnded(JobEnd::Succeeded) => {}
            OutputEvent::JobEnded(_) | OutputEvent::Stopping if unit.is_none() => {
                self.units.iter_mut().for_each(|unit| unit.read_output(&event, time, is_own));
            }
            event => {
                if matches!(
                    event,
                    OutputEvent::Planned(_) | OutputEvent::Completed(_) | OutputEvent::Initialized
                ) {
                    self.terragrunt.note_success(unit);
                }
                let unit = self.unit(unit);
                self.units[unit].read_output(&event, time, is_own);
            }
        }
    }

    fn unit(&mut self, name: Option<&str>) -> usize {
        let Some(name) = name else { return 0 };
        if let Some(&index) = self.unit_indexes.get(name) {
            return index;
        }
        if self.units.len() <= MAX_UNITS + 1 {
            self.unit_indexes.insert(name.to_owned(), self.units.len());
            self.units.push(SavedRuns::new(Some(name.to_owned())));
        }
        self.units.len() - 1
    }
}
