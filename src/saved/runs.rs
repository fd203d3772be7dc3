//! Tells apart the runs that were appended to one log.

use crate::address;
use crate::diagnosis::at_interrupt::{self, AtInterrupt};
use crate::parse::core_event::CoreEvent;
use crate::parse::log_line::LogLine;
use crate::parse::output_event::{OutputEvent, WorkEvent};
use crate::parse::timestamp::LogClock;
use crate::record::{Blocker, Cause, Record};
use crate::state::Origin;
use crate::state::invocation::Purpose;
use crate::state::terraform::Terraform;
use crate::time::Moment;

/// Files are appended to, so one unit's log may hold several runs.
#[derive(Debug)]
pub struct SavedRuns {
    /// The latest run.
    pub terraform: Terraform,
    pub at_interrupt: Option<AtInterrupt>,
    pub span: Option<(Moment, Moment)>,
    pub interrupted_at: Option<Moment>,
    /// Its output names resources, so it says which have finished.
    pub has_output: bool,
    pub has_errored_state: bool,
    /// The latest earlier run that has anything to tell.
    earlier: Option<Record>,
    /// What earlier runs ended on. They may have gone on beside the latest one.
    left_in_flight: Vec<Blocker>,
    count: usize,
}

impl SavedRuns {
    pub fn new(unit: Option<String>) -> Self {
        Self {
            terraform: Terraform::new(Origin { unit, ..Origin::default() }),
            at_interrupt: None,
            span: None,
            interrupted_at: None,
            has_output: false,
            has_errored_state: false,
            earlier: None,
            left_in_flight: Vec::new(),
            count: 0,
        }
    }

    pub fn vertices(&self) -> usize {
        self.terraform.graph.vertices.len()
    }

    pub fn overflowed(&self) -> bool {
        self.terraform.graph.overflowed
    }

    pub fn read(&mut self, entry: &LogLine<'_>, event: &CoreEvent<'_>, clock: &LogClock, now: Moment) {
        match event {
            CoreEvent::Launched(_) => self.begin_run(clock),
            // The next run's first lines say nothing of when this one ended.
            CoreEvent::Version { .. } => {
                self.terraform.read(entry, event, self.span.map_or(now, |_| self.terraform.advanced));
                return;
            }
            CoreEvent::Interrupted => self.interrupted_at = self.interrupted_at.or(Some(now)),
            _ => {}
        }
        if self.span.is_none() {
            (self.terraform.advanced, self.terraform.outside.began) = (now, now);
        }
        // A cut may have cost the first line its time.
        let timed = self.span.filter(|(first, _)| *first != Moment::default());
        self.span = Some(timed.map_or((now, now), |(first, last)| (first, last.max(now))));
        self.has_errored_state |=
            entry.is_trace_level() && entry.text.ends_with(b"snapshot at errored.tfstate");
        at_interrupt::read(&mut self.at_interrupt, &mut self.terraform, entry, event, now);
    }

    pub fn read_output(&mut self, event: &OutputEvent, now: Moment) {
        self.has_output |=
            matches!(event, OutputEvent::About(_, WorkEvent::Began { .. } | WorkEvent::Completed { .. }));
        if matches!(event, OutputEvent::Completed(_)) {
            self.terraform.outside.conclude();
        }
        self.has_errored_state |= *event == OutputEvent::ErroredState;
        if *event == OutputEvent::Interrupted && self.span.is_some() {
            self.interrupted_at = self.interrupted_at.or(Some(now));
            at_interrupt::take(&mut self.at_interrupt, &mut self.terraform, now);
        }
        self.terraform.read_output(event, now);
    }

    fn begin_run(&mut self, clock: &LogClock) {
        if self.terraform.invocation.is_some() || self.vertices() > 0 {
            let record = self.conclude(clock);
            self.count += 1;
            self.left_in_flight
                .extend(record.blockers.iter().filter(|blocker| blocker.vertex.is_some()).cloned());
            self.left_in_flight.drain(..self.left_in_flight.len().saturating_sub(100));
            if self.has_news(&record) || self.earlier.is_none() {
                self.earlier = Some(record);
            }
        }
        // The version is logged just before the arguments.
        let version = self.terraform.tool_version.take();
        let fresh = Self::new(self.terraform.origin.unit.take());
        let Self { earlier, left_in_flight, count, .. } = std::mem::replace(self, fresh);
        (self.earlier, self.left_in_flight, self.count) = (earlier, left_in_flight, count);
        self.terraform.tool_version = version;
    }

    /// A `version` or an `output` after a run must not hide that run.
    fn has_news(&self, record: &Record) -> bool {
        self.terraform.has_walked
            || !record.blockers.is_empty()
            || self.terraform.purpose() == Some(Purpose::Operation)
    }

    pub fn finish(mut self, clock: &LogClock) -> Option<Record> {
        self.span?;
        let latest = self.conclude(clock);
        let is_latest = self.has_news(&latest) || self.earlier.is_none();
        let mut record = if is_latest { latest } else { self.earlier? };
        for blocker in record.blockers.iter_mut().filter(|blocker| blocker.cause == Cause::Unknown) {
            if let Some(known) = self.left_in_flight.iter().rfind(|known| known.vertex == blocker.vertex) {
                *blocker = Blocker { waiting: std::mem::take(&mut blocker.waiting), ..known.clone() };
            }
        }
        // The other instances that heartbeats name were queued behind those.
        let block = |blocker: &Blocker| blocker.vertex.as_deref().map(address::without_keys);
        let is_known =
            |blocker: &Blocker| self.left_in_flight.iter().any(|known| known.vertex == blocker.vertex);
        let running: Vec<_> = record.blockers.iter().filter(|blocker| is_known(blocker)).map(block).collect();
        record.blockers.retain(|blocker| {
            blocker.cause != Cause::Unknown || is_known(blocker) || !running.contains(&block(blocker))
        });
        if self.count > 0 {
            let which = if is_latest { "the last" } else { "the last that planned, applied or hung" };
            record.notes.push(format!("The log holds {} runs, and this is {which}.", self.count + 1));
        }
        let mut earlier = self.left_in_flight.iter().rev().filter_map(|blocker| blocker.vertex.as_deref());
        if let Some(vertex) = earlier.next().filter(|_| record.blockers.is_empty()) {
            record
                .notes
                .push(format!("An earlier run ended, or was joined by the next, with {vertex} in flight."));
        }
        Some(record)
    }
}
