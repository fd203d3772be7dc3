//! The runs in a saved log, and what can be said of them with no process to look at.

use std::time::Duration;

use super::commands::{Commands, Launch};
use super::diagnosis::{self, Calendar, Diagnosis};
use super::event::Event;
use super::frozen::Fate;
use super::head::Head;
use super::invocation::Purpose;
use super::output::{Remark, Said};
use super::sighting::Sighting;
use super::stage::Doing;
use super::stamps::Stamps;
use super::trace::{Change, Trace};
use super::{Moment, Origin, timeline};
use crate::address;
use crate::record::{
    Blocker, Cause, ErroredState, FORMAT, Interrupt, Outcome, Phase, Reason, Record, redact,
};

/// Work that showed life this shortly before the log's end was busy: healthy polls are minutes apart.
const LATELY: Duration = Duration::from_mins(3);

/// Files are appended to, so one unit's log may hold several runs.
#[derive(Debug)]
pub struct SavedRuns {
    /// The latest run.
    pub trace: Trace,
    span: Option<(Moment, Moment)>,
    interrupted_at: Option<Moment>,
    /// Its output names resources, so it says which have finished.
    has_output: bool,
    has_errored_state: bool,
    /// The latest earlier run that has anything to tell.
    earlier: Option<Record>,
    /// What earlier runs ended on. They may have gone on beside the latest one.
    left_in_flight: Vec<Blocker>,
    count: usize,
}

impl SavedRuns {
    pub fn new(unit: Option<String>) -> Self {
        Self {
            trace: Trace::new(Origin { directory: None, unit }),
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
        self.trace.graph.vertices.len()
    }

    pub fn overflowed(&self) -> bool {
        self.trace.graph.overflowed
    }

    pub fn read(&mut self, head: &Head<'_>, event: &Event<'_>, stamps: &Stamps, now: Moment) {
        match event {
            Event::Launched(_) => self.begin_run(stamps),
            // The next run's first lines say nothing of when this one ended.
            Event::Version { .. } => {
                return self.trace.read(head, event, self.span.map_or(now, |_| self.trace.advanced));
            }
            Event::Interrupted => self.interrupted_at = self.interrupted_at.or(Some(now)),
            _ => {}
        }
        if self.span.is_none() {
            (self.trace.advanced, self.trace.stage.began) = (now, now);
        }
        // A cut may have cost the first line its time.
        let timed = self.span.filter(|(first, _)| *first != Moment::default());
        self.span = Some(timed.map_or((now, now), |(first, last)| (first, last.max(now))));
        self.has_errored_state |= head.is_trace_level && head.text.ends_with(b"snapshot at errored.tfstate");
        self.trace.read(head, event, now);
    }

    pub fn hear(&mut self, said: &Said, now: Moment) {
        self.has_output |= matches!(said, Said::About(_, Remark::Began { .. } | Remark::Ended));
        self.trace.stage.concluded |= *said == Said::Completed;
        self.has_errored_state |= *said == Said::ErroredState;
        if *said == Said::Interrupted && self.span.is_some() {
            self.interrupted_at = self.interrupted_at.or(Some(now));
            self.trace.freeze(now);
        }
        self.trace.hear(said, now);
    }

    /// One record for all units: what any of them is stuck on, with the rest from the first.
    pub fn merge(units: Vec<Self>, stamps: &Stamps) -> Record {
        let mut records: Vec<_> = units.into_iter().filter_map(|unit| unit.finish(stamps)).collect();
        let started_at = records.iter().filter_map(|record| record.started_at).min();
        records.sort_by_key(|record| (record.blockers.is_empty(), record.outcome == Outcome::Succeeded));
        let mut whole = records.first().map_or_else(Record::default, |first| Record {
            command: first.command.clone(),
            directory: first.directory.clone(),
            outcome: first.outcome,
            ..Record::default()
        });
        for mut record in records {
            let offset = record
                .started_at
                .zip(started_at)
                .map_or(0, |(own, first)| own.duration_since(first).as_millis() as u64);
            let base = whole.timeline.len();
            for span in &mut record.timeline {
                span.start_ms += offset;
                (span.end_ms, span.after) =
                    (span.end_ms.map(|end| end + offset), span.after.map(|index| index + base));
            }
            whole.timeline.append(&mut record.timeline);
            whole.blockers.append(&mut record.blockers);
            whole.unconfirmed.append(&mut record.unconfirmed);
            whole.interrupts.append(&mut record.interrupts);
            whole.errored_state.append(&mut record.errored_state);
            diagnosis::add_new(&mut whole.versions, record.versions);
            diagnosis::add_new(&mut whole.notes, record.notes);
            whole.remote_run = whole.remote_run.or(record.remote_run);
            whole.ended_at = whole.ended_at.max(record.ended_at);
            whole.diagnosed_at = whole.diagnosed_at.max(record.diagnosed_at);
        }
        Record { format: FORMAT, started_at, ..whole }
    }

    fn begin_run(&mut self, stamps: &Stamps) {
        if self.trace.invocation.is_some() || self.vertices() > 0 {
            let record = self.conclude(stamps);
            self.count += 1;
            self.left_in_flight
                .extend(record.blockers.iter().filter(|blocker| blocker.vertex.is_some()).cloned());
            self.left_in_flight.drain(..self.left_in_flight.len().saturating_sub(100));
            if self.has_news(&record) || self.earlier.is_none() {
                self.earlier = Some(record);
            }
        }
        // The version is logged just before the arguments.
        let version = self.trace.tool_version.take();
        let fresh = Self::new(self.trace.origin.unit.take());
        let Self { earlier, left_in_flight, count, .. } = std::mem::replace(self, fresh);
        (self.earlier, self.left_in_flight, self.count) = (earlier, left_in_flight, count);
        self.trace.tool_version = version;
    }

    /// A `version` or an `output` after a run must not hide that run.
    fn has_news(&self, record: &Record) -> bool {
        self.trace.has_walked
            || !record.blockers.is_empty()
            || self.trace.purpose() == Some(Purpose::Operation)
    }

    fn finish(mut self, stamps: &Stamps) -> Option<Record> {
        self.span?;
        let latest = self.conclude(stamps);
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

    fn conclude(&mut self, stamps: &Stamps) -> Record {
        let (first, last) = self.span.unwrap_or_default();
        self.trace.flush();
        self.trace.settle(last);
        let (trace, at) = (&self.trace, self.interrupted_at.unwrap_or(last));
        let calendar = Calendar { first, now: last, wall: stamps.wall(last) };
        let invocation = trace.invocation.clone().unwrap_or_default();
        let mut record = Record {
            command: redact::command(&invocation.argv),
            started_at: calendar.at(first),
            ended_at: calendar.wall,
            diagnosed_at: calendar.at(at),
            ..Record::default()
        };
        let sightings = self.sightings(&mut record.notes, at);
        let commands = Commands::new(&Launch::default(), Some(trace), None);
        let diagnosis =
            Diagnosis { calendar, at, was_cut: self.interrupted_at.is_some(), patience: &|_| LATELY };
        diagnosis.write(&mut record, sightings, Some(trace), &commands);
        diagnosis::add_facts(&mut record, trace);
        timeline::append(&mut record.timeline, &trace.graph, trace.origin.unit.as_deref(), first);
        if self.has_errored_state {
            let command = commands.line(&["state", "push", "errored.tfstate"]);
            record.errored_state.push(ErroredState { file: "errored.tfstate".into(), command });
        }
        let interrupt = self.interrupted_at.and_then(|moment| calendar.at(moment));
        record.interrupts.extend(interrupt.map(|at| Interrupt { pid: None, at, reason: Reason::External }));
        record.outcome = self.outcome(&mut record, last);
        record
    }

    fn outcome(&self, record: &mut Record, last: Moment) -> Outcome {
        let trace = &self.trace;
        let has_ended = trace.stage.concluded || trace.stage.doing == Doing::Write || trace.graph.has_ended;
        if self.interrupted_at.is_some() {
            Outcome::Stopped
        } else if !record.blockers.is_empty() {
            if trace.graph.has_open_work()
                && trace.graph.last_heartbeat.is_none()
                && last.since(trace.advanced).as_secs() < 5
            {
                record.notes.push(
                    "The log ends right after its last progress, so it may only have been cut short.".into(),
                );
            }
            Outcome::Stalled
        } else if trace.has_failed || self.has_errored_state {
            Outcome::Failed
        } else if has_ended || trace.purpose().is_some_and(|purpose| purpose != Purpose::Operation) {
            Outcome::Succeeded
        } else {
            record.notes.push("The log does not show the run's end, or anything in flight. It may be cut short, or the run may have failed with an error that only its output has.".into());
            Outcome::Lost
        }
    }

    /// What was in flight at the interrupt, or else at the end of the log.
    fn sightings(&self, notes: &mut Vec<String>, at: Moment) -> Vec<Sighting> {
        let trace = &self.trace;
        let mut sightings =
            trace.frozen.as_ref().map_or_else(|| trace.sight(at), |frozen| frozen.sightings.clone());
        sightings.retain(|sighting| {
            sighting.blocker.vertex.is_some() || self.stage_is_blocked(&sighting.blocker, notes)
        });
        if !trace.is_legible {
            notes.push("This log has no TRACE lines. TF_LOG=TRACE with TF_LOG_PATH would add which vertices ran, and what waited on them.".into());
            sightings.extend(self.unended_changes(at));
        }
        let mut calls = if trace.stage.concluded && trace.frozen.is_none() {
            Vec::new()
        } else {
            trace.calls.unowned_at(at)
        };
        if let Some(frozen) = &trace.frozen {
            calls.clone_from(&frozen.unowned);
        }
        // An excerpt or a DEBUG log shows a vertex and a call, and nothing that ties them.
        let mut vague = sightings.iter_mut().filter(|sighting| sighting.blocker.cause == Cause::Unknown);
        if let (Some(only), None, [call]) = (vague.next(), vague.next(), &calls[..]) {
            only.take_on(call.clone());
        } else if trace.graph.running.is_empty()
            && trace.frozen.as_ref().is_none_or(|_| !trace.is_legible)
            && (trace.graph.phase.is_none() || !trace.is_legible)
        {
            let phase = trace.graph.phase.unwrap_or_default();
            sightings.extend(calls.into_iter().map(|call| {
                let mut sighting = self.unplaced(None, phase, trace.advanced);
                sighting.take_on(call);
                sighting
            }));
        }
        if sightings.is_empty()
            && !trace.is_legible
            && trace.graph.phase.is_some()
            && !trace.stage.concluded
            && trace.stage.doing == Doing::Core
            && !trace.unended.is_empty()
        {
            let latest = trace.unended.iter().max_by_key(|(vertex, change)| (change.began, *vertex));
            notes.extend(latest.map(|(vertex, _)| {
                format!(
                    "The last change to begin was {vertex}; at this level nothing shows whether it ended."
                )
            }));
        }
        sightings
    }

    /// Below TRACE nothing logs the end of a change, but output in the same file does.
    fn unended_changes(&self, at: Moment) -> Vec<Sighting> {
        let trace = &self.trace;
        let changes = trace.frozen.as_ref().map_or(&trace.unended, |frozen| &frozen.unended);
        let is_known =
            (self.has_output || changes.len() == 1) && (trace.frozen.is_some() || !trace.stage.concluded);
        let is_known =
            is_known && (self.has_output || trace.frozen.is_some() || !trace.calls.unowned_at(at).is_empty());
        let mut changes: Vec<_> = changes.iter().filter(|_| is_known).collect();
        changes.sort_by_key(|(vertex, change)| (change.began, *vertex));
        let sight = |(vertex, &Change { action, began, cause }): (&String, &Change)| {
            let mut sighting = self.unplaced(Some(vertex.clone()), Phase::Apply, began);
            let what = if cause == Cause::Unknown { "change" } else { "provisioner" };
            (sighting.blocker.cause, sighting.blocker.detail) =
                (cause, format!("its {what} began, and did not end"));
            (sighting.blocker.action, sighting.fate) = (Some(action), Some(Fate::Unknown));
            sighting
        };
        changes.into_iter().map(sight).collect()
    }

    fn unplaced(&self, vertex: Option<String>, phase: Phase, began: Moment) -> Sighting {
        let blocker = Blocker { vertex, phase, unit: self.trace.origin.unit.clone(), ..Blocker::default() };
        Sighting { blocker, began, advanced: began, ..Sighting::default() }
    }

    /// A finished run's log also ends on its backend, since few backends log an answer.
    fn stage_is_blocked(&self, blocker: &Blocker, notes: &mut Vec<String>) -> bool {
        let (trace, stage) = (&self.trace, &self.trace.stage);
        let has_failed = trace.has_failed && trace.frozen.is_none();
        match blocker.cause {
            Cause::Unknown | Cause::CoreBusy => false,
            Cause::StateLock => !has_failed || trace.lock.is_some(),
            Cause::ProviderSilent => trace.is_legible && !trace.graph.has_ended,
            Cause::StateBackend if trace.frozen.is_none() => match stage.doing {
                Doing::Write => stage.logs_locks && !self.has_errored_state,
                Doing::Backend if trace.purpose() == Some(Purpose::Operation) => {
                    !has_failed && !trace.has_walked
                }
                Doing::Backend if stage.awaits_answer => true,
                Doing::Backend if stage.url.is_some() && trace.tool() != "tofu" => {
                    notes.push(format!("The log ends {}. Terraform logs no answer from it, so if the command hung, it hung there.", blocker.detail));
                    false
                }
                _ => stage.awaits_answer,
            },
            _ => !has_failed,
        }
    }
}
