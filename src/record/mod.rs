//! The run record: the one JSON document that a run leaves, and that every report is made from.
//!
//! Its fields are the allow-list of what may leave a trace. A new field needs a default, so that
//! stored records keep opening.

mod blocker;
mod progress;
mod verdict;

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use blocker::*;
pub use progress::*;
pub use verdict::*;

pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub format: u32,
    pub id: String,
    /// The command line, with secret values masked.
    pub command: Vec<String>,
    pub directory: Option<String>,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    pub outcome: Outcome,
    pub exit_code: Option<i32>,
    /// For several Terraforms, the worst.
    #[serde(default)]
    pub state: Option<StateOutcome>,
    #[serde(default)]
    pub changes: Option<Changes>,
    /// The user's own command, to go on with a run that did not finish.
    #[serde(default)]
    pub resume: Option<Advice>,
    /// How to free each lock that the run has, or may have, left held.
    #[serde(default)]
    pub unlock: Vec<Advice>,
    #[serde(default)]
    pub errors: Vec<Failure>,
    #[serde(default)]
    pub units: Vec<Unit>,
    #[serde(default)]
    pub stalls: Vec<Stall>,
    #[serde(default)]
    pub origin: Option<RunOrigin>,
    pub interrupts: Vec<Interrupt>,
    /// What was running at the interrupt; in a live run, what is running now.
    pub blockers: Vec<Blocker>,
    pub unconfirmed: Vec<Unconfirmed>,
    /// When `blockers` was taken.
    #[serde(default)]
    pub diagnosed_at: Option<Timestamp>,
    /// In a live run, the seconds until the interrupt if nothing moves.
    #[serde(default)]
    pub seconds_left: Option<u64>,
    /// In a live run with history, the seconds that it should still take.
    #[serde(default)]
    pub seconds_expected: Option<u64>,
    #[serde(default)]
    pub progress: Option<RunProgress>,
    /// A stall is only reported.
    #[serde(default)]
    pub warn_only: bool,
    #[serde(default)]
    pub timings: Option<Timings>,

    #[serde(default)]
    pub errored_state: Vec<ErroredState>,
    /// The tool and its providers, such as `terraform 1.15.5`.
    #[serde(default)]
    pub versions: Vec<Version>,
    /// The URL of a remote (HCP) run, which may go on there.
    #[serde(default)]
    pub remote_run: Option<String>,
    /// Whole sentences that the reader should know: a forced step, a lock that may remain.
    #[serde(default)]
    pub notes: Vec<String>,
    /// Raw logs that were kept. They hold secrets.
    #[serde(default)]
    pub logs: Vec<PathBuf>,
    /// The systemd unit of a service.
    #[serde(default)]
    pub service: Option<String>,
    /// The supervisor's process id. It is for people: nothing signals it.
    #[serde(default)]
    pub supervisor_pid: Option<i32>,
    /// What `report --aws-health` found. It is never stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub aws_health: Option<Health>,
    /// Last in the file, because listings stop reading here.
    #[serde(default)]
    pub timeline: Vec<Span>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    #[default]
    Running,
    Succeeded,
    Failed,
    Stalled,
    TimedOut,
    Stopped,
    Lost,
}

impl Record {
    /// The blocker by which the run is named: the stuck before the busy, and then the longest wait.
    pub fn main_blocker(&self) -> Option<&Blocker> {
        self.blockers.iter().min_by_key(|blocker| (blocker.busy, blocker.since))
    }

    pub fn has_unsaved_state(&self) -> bool {
        !self.errored_state.is_empty() || self.state.is_some_and(|state| state.saved == Some(false))
    }

    /// The interrupt with which the whole run was stopped. A run goes on after one from elsewhere,
    /// such as a script's own `timeout`, so that counts only if the run did stop and had no other.
    pub fn stopping_interrupt(&self) -> Option<&Interrupt> {
        let own = self.interrupts.iter().find(|interrupt| interrupt.reason != Reason::External);
        match self.outcome {
            Outcome::Succeeded | Outcome::Failed => None,
            Outcome::Running | Outcome::Lost => own,
            Outcome::Stalled | Outcome::TimedOut | Outcome::Stopped => own.or(self.interrupts.first()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interrupt {
    /// Unknown in a saved log.
    pub pid: Option<i32>,
    pub at: Timestamp,
    pub reason: Reason,
}

/// Why a run was interrupted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Stall,
    Timeout,
    Sigint,
    Sigterm,
    Hangup,
    /// `tfwatch stop`.
    Stop,
    /// The foreground tfwatch or a service's supervisor was killed.
    Killed,
    /// Someone else signalled Terraform; tfwatch sent nothing.
    External,
}

/// Whose run it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunOrigin {
    pub user: Option<String>,
    pub host: Option<String>,
    pub workspace: Option<String>,
    pub commit: Option<String>,
    pub ci_url: Option<String>,
}

/// State that Terraform could not save to its backend.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ErroredState {
    pub file: String,
    /// The `state push` command.
    pub command: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    pub name: String,
    pub version: String,
}

/// What AWS Health says about the services and regions of the blockers' calls.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Health {
    pub services: Vec<String>,
    pub regions: Vec<String>,
    pub events: Vec<HealthEvent>,
    /// Why there is no answer.
    pub problem: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HealthEvent {
    pub title: String,
    pub service: String,
    pub region: String,
    pub started_at: Option<Timestamp>,
}
