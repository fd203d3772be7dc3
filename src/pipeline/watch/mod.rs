//! The pipeline of one live run: traces, output and process samples in, verdicts out.

mod record;
mod verdict;

use std::time::Duration;

use super::commands::Launch;
use super::hearing::Hearing;
use super::invocation::Invocation;
use super::notice::Wording;
use super::scripts::Scripts;
use super::sighting::Sighting;
use super::stage::Doing;
use super::tail::Tail;
use super::trace::Trace;
use super::vitals::Vitals;
use super::watchdog::Watchdog;
use super::{Exposure, Moment, Origin, Sample, Stream, TraceId};
use crate::record::{Blocker, Cause};
use crate::settings::Settings;

pub use verdict::Verdict;

pub struct Watch {
    settings: Settings,
    launch: Launch,
    wording: Wording,
    tails: Vec<Tail>,
    hearing: Hearing,
    scripts: Scripts,
    vitals: Vitals,
    watchdog: Watchdog,
    /// The latest sample had a Terraform that writes none of our traces.
    has_stranger: bool,
    blind_since: Option<Moment>,
    /// What it has said that it cannot see.
    told: Vec<String>,
    /// Since when a person has been asked something, and when that is next worth a notice.
    asking: Option<(Moment, Duration)>,
    has_begun_changes: bool,
    time_left: Option<Duration>,
    /// The moment of the interrupt, and what ran outside Terraform then.
    interrupt: Option<(Moment, Vec<Sighting>)>,
}

impl Watch {
    /// `command` is the supervised command line, raw. Notices name `run_id` in their `extend` hint.
    pub fn new(settings: Settings, command: &[String], run_id: &str) -> Self {
        Self {
            wording: Wording { run_id: run_id.to_owned(), warn_only: settings.warn_only },
            settings,
            launch: Launch { command: command.to_vec(), under_terragrunt: false },
            tails: Vec::new(),
            hearing: Hearing::new(),
            scripts: Scripts::new(),
            vitals: Vitals::default(),
            watchdog: Watchdog::default(),
            has_stranger: false,
            blind_since: None,
            told: Vec::new(),
            asking: None,
            has_begun_changes: false,
            time_left: None,
            interrupt: None,
        }
    }

    pub fn add_trace(&mut self, origin: Origin) -> TraceId {
        self.tails.push(Tail::new(origin));
        TraceId(self.tails.len() - 1)
    }

    /// The next bytes of a trace, split anywhere.
    pub fn read_trace(&mut self, trace: TraceId, bytes: &[u8], now: Moment) {
        let tail = &mut self.tails[trace.0];
        tail.read(bytes, now);
        self.has_begun_changes |= tail.trace.has_changed;
        if tail.is_held() {
            self.scripts.terraform_started();
        }
    }

    /// The next bytes of the command's output, split anywhere. Bulk output may have gaps.
    pub fn read_output(&mut self, stream: Stream, bytes: &[u8], now: Moment) {
        self.hearing.read(stream, bytes, &mut self.tails, &mut self.scripts.last_output, now);
        if !bytes.is_empty() && !self.tails.iter().any(Tail::is_held) {
            self.scripts.printed(now);
        }
    }

    /// Called about once a second, after the traces have been read to their end.
    pub fn observe(&mut self, sample: Sample, now: Moment) {
        self.settle(now);
        self.vitals.measure(&sample, now);
        for (index, tail) in self.tails.iter_mut().enumerate() {
            let holders: Vec<_> =
                sample.terraforms.iter().filter(|it| it.trace == Some(TraceId(index))).collect();
            tail.observe(&holders, &self.vitals, now);
        }
        self.has_stranger = sample.terraforms.iter().any(|it| it.trace.is_none());
        self.scripts.observe(&sample, &self.vitals, !sample.terraforms.is_empty(), now);
        self.launch.under_terragrunt |= self.scripts.saw_terragrunt;
    }

    /// Fixes the blockers and the cut changes as they are now. Later bytes only add facts.
    pub fn interrupted(&mut self, now: Moment) {
        if self.interrupt.is_none() {
            self.settle(now);
            self.tails.iter_mut().filter(|tail| tail.is_held()).for_each(|tail| tail.trace.freeze(now));
            self.interrupt = Some((now, self.sight_outside()));
        }
    }

    /// How many interrupts this trace shows Terraform to have received.
    pub fn interrupts_in_trace(&self, trace: TraceId) -> usize {
        self.tails[trace.0].trace.interrupts
    }

    /// Whether some Terraform has printed that it received an interrupt.
    pub fn interrupt_in_output(&self) -> bool {
        self.hearing.interrupted
    }

    pub fn writes_state(&self, trace: TraceId) -> bool {
        self.tails[trace.0].trace.stage.doing == Doing::Write
    }

    pub fn exposure(&self, trace: TraceId) -> Exposure {
        let tail = &self.tails[trace.0];
        Exposure::of(&tail.trace, tail.holders > 1)
    }

    /// Whether an apply has begun to change things.
    pub fn has_begun_changes(&self) -> bool {
        let applies = |trace: &Trace| {
            matches!(trace.invocation.as_ref().map(Invocation::subcommand), Some("apply" | "destroy"))
        };
        self.has_begun_changes || self.traces().any(|trace| trace.stage.remote && applies(trace))
    }

    pub fn has_walked_graph(&self) -> bool {
        self.traces().any(|trace| trace.has_walked || trace.remote_run.is_some())
    }

    fn traces(&self) -> impl DoubleEndedIterator<Item = &Trace> {
        self.tails.iter().map(|tail| &tail.trace)
    }

    fn settle(&mut self, now: Moment) {
        self.tails.iter_mut().filter(|tail| tail.is_live).for_each(|tail| tail.trace.settle(now));
        self.hearing.settle(&mut self.tails, now);
        self.tails.iter_mut().for_each(Tail::flush);
    }

    /// What runs outside every Terraform, and a question that no Terraform has logged.
    fn sight_outside(&self) -> Vec<Sighting> {
        let is_logged = self.traces().any(|trace| matches!(trace.stage.doing, Doing::Prompt(_)));
        if let Some((since, _)) = self.asking.filter(|_| !is_logged) {
            let detail = "something is reading the terminal".to_owned();
            let blocker = Blocker { cause: Cause::Prompt, detail, ..Blocker::default() };
            return vec![Sighting { blocker, began: since, advanced: since, ..Sighting::default() }];
        }
        self.scripts.running.iter().map(|script| self.scripts.sight(script)).collect()
    }
}
