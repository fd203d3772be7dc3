//! Asks the watchdog about a live run's work, and puts its ruling in words.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::{Attention, LiveRun};
use crate::diagnosis::Calendar;
use crate::parse::MAX_LINE;
use crate::record::Stall;
use crate::state::MAX_VERTICES;
use crate::time::{Limit, Moment};
use crate::watchdog::notice::{self, MAX_NOTICES, Outlook, Subject};
use crate::watchdog::{self, SHORT_WAIT, WorkKey, WorkStanding};

/// Under `--warn-only` a run can stall without end. The record keeps the first so many.
const MAX_STALLS: usize = 1000;

#[derive(Debug, Default, PartialEq)]
pub struct Verdict {
    /// Lines now due on stderr, without the `tfwatch: ` prefix.
    pub notices: Vec<String>,
    /// One of the notices is about work that is stuck, rather than busy or out of sight.
    pub tells_of_stuck_work: bool,
    /// Set once for each stall: the line that says what is stuck, and for how long.
    pub stalled: Option<String>,
    /// Until the stall, if nothing moves. `None` while paused, blind or unlimited.
    pub time_left: Option<Duration>,
}

impl LiveRun {
    /// Called several times a second, so it is cheap.
    pub fn tick(&mut self, attention: Attention, now: Moment) -> Verdict {
        let is_blind = self.check_sight(now);
        let mut verdict = Verdict { notices: std::mem::take(&mut self.untold), ..Verdict::default() };
        if let Some(notice) = self.follow_prompt(attention, now) {
            verdict.notices.push(notice);
            verdict.tells_of_stuck_work = true;
        }
        let pause = match attention {
            _ if is_blind => Some("a Terraform cannot be seen"),
            Attention::Held => Some("the run is suspended, or its output is not being read"),
            _ if self.prompt.pauses_clock() => Some("work waits for an answer on the terminal"),
            _ => None,
        };
        if pause != self.pause {
            tracing::debug!(because = pause, "the clock {}", if pause.is_some() { "pauses" } else { "runs" });
            self.pause = pause;
        }
        if is_blind {
            self.watchdog.restart(now);
            self.clocks.clear();
        }
        if pause.is_some() {
            self.watchdog.pause(now);
        } else {
            self.rule(&mut verdict, now);
        }
        self.time_left = self.wording.time_left(self.outlook(verdict.time_left, false, now));
        verdict
    }

    /// Puts off any stall, and the run's timeout, by this much.
    pub fn extend(&mut self, by: Limit, now: Moment) {
        let add = |time: Option<Duration>| Some(time?.saturating_add(by.duration()?));
        self.watchdog.extend(by, now);
        self.time_left = add(self.time_left);
        self.settings.timeout = add(self.settings.timeout.duration()).map_or(Limit::Never, Limit::After);
    }

    /// Each time that a window ran out.
    pub fn stalls(&self, calendar: Calendar) -> Vec<Stall> {
        let dated = |(at, stall): &(Moment, Stall)| Some(Stall { at: calendar.at(*at)?, ..stall.clone() });
        self.stalls.iter().filter_map(dated).collect()
    }

    /// Gives a notice at the next tick, unless it has been given before.
    pub(super) fn tell_once(&mut self, notice: String) {
        if !self.told.contains(&notice) {
            self.told.insert(notice.clone());
            self.untold.push(notice);
        }
    }

    fn outlook(&self, window_left: Option<Duration>, some_work_moves: bool, now: Moment) -> Outlook {
        let timeout = self.settings.timeout.duration().filter(|_| self.interrupt.is_none());
        let timeout_left = timeout.map(|timeout| timeout.saturating_sub(now.0));
        Outlook { some_work_moves, window_left, timeout_left }
    }

    /// Says once what cannot be seen, and returns whether that rules out a judgement.
    fn check_sight(&mut self, now: Moment) -> bool {
        let held = || self.traces.active.iter().filter(|trace| trace.holders > 0);
        let has_cut_line = held().any(|trace| trace.lines.overflowed());
        let because = if held().any(|trace| trace.terraform.graph.overflowed) {
            Some(format!("its graph has more than {MAX_VERTICES} vertices"))
        } else if self.has_unlogged_terraform {
            Some("Terraform does not write tfwatch's trace".to_owned())
        } else if held().any(|trace| !trace.terraform.is_legible) {
            Some("Terraform's log has no TRACE lines".to_owned())
        } else {
            None
        };
        if has_cut_line {
            self.tell_once(format!(
                "cannot see past the first {} MiB of a line in the trace",
                MAX_LINE >> 20
            ));
        }
        let Some(because) = because else {
            self.blind_since = None;
            return false;
        };
        // A Terraform that is just starting has logged nothing either.
        let patience = watchdog::first_notice(self.settings.warn_after, self.settings.window).min(SHORT_WAIT);
        if now.since(*self.blind_since.get_or_insert(now)) >= patience {
            self.tell_once(notice::cannot_see(&because));
        }
        true
    }

    /// Of a Terraform in a container, only its `Still creating...` lines show. Such a resource may be
    /// busy, so it gets a notice once it is past its window, and never an interrupt.
    pub(super) fn tell_of_unseen_work(&mut self, now: Moment) {
        let earlier = std::mem::take(&mut self.told_of_unseen);
        let (mut told, mut notices) = (FxHashMap::default(), Vec::new());
        for (unit, address, change) in self.unseen_work(now) {
            let window = self.settings.windows(Some(address), change.action.is_change()).window;
            let Some(window) = window.duration().filter(|window| change.elapsed >= *window) else { continue };
            let name = notice::name(unit, Some(address));
            let mut last = earlier.get(&name).copied().unwrap_or_default();
            if change.elapsed >= last.saturating_mul(2) {
                last = change.elapsed;
                notices.push(notice::unseen(&name, change.action, change.elapsed, window));
            }
            told.insert(name, last);
        }
        notices.sort();
        if notices.len() > MAX_NOTICES {
            let more = notices.split_off(MAX_NOTICES).len();
            notices.push(format!("and {more} more"));
        }
        self.told_of_unseen = told;
        self.untold.extend(notices);
    }

    fn rule(&mut self, verdict: &mut Verdict, now: Moment) {
        if let Some(advanced) = self.traces.active.iter().map(|trace| trace.terraform.advanced).max() {
            self.watchdog.restart(advanced);
        }
        self.apply_declared_limits(now);
        let ruling = self.watchdog.tick(&self.works(now), self.settings.warn_after, now);
        self.clocks = ruling.clocks;
        self.note_silences(now);
        verdict.time_left = ruling.window_left;

        let outlook = self.outlook(ruling.window_left, ruling.some_work_moves, now);
        for &finding in ruling.notices.iter().take(MAX_NOTICES) {
            verdict.notices.push(self.wording.notice(&self.subject(finding, now), outlook));
        }
        if ruling.notices.len() > MAX_NOTICES {
            verdict.notices.push(self.wording.more(ruling.notices.len() - MAX_NOTICES));
        }
        verdict.tells_of_stuck_work |= ruling.notices.iter().any(|finding| finding.standing.is_stuck());

        if let Some(finding) = ruling.stalled {
            let subject = self.subject(finding, now);
            verdict.stalled = Some(self.wording.stalled(&subject, self.clocks.len() - 1));
            if self.stalls.len() < MAX_STALLS {
                let blocker = subject.work.blocker;
                let (vertex, unit, cause) = (blocker.vertex, blocker.unit, blocker.cause);
                let interrupted = !self.settings.warn_only;
                self.stalls.push((now, Stall { vertex, unit, cause, interrupted, ..Stall::default() }));
            }
        }
    }

    fn subject(&self, finding: WorkStanding, now: Moment) -> Subject {
        let key = finding.clock.key;
        let allowance = match key {
            WorkKey::InTrace(id, work) => self.traces[id.0].declared.reason(work),
            _ => None,
        };
        Subject { work: self.in_flight(key, now), finding, usual: self.usual_time(key), allowance }
    }
}
