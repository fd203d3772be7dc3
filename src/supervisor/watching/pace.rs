//! When the supervisor next looks at a run, and when it reads the run's processes.

use std::time::Duration;

use crate::settings::Settings;
use crate::time::{Limit, Moment};

/// The longest sleep, which is that of a run that writes nothing. Notices round such a delay away.
const LONGEST_PAUSE: Duration = Duration::from_millis(400);

/// This close to a deadline, every look reads the processes.
const NEAR_DEADLINE: Duration = Duration::from_millis(200);

/// A trace that grows by this much between two looks is read often enough to keep it near its cap.
const FLOOD: u64 = 1 << 20;

pub struct Pace {
    pub trace_grew_at: Moment,
    pub printed_at: Moment,
    flooded_at: Option<Moment>,
    pub timeout: Limit,
    pub time_left: Option<Duration>,
    /// What the client was last told of a reader on the terminal.
    pub told_reading: bool,
    sample_every: Duration,
    pub sampled_at: Moment,
    /// When `time_left` was worked out.
    judged_at: Moment,
}

impl Pace {
    pub fn new(settings: &Settings) -> Self {
        let sample_every = match settings.window.min(settings.change_window) {
            Limit::After(window) => (window / 5).clamp(Duration::from_millis(100), Duration::from_secs(1)),
            Limit::Never => Duration::from_secs(1),
        };
        let start = Moment::default();
        Self {
            trace_grew_at: start,
            printed_at: start,
            flooded_at: None,
            timeout: settings.timeout,
            time_left: None,
            told_reading: false,
            sample_every,
            sampled_at: start,
            judged_at: start,
        }
    }

    pub fn note_trace_growth(&mut self, bytes: u64, now: Moment) {
        if bytes > 0 {
            self.trace_grew_at = now;
        }
        if bytes >= FLOOD {
            self.flooded_at = Some(now);
        }
    }

    /// The longest sleep that the traces, the output and the next deadline allow.
    pub fn longest_pause(&self, now: Moment) -> Duration {
        let is_recent = |at: Moment| now.since(at) < Duration::from_secs(1);
        let pause = if self.flooded_at.is_some_and(is_recent) {
            Duration::from_millis(10)
        } else if is_recent(self.trace_grew_at) {
            Duration::from_millis(100)
        } else if is_recent(self.printed_at) {
            Duration::from_millis(200)
        } else {
            (self.sample_every / 2).clamp(Duration::from_millis(200), LONGEST_PAUSE)
        };
        let until_due = self.time_left.map(|left| left + Duration::from_millis(1));
        until_due.filter(|left| left.as_millis() > 1).map_or(pause, |left| left.min(pause))
    }

    /// The processes are also read just before a deadline, so that no ruling rests on an old sample.
    pub fn wants_sample(&self, now: Moment) -> bool {
        let is_due = |left: Duration| !left.is_zero() && left <= now.since(self.judged_at).max(NEAR_DEADLINE);
        self.time_left.is_some_and(is_due) || now.since(self.sampled_at) >= self.sample_every
    }

    pub fn judged(&mut self, time_left: Option<Duration>, now: Moment) {
        (self.time_left, self.judged_at) = (time_left, now);
    }

    /// Puts off the timeout; `None` is for ever.
    pub fn extend(&mut self, by: Option<Duration>) {
        self.timeout = match (self.timeout, by) {
            (Limit::After(timeout), Some(by)) => Limit::After(timeout.saturating_add(by)),
            _ => Limit::Never,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(milliseconds: u64) -> Moment {
        Moment(Duration::from_millis(milliseconds))
    }

    #[test]
    fn the_more_a_run_writes_the_sooner_it_is_looked_at() {
        let mut pace = Pace::new(&Settings::default());
        for (now, trace_growth, has_printed, expected) in [
            (5_000, 0, false, 400),
            (6_000, 0, true, 200),
            (6_200, 80, true, 100),
            (6_300, FLOOD, false, 10),
            (6_310, 80, false, 10),
            (7_300, 80, false, 100),
            (8_300, 0, false, 400),
        ] {
            pace.note_trace_growth(trace_growth, at(now));
            if has_printed {
                pace.printed_at = at(now);
            }
            assert_eq!(pace.longest_pause(at(now)).as_millis(), expected, "at {now} ms");
        }
    }

    #[test]
    fn a_deadline_is_met_with_a_fresh_sample_however_long_the_sleep_before_it() {
        for left in [1, 150, 350, 399] {
            let mut pace = Pace::new(&Settings::default());
            pace.sampled_at = at(5_000);
            pace.judged(Some(Duration::from_millis(left)), at(5_000));
            let woken = Moment(at(5_000).0 + pace.longest_pause(at(5_000)));
            assert_eq!((woken, pace.wants_sample(woken)), (at(5_001 + left), true));
        }
        let mut pace = Pace::new(&Settings::default());
        pace.judged(Some(Duration::from_secs(60)), at(0));
        assert!(!pace.wants_sample(at(400)));
    }
}
