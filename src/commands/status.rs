//! `tfwatch status`: lists live and recent runs.

use anyhow::Result;
use jiff::Timestamp;

use super::say_skipped;
use crate::report::status::{all_runs, one_run};
use crate::store::{Listing, Store};

/// The text of `tfwatch status`.
pub fn status(run: Option<&str>, json: bool) -> Result<String> {
    let store = Store::open();
    let Listing { records, unreadable } = match run {
        Some(_) => Listing { records: vec![store.load_brief(&store.find(run)?)?], unreadable: Vec::new() },
        None => store.list(),
    };
    say_skipped(&unreadable);
    Ok(match (json, run) {
        (true, _) => crate::text::json(&records),
        (false, Some(_)) => one_run(&records[0], Timestamp::now()),
        (false, None) => all_runs(&records, Timestamp::now()),
    })
}
