//! `tfwatch status`: lists live and recent runs.

use std::io::{self, Write};

use anyhow::Result;
use jiff::Timestamp;

use crate::report::status::{all_runs, one_run};
use crate::store::{Listing, Store};
use crate::text::printable;

/// The text of `tfwatch status`.
pub fn status(run: Option<&str>, json: bool) -> Result<String> {
    let store = Store::open();
    let Listing { records, unreadable } = match run {
        Some(_) => Listing { records: vec![store.load_brief(&store.find(run)?)?], unreadable: Vec::new() },
        None => store.list(),
    };
    for error in unreadable {
        let _ = writeln!(io::stderr(), "tfwatch: skipped a record: {}", printable(&format!("{error:#}")));
    }
    Ok(match (json, run) {
        (true, _) => crate::text::json(&records),
        (false, Some(_)) => one_run(&records[0], Timestamp::now()),
        (false, None) => all_runs(&records, Timestamp::now()),
    })
}
