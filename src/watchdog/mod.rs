//! Decides when a run is stalled and when a notice is due, from the times of its work alone.

mod clock;
pub mod notice;

use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::calls::WorkId;
use crate::process::TraceId;
use crate::settings::Windows;
use crate::time::{Limit, Moment};
use clock::PausingClock;

/// Busy work, and a prompt that one has to attach to, get their first notice after this long.
pub const LONG_WAIT: Duration = Duration::from_mins(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WorkKey {
    InTrace(TraceId, WorkId),
    /// A Terragrunt hook by its pid, or all that runs outside Terraform.
    Script(Option<i32>),
}

/// One piece of work in flight.
#[derive(Clone, Copy, Debug)]
pub struct Work {
    pub key: WorkKey,
    pub windows: Windows,
    pub began: Moment,
    pub advanced: Moment,
    pub alive_at: Option<Moment>,
    /// Other work speaks for it.
    pub runs_terraform: bool,
}

/// How a piece of work stands when it gets a notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// With no sign of life for this long.
    Stuck(Duration),
    /// At this age.
    Busy(Duration),
    /// Busy at this age, which is past its `busy_window`.
    Overdue(Duration),
}

#[derive(Debug, Default, PartialEq)]
pub struct Ruling {
    pub notices: Vec<(WorkKey, Standing)>,
    /// Set once for each stall: the work that has been quiet longest.
    pub stalled: Option<(WorkKey, Standing)>,
    pub time_left: Option<Duration>,
    /// Some work has shown life too lately for a notice of its own.
    pub some_work_moves: bool,
}

#[derive(Debug, Default)]
pub struct Watchdog {
    clock: PausingClock,
    /// The latest life of any work, finished or not. Like all times here, it leaves out pauses.
    life: Duration,
    deadline: Option<Duration>,
    extended_to: Option<Limit>,
    has_stalled: bool,
    told: FxHashMap<WorkKey, Told>,
}

/// The ages at which one piece of work last had each kind of notice.
#[derive(Clone, Copy, Debug, Default)]
struct Told {
    life: Duration,
    stuck: Duration,
    busy: Duration,
}

/// When stuck work gets its first notice.
pub fn first_notice(warn_after: Limit, window: Limit) -> Duration {
    let half = match window {
        Limit::After(window) => Limit::After(window / 2),
        Limit::Never => Limit::After(LONG_WAIT),
    };
    warn_after.min(half).duration().unwrap_or(LONG_WAIT)
}

impl Watchdog {
    /// The run has advanced, or could not be seen until now.
    pub fn restart(&mut self, at: Moment) {
        self.live_until(self.clock.at(at));
    }

    pub fn pause(&mut self, now: Moment) {
        self.clock.tick(true, now);
    }

    pub fn extend(&mut self, by: Limit, now: Moment) {
        if self.extended_to == Some(Limit::Never) {
            return;
        }
        let floor = self
            .extended_to
            .and_then(Limit::duration)
            .max(self.deadline)
            .unwrap_or_default()
            .max(self.clock.at(now));
        self.extended_to =
            Some(by.duration().map_or(Limit::Never, |by| Limit::After(floor.saturating_add(by))));
        self.has_stalled = false;
    }

    pub fn tick(&mut self, works: &[Work], warn_after: Limit, now: Moment) -> Ruling {
        self.clock.tick(false, now);
        let now = self.clock.at(now);
        let mut ruling = Ruling::default();
        let mut quietest = None;
        let mut told = FxHashMap::default();
        for work in works {
            let (life, standing) = self.standing(work, first_notice(warn_after, work.windows.window), now);
            self.live_until(life);
            let known = self.told.get(&work.key).copied().unwrap_or_default();
            let mut known =
                if known.life == life { known } else { Told { life, stuck: Duration::ZERO, ..known } };
            let (waited, first, last) = match standing {
                Standing::Busy(age) => (age, LONG_WAIT, &mut known.busy),
                _ => (
                    now.saturating_sub(life),
                    first_notice(warn_after, work.windows.window),
                    &mut known.stuck,
                ),
            };
            ruling.some_work_moves |= matches!(standing, Standing::Busy(_));
            if !work.runs_terraform && waited >= first.max(last.saturating_mul(2)) && waited > *last {
                *last = waited;
                ruling.notices.push((work.key, standing));
            }
            told.insert(work.key, known);
            if quietest.is_none_or(|(rank, _)| (work.runs_terraform, life) < rank) {
                quietest = Some(((work.runs_terraform, life), (work.key, standing)));
            }
        }
        self.told = told;

        let window = works.iter().map(|work| work.windows.window).max().and_then(Limit::duration);
        let floor = self.extended_to.map_or(Some(Duration::ZERO), Limit::duration);
        self.deadline = window.zip(floor).map(|(window, floor)| self.life.saturating_add(window).max(floor));
        ruling.time_left = self.deadline.map(|deadline| deadline.saturating_sub(now));
        if ruling.time_left == Some(Duration::ZERO) && !std::mem::replace(&mut self.has_stalled, true) {
            ruling.stalled = quietest.map(|(_, work)| work);
        }
        ruling
    }

    /// The work's latest life that counts, and how it stands.
    fn standing(&self, work: &Work, patience: Duration, now: Duration) -> (Duration, Standing) {
        let began = self.clock.at(work.began);
        let alive = work.alive_at.map(|moment| self.clock.at(moment));
        let counts_until =
            work.windows.busy_window.duration().map_or(Duration::MAX, |window| began.saturating_add(window));
        let life = self.clock.at(work.advanced).max(alive.unwrap_or_default().min(counts_until));
        let (age, quiet) = (now.saturating_sub(began), now.saturating_sub(life));
        let standing = match alive {
            _ if quiet < patience => Standing::Busy(age),
            Some(alive) if alive > counts_until && now.saturating_sub(alive) < quiet / 2 + patience => {
                Standing::Overdue(age)
            }
            _ => Standing::Stuck(quiet),
        };
        (life, standing)
    }

    fn live_until(&mut self, life: Duration) {
        if life > self.life {
            (self.life, self.has_stalled) = (life, false);
        }
    }
}
