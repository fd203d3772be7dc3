//! One screen of `tfwatch status --watch`.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::{Timestamp, ZonedDateTime};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span, Text};

use super::progress;
use super::story;
use super::table::age;
use crate::history::stack;
use crate::record::{Blocker, Phase, Record, ResourceCounts, Unit, UnitOutcome, WorkProgress};
use crate::text::{between, count, name_of, printable, shortened, spoken, typed};

/// The columns after the name, each with its width. A narrow screen keeps the first few.
const COLUMNS: [(&str, usize); 5] =
    [("DOING", 9), ("FOR", 8), ("USUALLY", 8), ("LIFE", 14), ("STALLS IN", 9)];
const NARROWEST_NAME: usize = 24;

/// Work is shown as a worry once it has been quiet, or late, for this long.
const WORRYING: Duration = Duration::from_secs(30);

/// `other_runs` are live too, and can be switched to.
pub fn draw(frame: &mut Frame<'_>, record: &Record, other_runs: usize, now: &ZonedDateTime) {
    let width = usize::from(frame.area().width);
    let summary = summary(record, width, now);
    let [top, middle, bottom] = Layout::vertical([
        Constraint::Length(summary.len() as u16),
        Constraint::Fill(1),
        Constraint::Length(1),
    ])
    .areas(frame.area());
    frame.render_widget(Text::from(summary), top);
    frame.render_widget(Text::from(lists(record, middle, now.timestamp())), middle);
    let keys =
        if other_runs > 0 { format!("Tab: {other_runs} more live  q: leave") } else { "q: leave".into() };
    let outlook = progress::outlook(record, now.timestamp()).unwrap_or_default();
    frame.render_widget(left_and_right(outlook.into(), keys.dim(), width), bottom);
}

fn left_and_right<'a>(left: Span<'a>, right: Span<'a>, width: usize) -> Line<'a> {
    let room = width.saturating_sub(right.width() + 2);
    let left = Span::styled(shortened(&left.content, room.max(1)), left.style);
    let gap = " ".repeat(width.saturating_sub(left.width() + right.width()));
    Line::from(vec![left, gap.into(), right])
}

fn summary(record: &Record, width: usize, now: &ZonedDateTime) -> Vec<Line<'static>> {
    let running_for = record.started_at.map(|start| format!(", {}", spoken(age(start, now.timestamp()))));
    let run = format!("{}{}", printable(&record.id), running_for.unwrap_or_default());
    let mut lines = vec![
        left_and_right(typed(&record.command).bold(), run.into(), width),
        shortened(&printable(record.directory.as_deref().unwrap_or_default()), width.max(1)).dim().into(),
        Line::default(),
    ];
    if let Some(counts) = progress::resources(record).filter(|counts| counts.total() > 0) {
        lines.extend([bar(counts, width), legend(counts)]);
    }
    lines.extend([expected_end(record, now), Line::default()]);
    lines
}

/// Done, failed, running and waiting differ in their glyphs too, for a screen without colour.
fn bar(counts: ResourceCounts, width: usize) -> Line<'static> {
    let total = u64::from(counts.total());
    let cells = width.saturating_sub(5) as u64;
    let share = |part: u32| (u64::from(part) * cells / total).max(u64::from(part.min(1)));
    let (failed, running) = (share(counts.failed), share(counts.running));
    let rest = cells.saturating_sub(failed + running);
    let done = if counts.waiting == 0 && counts.done > 0 { rest } else { share(counts.done).min(rest) };
    Line::from(vec![
        "█".repeat(done as usize).green(),
        "▚".repeat(failed as usize).red(),
        "▒".repeat(running as usize).cyan(),
        "░".repeat((rest - done) as usize).dark_gray(),
        format!(" {:>3}%", u64::from(counts.done) * 100 / total).into(),
    ])
}

fn legend(counts: ResourceCounts) -> Line<'static> {
    let part = |number: u32, what: &str, colour: Color| {
        let style = if number > 0 { Style::new().fg(colour) } else { Style::new().dim() };
        Span::styled(format!("  {} {what}", count(number as usize)), style)
    };
    Line::from(vec![
        progress::done_of_total(counts).green(),
        part(counts.failed, "failed", Color::Red),
        part(counts.running, "running", Color::Cyan),
        part(counts.waiting, "waiting", Color::Reset),
    ])
}

fn expected_end(record: &Record, now: &ZonedDateTime) -> Line<'static> {
    let Some((left, words)) = progress::expected(record, now.timestamp()) else {
        return "no estimate from earlier runs".dim().into();
    };
    let end = now.checked_add(left).map(|end| format!(", until {}", end.strftime("%H:%M:%S")));
    Line::from(vec![words.bold(), end.unwrap_or_default().into()])
}

/// The work comes first. The units get a third of the room, and all that the work leaves.
fn lists(record: &Record, area: Rect, now: Timestamp) -> Vec<Line<'static>> {
    let (width, height) = (usize::from(area.width), usize::from(area.height));
    let for_units = if record.units.is_empty() { 0 } else { (record.units.len() + 2).min(height / 3) };
    let mut lines = work(record, width, height - for_units, now);
    if !record.units.is_empty() {
        lines.push(Line::default());
        lines.extend(units(record, width, height.saturating_sub(lines.len())));
    }
    lines
}

/// How many of these rows fit, and the line that stands for the others.
fn fitting(rows: usize, room: usize) -> (usize, Option<Line<'static>>) {
    if rows <= room {
        return (rows, None);
    }
    let shown = room.saturating_sub(1);
    (shown, Some(format!("and {} more", count(rows - shown)).dim().into()))
}

fn padded(text: &str, width: usize) -> String {
    let text = shortened(text, width.saturating_sub(1).max(1));
    let padding = width.saturating_sub(Span::raw(&text).width());
    text + &" ".repeat(padding)
}

fn row(name: &str, cells: [String; COLUMNS.len()], width: usize) -> String {
    let mut columns = &COLUMNS[..];
    let taken = |columns: &[(&str, usize)]| columns.iter().map(|(_, width)| width).sum::<usize>();
    while columns.len() > 2 && taken(columns) + NARROWEST_NAME > width {
        columns = &columns[..columns.len() - 1];
    }
    let cells = cells.iter().zip(columns).map(|(cell, (_, width))| format!("{cell:<width$}"));
    padded(name, width.saturating_sub(taken(columns))) + &cells.collect::<String>()
}

fn work(record: &Record, width: usize, height: usize, now: Timestamp) -> Vec<Line<'static>> {
    if record.blockers.is_empty() {
        return vec!["nothing is in flight".dim().into()];
    }
    let mut blockers: Vec<_> = record.blockers.iter().collect();
    blockers.sort_by_key(|blocker| (blocker.since.map(|since| since.as_second()), &blocker.vertex));
    let room = height.saturating_sub(1);
    let (shown, more) = fitting(blockers.len(), room);
    // Causes get a line of their own while there is room, the longest waits first.
    let with_cause = room.saturating_sub(blockers.len());
    let mut lines = vec![row("IN FLIGHT", COLUMNS.map(|(title, _)| title.into()), width).bold().into()];
    for (index, blocker) in blockers.into_iter().take(shown).enumerate() {
        lines.push(work_row(blocker, record, index < with_cause, width, now));
        if index < with_cause {
            lines.push(format!("  {}", progress::cause_and_detail(blocker)).dim().into());
        }
    }
    lines.extend(more);
    lines
}

fn work_row(
    blocker: &Blocker,
    record: &Record,
    has_cause_line: bool,
    width: usize,
    now: Timestamp,
) -> Line<'static> {
    let times = progress::times_of(blocker, record).cloned().unwrap_or_default();
    // The record of a large run can be ten seconds old, and quick work must not seem to have taken that long.
    let now = if record.is_new(&times) { record.diagnosed_at.unwrap_or(now) } else { now };
    let WorkProgress { began_at, usual_ms, seconds_left, .. } = times;
    let (run_for, usual) = (began_at.map(|began| age(began, now)), usual_ms.map(Duration::from_millis));
    let quiet = if blocker.busy { None } else { blocker.since.map(|since| age(since, now)) };
    let life = match quiet {
        _ if blocker.cause.is_failing_call() && !has_cause_line => name_of(blocker.cause),
        Some(quiet) => format!("quiet {}", spoken(quiet)),
        None if blocker.busy => "busy".into(),
        None => "-".into(),
    };
    let passed = if blocker.busy { Duration::ZERO } else { progress::since_saved(record, now) };
    let left = seconds_left.map(|left| Duration::from_secs(left).saturating_sub(passed));
    let doing = match (blocker.action, blocker.phase) {
        (Some(action), _) => action.doing(),
        (None, Phase::Plan) if blocker.vertex.is_some() => "planning",
        (None, _) => "running",
    };
    let time = |time: Option<Duration>| time.map_or("-".into(), spoken);
    let unit = blocker.unit.as_deref().map(|unit| format!("[{}] ", unit_name(unit, record)));
    let name = story::work_name(blocker.vertex.as_deref(), None, blocker.cause);
    let cells = [doing.into(), time(run_for), time(usual), life, time(left)];

    let is_late = run_for.zip(usual).is_some_and(|(run_for, usual)| run_for > usual * 2 + WORRYING);
    let is_silent =
        usual.is_none() && blocker.since.is_some_and(|since| !blocker.busy && between(since, now) > WORRYING);
    let style = match left {
        Some(Duration::ZERO) => Style::new().red(),
        _ if is_late || is_silent || blocker.cause.is_failing_call() => Style::new().yellow(),
        _ => Style::new(),
    };
    Line::styled(row(&(unit.unwrap_or_default() + &name), cells, width), style)
}

fn unit_name(unit: &str, record: &Record) -> String {
    match stack(Some(unit), record.directory.as_deref().unwrap_or_default()) {
        "" => ".".into(),
        name => printable(name),
    }
}

/// Those that are running or have gone wrong come first.
fn units(record: &Record, width: usize, height: usize) -> Vec<Line<'static>> {
    let look = |unit: &Unit| match unit.outcome {
        Some(UnitOutcome::Failed) => (0, "failed", Color::Red),
        Some(UnitOutcome::Interrupted) => (1, "interrupted", Color::Yellow),
        Some(UnitOutcome::Running) => (2, "running", Color::Cyan),
        Some(UnitOutcome::NotStarted) => (3, "not started", Color::Reset),
        Some(UnitOutcome::Succeeded) => (4, "succeeded", Color::Green),
        None => (5, "unknown", Color::Reset),
    };
    let mut units: Vec<_> = record.units.iter().collect();
    units.sort_by_key(|unit| look(unit).0);
    let mut totals = BTreeMap::<_, usize>::new();
    for (rank, outcome, _) in units.iter().map(|unit| look(unit)) {
        *totals.entry((rank, outcome)).or_default() += 1;
    }
    let totals: Vec<_> =
        totals.iter().map(|((_, outcome), &total)| format!("{} {outcome}", count(total))).collect();
    let mut lines = vec![Line::from(vec!["UNITS  ".bold(), totals.join(", ").into()])];
    let (shown, more) = fitting(units.len(), height.saturating_sub(1));
    lines.extend(units.into_iter().take(shown).map(|unit| {
        let (_, outcome, colour) = look(unit);
        let changes =
            unit.changes.and_then(|it| Some(format!("{} of {} changes done", it.done, it.planned?)));
        let name = padded(&unit_name(&unit.unit, record), width.saturating_sub(48).max(NARROWEST_NAME));
        Line::from(vec![name.into(), format!("{outcome:<17}").fg(colour), changes.unwrap_or_default().into()])
    }));
    lines.extend(more);
    lines
}
