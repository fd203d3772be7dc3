//! Moments in a run, and limits on how long something may take.

mod limit;

pub use limit::Limit;

use std::time::Duration;

/// Time since the run began, on a clock that never jumps and stands still while the machine sleeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(pub Duration);

impl Moment {
    pub fn since(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}

/// A duration as Go writes and reads one: `49m58.2s`, or `0`.
pub fn go_duration(text: &str) -> Option<Duration> {
    if text == "0" {
        Some(Duration::ZERO)
    } else {
        text.parse::<jiff::SignedDuration>().ok()?.try_into().ok()
    }
}
