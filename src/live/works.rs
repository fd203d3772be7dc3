//! Lists a live run's work for the watchdog, each piece with its windows and its signs of life.

use super::LiveRun;
use super::trace::LiveTrace;
use crate::diagnosis::blockers::InFlight;
use crate::settings::{Settings, Windows};
use crate::state::invocation::Invocation;
use crate::state::outside_graph::Stage;
use crate::state::terraform::Terraform;
use crate::state::vertex::RunningVertex;
use crate::time::{Limit, Moment};
use crate::watchdog::{self, SHORT_WAIT, Urgency, Work, WorkKey};

impl LiveRun {
    pub(super) fn works(&self, now: Moment) -> Vec<Work> {
        let mut works = Vec::new();
        for trace in self.traces.held() {
            works.extend(trace.terraform.graph.running.values().map(|it| self.vertex_work(trace, it)));
            if trace.terraform.stage_is_work() {
                works.push(self.stage_work(trace, now));
            }
        }
        for script in &self.scripts.running {
            let work =
                self.work(WorkKey::Script(script.hook), self.settings.windows(None, true), script.began);
            works.push(Work { alive_at: script.alive_at, ..work });
        }
        works
    }

    /// Finds the work whose notice is to come early. It looks at causes, so it is done once a sample.
    pub(super) fn find_urgent_work(&mut self, now: Moment) {
        self.urgencies.clear();
        for work in self.works(now) {
            if now.since(work.advanced) < work.patience.min(SHORT_WAIT) / 2 {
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
        if running.command.runs_terraform {
            work.urgency = Urgency::Silent;
        }
        work
    }

    fn stage_work(&self, trace: &LiveTrace, now: Moment) -> Work {
        let (terraform, outside) = (&trace.terraform, &trace.terraform.outside);
        let windows = stage_windows(self.settings_of(trace), terraform);
        let began = if outside.stage == Stage::Core { terraform.advanced } else { outside.began };
        // Without its output, a remote run's question cannot be told from its answer.
        let is_asking = matches!(outside.stage, Stage::Prompt(_)) && self.output.asks();
        Work {
            advanced: terraform.advanced,
            alive_at: if outside.is_remote() && !is_asking { Some(now) } else { terraform.life_of_stage() },
            ..self.work(WorkKey::InTrace(trace.id, outside.id()), windows, began)
        }
    }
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
