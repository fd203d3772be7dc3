//! Under GitHub Actions, a stall also gives an error annotation and a step summary.

use std::env;
use std::fs::File;
use std::io::Write;

use super::story::Story;
use super::words::shortened;
use super::{markdown, text};
use crate::record::{Outcome, Record};

/// GitHub drops a step summary of more than 1 MiB, and the step may have written some already.
const MOST_SUMMARY: usize = 512 << 10;
const MOST_TITLE: usize = 200;

/// Under GitHub Actions, appends the step summary and returns the annotation for stderr: one
/// line, with its newline.
pub fn github(record: &Record) -> Option<String> {
    let needs_attention =
        matches!(record.outcome, Outcome::Stalled | Outcome::TimedOut) || !record.errored_state.is_empty();
    if !needs_attention || env::var_os("GITHUB_ACTIONS")? != "true" {
        return None;
    }
    if let Some(path) = env::var_os("GITHUB_STEP_SUMMARY") {
        let summary = markdown::report(record);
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

fn annotation(record: &Record) -> String {
    let data = |text: &str| text.replace('%', "%25").replace('\n', "%0A");
    let story = Story::brief(record);
    let title = match story.findings.first() {
        _ if !story.errored_state.is_empty() => "state was not saved".to_owned(),
        Some(finding) => format!("{} ({})", finding.names[0], finding.cause),
        None => story.verdict,
    };
    let title =
        data(&format!("tfwatch: {}", shortened(&title, MOST_TITLE))).replace(':', "%3A").replace(',', "%2C");
    format!("::error title={title}::{}\n", data(text::summary(record, false).trim_end()))
}
