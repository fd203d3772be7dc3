//! Lists a live run's work for the watchdog, and puts its ruling in words.

use std::time::Duration;

use super::trace::LiveTrace;
use super::{Attention, LiveRun};
use crate::diagnosis::blockers::InFlight;
use crate::parse::MAX_LINE;
use crate::process::TraceId;
use crate::settings::Windows;
use crate::state::MAX_VERTICES;
use crate::state::invocation::Invocation;
use crate::state::outside_graph::Stage;
use crate::state::terraform::Terraform;
use crate::time::{Limit, Moment};
use crate::watchdog;
use crate::watchdog::notice::MAX_NOTICES;
use crate::watchdog::{LONG_WAIT, Work, WorkKey};

/// A Terraform that is just starting has logged nothing either, so blindness is told after this long.
const BLIND_NOTICE: Duration = Duration::from_secs(10);

#[derive(Debug, Default, PartialEq)]
pub struct Verdict {
    /// Lines now due on stderr, without the `tfwatch: ` prefix.
    pub notices: Vec<String>,
    /// Set once for each stall: the line that says what is stuck, and for how long.
    pub stalled: Option<String>,
    /// Until the stall, if nothing moves. `None` while paused, blind or unlimited.
    pub time_left: Option<Duration>,
}

impl LiveRun {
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
        self.time_left = self.time_left.zip(by.duration()).map(|(left, by)| left.saturating_add(by));
    }

    /// Says once what cannot be seen, and returns whether that rules out a judgement.
    fn check_sight(&mut self, notices: &mut Vec<String>, now: Moment) -> bool {
        let held = || self.traces.iter().filter(|trace| trace.holders > 0);
        let why = if held().any(|trace| trace.terraform.graph.overflowed) {
            Some(format!("its graph has more than {MAX_VERTICES} vertices"))
        } else if self.has_unlogged_terraform {
            Some("it does not log to tfwatch's TF_LOG_PATH".to_owned())
        } else {
            held().any(|trace| !trace.terraform.is_legible).then(|| "its log has no TRACE lines".to_owned())
        };
        self.blind_since = why.as_ref().map(|_| self.blind_since.unwrap_or(now));
        let patience =
            watchdog::first_notice(self.settings.warn_after, self.settings.window).min(BLIND_NOTICE);
        let blind =
            why.as_ref().filter(|_| self.blind_since.is_some_and(|since| now.since(since) >= patience));
        let blind = blind.map(|why| {
            format!("cannot see what Terraform is doing, since {why}; it will not be interrupted for a stall")
        });
        let cut = held().any(|trace| trace.lines.overflowed());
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
        if let Some(advanced) = self.terraforms().map(|terraform| terraform.advanced).max() {
            self.watchdog.restart(advanced);
        }
        let works = self.works(now);
        let ruling = self.watchdog.tick(&works, self.settings.warn_after, now);
        for &(key, standing) in ruling.notices.iter().take(MAX_NOTICES) {
            verdict.notices.push(self.wording.notice(&self.in_flight(key, now), standing, &ruling));
        }
        if let Some(more @ 1..) = ruling.notices.len().checked_sub(MAX_NOTICES) {
            verdict.notices.push(self.wording.more(more));
        }
        verdict.stalled = ruling.stalled.map(|(key, standing)| {
            self.wording.stalled(&self.in_flight(key, now), standing, works.len() - 1)
        });
        verdict.time_left = ruling.time_left;
    }

    fn in_flight(&self, key: WorkKey, now: Moment) -> InFlight {
        match key {
            WorkKey::InTrace(id, work) => self.traces[id.0].terraform.describe_work(work, now),
            WorkKey::Script(hook) => {
                let script = self.scripts.running.iter().find(|script| script.hook == hook);
                script.map(|script| self.scripts.in_flight(script)).unwrap_or_default()
            }
        }
    }

    fn works(&self, now: Moment) -> Vec<Work> {
        let mut works = Vec::new();
        for (index, LiveTrace { terraform, .. }) in
            self.traces.iter().enumerate().filter(|(_, trace)| trace.is_held())
        {
            works.extend(terraform.graph.running.values().map(|running| Work {
                key: WorkKey::InTrace(TraceId(index), running.id),
                windows: self.settings.windows(Some(running.label()), running.is_change()),
                began: running.began,
                advanced: running.stepped,
                alive_at: terraform.life_of(running),
                runs_terraform: running.command.runs_terraform,
            }));
            if terraform.stage_is_work() {
                // Without its output, a remote run's question cannot be told from its answer.
                let is_remote = terraform.outside.is_remote()
                    && !(matches!(terraform.outside.stage, Stage::Prompt(_)) && self.output.asks());
                works.push(Work {
                    key: WorkKey::InTrace(TraceId(index), terraform.outside.id()),
                    windows: self.stage_windows(terraform),
                    began: if terraform.outside.stage == Stage::Core {
                        terraform.advanced
                    } else {
                        terraform.outside.began
                    },
                    advanced: terraform.advanced,
                    alive_at: if is_remote { Some(now) } else { terraform.life_of_stage() },
                    runs_terraform: false,
                });
            }
        }
        works.extend(self.scripts.running.iter().map(|script| Work {
            key: WorkKey::Script(script.hook),
            windows: self.settings.windows(None, true),
            began: script.began,
            advanced: script.began,
            alive_at: script.alive_at,
            runs_terraform: false,
        }));
        works
    }

    fn stage_windows(&self, terraform: &Terraform) -> Windows {
        let invocation = terraform.invocation.as_ref();
        let applies = terraform.outside.is_remote() && invocation.is_none_or(|it| it.subcommand() != "plan");
        let windows = self.settings.windows(None, applies || terraform.outside.migrates());
        let window = match (&terraform.outside.stage, invocation.and_then(Invocation::lock_timeout)) {
            (Stage::Write, _) => Limit::Never,
            (Stage::Lock, Some(timeout)) if !self.settings.window_chosen => {
                let grace = self.settings.grace.duration();
                windows
                    .window
                    .max(grace.map_or(Limit::Never, |grace| Limit::After(timeout.saturating_add(grace))))
            }
            _ => windows.window,
        };
        Windows { window, ..windows }
    }
}
