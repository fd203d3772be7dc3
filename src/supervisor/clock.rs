//! The run's clock. It counts only time in which the supervisor was running, so a machine that
//! slept, a paused VM or a changed wall clock cannot make a run look stalled.

use std::time::{Duration, Instant};

use crate::time::Moment;

/// The supervisor wakes several times in this long, unless it too was standing still.
const LONGEST_STEP: Duration = Duration::from_secs(1);

pub struct Clock {
    read_at: Instant,
    now: Moment,
}

impl Clock {
    pub fn start() -> Self {
        Self { read_at: Instant::now(), now: Moment::default() }
    }

    pub fn now(&mut self) -> Moment {
        self.at(Instant::now())
    }

    fn at(&mut self, instant: Instant) -> Moment {
        self.now.0 += instant.duration_since(self.read_at).min(LONGEST_STEP);
        self.read_at = instant;
        self.now
    }
}

#[test]
fn an_hour_of_standing_still_counts_as_one_step() {
    let mut clock = Clock::start();
    let start = clock.read_at;
    assert_eq!(clock.at(start + Duration::from_millis(250)), Moment(Duration::from_millis(250)));
    assert_eq!(clock.at(start + Duration::from_hours(1)), Moment(Duration::from_millis(1250)));
}
