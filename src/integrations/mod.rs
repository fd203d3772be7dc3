//! Tells other programs about a run.

pub mod aws_health;
pub mod github;
pub mod hooks;
pub mod origin;
