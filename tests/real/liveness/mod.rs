//! Which work is left alone and which is stalled.

mod stalls;
