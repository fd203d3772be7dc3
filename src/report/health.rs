//! The words for what AWS Health has answered.

use crate::record::{Health, HealthEvent};
use crate::text::{printable, utc};

pub use crate::diagnosis::advice::aws::HEALTH_DASHBOARD as DASHBOARD;

/// The answer, as lines that are safe to print.
pub fn findings(health: &Health) -> Vec<String> {
    let event = |event: &HealthEvent| {
        let since = event.started_at.map(|start| format!(", since {}", utc(start))).unwrap_or_default();
        format!("Open event: {} ({} in {}{since})", event.title, event.service, event.region)
    };
    let regions = if health.regions.is_empty() { "any region".into() } else { health.regions.join(", ") };
    let lines = match &health.problem {
        Some(problem) => vec![format!("Not checked: {problem}.")],
        None if health.events.is_empty() => {
            vec![format!(
                "No open event for {} or any other service in {regions}.",
                health.services.join(", ")
            )]
        }
        None => health.events.iter().map(event).collect(),
    };

    lines.iter().map(|line| printable(line)).collect()
}
