//! What shells and CI systems print around Terraform: the command that they run, and how a job ended.

use crate::parse::output_event::{JobEnd, OutputEvent};
use crate::process::{tool_named, typed_name};

/// How lines begin, after GitHub's and Azure's `##[error]` or the `Error: ` that a browser shows for it.
const MARKED_ENDS: [(&str, JobEnd); 10] = [
    ("The operation was canceled", JobEnd::Cancelled),
    ("The Operation will be canceled", JobEnd::Cancelled),
    ("The runner has received a shutdown signal", JobEnd::Cancelled),
    ("The job running on ", JobEnd::TimedOut),
    ("The job has exceeded the maximum execution time", JobEnd::TimedOut),
    ("The task has timed out", JobEnd::TimedOut),
    ("Process completed with exit code", JobEnd::Failed),
    ("Terraform exited with code", JobEnd::Failed),
    ("OpenTofu exited with code", JobEnd::Failed),
    ("Bash exited with code", JobEnd::Failed),
];

/// GitLab's, then Jenkins's.
const PLAIN_ENDS: [(&str, JobEnd); 14] = [
    ("ERROR: Job failed: execution took longer than", JobEnd::TimedOut),
    ("WARNING: step_script could not run to completion because the timeout", JobEnd::TimedOut),
    ("ERROR: Job failed: canceled", JobEnd::Cancelled),
    ("WARNING: script canceled externally", JobEnd::Cancelled),
    ("ERROR: Job failed", JobEnd::Failed),
    ("Job succeeded", JobEnd::Succeeded),
    ("Cancelling nested steps due to timeout", JobEnd::TimedOut),
    ("Build timed out", JobEnd::TimedOut),
    ("Aborted by ", JobEnd::Cancelled),
    ("Sending interrupt signal to process", JobEnd::Cancelled),
    ("Finished: ABORTED", JobEnd::Cancelled),
    ("ERROR: script returned exit code", JobEnd::Failed),
    ("Finished: FAILURE", JobEnd::Failed),
    ("Finished: SUCCESS", JobEnd::Succeeded),
];

/// What comes before a command that is shown as it runs.
const COMMAND_MARKS: [&str; 8] = ["$ ", "+ ", "% ", "> ", "❯ ", "##[group]Run ", "[command]", "Run "];

const SUBCOMMANDS: [&str; 8] =
    ["init", "plan", "apply", "destroy", "refresh", "import", "validate", "output"];

pub fn read(text: &str) -> Option<OutputEvent<'static>> {
    end(text).or_else(|| command(text))
}

pub fn end(text: &str) -> Option<OutputEvent<'static>> {
    let (text, ends) = match text.strip_prefix("##[error]").or_else(|| text.strip_prefix("Error: ")) {
        Some(rest) if rest.starts_with("The action ") && rest.contains("has timed out") => {
            return Some(OutputEvent::JobEnded(JobEnd::TimedOut));
        }
        Some(rest) => (rest, &MARKED_ENDS[..]),
        None => (text, &PLAIN_ENDS[..]),
    };
    let first = text.as_bytes().first()?;
    let (_, end) = ends.iter().find(|(start, _)| start.as_bytes()[0] == *first && text.starts_with(start))?;
    Some(OutputEvent::JobEnded(*end))
}

/// Only a simple command is taken, since advice repeats its words.
fn command(text: &str) -> Option<OutputEvent<'static>> {
    let line = COMMAND_MARKS.iter().find_map(|mark| text.strip_prefix(mark))?;
    let (program, arguments) = line.split_once(' ')?;
    tool_named(program)?;
    if arguments.contains(['|', '&', ';', '<', '>', '$', '`']) {
        return None;
    }
    let mut words = shlex::split(arguments)?;
    words.iter().find(|word| SUBCOMMANDS.contains(&word.as_str()))?;
    words.insert(0, typed_name(program).to_owned());
    Some(OutputEvent::Command(words))
}
