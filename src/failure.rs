//! Calls that may fail without harm to the run. Their errors go to `TFWATCH_LOG`.

use std::fmt::Display;
use std::panic::Location;

pub trait OrLog<T> {
    /// Logs an error, with what was tried and where, and carries on.
    fn or_log(self, attempt: &str) -> Option<T>;
}

impl<T, E: Display> OrLog<T> for Result<T, E> {
    #[track_caller]
    fn or_log(self, attempt: &str) -> Option<T> {
        let at = Location::caller();
        self.inspect_err(|error| tracing::debug!(%error, %at, "cannot {attempt}")).ok()
    }
}
