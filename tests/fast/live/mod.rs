//! The decisions of a live run, with invented times.

mod commands;
mod connections;
mod diagnoses;
mod kill_risk;
mod next_releases;
mod progress;
mod prompts;
mod properties;
pub mod scene;
mod stalls;
