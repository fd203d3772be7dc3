//! Turns a record into what people read.

pub mod github;
pub mod health;
pub mod history;
mod html;
mod markdown;
pub mod progress;
pub mod status;
mod story;
mod table;
mod text;
mod timing;
mod units;
pub mod watch;

use crate::record::{LockOutcome, Record};

pub use progress::headline;
pub use text::summary;
use units::with_short_units;

const UNCONFIRMED_HEADING: &str = "Unconfirmed changes (state may be wrong about them)";
const SPARED_HEADING: &str = "Stalls that were not interrupted (--warn-only)";
const STACK_HEADING: &str = "The provider's calls, innermost first";
const LOGS_WARNING: &str = "Raw logs hold secrets: do not share them as they are.";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    Markdown,
    Html,
}

/// Whether a run has left state unsaved or a lock held.
pub fn needs_attention(record: &Record) -> bool {
    let has_held_lock = record.state.is_some_and(|state| state.lock == Some(LockOutcome::Held));
    record.has_unsaved_state() || has_held_lock || !record.unlock.is_empty()
}

pub fn render(record: &Record, format: Format) -> String {
    match format {
        Format::Text => text::report(&with_short_units(record)),
        Format::Json => crate::text::json(record),
        Format::Markdown => markdown::report(&with_short_units(record)),
        Format::Html => html::report(&with_short_units(record)),
    }
}
