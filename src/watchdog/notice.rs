//! The words of a notice and of the line that announces a stall.

use std::time::Duration;

use super::{Ruling, Standing};
use crate::diagnosis::blockers::InFlight;
use crate::text::{printable, spoken};

/// Of the notices due at one moment, this many are given in full.
pub const MAX_NOTICES: usize = 3;

pub struct Wording {
    pub run_id: String,
    pub warn_only: bool,
}

impl Wording {
    pub fn notice(&self, work: &InFlight, standing: Standing, ruling: &Ruling) -> String {
        let outlook = match ruling.time_left {
            _ if work.writes_state => "not interrupting a state write".to_owned(),
            _ if matches!(standing, Standing::Busy(_)) => "leaving it alone while it shows life".to_owned(),
            _ if ruling.some_work_moves => "not interrupting while other work goes on".to_owned(),
            None => "no interrupt is due".to_owned(),
            Some(_) if self.warn_only => "not interrupting (--warn-only)".to_owned(),
            Some(left) => format!("interrupting in {}", rounded(left)),
        };
        let hint = format!("for more time: tfwatch extend {} 30m", self.run_id);
        format!("{}; {outlook} ({hint})", state(work, standing))
    }

    pub fn stalled(&self, work: &InFlight, standing: Standing, others: usize) -> String {
        let others = if others == 0 { String::new() } else { format!(" ({others} more in flight)") };
        let outlook = if self.warn_only { "; not interrupting (--warn-only)" } else { "" };
        format!("stalled: {}{others}{outlook}", state(work, standing))
    }

    pub fn more(&self, count: usize) -> String {
        format!("and {count} more; to list them: tfwatch status {}", self.run_id)
    }

    pub fn detached_prompt(&self, waited: Duration) -> String {
        format!(
            "a prompt has waited {} for an answer; to give one: tfwatch attach {}",
            rounded(waited),
            self.run_id
        )
    }
}

fn state(work: &InFlight, standing: Standing) -> String {
    let blocker = &work.blocker;
    let unit = blocker.unit.as_ref().map(|unit| format!("[{}] ", unit.rsplit('/').next().unwrap_or(unit)));
    let vertex = blocker.vertex.as_ref().map(|vertex| format!("{vertex}: "));
    let time = match standing {
        Standing::Stuck(quiet) => format!("no progress for {}", rounded(quiet)),
        Standing::Busy(age) => format!("busy for {}", rounded(age)),
        Standing::Overdue(age) => format!("unfinished after {}, which is past its busy_window", rounded(age)),
    };
    printable(&format!(
        "{}{}{}, {time}",
        unit.unwrap_or_default(),
        vertex.unwrap_or_default(),
        blocker.detail
    ))
}

/// Ticks fall a little late, and `7m 59s` reads worse than `8m`.
fn rounded(duration: Duration) -> String {
    let unit = if duration >= Duration::from_mins(5) { 60 } else { 1 };
    spoken(
        Duration::from_secs((duration.as_secs_f64() / unit as f64).round() as u64)
            .saturating_mul(unit)
            .max(Duration::from_secs(1)),
    )
}
