//! What a record has to tell, in the order and the words that every format shares.
//!
//! All text in here has been through `printable`. A format adds only its own escaping.

mod aftermath;
mod closing;
mod evidence;
mod findings;
mod steps;

use std::time::Duration;

use jiff::Timestamp;

pub use aftermath::{Doubt, ReportedError};
pub use closing::{Closing, Tone};
pub use evidence::evidence;
pub use findings::{Finding, MAIN_FACTS};
pub use steps::NextStep;

use crate::record::{Blocker, Cause, Outcome, Reason, Record};
use crate::text::{between, printable, spoken, typed};

pub struct Story {
    /// `terraform apply stalled and was interrupted after 12m`.
    pub verdict: String,
    pub closing: Closing,
    pub findings: Vec<Finding>,
    pub errors: Vec<ReportedError>,
    pub unconfirmed: Vec<Doubt>,
    pub spared_stalls: Vec<Fact>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Fact {
    pub label: &'static str,
    pub value: String,
}

impl Story {
    pub fn of(record: &Record) -> Self {
        let mut notes: Vec<_> = record.notes.iter().map(|note| printable(note)).collect();
        if let Some(url) = &record.remote_run
            && !notes.iter().any(|note| note.contains(url))
            && !matches!(record.outcome, Outcome::Succeeded | Outcome::Failed)
        {
            notes.push(printable(&format!("The remote run may go on at {url}")));
        }
        Self {
            verdict: verdict(record),
            closing: Closing::of(record),
            findings: findings::findings(record),
            errors: aftermath::errors(record),
            unconfirmed: aftermath::doubts(record),
            spared_stalls: aftermath::spared_stalls(record),
            notes,
        }
    }
}

impl Fact {
    /// The facts that are known, of those that could be.
    pub fn known(facts: impl IntoIterator<Item = (&'static str, Option<String>)>) -> Vec<Self> {
        let known = |(label, value): (_, Option<String>)| {
            Some(Self { label, value: printable(&value.filter(|value| !value.is_empty())?) })
        };
        facts.into_iter().filter_map(known).collect()
    }
}

/// How long the run took, or has taken so far.
pub fn length(record: &Record) -> Option<Duration> {
    Some(between(record.started_at?, record.ended_at.or(record.diagnosed_at)?))
}

/// The moment that the blockers describe.
pub fn diagnosed_at(record: &Record) -> Option<Timestamp> {
    record.diagnosed_at.or(record.stopping_interrupt().map(|interrupt| interrupt.at)).or(record.ended_at)
}

/// A record made by `explain` describes a log, and no run in the store.
pub fn is_saved_log(record: &Record) -> bool {
    record.supervisor_pid.is_none() && (record.id.is_empty() || record.directory.is_none())
}

fn verdict(record: &Record) -> String {
    let interrupt = record.stopping_interrupt();
    let what = match (record.outcome, interrupt.map(|interrupt| interrupt.reason)) {
        (Outcome::Running | Outcome::Lost, _) if is_saved_log(record) => "was unfinished when the log ended",
        (Outcome::Running, None) if record.interrupts.is_empty() => "is still running",
        (Outcome::Running, None) => "had a Terraform interrupted from outside, and is still running",
        (Outcome::Running, Some(_)) => "was interrupted and is still stopping",
        (Outcome::Succeeded, _) => "succeeded",
        (Outcome::Failed, _) => "failed",
        (Outcome::Stalled, None) if is_saved_log(record) => "was stalled when the log ended",
        (Outcome::Stalled, None) => "stalled",
        (Outcome::Stalled, Some(_)) => "stalled and was interrupted",
        (Outcome::TimedOut, _) => "reached its timeout and was interrupted",
        (Outcome::Stopped, Some(_)) if is_saved_log(record) => "was interrupted",
        (Outcome::Stopped, Some(Reason::Sigint)) => "was stopped by Ctrl-C or SIGINT",
        (Outcome::Stopped, Some(Reason::Sigterm)) => "was stopped by SIGTERM",
        (Outcome::Stopped, Some(Reason::Hangup)) => "was stopped by the loss of its terminal",
        (Outcome::Stopped, Some(Reason::Stop)) => "was stopped on request",
        (Outcome::Stopped, Some(Reason::Killed)) => "was stopped because tfwatch was killed",
        (Outcome::Stopped, Some(Reason::External)) => "was interrupted from outside",
        (Outcome::Stopped, _) => "was stopped",
        (Outcome::Lost, _) => "lost its supervisor",
    };
    let until_interrupt =
        interrupt.zip(record.started_at).map(|(interrupt, start)| between(start, interrupt.at));
    let after = until_interrupt.or(length(record)).filter(|time| !time.is_zero());
    let after = after.map(|time| format!(" after {}", spoken(time))).unwrap_or_default();
    format!("{} {what}{after}", short_command(record))
}

/// The program and its subcommand, such as `terraform apply`.
pub fn short_command(record: &Record) -> String {
    let Some((program, arguments)) = record.command.split_first() else { return "The run".into() };
    let is_subcommand = |word: &&String| {
        let is_word = word.len() <= 20 && word.bytes().all(|byte| byte.is_ascii_lowercase());
        is_word || ["--all", "run-all", "force-unlock"].contains(&word.as_str())
    };
    let mut words = vec![program.rsplit('/').next().unwrap_or_default()];
    let most = if arguments.iter().any(|word| word == "--all") { 3 } else { 2 };
    words.extend(arguments.iter().filter(is_subcommand).take(most).map(String::as_str));
    typed(&words)
}

pub fn name(blocker: &Blocker) -> String {
    work_name(blocker.vertex.as_deref(), blocker.unit.as_deref(), blocker.cause)
}

pub fn work_name(vertex: Option<&str>, unit: Option<&str>, cause: Cause) -> String {
    in_unit(subject(vertex, cause), unit)
}

/// The vertex of some work or, outside the graph, what it is.
fn subject(vertex: Option<&str>, cause: Cause) -> &str {
    let outside = match cause {
        Cause::StateLock => "the state lock",
        Cause::StateBackend => "the state backend",
        Cause::Prompt => "a prompt",
        Cause::Download => "a download",
        Cause::LocalCommand | Cause::RemoteCommand => "a command",
        _ => "the run",
    };
    vertex.unwrap_or(outside)
}

/// The names of several things, and ` in UNIT` if that can be said once for them all.
fn names_and_place<'a>(things: impl Iterator<Item = (String, Option<&'a str>)>) -> (Vec<String>, String) {
    let things: Vec<_> = things.collect();
    match things[..] {
        [(_, unit), _, ..] if things.iter().all(|(_, other)| *other == unit) => {
            (things.iter().map(|(name, _)| printable(name)).collect(), in_unit("", unit))
        }
        _ => (things.iter().map(|(name, unit)| in_unit(name, *unit)).collect(), String::new()),
    }
}

pub fn in_unit(vertex: &str, unit: Option<&str>) -> String {
    printable(&unit.map_or(vertex.to_owned(), |unit| format!("{vertex} in {unit}")))
}

/// What a blocker is doing, and for how long it has been.
pub fn state(blocker: &Blocker, record: &Record, at: Option<Timestamp>) -> String {
    // Only a stall shows that quiet work was stuck. In any other run it may have been about to finish.
    let how = match (blocker.busy, record.outcome) {
        (true, _) => "busy",
        (false, Outcome::Stalled) => "stuck",
        (false, _) => "waiting",
    };
    let time = blocker.since.zip(at).map(|(since, at)| between(since, at)).filter(|time| !time.is_zero());
    let time = time.map(|time| format!(" for {}", spoken(time))).unwrap_or_default();
    match blocker.action {
        Some(action) => format!("{}, {how}{time}", action.doing()),
        None => format!("{how}{time}"),
    }
}
