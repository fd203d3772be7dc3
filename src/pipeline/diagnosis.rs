//! Writes what a trace shows into a record: blockers with their times and next steps, and cut changes.

use std::time::Duration;

use jiff::Timestamp;

use super::commands::Commands;
use super::sighting::Sighting;
use super::trace::Trace;
use super::{Moment, steps};
use crate::record::{Cause, Record, Unconfirmed};

/// Gives moments their time of day.
#[derive(Clone, Copy, Debug)]
pub struct Calendar {
    /// Nothing is known to be earlier.
    pub first: Moment,
    pub now: Moment,
    /// Absent for a log without times.
    pub wall: Option<Timestamp>,
}

impl Calendar {
    pub fn at(&self, moment: Moment) -> Option<Timestamp> {
        self.wall?.checked_sub(self.now.since(moment.max(self.first))).ok()
    }
}

/// One look at a run.
pub struct Diagnosis<'a> {
    pub calendar: Calendar,
    /// When the sightings were made.
    pub at: Moment,
    /// They were made at an interrupt, which cuts the changes among them.
    pub was_cut: bool,
    /// How lately work must have shown life to count as busy.
    pub patience: &'a dyn Fn(&Sighting) -> Duration,
}

impl Diagnosis<'_> {
    pub fn write(
        &self,
        record: &mut Record,
        sightings: Vec<Sighting>,
        trace: Option<&Trace>,
        commands: &Commands,
    ) {
        for mut sighting in sightings {
            let is_busy =
                sighting.alive_at.is_some_and(|alive| self.at.since(alive) < (self.patience)(&sighting));
            let is_busy = is_busy && !is_trouble(sighting.blocker.cause);
            let since = if is_busy {
                sighting.began
            } else {
                sighting.advanced.max(sighting.alive_at.unwrap_or_default())
            };
            if sighting.blocker.cause == Cause::StateLock {
                sighting.blocker.lock = trace.and_then(|trace| trace.lock.clone());
            }
            if let (Some(vertex), Some(action), Some(_)) =
                (&sighting.blocker.vertex, sighting.blocker.action, sighting.fate)
                && self.was_cut
            {
                let (unit, next_steps) =
                    (sighting.blocker.unit.clone(), steps::for_cut_change(&sighting, vertex, commands));
                record.unconfirmed.push(Unconfirmed { vertex: vertex.clone(), action, unit, next_steps });
            }
            let next_steps = steps::for_blocker(&sighting, commands, self.calendar.at(self.at));
            let blocker = &mut sighting.blocker;
            (blocker.busy, blocker.since, blocker.next_steps) =
                (is_busy, self.calendar.at(since), next_steps);
            record.blockers.push(sighting.blocker);
        }
    }
}

pub fn is_trouble(cause: Cause) -> bool {
    matches!(cause, Cause::ApiThrottled | Cause::ApiFailing | Cause::Credentials)
}

/// Adds the facts of a trace that hold whether or not anything is stuck.
pub fn add_facts(record: &mut Record, trace: &Trace) {
    add_new(&mut record.versions, trace.tool_version.iter().chain(&trace.versions).cloned());
    record.remote_run = trace.remote_run.clone().or(record.remote_run.take());
}

pub fn add_new<T: PartialEq>(known: &mut Vec<T>, more: impl IntoIterator<Item = T>) {
    for item in more {
        if !known.contains(&item) {
            known.push(item);
        }
    }
}
