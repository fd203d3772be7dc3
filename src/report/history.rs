//! The text of `tfwatch history`.

use std::time::Duration;

use jiff::Timestamp;

use super::story;
use super::table::{ago, aligned, command_cell};
use crate::history::silences::share;
use crate::history::summary::{HistorySummary, OfRun, PastRun, ResourceTimes};
use crate::record::{Action, Silence, Stall};
use crate::text::{count, name_of, printable, spoken};

/// Of each list but the stalls, which are all shown.
const SHOWN: usize = 10;

pub fn tables(summary: &HistorySummary<'_>, now: Timestamp) -> String {
    if summary.runs.is_empty() {
        return "No run was started in this directory. Start one with: tfwatch -- terraform plan\n".into();
    }
    let runs = match summary.runs.len() {
        ..=SHOWN => "Runs".to_owned(),
        all => format!("The newest {SHOWN} of {} runs", count(all)),
    };
    let sections = [
        section(
            &runs,
            ["RUN", "OUTCOME", "STARTED", "TOOK", "CHANGES", "COMMAND"],
            summary.runs.iter().take(SHOWN).map(|run| run_row(run, now)),
        ),
        section(
            "Slowest resources",
            ["RESOURCE", "DOING", "USUAL", "LONGEST", "RUNS"],
            summary
                .slowest
                .iter()
                .filter(|it| it.usual_ms > 0)
                .take(SHOWN)
                .map(|it| resource_row(it, [it.usual_ms, it.longest_ms].map(Some))),
        ),
        section(
            "Getting slower",
            ["RESOURCE", "DOING", "LATELY", "BEFORE", "RUNS"],
            summary.slower.iter().take(SHOWN).map(|it| resource_row(it, [it.lately_ms, it.before_ms])),
        ),
        section(
            "Longest silences",
            ["WORK", "SILENT", "WINDOW", "USED", "RUN"],
            summary.silences.iter().filter(|it| it.what.quiet_ms > 0).take(SHOWN).map(silence_row),
        ),
        section(
            "Stalls",
            ["WORK", "CAUSE", "WHEN", "RUN", "INTERRUPTED"],
            summary.stalls.iter().map(|stall| stall_row(stall, now)),
        ),
    ];
    let mut text = sections.into_iter().flatten().collect::<Vec<_>>().join("\n");
    if summary.stalls.iter().any(|stall| !stall.what.interrupted) {
        text += "\nFor settings that would have spared the runs that finished, add --rules.\n";
    }
    text
}

/// Absent if it has no rows.
fn section<const N: usize>(
    title: &str,
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Option<String> {
    let lines = aligned(header, rows);
    (lines.len() > 1)
        .then(|| format!("{title}\n{}", lines.iter().map(|line| format!("  {line}")).collect::<String>()))
}

fn time(ms: Option<u64>) -> String {
    ms.map_or("-".into(), |ms| spoken(Duration::from_millis(ms)))
}

fn in_workspace(text: String, workspace: &str) -> String {
    if workspace == "default" { text } else { format!("{text} ({})", printable(workspace)) }
}

fn run_row(run: &PastRun<'_>, now: Timestamp) -> [String; 6] {
    [
        printable(run.id),
        name_of(run.outcome),
        ago(run.started_at, now),
        time(run.took_ms),
        run.changes.map_or("-".into(), |changes| count(changes.done as usize)),
        in_workspace(command_cell(run.command), run.workspace.unwrap_or("default")),
    ]
}

fn resource_row(resource: &ResourceTimes<'_>, [first, second]: [Option<u64>; 2]) -> [String; 5] {
    [
        in_workspace(story::in_unit(resource.vertex, resource.unit), resource.workspace),
        resource.action.unwrap_or(Action::Read).doing().to_owned(),
        time(first),
        time(second),
        count(resource.runs),
    ]
}

fn silence_row(OfRun { run, what: silence }: &OfRun<'_, Silence>) -> [String; 5] {
    [
        story::work_name(
            silence.vertex.as_deref(),
            silence.unit.as_deref(),
            silence.cause.unwrap_or_default(),
        ),
        time(Some(silence.quiet_ms)),
        if silence.window_ms.is_some() { time(silence.window_ms) } else { "never".into() },
        format!("{:.0}%", share(silence) * 100.0),
        printable(run),
    ]
}

fn stall_row(OfRun { run, what: stall }: &OfRun<'_, Stall>, now: Timestamp) -> [String; 5] {
    [
        story::work_name(stall.vertex.as_deref(), stall.unit.as_deref(), stall.cause),
        name_of(stall.cause),
        ago(Some(stall.at), now),
        printable(run),
        if stall.interrupted { "yes" } else { "no" }.into(),
    ]
}
