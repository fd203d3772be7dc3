//! Real providers in front of a fake cloud.

mod aws;
mod various;
