//! What a run leaves to be looked into: changes that were cut, errors, and stalls that it rode out.

use std::collections::HashMap;
use std::hash::Hash;

use super::{Fact, NextStep, in_unit, names_and_place};
use crate::diagnosis::advice;
use crate::record::{Failure, Record, Unconfirmed};
use crate::text::{name_of, printable, utc};

/// Changes that state may be wrong about in the same way.
pub struct Doubt {
    /// Each with its remote id, if that is known.
    pub names: Vec<String>,
    /// ` in UNIT` for several names in one unit, or else empty.
    pub place: String,
    pub action: String,
    pub steps: Vec<NextStep>,
}

/// One error, and the resources that met it.
pub struct ReportedError {
    /// Empty for an error that is about no resource or unit.
    pub names: Vec<String>,
    pub summary: String,
    pub steps: Vec<NextStep>,
}

/// The items that share each key, in the order in which the keys first come.
fn grouped<'a, T, K: Hash + Eq>(items: &'a [T], key: impl Fn(&'a T) -> K) -> Vec<Vec<&'a T>> {
    let (mut groups, mut places) = (Vec::new(), HashMap::new());
    for item in items {
        let place = *places.entry(key(item)).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(item);
    }
    groups
}

pub fn doubts(record: &Record) -> Vec<Doubt> {
    let groups = grouped(&record.unconfirmed, |change| {
        (change.action, change.next_steps.iter().map(|step| &step.sentence).collect::<Vec<_>>())
    });
    let with_id = |change: &Unconfirmed| match &change.id {
        Some(id) => format!("{} [id={id}]", change.vertex),
        None => change.vertex.clone(),
    };
    let doubt = |group: Vec<&Unconfirmed>| {
        let (names, place) = names_and_place(group.iter().map(|it| (with_id(it), it.unit.as_deref())));
        let steps = NextStep::merged(group.iter().flat_map(|change| &change.next_steps));
        Doubt { names, place, action: name_of(group[0].action), steps }
    };
    groups.into_iter().map(doubt).collect()
}

pub fn errors(record: &Record) -> Vec<ReportedError> {
    let name = |error: &&Failure| match &error.vertex {
        Some(vertex) => Some(in_unit(vertex, error.unit.as_deref())),
        None => error.unit.as_deref().map(printable),
    };
    let error = |group: Vec<&Failure>| ReportedError {
        names: group.iter().filter_map(name).collect(),
        summary: printable(&group[0].summary),
        steps: NextStep::merged(&advice::for_failure(group[0])),
    };
    grouped(&record.errors, |error| &error.summary).into_iter().map(error).collect()
}

/// The stalls that `--warn-only` kept tfwatch from acting on.
pub fn spared_stalls(record: &Record) -> Vec<Fact> {
    let spared = record.stalls.iter().filter(|stall| !stall.interrupted);
    Fact::known(spared.map(|stall| {
        let name = super::work_name(stall.vertex.as_deref(), stall.unit.as_deref(), stall.cause);
        ("Stalled", Some(format!("{name} ({}) at {}", name_of(stall.cause), utc(stall.at))))
    }))
}
