//! Tells apart the runs that follow each other in one log, and picks the one to explain.

use super::run::{Clocks, SavedRun};
use crate::diagnosis::advice::commands::TypedCommand;
use crate::diagnosis::blockers::InFlight;
use crate::parse::core_event::CoreEvent;
use crate::parse::log_line::LogLine;
use crate::parse::output_event::OutputEvent;
use crate::record::{Cause, Record, Version};
use crate::state::invocation::Purpose;
use crate::time::Moment;
use crate::{address, masking};

const MAX_LEFT_IN_FLIGHT: usize = 100;

/// Files are appended to, and a CI job runs several commands, so one unit's log may hold several runs.
#[derive(Debug)]
pub struct SavedRuns {
    pub latest: SavedRun,
    /// The last of the earlier runs that matter most.
    earlier: Option<(Importance, SavedRun)>,
    /// What earlier runs ended on. They may have gone on beside the latest one.
    left_in_flight: Vec<InFlight>,
    /// The first error of the latest earlier run that had one, with that run's number. Raw.
    earlier_error: Option<(usize, String)>,
    /// How many runs came before the latest.
    count: usize,
    /// The number of the run in `earlier`.
    earlier_number: usize,
    /// Each run logs its version just before its arguments.
    next_version: Option<Version>,
}

/// How much a run matters. A `version` or an `output` after an apply must not hide that apply.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Importance {
    /// Nothing but a command line.
    Empty,
    Minor,
    /// It planned, applied, failed or hung.
    Major,
}

impl SavedRuns {
    pub fn new(unit: Option<String>) -> Self {
        Self {
            latest: SavedRun::new(unit),
            earlier: None,
            left_in_flight: Vec::new(),
            earlier_error: None,
            count: 0,
            earlier_number: 0,
            next_version: None,
        }
    }

    pub fn kept(&self) -> impl Iterator<Item = &SavedRun> {
        self.earlier.iter().map(|(_, run)| run).chain([&self.latest])
    }

    #[inline]
    pub fn read_entry(&mut self, entry: &LogLine<'_>, event: &CoreEvent<'_>, now: Moment) {
        match event {
            CoreEvent::Version { tool, version } => {
                let version = String::from_utf8_lossy(version).into();
                self.next_version = Some(Version { name: (*tool).into(), version });
            }
            CoreEvent::Launched(_) => {
                self.begin_run();
                self.latest.terraform.tool_version = self.next_version.take();
            }
            _ => {}
        }
        self.latest.read_entry(entry, event, now);
    }

    pub fn read_output(&mut self, event: &OutputEvent<'_>, time: Option<Moment>, is_own: bool) {
        if self.latest.is_followed_by(event, time) {
            self.begin_run();
        }
        self.latest.read_output(event, time, is_own);
    }

    fn begin_run(&mut self) {
        let fresh = SavedRun::new(self.latest.terraform.origin.unit.clone());
        let mut run = std::mem::replace(&mut self.latest, fresh);
        if !run.has_begun() {
            return;
        }
        let in_flight = run.settle();
        let weight = weight(&run, &in_flight);
        self.count += 1;
        self.left_in_flight.extend(in_flight.into_iter().filter(|work| work.blocker.vertex.is_some()));
        self.left_in_flight.drain(..self.left_in_flight.len().saturating_sub(MAX_LEFT_IN_FLIGHT));
        if let Some(error) = run.first_error().filter(|_| weight == Importance::Major) {
            self.earlier_error = Some((self.count, error.to_owned()));
        }
        if self.earlier.as_ref().is_none_or(|(known, _)| weight >= *known) {
            (self.earlier, self.earlier_number) = (Some((weight, run)), self.count);
        }
    }

    /// The run that matters, and its record.
    pub fn finish(mut self, typed: &TypedCommand, clocks: &Clocks) -> Option<(SavedRun, Record)> {
        let in_flight = self.latest.settle();
        let latest_weight = weight(&self.latest, &in_flight);
        let total = self.count + usize::from(latest_weight > Importance::Empty);
        let has_earlier_major = self.earlier.as_ref().is_some_and(|(weight, _)| *weight == Importance::Major);
        let mut notes = Vec::new();
        let (mut run, number) = match self.earlier.take() {
            Some((weight, run)) if weight > latest_weight => {
                let later_error = self.latest.first_error().map(masking::line);
                notes.extend(later_error.map(|error| format!("Later in the log there is an error: {error}")));
                (run, self.earlier_number)
            }
            _ => (std::mem::take(&mut self.latest), total),
        };
        run.span?;
        let mut in_flight = run.in_flight(&mut notes);
        if number == total {
            self.place_with_earlier_runs(&mut in_flight);
        }
        // That `init` came first goes without saying.
        if number < total || has_earlier_major {
            let which =
                if number == total { "the last" } else { "the last that planned, applied, failed or hung" };
            notes.push(format!("The log holds {total} runs, and this is {which}."));
        }
        let earlier = self.left_in_flight.last().and_then(|work| work.blocker.vertex.as_deref());
        if let Some(vertex) = earlier.filter(|_| in_flight.is_empty()) {
            notes.push(format!("An earlier run ended, or was joined by the next, with {vertex} in flight."));
        }
        if let Some((_, error)) = self.earlier_error.filter(|(failed, _)| *failed < number) {
            notes.push(format!("An earlier run failed: {}", masking::line(&error)));
        }
        let record = run.conclude(in_flight, notes, typed, clocks);
        record.unconfirmed.iter().for_each(|change| run.terraform.printed.note_cut(&change.vertex));
        Some((run, record))
    }

    /// Heartbeats that the latest run does not explain may be those of an earlier run that hangs on.
    fn place_with_earlier_runs(&self, in_flight: &mut Vec<InFlight>) {
        let earlier = |work: &InFlight| {
            self.left_in_flight.iter().rfind(|known| known.blocker.vertex == work.blocker.vertex)
        };
        let is_only_awaited =
            |work: &InFlight| work.blocker.cause == Cause::Unknown && work.blocker.action.is_none();
        // The other instances that heartbeats name were queued behind those.
        let block = |work: &InFlight| work.blocker.vertex.as_deref().map(address::without_keys);
        let running: Vec<_> = in_flight.iter().filter(|work| earlier(work).is_some()).map(block).collect();
        in_flight.retain(|work| {
            !is_only_awaited(work) || earlier(work).is_some() || !running.contains(&block(work))
        });
        for work in in_flight.iter_mut().filter(|work| is_only_awaited(work)) {
            if let Some(known) = earlier(work) {
                let waiting = std::mem::take(&mut work.blocker.waiting);
                *work = known.clone();
                work.blocker.waiting = waiting;
            }
        }
    }
}

fn weight(run: &SavedRun, in_flight: &[InFlight]) -> Importance {
    let terraform = &run.terraform;
    let has_operated = terraform.has_walked || run.has_work_output || terraform.printed.planned.is_some();
    let has_failed = terraform.has_failed && (run.has_own_output || terraform.invocation.is_some());
    match terraform.purpose() {
        _ if !in_flight.is_empty() => Importance::Major,
        _ if !run.has_begun() && !run.has_entries && run.job_end.is_none() => Importance::Empty,
        Some(Purpose::Operation) => Importance::Major,
        Some(Purpose::Inspect) if !has_failed || run.terraform.subcommand() != "validate" => {
            Importance::Minor
        }
        _ if has_operated || has_failed || terraform.printed.completed.is_some() => Importance::Major,
        _ => Importance::Minor,
    }
}
