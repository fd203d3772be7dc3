//! Under GitHub Actions, a stall also gives an error annotation and a step summary.

use std::env;
use std::fs::File;
use std::io::Write;

use crate::record::{Outcome, Record};
use crate::report::github::annotation;
use crate::report::{self, Format};

/// GitHub drops a step summary of more than 1 MiB, and the step may have written some already.
const MOST_SUMMARY: usize = 512 << 10;
/// Under GitHub Actions, appends the step summary and returns the annotation for stderr: one
/// line, with its newline.
pub fn announce(record: &Record) -> Option<String> {
    let needs_attention =
        matches!(record.outcome, Outcome::Stalled | Outcome::TimedOut) || !record.errored_state.is_empty();
    if !needs_attention || env::var_os("GITHUB_ACTIONS")? != "true" {
        return None;
    }
    if let Some(path) = env::var_os("GITHUB_STEP_SUMMARY") {
        let summary = report::render(record, Format::Markdown);
        let summary = &summary[..summary.floor_char_boundary(MOST_SUMMARY)];
        let appended = File::options()
            .append(true)
            .create(true)
            .open(path)
            .and_then(|mut file| write!(file, "\n{summary}"));
        if let Err(error) = appended {
            tracing::warn!(%error, "cannot write the step summary");
        }
    }
    Some(annotation(record))
}
