//! The parts of a record that say when work ran.

use serde::{Deserialize, Serialize};

use super::{Action, Phase};

/// The time for which a resource or provider really ran, in milliseconds from `started_at`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub vertex: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    pub phase: Phase,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub action: Option<Action>,
    pub start_ms: u64,
    /// Absent if it never finished.
    pub end_ms: Option<u64>,
    /// It ended with an error.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
    /// The index of the span whose end let this one start: its step on the critical path.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<usize>,
}
