//! The words of a notice and of the line that announces a stall.

use std::time::Duration;

use super::{Standing, WorkStanding};
use crate::diagnosis::blockers::InFlight;
use crate::process::repetition::DoubtKind;
use crate::record::{Action, Program};
use crate::text::{printable, spoken};

/// Of the notices due at one moment, this many are given in full.
pub const MAX_NOTICES: usize = 3;

pub struct Wording {
    pub run_id: String,
    pub warn_only: bool,
    /// Nobody can run `tfwatch extend` on a CI runner, so notices do not offer it.
    pub is_in_ci: bool,
}

/// The work that a notice is about.
pub struct Subject {
    pub work: InFlight,
    pub finding: WorkStanding,
    /// How long it has taken in earlier runs.
    pub usual: Option<Duration>,
    /// Why its window is longer than others': `its timeouts block allows 40m`.
    pub allowance: Option<String>,
}

/// What will happen to the run as a whole.
#[derive(Clone, Copy)]
pub struct Outlook {
    pub some_work_moves: bool,
    /// Until the stall, if nothing moves.
    pub window_left: Option<Duration>,
    /// Until `--timeout`.
    pub timeout_left: Option<Duration>,
}

impl Wording {
    /// Until the interrupt, if nothing moves. Notices, the record and `status` all show this.
    pub fn time_left(&self, outlook: Outlook) -> Option<Duration> {
        let window_left = if self.warn_only { None } else { outlook.window_left };
        window_left.into_iter().chain(outlook.timeout_left).min()
    }

    pub fn notice(&self, subject: &Subject, mut outlook: Outlook) -> String {
        let standing = subject.finding.standing;
        if matches!(standing, Standing::Doubtful(..)) {
            outlook.window_left =
                outlook.window_left.map(|left| subject.finding.clock.time_left.unwrap_or(left).max(left));
        }
        let plan = match self.time_left(outlook) {
            _ if subject.work.writes_state => "not interrupting a state write".to_owned(),
            _ if matches!(standing, Standing::Doubtful(DoubtKind::Hidden, _)) => {
                "leaving it alone".to_owned()
            }
            _ if !standing.is_stuck() => "leaving it alone while it shows life".to_owned(),
            _ if outlook.some_work_moves => "not interrupting while other work goes on".to_owned(),
            Some(left) if Some(left) == outlook.timeout_left => {
                format!("interrupting in {}, at the run's timeout", rounded(left))
            }
            Some(left) => format!("interrupting in {}", rounded(left)),
            None if self.warn_only && outlook.window_left.is_some() => {
                "not interrupting (--warn-only)".to_owned()
            }
            None => "no interrupt is due".to_owned(),
        };
        let mut notice = format!("{}; {plan}", state(subject));
        let may_interrupt = !self.warn_only || outlook.timeout_left.is_some();
        if may_interrupt && !self.is_in_ci {
            notice += &format!(" (for more time: tfwatch extend {} 30m)", self.run_id);
        }
        notice
    }

    pub fn stalled(&self, subject: &Subject, others: usize) -> String {
        let others = if others == 0 { String::new() } else { format!(" ({others} more in flight)") };
        let plan = if self.warn_only { "; not interrupting (--warn-only)" } else { "" };
        format!("stalled: {}{others}{plan}", state(subject))
    }

    pub fn more(&self, count: usize) -> String {
        format!("and {count} more; to list them: tfwatch status {}", self.run_id)
    }

    pub fn detached_prompt(&self, asker: &Program, waited: Duration) -> String {
        let (asker, waited, run) = (asker.title(), rounded(waited), &self.run_id);
        printable(&format!("{asker} has waited {waited} for an answer; to give one: tfwatch attach {run}"))
    }

    pub fn hidden_prompt(&self, asker: &Program, waited: Duration) -> String {
        let (asker, waited) = (asker.title(), rounded(waited));
        printable(&format!(
            "{asker} has waited {waited} for an answer on this terminal, and its question may be hidden; \
             not interrupting while it waits"
        ))
    }
}

/// The notice about a resource of which only Terraform's `Still creating...` lines show.
pub fn unseen(name: &str, action: Action, elapsed: Duration, window: Duration) -> String {
    printable(&format!(
        "{name}still {} after {}, which is past its window of {}; this Terraform is out of sight, so not \
         interrupting",
        doing(Some(action)),
        spoken(elapsed),
        spoken(window)
    ))
}

/// `[unit] vertex: `, or as much of it as there is.
pub fn name(unit: Option<&str>, vertex: Option<&str>) -> String {
    let unit = unit.map(|unit| format!("[{}] ", unit.rsplit('/').next().unwrap_or(unit)));
    let vertex = vertex.map(|vertex| format!("{vertex}: "));
    unit.into_iter().chain(vertex).collect()
}

/// The notice that tfwatch cannot judge a run, whatever the reason.
pub fn cannot_see(because: &str) -> String {
    format!("cannot see this run, because {because}; it goes on, and will not be interrupted for a stall")
}

fn state(subject: &Subject) -> String {
    let blocker = &subject.work.blocker;
    let mut text = name(blocker.unit.as_deref(), blocker.vertex.as_deref());
    let time = match subject.finding.standing {
        Standing::Stuck(quiet) => format!("no progress for {}", rounded(quiet)),
        Standing::Busy(age) => format!("busy for {}", rounded(age)),
        Standing::Overdue(age) => format!("unfinished after {}, which is past its busy_window", rounded(age)),
        Standing::Doubtful(DoubtKind::SameLines, time) => {
            format!("only repeating the same lines for {}", rounded(time))
        }
        Standing::Doubtful(DoubtKind::OnlyNumbers, time) => {
            format!("only numbers have changed in its output for {}", rounded(time))
        }
        Standing::Doubtful(DoubtKind::Hidden, time) => {
            format!("out of sight as another user for {}", rounded(time))
        }
    };
    text += &format!("{}, {time}", blocker.detail);
    if let Some(usual) = subject.usual {
        let age = rounded(subject.finding.clock.age);
        text += &format!(" ({} for {age}; usually {})", doing(blocker.action), spoken(usual));
    }
    if let Some(allowance) = &subject.allowance {
        text += &format!("; {allowance}");
    }
    printable(&text)
}

fn doing(action: Option<Action>) -> &'static str {
    action.map_or("running", Action::doing)
}

/// Ticks fall a little late, and `7m 59s` reads worse than `8m`.
fn rounded(duration: Duration) -> String {
    let unit = if duration >= Duration::from_mins(5) { 60 } else { 1 };
    let count = (duration.as_secs_f64() / f64::from(unit)).round() as u64;
    spoken(Duration::from_secs(count.max(1)).saturating_mul(unit))
}
