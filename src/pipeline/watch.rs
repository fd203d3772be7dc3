//! The pipeline of one live run: traces, output and process samples in, verdicts out.

use std::time::Duration;

use jiff::Timestamp;

use super::commands::{Commands, Launch};
use super::diagnosis::{self, Calendar, Diagnosis};
use super::hearing::Hearing;
use super::invocation::Invocation;
use super::notice::{MAX_NOTICES, Wording};
use super::scripts::Scripts;
use super::sighting::Sighting;
use super::stage::Doing;
use super::tail::Tail;
use super::trace::Trace;
use super::vitals::Vitals;
use super::watchdog::{self, Key, LONG_WAIT, Watchdog, Work};
use super::{Attention, Exposure, MAX_LINE, MAX_VERTICES, Moment, Origin, Sample, Stream, TraceId, timeline};
use crate::record::{Action, Blocker, Cause, Outcome, Record, Span};
use crate::settings::{Limit, Settings, Windows};

/// A Terraform that is just starting has logged nothing either, so blindness is told after this long.
const BLIND_NOTICE: Duration = Duration::from_secs(10);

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

#[derive(Debug, Default, PartialEq)]
pub struct Verdict {
    /// Lines now due on stderr, without the `tfwatch: ` prefix.
    pub notices: Vec<String>,
    /// Set once for each stall: the line that says what is stuck, and for how long.
    pub stalled: Option<String>,
    /// Until the stall, if nothing moves. `None` while paused, blind or unlimited.
    pub time_left: Option<Duration>,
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

    /// Called several times a second until the interrupt, so it is cheap.
    pub fn tick(&mut self, attention: Attention, now: Moment) -> Verdict {
        let mut verdict = Verdict::default();
        let is_blind = self.check_sight(&mut verdict.notices, now);
        verdict.notices.extend(self.check_prompt(attention, now));
        if is_blind {
            self.watchdog.restart(now);
        }
        if is_blind || attention != Attention::NotNeeded {
            self.watchdog.pause(now);
        } else {
            self.rule(&mut verdict, now);
        }
        self.time_left = verdict.time_left.filter(|_| !self.settings.warn_only);
        verdict
    }

    /// Puts off any stall by this much.
    pub fn extend(&mut self, by: Limit, now: Moment) {
        self.watchdog.extend(by, now);
        self.time_left = self.time_left.zip(watchdog::length(by)).map(|(left, by)| left.saturating_add(by));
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

    /// The `state push` line for an `errored.tfstate` in this directory.
    pub fn state_push_command(&self, directory: &str) -> String {
        let own = self.traces().rfind(|trace| trace.origin.directory.as_deref() == Some(directory));
        let commands = Commands::new(
            &self.launch,
            own.or(self.traces().rfind(|trace| trace.tool_version.is_some())),
            None,
        );
        match commands.is_terragrunt() {
            true => commands.state_push(directory),
            false => commands.within(Some(directory), None).state_push(directory),
        }
    }

    /// Fills in all that the pipeline knows, except the timeline. `wall` is the time at `now`.
    /// `record.notes` is only added to.
    pub fn diagnose(&self, record: &mut Record, now: Moment, wall: Timestamp) {
        let calendar = Calendar { first: Moment::default(), now, wall: Some(wall) };
        let at = self.interrupt.as_ref().map_or(now, |(at, _)| *at);
        let patience = |sighting: &Sighting| {
            let is_change = sighting.blocker.action.is_some_and(|action| action != Action::Read);
            let windows = self.settings.windows(sighting.blocker.vertex.as_deref(), is_change);
            watchdog::first_notice(self.settings.warn_after, windows.window)
        };
        let diagnosis = Diagnosis { calendar, at, was_cut: self.interrupt.is_some(), patience: &patience };
        let has_ended = matches!(record.outcome, Outcome::Succeeded | Outcome::Failed);
        let here = record.directory.clone();
        (record.blockers, record.unconfirmed) = Default::default();
        for Tail { trace, .. } in self.tails.iter().filter(|tail| tail.trace.tool_version.is_some()) {
            diagnosis::add_facts(record, trace);
        }
        for tail in &self.tails {
            let sightings = match &tail.trace.frozen {
                Some(frozen) => frozen.sightings.clone(),
                None if self.interrupt.is_none() && !has_ended && tail.is_held() => tail.trace.sight(now),
                None => continue,
            };
            let commands = Commands::new(&self.launch, Some(&tail.trace), here.as_deref());
            diagnosis.write(record, sightings, Some(&tail.trace), &commands);
        }
        let outside = match &self.interrupt {
            Some((_, outside)) => outside.clone(),
            None if has_ended => Vec::new(),
            None => self.sight_outside(),
        };
        diagnosis.write(record, outside, None, &Commands::new(&self.launch, None, here.as_deref()));
        record.diagnosed_at = calendar.at(at);
        let is_live = self.interrupt.is_none() && !has_ended;
        record.seconds_left = self.time_left.filter(|_| is_live).map(|left| left.as_secs());
    }

    pub fn timeline(&self) -> Vec<Span> {
        let mut spans = Vec::new();
        for trace in self.traces() {
            timeline::append(&mut spans, &trace.graph, trace.origin.unit.as_deref(), Moment::default());
        }
        spans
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

    /// Says once what cannot be seen, and returns whether that rules out a judgement.
    fn check_sight(&mut self, notices: &mut Vec<String>, now: Moment) -> bool {
        let held = || self.tails.iter().filter(|tail| tail.holders > 0);
        let why = if held().any(|tail| tail.trace.graph.overflowed) {
            Some(format!("its graph has more than {MAX_VERTICES} vertices"))
        } else if self.has_stranger {
            Some("it does not log to tfwatch's TF_LOG_PATH".to_owned())
        } else {
            held().any(|tail| !tail.trace.is_legible).then(|| "its log has no TRACE lines".to_owned())
        };
        self.blind_since = why.as_ref().map(|_| self.blind_since.unwrap_or(now));
        let patience =
            watchdog::first_notice(self.settings.warn_after, self.settings.window).min(BLIND_NOTICE);
        let blind =
            why.as_ref().filter(|_| self.blind_since.is_some_and(|since| now.since(since) >= patience));
        let blind = blind.map(|why| {
            format!("cannot see what Terraform is doing, since {why}; it will not be interrupted for a stall")
        });
        let cut = held().any(|tail| tail.lines.overflowed());
        let cut =
            cut.then(|| format!("cannot see past the first {} MiB of a line in the trace", MAX_LINE >> 20));
        for notice in blind.into_iter().chain(cut) {
            if !self.told.contains(&notice) {
                self.told.push(notice.clone());
                notices.push(notice);
            }
        }
        why.is_some()
    }

    fn check_prompt(&mut self, attention: Attention, now: Moment) -> Option<String> {
        if !matches!(attention, Attention::Prompt | Attention::DetachedPrompt) {
            self.asking = None;
            return None;
        }
        let (since, due) = self.asking.get_or_insert((now, LONG_WAIT));
        let waited = now.since(*since);
        (attention == Attention::DetachedPrompt && waited >= *due).then(|| {
            *due = waited.saturating_mul(2);
            self.wording.detached_prompt(waited)
        })
    }

    fn rule(&mut self, verdict: &mut Verdict, now: Moment) {
        if let Some(advanced) = self.traces().map(|trace| trace.advanced).max() {
            self.watchdog.restart(advanced);
        }
        let works = self.works(now);
        let ruling = self.watchdog.tick(&works, self.settings.warn_after, now);
        for &(key, standing) in ruling.notices.iter().take(MAX_NOTICES) {
            verdict.notices.push(self.wording.notice(&self.sight(key, now), standing, &ruling));
        }
        if let Some(more @ 1..) = ruling.notices.len().checked_sub(MAX_NOTICES) {
            verdict.notices.push(self.wording.more(more));
        }
        verdict.stalled = ruling
            .stalled
            .map(|(key, standing)| self.wording.stalled(&self.sight(key, now), standing, works.len() - 1));
        verdict.time_left = ruling.time_left;
    }

    fn sight(&self, key: Key, now: Moment) -> Sighting {
        match key {
            Key::InTrace(trace, work) => self.tails[trace.0].trace.sight_work(work, now),
            Key::Script(hook) => {
                let script = self.scripts.running.iter().find(|script| script.hook == hook);
                script.map(|script| self.scripts.sight(script)).unwrap_or_default()
            }
        }
    }

    fn works(&self, now: Moment) -> Vec<Work> {
        let mut works = Vec::new();
        for (index, Tail { trace, .. }) in self.tails.iter().enumerate().filter(|(_, tail)| tail.is_held()) {
            works.extend(trace.graph.running.values().map(|running| Work {
                key: Key::InTrace(TraceId(index), running.id),
                windows: self.settings.windows(Some(running.label()), running.is_change()),
                began: running.began,
                advanced: running.stepped,
                alive_at: trace.life_of(running),
                delegates: running.command.delegates,
            }));
            if trace.stage_is_work() {
                // Without its output, a remote run's question cannot be told from its answer.
                let is_remote = trace.stage.remote
                    && !(matches!(trace.stage.doing, Doing::Prompt(_)) && self.hearing.asks());
                works.push(Work {
                    key: Key::InTrace(TraceId(index), trace.stage.id()),
                    windows: self.stage_windows(trace),
                    began: if trace.stage.doing == Doing::Core { trace.advanced } else { trace.stage.began },
                    advanced: trace.advanced,
                    alive_at: if is_remote { Some(now) } else { trace.life_of_stage() },
                    delegates: false,
                });
            }
        }
        works.extend(self.scripts.running.iter().map(|script| Work {
            key: Key::Script(script.hook),
            windows: self.settings.windows(None, true),
            began: script.began,
            advanced: script.began,
            alive_at: script.alive_at,
            delegates: false,
        }));
        works
    }

    fn stage_windows(&self, trace: &Trace) -> Windows {
        let invocation = trace.invocation.as_ref();
        let applies = trace.stage.remote && invocation.is_none_or(|it| it.subcommand() != "plan");
        let windows = self.settings.windows(None, applies || trace.stage.migrates);
        let window = match (&trace.stage.doing, invocation.and_then(Invocation::lock_timeout)) {
            (Doing::Write, _) => Limit::Never,
            (Doing::Lock, Some(timeout)) if !self.settings.window_chosen => {
                let grace = watchdog::length(self.settings.grace);
                windows
                    .window
                    .max(grace.map_or(Limit::Never, |grace| Limit::After(timeout.saturating_add(grace))))
            }
            _ => windows.window,
        };
        Windows { window, ..windows }
    }
}
