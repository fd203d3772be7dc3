//! Runs the user's hooks, with the record on stdin.

use crate::record::Record;

/// Runs one hook to its end or its time limit. The error is a sentence for a notice.
pub fn run(_argv: &[String], _record: &Record) -> Result<(), String> {
    todo!()
}
