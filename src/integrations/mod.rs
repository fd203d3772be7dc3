//! Tells other programs about a run.

pub mod alerts;
pub mod aws_health;
pub mod github;
pub mod hooks;
pub mod origin;
