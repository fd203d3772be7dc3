//! Turns a record into what people read.

mod chart;
pub mod github;
pub mod health;
mod html;
mod lanes;
mod markdown;
pub mod status;
mod story;
mod text;
mod timing;

use crate::record::Record;

pub use status::headline;
pub use text::summary;

const UNCONFIRMED_HEADING: &str = "Unconfirmed changes (state may be wrong about them)";
const LOGS_WARNING: &str = "Raw logs hold secrets: do not share them as they are.";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    Markdown,
    Html,
}

pub fn render(record: &Record, format: Format) -> String {
    match format {
        Format::Text => text::report(record),
        Format::Json => crate::text::json(record),
        Format::Markdown => markdown::report(record),
        Format::Html => html::report(record),
    }
}
