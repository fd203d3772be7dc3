//! Tells other programs about a run.

#[cfg(target_os = "linux")]
pub mod alerts;
pub mod aws_health;
pub mod github;
pub mod hooks;
#[cfg(target_os = "linux")]
pub mod origin;
mod program;
