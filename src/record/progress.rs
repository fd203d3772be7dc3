//! The parts of a record that say how far a run is, and how long its work took.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Action, Cause, Phase, Record};
use crate::text::between;

/// The time for which a resource or provider really ran, in milliseconds from `started_at`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub vertex: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    /// Terraform's working directory, if that is neither a unit nor the run's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub directory: Option<String>,
    pub phase: Phase,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub action: Option<Action>,
    pub start_ms: u64,
    /// Absent if it never finished.
    pub end_ms: Option<u64>,
    /// It ended with an error.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
    /// The index of the span whose end let this one start: its step on the critical path.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<usize>,
}

impl Span {
    /// Absent if it never finished.
    pub fn length(&self) -> Option<Duration> {
        Some(Duration::from_millis(self.end_ms?.saturating_sub(self.start_ms)))
    }
}

/// How far a live run is, at `diagnosed_at`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunProgress {
    /// Absent until a plan or an apply has begun.
    pub resources: Option<ResourceCounts>,
    /// The seconds that the plans under way should still take, for an apply whose changes are not known yet.
    pub seconds_planning: Option<u64>,
    /// Some of the work that is left has no history, and counts as taking no time.
    pub estimate_is_partial: bool,
    pub work: Vec<WorkProgress>,
}

/// The resource instances of a plan, or the changes of an apply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ResourceCounts {
    pub phase: Phase,
    pub done: u32,
    pub failed: u32,
    pub running: u32,
    pub waiting: u32,
}

impl ResourceCounts {
    pub fn total(&self) -> u32 {
        [self.done, self.failed, self.running, self.waiting].into_iter().fold(0, u32::saturating_add)
    }
}

/// The times of one piece of work in flight. The blocker with the same vertex and unit says the rest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkProgress {
    pub vertex: Option<String>,
    pub unit: Option<String>,
    pub began_at: Option<Timestamp>,
    /// How long it took in earlier runs.
    pub usual_ms: Option<u64>,
    /// Until its own window runs out, if it shows no life.
    pub seconds_left: Option<u64>,
}

/// What `tfwatch history` needs of a run, small enough to read for every run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Timings {
    /// The run's settings. Here and in a silence, an absent window is `never`.
    pub window_ms: Option<u64>,
    pub change_window_ms: Option<u64>,
    /// The `busy_window` that applies to a change.
    pub busy_window_ms: Option<u64>,
    /// Those that came nearest to their windows, nearest first.
    pub silences: Vec<Silence>,
    /// The longest spans of the timeline, longest first.
    pub slowest: Vec<Span>,
}

/// The longest time for which one piece of work showed no life. It stands for all instances of its block.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Silence {
    pub vertex: Option<String>,
    pub unit: Option<String>,
    pub action: Option<Action>,
    /// What it waited on, for work that has no vertex.
    pub cause: Option<Cause>,
    pub quiet_ms: u64,
    pub window_ms: Option<u64>,
    /// From its start to its last sign of life.
    pub busy_ms: u64,
    pub busy_window_ms: Option<u64>,
}

impl Record {
    /// The parts of the forecast whose change makes the supervisor save a live record again.
    pub fn forecast(&self) -> impl PartialEq + use<> {
        let has_new_work = |progress: &RunProgress| progress.work.iter().any(|work| self.is_new(work));
        (
            self.seconds_expected,
            self.progress.as_ref().map(|it| (it.resources, it.seconds_planning, has_new_work(it))),
        )
    }

    /// Whether work had run for less than a second at `diagnosed_at`. Such work has often ended since.
    pub fn is_new(&self, work: &WorkProgress) -> bool {
        work.began_at.zip(self.diagnosed_at).is_some_and(|(began, at)| between(began, at).as_secs() == 0)
    }

    /// Takes away what holds only while the run is going and can be seen.
    pub fn clear_forecast(&mut self) {
        self.seconds_expected = None;
        self.progress = None;
    }
}
