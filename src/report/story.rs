//! What a record has to tell, in the order and the words that every format shares.
//!
//! All text in here has been through `printable`. A format adds only its own escaping.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;

use crate::record::{Action, Advice, Api, Blocker, Cause, Outcome, Phase, Reason, Record, Unconfirmed};
use crate::text::{between, name_of, printable, some_of, spoken, typed, utc};

pub const LAST_OUTPUT: &str = "Last output";

pub struct Story {
    /// `terraform apply stalled and was interrupted after 12m`.
    pub verdict: String,
    pub errored_state: Vec<Advice>,
    /// The stuck before the busy.
    pub findings: Vec<Finding>,
    pub unconfirmed: Vec<Doubt>,
    pub notes: Vec<String>,
}

/// Blockers of one kind. The first stands for all of them.
pub struct Finding {
    pub names: Vec<String>,
    /// `creating, stuck for 10m`.
    pub state: String,
    pub busy: bool,
    pub cause: String,
    pub detail: String,
    pub facts: Vec<Fact>,
    /// Nearest first.
    pub waiting: Vec<String>,
    pub steps: Vec<Advice>,
}

pub struct Fact {
    pub label: &'static str,
    pub value: String,
}

/// A change that state may be wrong about.
pub struct Doubt {
    pub name: String,
    pub action: String,
    pub steps: Vec<Advice>,
}

impl Story {
    /// With room to spare: a few blockers of one kind each keep their own facts and steps.
    pub fn of(record: &Record) -> Self {
        Self::told(record, 3)
    }

    pub fn brief(record: &Record) -> Self {
        Self::told(record, 1)
    }

    fn told(record: &Record, most_apart: usize) -> Self {
        let errored_state = record.errored_state.iter().map(|state| Advice {
            sentence: printable(&format!(
                "State could not be saved to the backend and is only in {}. Push it before any other run:",
                state.file
            )),
            command: Some(printable(&state.command)),
        });
        let mut notes: Vec<_> = record.notes.iter().map(|note| printable(note)).collect();
        if let Some(url) =
            record.remote_run.as_ref().filter(|url| !notes.iter().any(|note| note.contains(*url)))
            && !matches!(record.outcome, Outcome::Succeeded | Outcome::Failed)
        {
            notes.push(printable(&format!("The remote run may go on at {url}")));
        }
        Self {
            verdict: verdict(record),
            errored_state: errored_state.collect(),
            findings: findings(record, most_apart),
            unconfirmed: record.unconfirmed.iter().map(Doubt::of).collect(),
            notes,
        }
    }
}

fn printable_steps(steps: &[Advice]) -> Vec<Advice> {
    let step = |step: &Advice| Advice {
        sentence: printable(&step.sentence),
        command: step.command.as_deref().map(printable),
    };
    steps.iter().map(step).collect()
}

impl Doubt {
    fn of(change: &Unconfirmed) -> Self {
        Self {
            name: in_unit(&change.vertex, change.unit.as_deref()),
            action: name_of(change.action),
            steps: printable_steps(&change.next_steps),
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
    record.diagnosed_at.or(record.interrupts.first().map(|interrupt| interrupt.at)).or(record.ended_at)
}

/// A record made by `explain` describes a log, and no run in the store.
pub fn is_saved_log(record: &Record) -> bool {
    record.supervisor_pid.is_none() && (record.id.is_empty() || record.directory.is_none())
}

fn verdict(record: &Record) -> String {
    let interrupt = record.interrupts.first();
    let what = match (record.outcome, interrupt.map(|interrupt| interrupt.reason)) {
        (Outcome::Running | Outcome::Lost, _) if is_saved_log(record) => "was unfinished when the log ended",
        (Outcome::Running, None) => "is still running",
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
    let is_subcommand =
        |word: &&String| word.len() <= 20 && word.bytes().all(|byte| byte.is_ascii_lowercase());
    let program = program.rsplit('/').next().unwrap_or_default().to_owned();
    let words: Vec<_> =
        [program].into_iter().chain(arguments.iter().filter(is_subcommand).take(2).cloned()).collect();
    typed(&words)
}

fn findings(record: &Record, most_apart: usize) -> Vec<Finding> {
    let mut kinds = BTreeMap::<_, Vec<&Blocker>>::new();
    for blocker in &record.blockers {
        let call = blocker.api.as_ref().map(|api| (&api.operation, &api.region, &api.account, &api.code));
        let lock = blocker.lock.as_ref().map(|lock| &lock.id);
        let program = blocker.process.as_ref().map(|program| &program.name);
        let kind = (blocker.busy, name_of(blocker.cause), blocker.action.map(doing), call, lock, program);
        kinds.entry(kind).or_default().push(blocker);
    }
    let mut kinds: Vec<_> = kinds
        .values()
        .flat_map(|kind| kind.chunks(if kind.len() > most_apart { kind.len() } else { 1 }))
        .collect();
    kinds.sort_by_key(|kind| (kind[0].busy, kind.iter().filter_map(|blocker| blocker.since).min()));
    kinds.into_iter().map(|kind| finding(kind, record)).collect()
}

fn finding(kind: &[&Blocker], record: &Record) -> Finding {
    let first = kind[0];
    let mut seen = HashSet::new();
    let waiting = kind.iter().flat_map(|blocker| &blocker.waiting).filter(|vertex| seen.insert(*vertex));
    Finding {
        names: kind.iter().map(|blocker| name(blocker)).collect(),
        state: state(first, record, diagnosed_at(record)),
        busy: first.busy,
        cause: name_of(first.cause),
        detail: printable(&first.detail),
        facts: facts(first),
        waiting: waiting.map(|vertex| printable(vertex)).collect(),
        steps: printable_steps(&first.next_steps),
    }
}

/// A blocker's vertex or, outside the graph, what it is.
pub fn name(blocker: &Blocker) -> String {
    let outside = match blocker.cause {
        Cause::StateLock => "the state lock",
        Cause::StateBackend => "the state backend",
        Cause::Prompt => "a prompt",
        Cause::Download => "a download",
        Cause::LocalCommand | Cause::RemoteCommand => "a command",
        _ => "the run",
    };
    in_unit(blocker.vertex.as_deref().unwrap_or(outside), blocker.unit.as_deref())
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
        Some(action) => format!("{}, {how}{time}", doing(action)),
        None => format!("{how}{time}"),
    }
}

fn doing(action: Action) -> &'static str {
    match action {
        Action::Read => "reading",
        Action::Create => "creating",
        Action::Update => "updating",
        Action::Delete => "deleting",
    }
}

fn facts(blocker: &Blocker) -> Vec<Fact> {
    let api = blocker.api.clone().unwrap_or_default();
    let lock = blocker.lock.clone().unwrap_or_default();
    let program = blocker.process.clone().unwrap_or_default();
    let answer: Vec<_> =
        api.status.map(|status| format!("HTTP {status}")).into_iter().chain(api.code).collect();
    Fact::known([
        ("Phase", (blocker.phase != Phase::Unknown).then(|| name_of(blocker.phase))),
        ("Since", blocker.since.map(utc)),
        ("Call", api.operation),
        ("Answer", Some(answer.join(" "))),
        ("Attempts", (api.attempts > 0).then(|| api.attempts.to_string())),
        ("Region", api.region),
        ("Account", api.account),
        ("Host", api.host),
        ("May belong to", Some(some_of(&api.shared_with, 10))),
        ("Lock", lock.id),
        ("Held by", lock.who),
        ("Held since", lock.created.map(utc)),
        ("Program", Some(program.name)),
        ("Pid", program.pid.map(|pid| pid.to_string())),
        ("Process state", program.state.map(name_of)),
        (LAST_OUTPUT, program.last_output),
    ])
}

/// What an incident needs to know about the run as a whole.
pub fn evidence(record: &Record) -> Vec<Fact> {
    let of_calls = |field: fn(&Api) -> &Option<String>| {
        let mut values: Vec<_> =
            record.blockers.iter().filter_map(|blocker| field(blocker.api.as_ref()?).clone()).collect();
        values.sort_unstable();
        values.dedup();
        Some(values.join(", "))
    };
    let versions: Vec<_> =
        record.versions.iter().map(|tool| format!("{} {}", tool.name, tool.version)).collect();
    let interrupts = record.interrupts.iter().map(|interrupt| {
        let pid = interrupt.pid.map(|pid| format!(", pid {pid}")).unwrap_or_default();
        ("Interrupt", Some(format!("{} ({}{pid})", utc(interrupt.at), name_of(interrupt.reason))))
    });
    let logs = record.logs.iter().map(|path| ("Raw log", Some(path.display().to_string())));
    let before = [
        ("Run", (!is_saved_log(record)).then(|| record.id.clone())),
        ("Command", Some(typed(&record.command))),
        ("Directory", record.directory.clone()),
        ("Account", of_calls(|api| &api.account)),
        ("Region", of_calls(|api| &api.region)),
        ("Started", record.started_at.map(utc)),
    ];
    let after = [
        ("Ended", record.ended_at.map(utc)),
        ("Exit code", record.exit_code.map(|code| code.to_string())),
        ("Versions", Some(versions.join(", "))),
        ("Service", record.service.clone()),
        ("Remote run", record.remote_run.clone()),
    ];
    Fact::known(before.into_iter().chain(interrupts).chain(after).chain(logs))
}
