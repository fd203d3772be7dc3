//! What one Terraform is doing, built up from its events.

pub mod graph;
pub mod invocation;
mod kill_risk;
pub mod outside_graph;
pub mod printed;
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
}
