//! Which attributes of a resource hold a time limit, as tables. To teach tfwatch another, add a row.

use std::time::Duration;

use super::Declared;
use super::value::Evaluated;
use crate::record::Action;
use crate::time::go_duration;

/// The block in which any provider's resources declare their limits, one for each action.
const TIMEOUTS: &str = "timeouts";

#[derive(Clone, Copy)]
enum TimeUnit {
    /// Go's notation: `1h30m`.
    Written,
    Milliseconds,
    Seconds,
    Minutes,
}

/// A resource type, the path to a limit that holds for all its changes, and the limit's unit.
const OWN_ATTRIBUTES: &[(&str, &[&str], TimeUnit)] = &[
    ("helm_release", &["timeout"], TimeUnit::Seconds),
    ("aws_autoscaling_group", &["wait_for_capacity_timeout"], TimeUnit::Written),
    ("aws_cloudformation_stack", &["timeout_in_minutes"], TimeUnit::Minutes),
    ("vsphere_virtual_machine", &["clone", "timeout"], TimeUnit::Minutes),
    ("vsphere_virtual_machine", &["wait_for_guest_net_timeout"], TimeUnit::Minutes),
    ("docker_container", &["wait_timeout"], TimeUnit::Seconds),
];

/// The same for reads of data sources.
const READ_ATTRIBUTES: &[(&str, &[&str], TimeUnit)] =
    &[("http", &["request_timeout_ms"], TimeUnit::Milliseconds)];

/// Reads and actions that are one request, which is answered only when the work behind it is done.
const LONG_CALLS: &[(&str, Duration)] =
    &[("aws_lambda_invocation", Duration::from_mins(15)), ("aws_lambda_invoke", Duration::from_mins(15))];

pub(super) fn inherent_limit(resource_type: &str) -> Option<Duration> {
    LONG_CALLS.iter().find(|(name, _)| *name == resource_type).map(|(_, limit)| *limit)
}

/// Whether a limit can be in, or below, an attribute of this name.
pub(super) fn may_hold_limit(name: &str) -> bool {
    name == TIMEOUTS || OWN_ATTRIBUTES.iter().chain(READ_ATTRIBUTES).any(|(_, path, _)| path[0] == name)
}

/// The longest limit that a resource declares for this action. `attribute` gives its attributes and blocks.
pub(super) fn declared(
    resource_type: &str,
    action: Action,
    attribute: impl Fn(&str) -> Evaluated,
) -> Declared {
    let key = match action {
        Action::Read => "read",
        Action::Create => "create",
        Action::Update => "update",
        Action::Delete => "delete",
    };
    let timeouts = attribute(TIMEOUTS);
    let common = match limit_at(&timeouts, &[key], TimeUnit::Written) {
        Declared::Nothing => limit_at(&timeouts, &["default"], TimeUnit::Written),
        declared => declared,
    };
    let table = if action.is_change() { OWN_ATTRIBUTES } else { READ_ATTRIBUTES };
    let rows = table.iter().filter(|(name, ..)| *name == resource_type);
    rows.map(|(_, path, unit)| limit_at(&attribute(path[0]), &path[1..], *unit)).fold(common, Declared::max)
}

fn limit_at(value: &Evaluated, path: &[&str], unit: TimeUnit) -> Declared {
    match (value, path) {
        (Evaluated::Null, _) => Declared::Nothing,
        (Evaluated::List(blocks), [_, ..]) => {
            blocks.iter().map(|block| limit_at(block, path, unit)).max().unwrap_or(Declared::Nothing)
        }
        (Evaluated::Map(members), [key, rest @ ..]) => {
            members.get(*key).map_or(Declared::Nothing, |member| limit_at(member, rest, unit))
        }
        (Evaluated::Text(text), []) if text.is_empty() => Declared::Nothing,
        (_, []) => match length(value, unit) {
            Some(Duration::ZERO) => Declared::Nothing,
            Some(length) => Declared::Limit(length),
            None => Declared::Unknown,
        },
        _ => Declared::Unknown,
    }
}

fn length(value: &Evaluated, unit: TimeUnit) -> Option<Duration> {
    let seconds = match unit {
        TimeUnit::Written => return go_duration(&value.text()?),
        TimeUnit::Milliseconds => value.number()? / 1000.0,
        TimeUnit::Seconds => value.number()?,
        TimeUnit::Minutes => value.number()? * 60.0,
    };
    Duration::try_from_secs_f64(seconds.max(0.0)).ok()
}
