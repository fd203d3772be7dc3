//! Terraform's `TF_LOG*` variables: the trace that tfwatch needs, and the log that the user asked for.

pub mod copy;
pub mod crash_log;
pub mod levels;
mod needs;
pub mod spill;
