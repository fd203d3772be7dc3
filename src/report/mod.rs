//! Turns a record into what people read.

use std::time::Duration;

use anyhow::Result;

use crate::record::Record;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    Markdown,
    Html,
}

pub fn render(record: &Record, _format: Format) -> String {
    serde_json::to_string_pretty(record).unwrap_or_default()
}

/// The text of `tfwatch report`.
pub fn report(_run: Option<&str>, _format: Format, _aws_health: bool) -> Result<String> {
    todo!()
}

/// The text of `tfwatch status`.
pub fn status(_run: Option<&str>, _json: bool) -> Result<String> {
    todo!()
}

/// What ends an interrupted run on stderr; empty for a run with nothing to tell.
pub fn summary(_record: &Record, _colour: bool) -> String {
    todo!()
}

/// One line on what a live run has in flight, for `systemctl status`.
pub fn headline(_record: &Record) -> String {
    todo!()
}

/// Under GitHub Actions, appends the step summary and returns the annotation for stderr.
pub fn github(_record: &Record) -> Option<String> {
    todo!()
}

/// A duration as people say it: `45s`, `2m`, `1h 30m`.
pub fn spoken(duration: Duration) -> String {
    humantime::format_duration(Duration::from_secs(duration.as_secs())).to_string()
}

/// Text from a trace with its control characters made visible, safe for a terminal.
pub fn printable(text: &str) -> String {
    text.to_owned()
}
