//! The lines in which Terraform says how far a whole command has got.

use crate::parse::output_event::{Awaited, Counts, OutputEvent};

/// Lines that show only that a wait has ended.
const MOVED_ON: [&str; 14] = [
    "- Installed ",
    "- Reusing previous version of ",
    "- Using previously-installed ",
    "Backend configuration changed!",
    "Initializing modules...",
    "Initializing provider plugins",
    "Initializing plugins and modules...",
    "OpenTofu will perform the following actions",
    "Refreshing Terraform state in-memory",
    "Successfully configured the backend",
    "Terraform detected that the backend type changed",
    "Terraform has detected",
    "Terraform will perform the following actions",
    "Upgrading modules...",
];

const TOOLS: [&str; 5] = ["Terraform", "OpenTofu", "HCP Terraform", "Terraform Cloud", "Cloud backend"];

pub fn read(text: &str) -> Option<OutputEvent<'static>> {
    let starts = |start: &str| text.starts_with(start);
    let download = |what: String| OutputEvent::Awaits(Awaited::Download(what));
    Some(if let Some(rest) = text.strip_prefix("Plan: ") {
        OutputEvent::Planned(counts(rest)?)
    } else if starts("No changes. ") || starts("You can apply this plan to save these new output values") {
        OutputEvent::Planned(Counts::default())
    } else if starts("Apply complete!") || starts("Destroy complete!") {
        OutputEvent::Completed(counts(text.split_once("Resources: ")?.1)?)
    } else if starts("Acquiring state lock.") {
        OutputEvent::AcquiringLock
    } else if starts("Releasing state lock.") {
        OutputEvent::ReleasingLock
    } else if starts("Stopping operation...") {
        OutputEvent::Stopping
    } else if starts("Two interrupts received.") {
        OutputEvent::InterruptedTwice
    } else if matches!(text, "Apply cancelled." | "Destroy cancelled.") {
        OutputEvent::Declined
    } else if starts("Initializing the backend...") || starts("Initializing HCP Terraform...") {
        OutputEvent::Awaits(Awaited::Backend)
    } else if let Some(provider) = text.strip_prefix("- Installing ") {
        download(format!("provider {}", provider.strip_suffix("...")?))
    } else if let Some(rest) = text.strip_prefix("- Finding ") {
        let rest = rest.strip_suffix("...")?.trim_start_matches("latest version of ");
        download(format!("the list of versions of provider {}", rest.split(' ').next()?))
    } else if let Some(rest) = text.strip_prefix("Downloading ") {
        // Its source may hold a password.
        let (_, module) = rest.strip_suffix("...")?.rsplit_once(" for ")?;
        download(format!("module {}", Some(module).filter(|module| !module.contains(' '))?))
    } else if let Some(rest) = text.strip_prefix("Waiting for ") {
        let is_queued = ["the plan to start", "the apply to start", "the manually locked workspace"]
            .iter()
            .any(|start| rest.starts_with(start));
        (is_queued || rest.contains(" run(s) to finish"))
            .then_some(OutputEvent::Awaits(Awaited::RemoteRun))?
    } else if (text.strip_suffix(" has been successfully initialized!"))
        .is_some_and(|tool| TOOLS.contains(&tool))
    {
        OutputEvent::Initialized
    } else if MOVED_ON.into_iter().any(starts) || (starts("- ") && text.contains(" in .terraform")) {
        OutputEvent::MovedOn
    } else {
        version(text)?
    })
}

/// `1 to add, 0 to change, 2 to destroy.` or `1 added, 0 changed, 2 destroyed.`
fn counts(text: &str) -> Option<Counts> {
    let mut counts = Counts::default();
    for part in text.split('.').next()?.split(", ") {
        let (number, what) = part.split_once(' ')?;
        let number = number.parse().ok()?;
        match what {
            "to add" | "added" => counts.add = number,
            "to change" | "changed" => counts.change = number,
            "to destroy" | "destroyed" => counts.destroy = number,
            _ => {}
        }
    }
    Some(counts)
}

/// `Terraform 1.9.0` in `-json` output, or `Terraform v1.9.0`.
fn version(text: &str) -> Option<OutputEvent<'static>> {
    let (tool, version) = match text.split_once(' ')? {
        ("Terraform", version) => ("terraform", version),
        ("OpenTofu", version) => ("tofu", version),
        _ => return None,
    };
    let version = version.trim_start_matches('v');
    let is_version = version.starts_with(|first: char| first.is_ascii_digit()) && !version.contains(' ');
    is_version.then(|| OutputEvent::Version { tool, version: version.to_owned() })
}
