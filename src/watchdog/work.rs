//! One piece of work as the watchdog sees it: its times and windows, and how it stands.

use std::time::Duration;

use super::clock::PausingClock;
use crate::calls::WorkId;
use crate::process::TraceId;
use crate::process::repetition::{DoubtKind, LifeInDoubt};
use crate::settings::Windows;
use crate::time::{Limit, Moment};

/// A command that only repeats itself is stalled after this many of its windows.
const WINDOWS_OF_REPEATING: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WorkKey {
    InTrace(TraceId, WorkId),
    /// A Terragrunt hook by its pid, or all that runs while no Terraform does.
    Script(Option<i32>),
    /// What the script does while a Terraform runs. It can keep the run alive, and is never a blocker.
    BesideTerraform,
}

/// One piece of work in flight.
#[derive(Clone, Copy, Debug)]
pub struct Work {
    pub key: WorkKey,
    /// Those in force, with any declared limit.
    pub windows: Windows,
    /// How long it may be quiet before its first notice.
    pub patience: Duration,
    pub urgency: Urgency,
    pub began: Moment,
    pub advanced: Moment,
    pub alive_at: Option<Moment>,
    /// Why its signs of life may mean nothing.
    pub doubt: Option<LifeInDoubt>,
}

/// How soon a piece of work gets its first notice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Urgency {
    /// Not now. A command that runs a Terraform leaves the notices to that Terraform's work.
    Silent,
    #[default]
    Usual,
    /// It is busy for a known reason, which is told as early as a silence would be.
    Explained,
    /// It sleeps for a time that it has announced.
    Announced,
    /// Its cause is already certain, so waiting would tell nothing more.
    Certain,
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
    /// Its signs of life have been in doubt for this long.
    Doubtful(DoubtKind, Duration),
}

impl Standing {
    pub fn is_stuck(self) -> bool {
        matches!(self, Self::Stuck(_) | Self::Overdue(_) | Self::Doubtful(DoubtKind::SameLines, _))
    }
}

/// The clock of one piece of work. Its durations leave out pauses.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WorkClock {
    pub key: WorkKey,
    pub windows: Windows,
    pub age: Duration,
    /// The shortest window that would have run out by now, if `busy_window` had no limit.
    pub quiet: Duration,
    /// From its start to its latest sign of life, which is what `busy_window` limits.
    pub busy_for: Duration,
    /// Until its own window runs out.
    pub time_left: Option<Duration>,
}

/// A piece of work's times on the pausing clock, at one tick.
pub(super) struct Reading {
    /// Its latest advance or sign of life that counts.
    pub life: Duration,
    pub standing: Standing,
    pub clock: WorkClock,
}

impl Work {
    /// `floor` is the time before which `tfwatch extend` allows no stall.
    pub(super) fn read(&self, clock: &PausingClock, floor: Limit, now: Duration) -> Reading {
        let (began, advanced) = (clock.at(self.began), clock.at(self.advanced));
        let alive = self.alive_at.map(|moment| clock.at(moment)).unwrap_or_default();
        let window = self.windows.window.duration().unwrap_or(Duration::MAX);
        let busy_until = began.saturating_add(self.windows.busy_window.duration().unwrap_or(Duration::MAX));

        let doubt = self.doubt.filter(|doubt| now.saturating_sub(clock.at(doubt.latest)) < window);
        let doubt = doubt.map(|doubt| (doubt.kind, clock.at(doubt.since).max(advanced)));
        let (repeats_until, repeated_for) = match doubt {
            Some((DoubtKind::SameLines, since)) => (
                since.saturating_add(window.saturating_mul(WINDOWS_OF_REPEATING - 1)),
                now.saturating_sub(since),
            ),
            _ => (Duration::MAX, Duration::ZERO),
        };

        let life = advanced.max(alive.min(busy_until).min(repeats_until));
        let (age, quiet) = (now.saturating_sub(began), now.saturating_sub(life));
        let is_still_active = now.saturating_sub(alive) < quiet / 2 + self.patience;
        let standing = match doubt {
            _ if quiet >= self.patience && alive > busy_until && is_still_active => Standing::Overdue(age),
            Some((kind, since)) if is_still_active => Standing::Doubtful(kind, now.saturating_sub(since)),
            _ if quiet < self.patience => Standing::Busy(age),
            _ => Standing::Stuck(quiet),
        };

        let last_life = if repeats_until < Duration::MAX { repeats_until.min(busy_until) } else { life };
        let deadline = self.windows.window.duration().zip(floor.duration());
        let deadline = deadline.map(|(window, floor)| last_life.max(life).saturating_add(window).max(floor));
        let clock = WorkClock {
            key: self.key,
            windows: self.windows,
            age,
            quiet: now.saturating_sub(advanced.max(alive)).max(repeated_for / WINDOWS_OF_REPEATING),
            busy_for: alive.min(now).saturating_sub(began),
            time_left: deadline.map(|deadline| deadline.saturating_sub(now)),
        };
        Reading { life: life.min(now), standing, clock }
    }
}
