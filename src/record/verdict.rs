//! The parts of a record that say what became of state, the lock and the changes.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Advice, Cause};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StateOutcome {
    /// Whether state holds all that Terraform knew when it ended.
    pub saved: Option<bool>,
    pub lock: Option<LockOutcome>,
}

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LockOutcome {
    /// No lock was taken.
    None,
    Released,
    Held,
}

/// Counted in resource instances.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Changes {
    pub planned: Option<u32>,
    pub done: u32,
    pub failed: u32,
    pub cut: u32,
    pub not_started: Option<u32>,
}

/// An error that Terraform reported.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub vertex: Option<String>,
    pub unit: Option<String>,
    /// Terraform's one-line summary, masked.
    pub summary: String,
}

/// One Terragrunt unit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unit {
    /// Its directory.
    pub unit: String,
    pub outcome: Option<UnitOutcome>,
    pub state: Option<StateOutcome>,
    pub changes: Option<Changes>,
    pub resume: Option<Advice>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UnitOutcome {
    Succeeded,
    NotStarted,
    Running,
    Interrupted,
    Failed,
}

/// A window that ran out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stall {
    pub at: Timestamp,
    pub vertex: Option<String>,
    pub unit: Option<String>,
    pub cause: Cause,
    /// False under `--warn-only`.
    pub interrupted: bool,
}
