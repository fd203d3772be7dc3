//! Reports of real runs, and the advice in them.

mod aws_health;
mod page;
mod runs;
