//! `--aws-health`: asks the user's own `aws` CLI for open events in the regions where the blockers' calls go.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::process::Command;
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::program::{last_line, run_limited};
use crate::diagnosis::advice::aws::{health_endpoint, is_aws, service_and_operation};
use crate::record::{Health, HealthEvent, Record};

const PATIENCE: Duration = Duration::from_secs(20);
/// The API's limit on the values of one filter.
const MOST_VALUES: usize = 10;

#[derive(Deserialize)]
struct Answer {
    events: Vec<ListedEvent>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ListedEvent {
    event_type_code: String,
    service: String,
    region: String,
    start_time: Value,
}

pub fn check(record: &Record) -> Health {
    let calls = record.blockers.iter().filter_map(|blocker| blocker.api.as_ref()).filter(|api| is_aws(api));
    let services: BTreeSet<_> =
        calls.clone().filter_map(|api| Some(service_and_operation(api)?.0.to_owned())).collect();
    let regions: BTreeSet<_> = calls.filter_map(|api| api.region.clone()).collect();
    let mut health = Health {
        services: services.into_iter().collect(),
        regions: regions.into_iter().take(MOST_VALUES - 1).collect(),
        ..Health::default()
    };
    match ask(&health) {
        Ok(events) => health.events = events,
        Err(problem) => health.problem = Some(problem),
    }
    health
}

/// Asks about every service, since the largest outages are filed under none of them.
fn ask(health: &Health) -> Result<Vec<HealthEvent>, String> {
    if health.services.is_empty() {
        return Err("no blocker of this run waits on an AWS call".into());
    }
    let mut filter = json!({"eventStatusCodes": ["open"], "eventTypeCategories": ["issue"]});
    if !health.regions.is_empty() {
        filter["regions"] = health.regions.iter().map(String::as_str).chain(["global"]).collect();
    }
    let endpoint_region = health_endpoint(health.regions.first().map(String::as_str));
    let mut command = Command::new("aws");
    command.args(["health", "describe-events", "--output", "json", "--region", endpoint_region]);
    command.args(["--filter", &filter.to_string()]).env("AWS_PAGER", "").env("AWS_CLI_AUTO_PROMPT", "off");
    let output = run_limited(&mut command, b"", PATIENCE).map_err(|error| match error.kind() {
        ErrorKind::NotFound => "the aws CLI is not on PATH".to_owned(),
        ErrorKind::TimedOut => format!("the aws CLI had no answer within {}s", PATIENCE.as_secs()),
        _ => format!("cannot run the aws CLI: {error}"),
    })?;
    if String::from_utf8_lossy(&output.stderr).contains("SubscriptionRequiredException") {
        return Err(
            "this account's support plan does not include the Health API (SubscriptionRequiredException)"
                .into(),
        );
    }
    if !output.status.success() {
        return Err(format!("the aws CLI failed: {}", last_line(&output.stderr).trim_end_matches('.')));
    }
    let answer: Answer = serde_json::from_slice(&output.stdout)
        .map_err(|error| format!("the aws CLI's answer is not a list of events: {error}"))?;
    Ok(answer.events.into_iter().map(HealthEvent::from).collect())
}

impl From<ListedEvent> for HealthEvent {
    fn from(event: ListedEvent) -> Self {
        // Version 1 of the CLI prints seconds, and version 2 a date.
        let started_at = match &event.start_time {
            Value::String(date) => date.parse().ok(),
            seconds => seconds.as_f64().and_then(|seconds| Timestamp::from_second(seconds as i64).ok()),
        };
        Self { title: event.event_type_code, service: event.service, region: event.region, started_at }
    }
}
