//! The error annotation that GitHub Actions shows on a job.

use super::story::Story;
use super::text;
use super::units::with_short_units;
use crate::record::Record;
use crate::text::shortened;

const MOST_TITLE: usize = 200;

/// One line, with its newline.
pub fn annotation(record: &Record) -> String {
    let data = |text: &str| text.replace('%', "%25").replace('\n', "%0A");
    let story = Story::of(&with_short_units(record));
    let title = match story.findings.first() {
        _ if record.has_unsaved_state() => "state was not saved".to_owned(),
        Some(finding) => format!("{} ({})", finding.names[0], finding.cause),
        None if !record.unlock.is_empty() => "the state lock was not released".to_owned(),
        None => story.verdict,
    };
    let title =
        data(&format!("tfwatch: {}", shortened(&title, MOST_TITLE))).replace(':', "%3A").replace(',', "%2C");
    format!("::error title={title}::{}\n", data(text::summary(record, false).trim_end()))
}
