//! The webhook's message: `text` for Slack or Mattermost, and the record's main facts for a program.

use std::time::Duration;

use serde::Serialize;
use serde_json::json;
use ureq::http::Request;

use crate::record::{Blocker, LockOutcome, Record};
use crate::settings::WebhookUrl;
use crate::text::{between, name_of, printable, shortened, spoken, typed};

const TIME_LIMIT: Duration = Duration::from_secs(5);
const MOST_BLOCKERS: usize = 20;
const MOST_BLOCKERS_IN_TEXT: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum WebhookEvent {
    Stuck,
    Ended,
}

pub fn post(url: &WebhookUrl, body: String) -> Result<(), String> {
    let request =
        Request::post(url.expose()).header("Content-Type", "application/json").body(body.into_bytes());
    match request {
        Ok(request) if url.is_http() => super::http::send(request, TIME_LIMIT, &[]),
        _ => Err("its address is not an https:// or http:// URL".into()),
    }
}

pub fn message(event: WebhookEvent, record: &Record) -> String {
    let mut blockers: Vec<_> = record.blockers.iter().collect();
    blockers.sort_by_key(|blocker| blocker.busy);
    let facts = blockers.iter().take(MOST_BLOCKERS).map(|it| {
        json!({"vertex": it.vertex, "unit": it.unit, "cause": it.cause, "detail": it.detail, "since": it.since, "busy": it.busy})
    });
    let message = json!({
        "text": text(event, record, &blockers),
        "event": event,
        "id": record.id,
        "command": record.command,
        "directory": record.directory,
        "origin": record.origin,
        "started_at": record.started_at,
        "ended_at": record.ended_at,
        "outcome": record.outcome,
        "exit_code": record.exit_code,
        "seconds_left": record.seconds_left,
        "state": record.state,
        "changes": record.changes,
        "blockers": facts.collect::<Vec<_>>(),
    });
    message.to_string()
}

fn text(event: WebhookEvent, record: &Record, blockers: &[&Blocker]) -> String {
    let news = match (event, record.seconds_left, record.started_at.zip(record.ended_at)) {
        (WebhookEvent::Stuck, Some(left @ 1..), _) => {
            format!("is stuck, and will be interrupted in {}", spoken(Duration::from_secs(left)))
        }
        (WebhookEvent::Stuck, ..) => "is stuck".to_owned(),
        (WebhookEvent::Ended, _, times) => {
            let took = times.map(|(start, end)| format!(" after {}", spoken(between(start, end))));
            format!("ended{}: {}", took.unwrap_or_default(), name_of(record.outcome).replace('_', " "))
        }
    };
    let mut lines = vec![format!("tfwatch: {} {news}", code(&typed(&record.command)))];
    for blocker in blockers.iter().take(MOST_BLOCKERS_IN_TEXT) {
        let unit = blocker.unit.as_ref().map(|unit| format!(" in {}", code(unit))).unwrap_or_default();
        let vertex = blocker.vertex.as_deref().map_or("Outside the graph".to_owned(), code);
        lines.push(format!(
            "{vertex}{unit}: {}",
            code(&format!("{}: {}", name_of(blocker.cause), blocker.detail))
        ));
    }
    if blockers.len() > MOST_BLOCKERS_IN_TEXT {
        lines.push(format!("and {} more", blockers.len() - MOST_BLOCKERS_IN_TEXT));
    }
    if event == WebhookEvent::Ended {
        lines.extend(state_line(record));
    }
    lines.push(whose(record));
    let url = record.origin.as_ref().and_then(|origin| origin.ci_url.as_deref());
    lines.extend(url.map(|url| if url.contains([' ', '`', '[']) { code(url) } else { escaped(url) }));
    lines.join("\n")
}

fn state_line(record: &Record) -> Option<String> {
    let state = record.state?;
    let saved = state.saved.map(|saved| if saved { "State is saved." } else { "State is NOT saved." });
    let lock = match state.lock {
        Some(LockOutcome::Held) => Some("The lock is STILL HELD."),
        Some(LockOutcome::Released) => Some("The lock is released."),
        Some(LockOutcome::None) | None => None,
    };
    let sentences: Vec<_> = saved.into_iter().chain(lock).collect();
    (!sentences.is_empty()).then(|| sentences.join(" "))
}

fn whose(record: &Record) -> String {
    let origin = record.origin.clone().unwrap_or_default();
    let commit = origin.commit.map(|commit| commit.chars().take(10).collect());
    let parts = [
        (" by", origin.user),
        (" on", origin.host),
        (" in", record.directory.clone()),
        (", workspace", origin.workspace),
        (", commit", commit),
    ];
    let known = parts.into_iter().filter_map(|(label, value)| Some(format!("{label} {}", code(&value?))));
    format!("Run {}{}", code(&record.id), known.collect::<String>())
}

/// Text that a chat shows as it is: inside backticks it is no markup, link or mention.
fn code(text: &str) -> String {
    format!("`{}`", escaped(&shortened(text, 300)).replace('`', "'"))
}

/// Slack reads `<!channel>` even inside backticks.
fn escaped(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_cannot_mention_anyone_or_add_a_line() {
        let vertex = Some("a.b[\"` @all <!channel>\n\"]".to_owned());
        let record = Record { blockers: vec![Blocker { vertex, ..Blocker::default() }], ..Record::default() };
        let message: serde_json::Value =
            serde_json::from_str(&message(WebhookEvent::Stuck, &record)).unwrap();
        let line = message["text"].as_str().unwrap().lines().nth(1).unwrap();
        assert_eq!(line, r#"`a.b["' @all &lt;!channel&gt;\n"]`: `unknown: `"#);
    }
}
