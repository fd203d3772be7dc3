//! The watchdog's clock, which leaves out the time that a run waits for a person.

use std::time::Duration;

use crate::time::Moment;

/// Time that stands still while the run waits for a person.
#[derive(Debug, Default)]
pub struct PausingClock {
    /// Each pause's start and end, and all the paused time before it.
    pauses: Vec<(Moment, Moment, Duration)>,
    last_tick: Moment,
}

impl PausingClock {
    pub fn tick(&mut self, is_paused: bool, now: Moment) {
        let since = std::mem::replace(&mut self.last_tick, now);
        match self.pauses.last_mut() {
            _ if !is_paused => {}
            Some((_, end, _)) if *end == since => *end = now,
            _ => self.pauses.push((since, now, since.0.saturating_sub(self.at(since)))),
        }
    }

    pub fn at(&self, moment: Moment) -> Duration {
        let begun = &self.pauses[..self.pauses.partition_point(|&(start, ..)| start < moment)];
        let paused = begun.last().map(|&(start, end, before)| before + end.min(moment).since(start));
        moment.0.saturating_sub(paused.unwrap_or_default())
    }
}
