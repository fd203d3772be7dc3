//! What tfwatch says became of state, the lock and each change.

mod backends;
mod verdicts;
