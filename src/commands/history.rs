//! `tfwatch history`: what this directory's runs, or some record files, have in common.

use std::cmp::Reverse;
use std::path::PathBuf;

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::say_skipped;
use crate::cli::HistoryArgs;
use crate::failure::OrLog;
use crate::history::rules;
use crate::history::summary::HistorySummary;
use crate::record::Record;
use crate::report::history::tables;
use crate::store::Store;
use crate::store::files::{self, Extent};
use crate::store::history::add_timelines;
use crate::text::{between, json};

pub fn history(args: &HistoryArgs) -> Result<String> {
    let store = Store::open();
    let (mut records, paths) =
        if args.files.is_empty() { (started_here(&store)?, Vec::new()) } else { read_files(&args.files)? };
    let load = |index: usize, record: &Record| match paths.get(index) {
        Some(path) => files::read(path, Extent::Whole),
        None => store.load(&record.id),
    };
    if args.rules {
        add_long_spans(&mut records, load);
        return Ok(rules::settings_file(&records));
    }
    add_timelines(&mut records, load);
    let summary = HistorySummary::of(&records);
    Ok(if args.json { json(&summary) } else { tables(&summary, Timestamp::now()) })
}

fn started_here(store: &Store) -> Result<Vec<Record>> {
    let here = std::env::current_dir().context("cannot tell the working directory")?;
    let mut listing = store.list();
    say_skipped(&listing.unreadable);
    listing.records.retain(|record| record.directory.as_deref() == Some(&here.to_string_lossy()));
    Ok(listing.records)
}

/// The records, newest first and each run once, and the file of each.
fn read_files(paths: &[PathBuf]) -> Result<(Vec<Record>, Vec<&PathBuf>)> {
    let (mut found, mut unreadable) = (Vec::new(), Vec::new());
    for path in paths {
        // A pipe cannot be read a second time for its timeline.
        match files::read(path, if path.is_file() { Extent::WithoutTimeline } else { Extent::Whole }) {
            Ok(record) => found.push((record, path)),
            Err(error) => unreadable.push(error),
        }
    }
    if found.is_empty() {
        return Err(unreadable.swap_remove(0));
    }
    say_skipped(&unreadable);
    found.sort_by_cached_key(|(it, _)| Reverse((it.started_at, it.id.clone(), it.ended_at)));
    found.dedup_by(|(a, _), (b, _)| !a.id.is_empty() && a.id == b.id && a.started_at == b.started_at);
    Ok(found.into_iter().unzip())
}

/// For a record that lists no silences, rules have to go by its timeline.
fn add_long_spans(records: &mut [Record], load: impl Fn(usize, &Record) -> Result<Record>) {
    for (index, record) in records.iter_mut().enumerate() {
        let length = record.started_at.zip(record.ended_at).map(|(start, end)| between(start, end));
        if record.timings.is_none()
            && record.timeline.is_empty()
            && rules::has_finished(record)
            && length.is_none_or(rules::could_be_close_call)
            && let Some(whole) = load(index, record).or_log("read a record's timeline")
        {
            let spans = whole.timeline.into_iter();
            record.timeline =
                spans.filter(|span| span.length().is_some_and(rules::could_be_close_call)).collect();
        }
    }
}
