//! What one Terraform is doing, built up from its events.

pub mod arguments;
pub mod custody;
pub mod dependencies;
pub mod graph;
pub mod invocation;
mod kill_risk;
pub mod outside_graph;
pub mod printed;
pub mod printed_units;
pub mod tally;
pub mod terraform;
pub mod timeline;
pub mod vertex;

pub use kill_risk::KillRisk;

/// The most vertices that are followed in one trace.
pub const MAX_VERTICES: usize = 200_000;

/// Who writes a trace.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// Terraform's working directory. Unknown for the trace that any Terraform may share.
    pub directory: Option<String>,
    /// The Terragrunt unit's directory.
    pub unit: Option<String>,
    /// Its command line, if the shim saw it start. Raw: it may hold secrets.
    pub argv: Vec<String>,
    /// See [`Invocation::variables`](invocation::Invocation::variables).
    pub variables: std::collections::BTreeMap<String, String>,
}
