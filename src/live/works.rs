//! Lists a live run's work for the watchdog, each piece with its windows and its signs of life.

use std::time::Duration;

use super::trace::LiveTrace;
use super::{LiveRun, Look};
use crate::activity::prompts::Question;
use crate::declared::{DeclaredLimits, Patience};
use crate::diagnosis::blockers::InFlight;
use crate::process::TraceId;
use crate::settings::{Settings, Windows};
use crate::state::invocation::Invocation;
use crate::state::outside_graph::Stage;
use crate::state::terraform::Terraform;
use crate::state::vertex::RunningVertex;
use crate::time::{Limit, Moment};
use crate::watchdog::{self, Urgency, Work, WorkKey};

/// Work that has not advanced for this long, or for a third of its patience, is looked at closely.
const SLOW: Duration = Duration::from_secs(2);

impl LiveRun {
    pub fn wanted_look(&self, now: Moment) -> Look {
        if self.prompt.terminal_seems_read() {
            Look::Terminals
        } else if self
            .works(now)
            .iter()
            .any(|work| work.key != WorkKey::BesideTerraform && is_slow(work, now))
        {
            Look::Descriptors
        } else {
            Look::Counters
        }
    }

    /// For the supervisor, which looks up the limits that they ask about.
    pub fn declared_limits(&mut self) -> impl Iterator<Item = (TraceId, &mut DeclaredLimits)> {
        self.traces.active.iter_mut().map(|trace| (trace.id, &mut trace.declared))
    }

    pub(super) fn apply_declared_limits(&mut self, now: Moment) {
        for trace in &mut self.traces.active {
            let settings = trace.settings.as_deref().unwrap_or(&self.settings);
            trace.least_windows.clear();
            for running in trace.terraform.graph.running.values() {
                let vertex = Some(running.label());
                let windows = settings.windows(vertex, running.is_change());
                let first_notice = watchdog::first_notice(self.settings.warn_after, windows.window);
                let patience = Patience { windows, rule: settings.rule_for(vertex), first_notice };
                let least =
                    trace.declared.least_window(running, trace.terraform.life_of(running), patience, now);
                trace.least_windows.extend(least.map(|window| (running.id, window)));
            }
        }
    }

    pub(super) fn works(&self, now: Moment) -> Vec<Work> {
        let mut works = Vec::new();
        for trace in self.traces.held() {
            works.extend(trace.terraform.graph.running.values().map(|it| self.vertex_work(trace, it)));
            if trace.terraform.stage_is_work() {
                works.push(self.stage_work(trace, now));
            }
        }
        // A Terraform in a container may have healthy work beside a provisioner that repeats itself.
        let doubt =
            if self.unseen_work(now).next().is_some() { None } else { self.scripts.output.doubts.current() };
        for script in &self.scripts.running {
            let work =
                self.work(WorkKey::Script(script.hook), self.settings.windows(None, true), script.began);
            works.push(Work { alive_at: script.alive_at, doubt, ..work });
        }
        if let Some(beside) = self.scripts.beside.as_ref().filter(|beside| beside.alive_at.is_some()) {
            let mut windows = self.settings.windows(None, true);
            // With no lasting job there is nothing to wait for, so it must not lengthen the run's window.
            if beside.jobs.is_empty() {
                windows.window = works.iter().map(|work| work.windows.window).max().unwrap_or(windows.window);
            }
            let work = self.work(WorkKey::BesideTerraform, windows, beside.began);
            works.push(Work { alive_at: beside.alive_at, doubt, ..work });
        }
        works
    }

    /// Finds the work whose notice is to come early. It looks at causes, so it is done once a sample.
    pub(super) fn find_urgent_work(&mut self, now: Moment) {
        self.urgencies.clear();
        for work in self.works(now) {
            if !is_slow(&work, now) {
                continue;
            }
            let seen = self.in_flight(work.key, now);
            let urgency = match (seen.is_expected, seen.is_certain) {
                (true, true) => Urgency::Announced,
                (true, false) => Urgency::Explained,
                (false, true) => Urgency::Certain,
                (false, false) => continue,
            };
            self.urgencies.insert(work.key, urgency);
        }
    }

    pub(super) fn in_flight(&self, key: WorkKey, now: Moment) -> InFlight {
        match key {
            WorkKey::InTrace(id, work) => self.traces[id.0].terraform.describe_work(work, now),
            WorkKey::Script(hook) => {
                let script = self.scripts.running.iter().find(|script| script.hook == hook);
                script.map(|script| self.scripts.in_flight(script)).unwrap_or_default()
            }
            WorkKey::BesideTerraform => InFlight::default(),
        }
    }

    /// Work that has neither advanced nor shown life since it began.
    fn work(&self, key: WorkKey, windows: Windows, began: Moment) -> Work {
        Work {
            key,
            windows,
            patience: watchdog::first_notice(self.settings.warn_after, windows.window),
            urgency: self.urgencies.get(&key).copied().unwrap_or_default(),
            began,
            advanced: began,
            alive_at: None,
            doubt: None,
        }
    }

    fn settings_of<'a>(&'a self, trace: &'a LiveTrace) -> &'a Settings {
        trace.settings.as_deref().unwrap_or(&self.settings)
    }

    fn vertex_work(&self, trace: &LiveTrace, running: &RunningVertex) -> Work {
        let windows = self.settings_of(trace).windows(Some(running.label()), running.is_change());
        let mut work = self.work(WorkKey::InTrace(trace.id, running.id), windows, running.began);
        work.advanced = running.stepped;
        work.alive_at = trace.terraform.life_of(running);
        work.doubt = running.command.doubts.current();
        // Its notices keep the pace of its ordinary window.
        if let Some(&least) = trace.least_windows.get(&running.id) {
            work.windows.window = windows.window.max(least);
        }
        if running.command.runs_terraform || trace.declared.is_pending(running.id) {
            work.urgency = Urgency::Silent;
        }
        work
    }

    fn stage_work(&self, trace: &LiveTrace, now: Moment) -> Work {
        let (terraform, outside) = (&trace.terraform, &trace.terraform.outside);
        let windows = stage_windows(self.settings_of(trace), terraform);
        let began = if outside.stage == Stage::Core { terraform.advanced } else { outside.began };
        // Without its output, a remote run's question cannot be told from its answer.
        let is_asking =
            matches!(outside.stage, Stage::Prompt(_)) && self.prompt.question() == Some(Question::Terraforms);
        Work {
            advanced: terraform.advanced,
            alive_at: if outside.is_remote() && !is_asking { Some(now) } else { terraform.life_of_stage() },
            ..self.work(WorkKey::InTrace(trace.id, outside.id()), windows, began)
        }
    }
}

fn is_slow(work: &Work, now: Moment) -> bool {
    now.since(work.advanced) >= SLOW.min(work.patience / 3)
}

fn stage_windows(settings: &Settings, terraform: &Terraform) -> Windows {
    let invocation = terraform.invocation.as_ref();
    let applies = terraform.outside.is_remote() && invocation.is_none_or(|it| it.subcommand() != "plan");
    let mut windows = settings.windows(None, applies || terraform.outside.migrates());
    match (&terraform.outside.stage, invocation.and_then(Invocation::lock_timeout)) {
        (Stage::Write, _) => windows.window = Limit::Never,
        (Stage::Lock, Some(timeout)) if !settings.window_chosen => {
            let with_grace = settings.grace.duration().map(|grace| timeout.saturating_add(grace));
            windows.window = windows.window.max(with_grace.map_or(Limit::Never, Limit::After));
        }
        _ => {}
    }
    windows
}
