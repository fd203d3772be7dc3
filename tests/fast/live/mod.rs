//! The pure pipeline of a live run, with invented times.

mod diagnoses;
mod kill_risk;
mod next_releases;
mod progress;
mod properties;
pub mod scene;
mod stalls;
