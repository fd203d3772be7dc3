//! The calls that differ between operating systems. Nothing in here knows about Terraform.

mod linux;
pub mod program;

pub use linux::*;
