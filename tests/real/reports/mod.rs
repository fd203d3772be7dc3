//! Reports of real runs, and the advice in them.

mod aws_health;
mod culprits;
mod page;
mod pasting;
mod runs;
