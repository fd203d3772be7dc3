//! The pure pipeline of a live run, with invented times.

mod diagnoses;
mod exposures;
mod properties;
mod scene;
mod stalls;
