//! Under GitHub Actions, a stall also gives an error annotation, a step summary and step outputs.

use std::env;
use std::fs::File;
use std::io::Write;

use crate::failure::OrLog;
use crate::record::{Outcome, Record};
use crate::report::github::annotation;
use crate::report::{self, Format};
use crate::text::{name_of, printable};

/// GitHub drops a step summary of more than 1 MiB, and the step may have written some already.
const MOST_SUMMARY: usize = 512 << 10;

/// Under GitHub Actions, appends the step's outputs and summary, and returns the annotation for
/// stderr: one line, with its newline.
pub fn announce(record: &Record) -> Option<String> {
    if env::var_os("GITHUB_ACTIONS")? != "true" {
        return None;
    }
    let was_cut = matches!(record.outcome, Outcome::Stalled | Outcome::TimedOut);
    if was_cut || !record.stalls.is_empty() {
        append("GITHUB_OUTPUT", &outputs(record));
    }
    if !was_cut && !report::needs_attention(record) {
        return None;
    }
    let summary = report::render(record, Format::Markdown);
    append("GITHUB_STEP_SUMMARY", &format!("\n{}", &summary[..summary.floor_char_boundary(MOST_SUMMARY)]));
    Some(annotation(record))
}

/// One `name=value` line each. `printable` keeps a value from starting another line.
fn outputs(record: &Record) -> String {
    let stall = record.stalls.last().map(|it| (&it.vertex, &it.unit, it.cause));
    let work = stall.or(record.main_blocker().map(|it| (&it.vertex, &it.unit, it.cause)));
    let outputs = [
        ("stalled", Some((stall.is_some() || record.outcome == Outcome::Stalled).to_string())),
        ("outcome", Some(name_of(record.outcome))),
        ("run", Some(record.id.clone())),
        ("vertex", work.and_then(|(vertex, ..)| vertex.clone())),
        ("unit", work.and_then(|(_, unit, _)| unit.clone())),
        ("cause", work.map(|(.., cause)| name_of(cause))),
    ];
    outputs
        .map(|(name, value)| format!("tfwatch-{name}={}\n", printable(&value.unwrap_or_default())))
        .concat()
}

fn append(variable: &str, text: &str) {
    if let Some(path) = env::var_os(variable) {
        let file = File::options().append(true).create(true).open(path);
        file.and_then(|mut file| file.write_all(text.as_bytes())).or_log(&format!("write to {variable}"));
    }
}
