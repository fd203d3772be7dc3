//! How far a live run is, how long it should still take, and how long its work has been silent.

use std::time::Duration;

use jiff::Timestamp;

use super::LiveRun;
use crate::diagnosis::blockers::InFlight;
use crate::history::estimate::{Estimate, estimate};
use crate::history::silences::{Silences, to_millis};
use crate::history::{self, History, rules};
use crate::record::{
    Changes, Outcome, Phase, Record, ResourceCounts, RunProgress, Silence, Span, Timings, UnitOutcome,
    WorkProgress,
};
use crate::state::terraform::Terraform;
use crate::state::timeline;
use crate::state::vertex::RunningVertex;
use crate::time::{Limit, Moment};
use crate::watchdog::{WorkClock, WorkKey};

/// Work that has neither been silent nor busy for this long, or for half its window, is not noted.
const WORTH_NOTING: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Experience {
    history: Option<History>,
    silences: Silences,
}

impl LiveRun {
    /// Earlier runs tell how long this one should take. They have no say in any interrupt.
    pub fn learn(&mut self, history: History) {
        self.experience.history = Some(history);
    }

    pub fn timeline(&self) -> Vec<Span> {
        let mut spans = Vec::new();
        for terraform in self.terraforms() {
            let (first, unit) = (spans.len(), terraform.origin.unit.as_deref());
            timeline::append(&mut spans, &terraform.graph, unit, Moment::default());
            if unit.is_none() {
                spans[first..]
                    .iter_mut()
                    .for_each(|span| span.directory.clone_from(&terraform.origin.directory));
            }
        }
        spans
    }

    pub(super) fn usual_time(&self, key: WorkKey) -> Option<Duration> {
        let (terraform, running) = self.running_vertex(key)?;
        Some(self.experience.history.as_ref()?.usual_of(terraform, running)?.time)
    }

    /// Called after each ruling of the watchdog.
    pub(super) fn note_silences(&mut self, now: Moment) {
        let silences: Vec<_> = self.clocks.iter().filter_map(|clock| self.silence(clock, now)).collect();
        silences.into_iter().for_each(|silence| self.experience.silences.note(silence));
    }

    /// Called when the record's `units` are up to date. `wall` is the time at `now`.
    pub(super) fn add_progress(&self, record: &mut Record, now: Moment, wall: Timestamp) {
        record.warn_only = self.settings.warn_only;
        let silences = self.experience.silences.for_record();
        record.timings = Some(Timings { silences, ..rules::timings_under(&self.settings) });
        record.clear_forecast();
        if record.outcome != Outcome::Running {
            return;
        }
        let is_stopping = self.interrupt.is_some();
        let estimate = if is_stopping { Estimate::default() } else { self.estimate(now) };
        let seconds = |time: Duration| time.as_secs_f64().round() as u64;
        let clocks = if is_stopping { &[][..] } else { &self.clocks };
        record.seconds_expected = estimate.run.map(seconds);
        record.progress = Some(RunProgress {
            resources: self.resource_counts(),
            seconds_planning: estimate.planning.map(seconds),
            estimate_is_partial: estimate.is_partial || self.has_unforeseen_units(record),
            work: clocks.iter().filter_map(|clock| self.work_progress(clock, now, wall)).collect(),
        });
    }

    fn estimate(&self, now: Moment) -> Estimate {
        // The vertices of several Terraforms in one trace cannot be told apart.
        let is_shared = self.traces.held().any(|trace| trace.holders > 1);
        match &self.experience.history {
            Some(history) if !is_shared => {
                estimate(history, self.traces.iter().map(|trace| (&trace.terraform, trace.is_held())), now)
            }
            _ => Estimate::default(),
        }
    }

    /// Only an earlier run of the same command tells how long the units that have not started will take.
    fn has_unforeseen_units(&self, record: &Record) -> bool {
        self.experience.history.as_ref().is_some_and(|history| history.course.is_none())
            && record.units.iter().any(|unit| unit.outcome == Some(UnitOutcome::NotStarted))
    }

    /// The changes once some Terraform applies, and until then the resources of the plans.
    fn resource_counts(&self) -> Option<ResourceCounts> {
        let applies = self.terraforms().any(|terraform| terraform.graph.phase == Some(Phase::Apply));
        let phase = if applies { Phase::Apply } else { Phase::Plan };
        let mut counts = ResourceCounts { phase, ..ResourceCounts::default() };
        for terraform in self.terraforms().filter(|terraform| terraform.graph.phase == Some(phase)) {
            if applies {
                add_changes(&mut counts, terraform);
            } else {
                history::plan_counts(&mut counts, terraform, self.experience.history.as_ref());
            }
        }
        (counts.total() > 0).then_some(counts)
    }

    fn work_progress(&self, clock: &WorkClock, now: Moment, wall: Timestamp) -> Option<WorkProgress> {
        let (vertex, unit, began) = match self.running_vertex(clock.key) {
            Some((terraform, running)) => {
                (Some(running.label().to_owned()), terraform.origin.unit.clone(), running.began)
            }
            None => {
                let work = self.outside_graph(clock.key, now)?;
                (work.blocker.vertex, work.blocker.unit, work.began)
            }
        };
        Some(WorkProgress {
            vertex,
            unit,
            began_at: wall.checked_sub(now.since(began)).ok(),
            usual_ms: self.usual_time(clock.key).map(|time| time.as_millis() as u64),
            seconds_left: clock.time_left.map(|left| left.as_secs()),
        })
    }

    fn silence(&self, clock: &WorkClock, now: Moment) -> Option<Silence> {
        let longest = clock.quiet.max(clock.busy_for);
        let shortest_window = clock.windows.window.min(clock.windows.busy_window);
        if longest < WORTH_NOTING && Limit::After(longest * 2) < shortest_window {
            return None;
        }
        let times = Silence {
            quiet_ms: clock.quiet.as_millis() as u64,
            window_ms: to_millis(clock.windows.window),
            busy_ms: clock.busy_for.as_millis() as u64,
            busy_window_ms: to_millis(clock.windows.busy_window),
            ..Silence::default()
        };
        if let Some((terraform, running)) = self.running_vertex(clock.key) {
            let vertex = Some(running.label().to_owned());
            return Some(Silence {
                vertex,
                unit: terraform.origin.unit.clone(),
                action: running.action,
                ..times
            });
        }
        // No setting gives a window to a state write.
        clock.windows.window.duration()?;
        let blocker = self.outside_graph(clock.key, now)?.blocker;
        Some(Silence { unit: blocker.unit, cause: Some(blocker.cause), ..times })
    }

    fn running_vertex(&self, key: WorkKey) -> Option<(&Terraform, &RunningVertex)> {
        let WorkKey::InTrace(trace, work) = key else { return None };
        let terraform = &self.traces[trace.0].terraform;
        Some((terraform, terraform.graph.running.values().find(|running| running.id == work)?))
    }

    /// Absent for a vertex, also one that has finished since the watchdog's ruling.
    fn outside_graph(&self, key: WorkKey, now: Moment) -> Option<InFlight> {
        match key {
            WorkKey::InTrace(trace, work) if self.traces[trace.0].terraform.outside.id() != work => None,
            _ => Some(self.in_flight(key, now)),
        }
    }
}

/// A replacement counts as waiting between its delete and its create.
fn add_changes(counts: &mut ResourceCounts, terraform: &Terraform) {
    let Some(Changes { planned: Some(planned), done, failed, .. }) = terraform.tally.count(false) else {
        return;
    };
    let left = planned - done - failed;
    let running =
        left.min(terraform.graph.running.values().filter(|running| running.is_change()).count() as u32);
    counts.done += done;
    counts.failed += failed;
    counts.running += running;
    counts.waiting += left - running;
}
