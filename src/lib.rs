//! tfwatch supervises Terraform, OpenTofu and Terragrunt. The library serves the `tfwatch`
//! program and its tests; only the program's interface is stable.

pub mod cli;
pub mod explain;
pub mod hooks;
pub mod pipeline;
pub mod record;
pub mod report;
pub mod settings;
