//! What was in flight, with blockers that are alike told as one.

use std::collections::{BTreeMap, HashSet};

use super::{Fact, NextStep, diagnosed_at, names_and_place, state, subject};
use crate::record::{Action, Blocker, Connection, ConnectionState, Frame, Phase, Record};
use crate::text::{name_of, printable, some_of, utc};

const DETAIL: &str = "Detail";
const CONNECTION: &str = "Connection";
const HUNG_IN: &str = "Hung in";
const LAST_OUTPUT: &str = "Last output";
/// The facts that even a summary has room for.
pub const MAIN_FACTS: [&str; 4] = [DETAIL, CONNECTION, HUNG_IN, LAST_OUTPUT];

/// Blockers with the same cause, action, call, lock, program and connection.
pub struct Finding {
    pub names: Vec<String>,
    /// ` in UNIT` for several names in one unit, or else empty.
    pub place: String,
    /// `creating, stuck for 10m`, of the one that has waited longest.
    pub state: String,
    pub busy: bool,
    pub cause: String,
    /// Empty if they differ in it.
    pub detail: String,
    /// What holds for all of them.
    pub facts: Vec<Fact>,
    /// For each name, what holds for it alone.
    pub own_facts: Vec<Vec<Fact>>,
    /// The calls in which their provider stood, innermost first.
    pub stack: Vec<String>,
    /// Nearest first.
    pub waiting: Vec<String>,
    pub steps: Vec<NextStep>,
}

/// The stuck come before the busy, and among them the longest wait first.
pub fn findings(record: &Record) -> Vec<Finding> {
    let mut kinds = BTreeMap::<_, Vec<&Blocker>>::new();
    for blocker in &record.blockers {
        let call = blocker.api.as_ref().map(|api| (&api.operation, &api.region, &api.account, &api.code));
        let lock = blocker.lock.as_ref().map(|lock| &lock.id);
        let program = blocker.process.as_ref().map(|program| &program.name);
        let place = (blocker.connection.as_ref().map(connection), own_frame(blocker).map(frame));
        let kind = (
            blocker.busy,
            name_of(blocker.cause),
            blocker.action.map(Action::doing),
            call,
            lock,
            program,
            place,
        );
        kinds.entry(kind).or_default().push(blocker);
    }
    let mut kinds: Vec<_> = kinds.into_values().collect();
    kinds.sort_by_key(|kind| (kind[0].busy, kind.iter().filter_map(|blocker| blocker.since).min()));
    kinds.iter().map(|kind| finding(kind, record)).collect()
}

fn finding(kind: &[&Blocker], record: &Record) -> Finding {
    let first = kind[0];
    let longest = kind.iter().filter(|blocker| blocker.since.is_some()).min_by_key(|blocker| blocker.since);
    let mut own_facts: Vec<_> = kind.iter().map(|blocker| facts(blocker)).collect();
    let mut shared = own_facts[0].clone();
    shared.retain(|fact| own_facts.iter().all(|own| own.contains(fact)));
    own_facts.iter_mut().for_each(|own| own.retain(|fact| !shared.contains(fact)));
    let detail = shared.extract_if(.., |fact| fact.label == DETAIL).next();
    let mut seen = HashSet::new();
    let spans_units = kind.iter().any(|other| other.unit != first.unit);
    let waiting = kind.iter().flat_map(|blocker| {
        let unit = if spans_units { blocker.unit.as_deref() } else { None };
        blocker.waiting.iter().map(move |vertex| (vertex, unit))
    });
    let (names, place) = names_and_place(
        kind.iter().map(|it| (subject(it.vertex.as_deref(), it.cause).to_owned(), it.unit.as_deref())),
    );
    Finding {
        names,
        place,
        state: state(longest.unwrap_or(&first), record, diagnosed_at(record)),
        busy: first.busy,
        cause: name_of(first.cause),
        detail: detail.map(|fact| fact.value).unwrap_or_default(),
        facts: shared,
        own_facts,
        stack: first.stack.iter().flatten().map(frame).collect(),
        waiting: waiting
            .filter(|it| seen.insert(*it))
            .map(|(vertex, unit)| super::in_unit(vertex, unit))
            .collect(),
        steps: NextStep::merged(kind.iter().flat_map(|blocker| &blocker.next_steps)),
    }
}

fn facts(blocker: &Blocker) -> Vec<Fact> {
    let api = blocker.api.clone().unwrap_or_default();
    let lock = blocker.lock.clone().unwrap_or_default();
    let program = blocker.process.clone().unwrap_or_default();
    let answer: Vec<_> =
        api.status.map(|status| format!("HTTP {status}")).into_iter().chain(api.code).collect();
    Fact::known([
        (DETAIL, Some(blocker.detail.clone())),
        ("Phase", (blocker.phase != Phase::Unknown).then(|| name_of(blocker.phase))),
        ("Since", blocker.since.map(utc)),
        ("Call", api.operation),
        ("Answer", Some(answer.join(" "))),
        ("Attempts", (api.attempts > 0).then(|| api.attempts.to_string())),
        ("Region", api.region),
        ("Account", api.account),
        ("Host", api.host),
        (CONNECTION, blocker.connection.as_ref().map(connection)),
        ("May belong to", Some(some_of(&api.shared_with, 10))),
        ("Lock", lock.id),
        ("Held by", lock.who),
        ("Held since", lock.created.map(utc)),
        ("Program", Some(program.name)),
        ("Pid", program.pid.map(|pid| pid.to_string())),
        ("Process state", program.state.map(name_of)),
        (HUNG_IN, own_frame(blocker).map(frame)),
        (LAST_OUTPUT, program.last_output),
    ])
}

fn connection(connection: &Connection) -> String {
    let state = match connection.state {
        ConnectionState::Connecting => "has not accepted the connection",
        ConnectionState::Refused => "refuses the connection",
        ConnectionState::Unresolved => "does not resolve",
        ConnectionState::Unreachable => "cannot be reached",
        ConnectionState::Unanswered => "has a request, and has not answered",
        ConnectionState::Answered => "answers",
    };
    format!("{} {state}", connection.peer)
}

/// The innermost call in the provider's own code. If no name shows whose it is, the outermost is its own.
fn own_frame(blocker: &Blocker) -> Option<&Frame> {
    let frames = blocker.stack.as_ref()?;
    frames.iter().find(|frame| frame.function.contains("terraform-provider-")).or(frames.last())
}

/// `kubernetes.resourcePodCreate (resource_pod.go:93)`, without the path of its package.
fn frame(frame: &Frame) -> String {
    let function = frame.function.rsplit('/').next().unwrap_or_default();
    printable(&format!("{function} ({})", frame.location))
}
