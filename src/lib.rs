//! tfwatch supervises Terraform, OpenTofu and Terragrunt. The library serves the `tfwatch`
//! program and its tests; only the program's interface is stable.

mod address;
pub mod cli;
pub mod client;
pub mod explain;
pub mod hooks;
pub mod launch;
mod linux;
mod logging;
pub mod pipeline;
mod program;
mod protocol;
pub mod record;
pub mod report;
mod run_directory;
pub mod service;
pub mod settings;
pub mod shim;
mod supervisor;

/// The exit code for tfwatch's own errors, as in GNU timeout.
pub const OWN_ERROR: u8 = 125;
