//! Writes what a trace shows into a record: blockers with their times and next steps, and cut changes.

pub mod advice;
pub mod at_interrupt;
pub mod blockers;
mod scripts;
pub mod stacks;
pub mod verdict;
mod waiting;

use std::time::Duration;

use jiff::Timestamp;

use crate::address::Kind;
use crate::masking;
use crate::record::{Cause, Record, Unconfirmed};
use crate::state::terraform::Terraform;
use crate::time::Moment;
use advice::Case;
use advice::commands::Commands;
use blockers::InFlight;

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
    /// When the work in flight was seen.
    pub at: Moment,
    /// It was seen at an interrupt, which cuts the changes in it.
    pub was_cut: bool,
    /// How lately work must have shown life to count as busy.
    pub patience: &'a dyn Fn(&InFlight) -> Duration,
}

impl Diagnosis<'_> {
    pub fn write(
        &self,
        record: &mut Record,
        in_flight: Vec<InFlight>,
        terraform: Option<&Terraform>,
        commands: &Commands,
    ) {
        for mut work in in_flight {
            let is_busy = work.alive_at.is_some_and(|alive| self.at.since(alive) < (self.patience)(&work));
            let is_busy = is_busy && !work.blocker.cause.is_failing_call();
            let since =
                if is_busy { work.began } else { work.advanced.max(work.alive_at.unwrap_or_default()) };
            if work.blocker.cause == Cause::StateLock {
                work.blocker.lock = terraform.and_then(|terraform| terraform.printed.lock.clone());
            }
            let id = shown_id(&work);
            if let (Some(vertex), Some(action)) = (&work.blocker.vertex, work.blocker.action)
                && work.fate.is_some()
                && self.was_cut
            {
                record.unconfirmed.push(Unconfirmed {
                    vertex: vertex.clone(),
                    action,
                    id: id.map(str::to_owned),
                    unit: work.blocker.unit.clone(),
                    next_steps: advice::for_cut_change(&work, vertex, id, commands),
                });
            }
            let case = Case { work: &work, id, terraform, commands, at: self.calendar.at(self.at) };
            work.blocker.next_steps = case.next_steps();
            work.blocker.busy = is_busy;
            work.blocker.since = self.calendar.at(since);
            record.blockers.push(work.blocker);
        }
    }
}

/// The remote id of some work, unless it may be a secret: a few resource types use their value as their id.
fn shown_id(work: &InFlight) -> Option<&str> {
    let Kind::Resource(name) = Kind::of(work.blocker.vertex.as_deref()?) else { return None };
    let secret_types =
        ["random_", "password", "secret", "token", "credential", "webhook", "api_key", "access_key"];
    let id = work.remote_id.as_deref()?;
    let may_be_secret = secret_types.iter().any(|part| name.contains(part)) || masking::id(id).is_none();
    (!may_be_secret && !id.is_empty() && !id.starts_with('-')).then_some(id)
}

/// Adds the facts of a trace that hold whether or not anything is stuck.
pub fn add_facts(record: &mut Record, terraform: &Terraform) {
    add_new(&mut record.versions, terraform.tool_version.iter().chain(&terraform.versions).cloned());
    record.remote_run = terraform.remote_run.clone().or(record.remote_run.take());
}

pub fn add_new<T: PartialEq>(known: &mut Vec<T>, more: impl IntoIterator<Item = T>) {
    for item in more {
        if !known.contains(&item) {
            known.push(item);
        }
    }
}
