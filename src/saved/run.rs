//! What a saved log shows of one Terraform, from its entries and from its output.

use std::collections::BTreeMap;
use std::time::Duration;

use bstr::ByteSlice;

use super::low_level::LowLevelEvidence;
use crate::diagnosis::at_interrupt::{self, AtInterrupt};
use crate::parse::core_event::{CoreEvent, Heartbeat, OutsideEvent};
use crate::parse::log_line::LogLine;
use crate::parse::output_event::{Awaited, JobEnd, OutputEvent, WorkEvent};
use crate::parse::timestamp::LogClock;
use crate::record::Version;
use crate::state::invocation::Invocation;
use crate::state::terraform::Terraform;
use crate::state::{MAX_VERTICES, Origin};
use crate::time::Moment;

/// A CI system may put a line of stdout after a later one of stderr, by up to this much.
const STREAM_SKEW: Duration = Duration::from_secs(1);

/// The two may be in different zones, and old entries do not name theirs.
pub struct Clocks {
    pub entries: LogClock,
    /// For the times of a CI system, and of `-json` output.
    pub output: LogClock,
}

/// Where a run's times come from, from the worst to the best.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub enum TimeSource {
    /// Only `[10s elapsed]`, which gives no time of day.
    #[default]
    Elapsed,
    Output,
    Entries,
}

/// What the latest entry shows, where the next line would otherwise be misread.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum LatestEntry {
    #[default]
    Other,
    Heartbeat,
    /// One of the first lines of the next run, before the one that gives its arguments.
    NextHeader,
}

#[derive(Debug, Default)]
pub struct SavedRun {
    pub terraform: Terraform,
    pub at_interrupt: Option<AtInterrupt>,
    /// The times of its first and its last line.
    pub span: Option<(Moment, Moment)>,
    pub time_source: TimeSource,
    pub interrupted_at: Option<Moment>,
    /// What its output had last turned to at the interrupt.
    pub awaited_at_interrupt: Option<(Awaited, Moment)>,
    /// How the CI job ended while this run was at work.
    pub job_end: Option<JobEnd>,
    /// The time of the latest `Still ...` line, up to the interrupt.
    pub still_at: Option<Moment>,
    /// The ids that work cut by the interrupt showed afterwards, by its address. Raw.
    pub late_ids: BTreeMap<String, String>,
    pub has_entries: bool,
    /// Its output names resources, so it says which have finished.
    pub has_work_output: bool,
    has_printed_change: bool,
    /// It has a line that only Terraform would have printed.
    pub has_own_output: bool,
    pub was_declined: bool,
    pub has_logged_plan_end: bool,
    /// The resource whose refresh is the last thing that was printed.
    pub refreshing: String,
    /// The step of building a graph that it logged last, if nothing shows that it got further.
    pub transform: Vec<u8>,
    pub low_level: LowLevelEvidence,
    latest_entry: LatestEntry,
}

impl SavedRun {
    pub fn new(unit: Option<String>) -> Self {
        Self { terraform: Terraform::new(Origin { unit, ..Origin::default() }), ..Self::default() }
    }

    pub fn vertices(&self) -> usize {
        self.terraform.graph.vertices.len()
    }

    pub fn overflowed(&self) -> bool {
        let printed = &self.terraform.printed;
        self.terraform.graph.overflowed || printed.unended.len().max(printed.ended_count()) >= MAX_VERTICES
    }

    /// Whether it has shown more than its command line.
    pub fn has_begun(&self) -> bool {
        let terraform = &self.terraform;
        self.has_own_output
            || terraform.has_failed
            || self.vertices() > 0
            || terraform.has_walked
            || (self.has_entries && terraform.invocation.is_some())
    }

    pub fn has_printed_result(&self) -> bool {
        let printed = &self.terraform.printed;
        printed.has_finished() || printed.is_initialized || self.was_declined
    }

    /// Whether its output, or its CI job's, shows that it has ended.
    pub fn is_over(&self) -> bool {
        self.has_printed_result() || self.job_end.is_some()
    }

    /// Whether a plan is the last thing that it printed.
    pub fn ends_with_plan(&self) -> bool {
        let printed = &self.terraform.printed;
        printed.planned.is_some()
            && printed.unended.is_empty()
            && printed.ended_count() == 0
            && matches!(printed.awaits, None | Some((Awaited::Unlock, _)))
            && !self.terraform.applies()
            && !self.terraform.has_changed
    }

    /// The moment of the interrupt, or of the job's end, if either cut the run.
    pub fn cut_at(&self) -> Option<Moment> {
        self.interrupted_at.or(self.job_end.and(self.span).map(|(_, last)| last))
    }

    /// A long hang is nearly all heartbeats, and the first of a row has had every other effect.
    /// Returns false for that first one, which has to be read as an entry.
    #[inline(always)]
    pub fn read_next_heartbeat(&mut self, heartbeat: &Heartbeat<'_>, now: Moment) -> bool {
        let (LatestEntry::Heartbeat, Some((_, last))) = (self.latest_entry, &mut self.span) else {
            return false;
        };
        *last = now.max(*last);
        self.terraform.graph.wait(heartbeat, now);
        true
    }

    #[inline]
    pub fn read_sdk_step(&mut self, now: Moment) {
        self.terraform.flush();
        self.note_entry(now);
    }

    #[inline(always)]
    fn note_entry(&mut self, now: Moment) {
        self.has_entries = true;
        if self.span.is_none() {
            (self.terraform.advanced, self.terraform.outside.began) = (now, now);
        }
        self.note_time(now, if now == Moment::default() { TimeSource::Elapsed } else { TimeSource::Entries });
    }

    pub fn read_entry(&mut self, entry: &LogLine<'_>, event: &CoreEvent<'_>, now: Moment) {
        // The next run's first lines say nothing of when this one ended.
        let is_header = match event {
            CoreEvent::Version { .. } => true,
            CoreEvent::Other => self.latest_entry == LatestEntry::NextHeader && is_header(entry.text),
            _ => false,
        };
        if is_header && self.has_begun() {
            self.latest_entry = LatestEntry::NextHeader;
            return;
        }
        let is_timed = now != Moment::default();
        self.latest_entry = match event {
            CoreEvent::Waiting(_) if is_timed && entry.is_trace_level() => LatestEntry::Heartbeat,
            _ => LatestEntry::Other,
        };
        self.note_entry(now);
        if !self.terraform.is_legible {
            self.low_level.read(entry, event, &mut self.terraform.printed, now);
        }
        self.follow_graph_building(entry, event);
        match event {
            CoreEvent::Interrupted => self.interrupted_at = self.interrupted_at.or(Some(now)),
            CoreEvent::Outside(OutsideEvent::PlanCompleted) => self.has_logged_plan_end = true,
            _ => {}
        }
        at_interrupt::read(&mut self.at_interrupt, &mut self.terraform, entry, event, now);
    }

    fn follow_graph_building(&mut self, entry: &LogLine<'_>, event: &CoreEvent<'_>) {
        match event {
            CoreEvent::Chatter => {
                if let Some(name) = entry.text.strip_prefix(b"Executing graph transform ") {
                    name.clone_into(&mut self.transform);
                }
            }
            CoreEvent::Other | CoreEvent::PlanListed | CoreEvent::Planned { .. } => {}
            _ => self.transform.clear(),
        }
    }

    fn note_time(&mut self, now: Moment, source: TimeSource) {
        if source > self.time_source {
            (self.time_source, self.span) = (source, None);
        }
        self.span = Some(self.span.map_or((now, now), |(first, last)| (first, last.max(now))));
    }

    /// Whether this line can only be a later Terraform's.
    pub fn is_followed_by(&self, event: &OutputEvent<'_>, time: Option<Moment>) -> bool {
        let printed = &self.terraform.printed;
        let is_data = |address: &str| {
            address.starts_with("data.") || address.contains(".data.") || address.contains("ephemeral.")
        };
        let has_succeeded = printed.completed.is_some() || printed.is_initialized || self.was_declined;
        let is_skewed = time.zip(self.span).is_some_and(|(time, (_, last))| time.since(last) < STREAM_SKEW);
        let has_ended = has_succeeded || self.job_end.is_some() || (!printed.errors.is_empty() && !is_skewed);
        match event {
            OutputEvent::Command(_) => self.has_begun(),
            // An error about state or its lock can follow a success.
            OutputEvent::Error(summary) => {
                let is_apart = printed.errors.is_empty() && !summary.contains(" state");
                self.job_end.is_some() || (has_succeeded && (is_apart || printed.is_initialized))
            }
            OutputEvent::About(_, WorkEvent::Still { .. }) => has_succeeded,
            OutputEvent::About(_, WorkEvent::Began { action, .. }) if action.is_change() => has_ended,
            OutputEvent::About(address, WorkEvent::Refreshing { .. } | WorkEvent::Began { .. })
                if is_data(address) =>
            {
                has_ended
            }
            OutputEvent::Planned(_) => has_ended || (!self.has_entries && self.has_printed_change),
            OutputEvent::About(_, WorkEvent::Refreshing { .. } | WorkEvent::Began { .. })
            | OutputEvent::Awaits(Awaited::Backend | Awaited::Download(_))
            | OutputEvent::AcquiringLock
            | OutputEvent::Version { .. } => {
                let is_past_reading =
                    printed.planned.is_some() || self.interrupted_at.is_some() || self.has_printed_change;
                has_ended || (!self.has_entries && is_past_reading)
            }
            OutputEvent::Completed(_) => has_succeeded,
            OutputEvent::Awaits(Awaited::Prompt(_)) => has_ended,
            _ => false,
        }
    }

    /// `time` is the line's own, if it has one. `is_own` says that only Terraform would have printed it.
    pub fn read_output(&mut self, event: &OutputEvent<'_>, time: Option<Moment>, is_own: bool) {
        let is_at_work = !self.is_over() && !self.ends_with_plan();
        if matches!(event, OutputEvent::JobEnded(_) | OutputEvent::Stopping)
            && !(is_at_work && self.span.is_some())
        {
            return;
        }
        let now = self.time_of(event, time);
        self.has_own_output |= is_own;
        if is_own && self.interrupted_at.is_none() {
            self.refreshing.clear();
        }
        match event {
            OutputEvent::About(address, work) => self.read_work(address, work, now),
            OutputEvent::Command(words) => {
                self.terraform.invocation = Some(Invocation::new(words.clone(), BTreeMap::new()));
            }
            OutputEvent::Version { tool, version } => {
                self.terraform.tool_version =
                    Some(Version { name: (*tool).into(), version: version.clone() });
            }
            OutputEvent::Declined => self.was_declined = true,
            OutputEvent::JobEnded(end) => self.job_end = Some(*end),
            OutputEvent::Interrupted | OutputEvent::Stopping => self.interrupt(now),
            OutputEvent::InterruptedTwice => {
                self.interrupt(now);
                self.terraform.was_killed = true;
            }
            // Terraform's own words for work that an interrupt stopped.
            OutputEvent::Error(summary) if summary == "execution halted" => {
                self.interrupt(now);
                self.terraform.printed.read(&OutputEvent::Stopping, now);
            }
            _ => {}
        }
        self.terraform.read_output(event, now);
    }

    fn read_work(&mut self, address: &str, work: &WorkEvent<'_>, now: Moment) {
        self.has_work_output = true;
        match work {
            WorkEvent::Refreshing { .. } => address.clone_into(&mut self.refreshing),
            WorkEvent::Began { action, .. } | WorkEvent::Still { action, .. } if action.is_change() => {
                self.has_printed_change = true;
                if !self.low_level.unknown_actions.is_empty() {
                    self.low_level.unknown_actions.remove(address);
                }
                // A CI step shows only its first command.
                if !self.has_entries && !matches!(self.terraform.subcommand(), "" | "apply" | "destroy") {
                    self.terraform.invocation = None;
                }
            }
            _ => {}
        }
        if let WorkEvent::Still { id: Some(id), .. } | WorkEvent::Completed { id: Some(id), .. } = work
            && self.at_interrupt.as_ref().is_some_and(|it| it.unended.contains_key(address))
        {
            self.late_ids.insert(address.to_owned(), id.to_string());
        }
        if let WorkEvent::Still { elapsed, .. } = work {
            if self.at_interrupt.is_none() {
                self.still_at = Some(now);
            }
            if let Some((first, _)) = &mut self.span {
                *first = Moment(now.0.saturating_sub(*elapsed)).min(*first);
            }
        }
    }

    /// Without a time of its own a line has that of the one before, unless `[10s elapsed]` shows more.
    fn time_of(&mut self, event: &OutputEvent<'_>, time: Option<Moment>) -> Moment {
        if let Some(time) = time.filter(|_| self.time_source != TimeSource::Entries) {
            self.note_time(time, TimeSource::Output);
            return time;
        }
        let mut now = self.span.unwrap_or_default().1;
        if let OutputEvent::About(address, WorkEvent::Still { elapsed, .. }) = event {
            let began = self.terraform.printed.unended.get(address.as_ref()).map(|change| change.began());
            now = now.max(Moment(began.unwrap_or_default().0 + *elapsed));
        }
        self.note_time(now, TimeSource::Elapsed);
        now
    }

    fn interrupt(&mut self, now: Moment) {
        if self.interrupted_at.is_none() {
            self.interrupted_at = Some(now);
            self.awaited_at_interrupt.clone_from(&self.terraform.printed.awaits);
        }
        at_interrupt::take(&mut self.at_interrupt, &mut self.terraform, now);
    }
}

/// The entries between a Terraform's version and its arguments.
fn is_header(text: &[u8]) -> bool {
    text.starts_with_str("using ") || text.starts_with_str("Go runtime version")
}
