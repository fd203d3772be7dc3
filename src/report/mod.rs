//! Turns a record into what people read.

mod chart;
mod github;
mod health;
mod html;
mod lanes;
mod markdown;
mod status;
mod story;
mod text;
mod timing;
mod words;

use std::path::Path;

use anyhow::Result;

use crate::record::Record;
use crate::record::disk::{self, Extent};
use crate::record::store::Store;
pub use github::github;
pub use status::{headline, status};
pub use text::summary;
pub use words::{printable, spoken, typed};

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
        Format::Json => disk::json(record),
        Format::Markdown => markdown::report(record),
        Format::Html => html::report(record),
    }
}

/// The text of `tfwatch report`. `run` may also be a file that `--report` wrote.
pub fn report(run: Option<&str>, format: Format, aws_health: bool) -> Result<String> {
    let mut record = match run.filter(|name| name.contains('/') || name.ends_with(".json")) {
        Some(file) => disk::read(Path::new(file), Extent::Whole)?,
        None => {
            let store = Store::open();
            store.load(&store.find(run)?)?
        }
    };
    if aws_health {
        record.aws_health = Some(health::check(&record));
    }
    Ok(render(&record, format))
}
