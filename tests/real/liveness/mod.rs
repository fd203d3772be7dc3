//! Which work is left alone and which is stalled.

mod connections;
mod scripts;
mod servers;
mod stalls;
