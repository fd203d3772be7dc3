//! Decides when a pump lets output gather. Terraform writes line by line, and waking for each line
//! would be half of tfwatch's CPU.

use std::time::{Duration, Instant};

/// How long output gathers, which is too short to be seen.
pub const GATHER: Duration = Duration::from_millis(10);

const AFTER_BULK: Duration = Duration::from_millis(250);

pub struct Gatherer {
    /// The source holds little more than this, so a writer that sends as much would be slowed.
    bulk: usize,
    /// The bytes that have come since the pump last began to wait.
    bytes: usize,
    waited_at: Instant,
    not_before: Instant,
}

impl Gatherer {
    pub fn new(bulk: usize, now: Instant) -> Self {
        Self { bulk, bytes: 0, waited_at: now, not_before: now }
    }

    pub fn count(&mut self, bytes: usize) {
        self.bytes += bytes;
    }

    /// Called before each wait. A lone piece, such as the echo of a key, never leads to a delay.
    pub fn gathers(&mut self, now: Instant) -> bool {
        let bytes = std::mem::take(&mut self.bytes);
        let is_flowing = now - std::mem::replace(&mut self.waited_at, now) < 2 * GATHER && bytes > 0;
        if bytes >= self.bulk {
            self.not_before = now + AFTER_BULK;
        }
        is_flowing && now >= self.not_before
    }
}

#[test]
fn only_a_steady_trickle_is_gathered() {
    let start = Instant::now();
    let mut gatherer = Gatherer::new(4095, start);
    for (what, milliseconds, bytes, expected) in [
        ("a key", 500, 1, false),
        ("another", 600, 1, false),
        ("a line soon after", 602, 80, true),
        ("those gathered", 612, 900, true),
        ("too many", 622, 4095, false),
        ("the next line of them", 623, 80, false),
        ("a line much later", 2000, 80, false),
        ("the next", 2001, 80, true),
        ("nothing", 2011, 0, false),
    ] {
        gatherer.count(bytes);
        assert_eq!(gatherer.gathers(start + Duration::from_millis(milliseconds)), expected, "{what}");
    }
}
