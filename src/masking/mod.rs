//! Masks secrets in the free text that a record holds.

pub mod known_values;
pub mod patterns;
