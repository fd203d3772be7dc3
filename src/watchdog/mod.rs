//! Decides when a run is stalled and when a notice is due, from the times of its work alone.

mod clock;
pub mod notice;
mod work;

use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::time::{Limit, Moment};
use clock::PausingClock;
use work::Reading;

pub use work::{Standing, Urgency, Work, WorkClock, WorkKey};

/// Busy work gets its first notice after this long.
pub const LONG_WAIT: Duration = Duration::from_mins(30);

/// A cause that is certain gets its first notice after this long.
pub const SHORT_WAIT: Duration = Duration::from_secs(10);

/// A notice, or a stall, of one piece of work.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WorkStanding {
    pub standing: Standing,
    pub clock: WorkClock,
}

#[derive(Debug, Default, PartialEq)]
pub struct Ruling {
    pub notices: Vec<WorkStanding>,
    /// Set once for each stall: the work that has been quiet longest.
    pub stalled: Option<WorkStanding>,
    /// Until the stall, if nothing moves.
    pub window_left: Option<Duration>,
    /// Some work has shown life too lately for a notice of its own.
    pub some_work_moves: bool,
    pub clocks: Vec<WorkClock>,
}

/// Its durations are times on the pausing clock.
#[derive(Debug, Default)]
pub struct Watchdog {
    clock: PausingClock,
    /// The latest life of any work, finished or not.
    life: Duration,
    deadline: Option<Duration>,
    extended_to: Option<Limit>,
    has_stalled: bool,
    told: FxHashMap<WorkKey, Told>,
}

/// How long one piece of work had waited when it last had each kind of notice.
#[derive(Clone, Copy, Debug, Default)]
struct Told {
    life: Duration,
    stuck: Duration,
    busy: Duration,
    doubtful: Duration,
}

impl Told {
    /// Whether a notice is due: the first after the work's patience, then each time the wait has doubled.
    fn take_notice(&mut self, work: &Work, reading: &mut Reading, warn_after: Limit, now: Duration) -> bool {
        if reading.life != self.life {
            (self.life, self.stuck) = (reading.life, Duration::ZERO);
        }
        if work.doubt.is_none() {
            self.doubtful = Duration::ZERO;
        }
        let quiet = now.saturating_sub(reading.life);
        let is_certain = matches!(work.urgency, Urgency::Certain | Urgency::Announced);
        let patience = if is_certain { work.patience.min(SHORT_WAIT) } else { work.patience };
        if quiet >= patience && matches!(reading.standing, Standing::Busy(_)) {
            reading.standing = Standing::Stuck(quiet);
        }
        let (waited, first, last) = match reading.standing {
            Standing::Busy(age) if matches!(work.urgency, Urgency::Explained | Urgency::Announced) => {
                (age, patience, &mut self.busy)
            }
            Standing::Busy(age) => (age, LONG_WAIT, &mut self.busy),
            Standing::Doubtful(_, waited) => {
                let two_windows = work.windows.window.duration().map_or(LONG_WAIT, |it| it.saturating_mul(2));
                (waited, warn_after.duration().unwrap_or(Duration::MAX).min(two_windows), &mut self.doubtful)
            }
            Standing::Stuck(_) | Standing::Overdue(_) => (quiet, patience, &mut self.stuck),
        };
        // An early notice is not repeated before the usual first one would have come.
        let next = if last.is_zero() { first } else { last.saturating_mul(2).max(work.patience).max(first) };
        let is_due = work.urgency != Urgency::Silent && waited >= next && waited > *last;
        if is_due {
            // A tick comes a little late, and that must not be doubled too.
            *last = if waited - next < Duration::from_secs(1) { next } else { waited };
        }
        is_due
    }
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
        let Some(earlier) = self.floor().duration() else { return };
        let from = earlier.max(self.deadline.unwrap_or_default()).max(self.clock.at(now));
        self.extended_to =
            Some(by.duration().map_or(Limit::Never, |by| Limit::After(from.saturating_add(by))));
        self.has_stalled = false;
    }

    pub fn tick(&mut self, works: &[Work], warn_after: Limit, now: Moment) -> Ruling {
        self.clock.tick(false, now);
        let now = self.clock.at(now);
        let mut ruling = Ruling::default();
        let mut quietest = None;
        let earlier = std::mem::take(&mut self.told);
        for work in works {
            let mut reading = work.read(&self.clock, self.floor(), now);
            let mut told = earlier.get(&work.key).copied().unwrap_or_default();
            if reading.life > told.life {
                tracing::debug!(work = ?work.key, standing = ?reading.standing, "the work's clock restarts");
            }
            let is_due = told.take_notice(work, &mut reading, warn_after, now);
            self.told.insert(work.key, told);
            self.live_until(reading.life);
            ruling.some_work_moves |= !reading.standing.is_stuck();
            if work.key == WorkKey::BesideTerraform {
                continue;
            }
            let finding = WorkStanding { standing: reading.standing, clock: reading.clock };
            ruling.clocks.push(reading.clock);
            if is_due {
                ruling.notices.push(finding);
            }
            let rank = (work.urgency == Urgency::Silent, reading.life);
            if quietest.is_none_or(|(best, _)| rank < best) {
                quietest = Some((rank, finding));
            }
        }

        let window = works.iter().map(|work| work.windows.window).max().and_then(Limit::duration);
        let limits = window.zip(self.floor().duration());
        self.deadline = limits.map(|(window, floor)| self.life.saturating_add(window).max(floor));
        ruling.window_left = self.deadline.map(|deadline| deadline.saturating_sub(now));
        if ruling.window_left == Some(Duration::ZERO) && !self.has_stalled {
            self.has_stalled = true;
            ruling.stalled = quietest.map(|(_, finding)| finding);
            tracing::debug!(?window, quietest = ?ruling.stalled, "stalled: the longest window has run out");
        }
        ruling
    }

    /// The time before which `tfwatch extend` allows no stall.
    fn floor(&self) -> Limit {
        self.extended_to.unwrap_or(Limit::After(Duration::ZERO))
    }

    fn live_until(&mut self, life: Duration) {
        if life > self.life {
            self.life = life;
            self.has_stalled = false;
        }
    }
}
