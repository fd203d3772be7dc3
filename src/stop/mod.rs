//! Decides how a run is stopped: what is still running goes in, and signals to send come out.

pub mod plan;
