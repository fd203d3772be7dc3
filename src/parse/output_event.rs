//! What a line of the command's output says. The trace is the main witness; output adds what only
//! the terminal gets: a provisioner's text, a lock's holder, a remote run's URL.

use std::borrow::Cow;

use bstr::ByteSlice;
use jiff::Timestamp;
use jiff::fmt::strtime;
use serde_json::Value;

use crate::address;
use crate::masking::patterns;
use crate::record::{Action, Lock};

/// The levels in Terragrunt's prefix.
pub const LEVELS: [&str; 7] = ["STDOUT", "STDERR", "TRACE", "DEBUG", "INFO", "WARN", "ERROR"];

/// More of a line than this tells nothing more.
pub const MAX_OUTPUT_LINE: usize = 16 << 10;

#[derive(Clone, Debug, PartialEq)]
pub enum OutputEvent {
    /// `Still creating...`, which goes on during a hang.
    Heartbeat,
    /// Something about the work on an address.
    About(String, WorkEvent),
    AcquiringLock,
    ReleasingLock,
    /// What is known so far of the lock that could not be taken.
    LockHeld(Lock),
    RemoteRun(String),
    Interrupted,
    ErroredState,
    /// An apply or a destroy has ended well.
    Completed,
    Error,
    Other,
}

#[derive(Clone, Debug, PartialEq)]
pub enum WorkEvent {
    /// With the remote object's id, if it has one.
    Began {
        action: Option<Action>,
        id: Option<String>,
    },
    Ended,
    /// A provisioner's command line. Raw.
    Executing(String),
    /// An attempt to reach this host, or another line about that attempt.
    Connecting(Option<String>),
    /// A provisioner's own text. Raw.
    Printed(String),
}

/// Reads one stream's lines, some of which only mean something after another.
#[derive(Debug, Default)]
pub struct OutputParser {
    lock: Option<Lock>,
    expects_url: bool,
    interrupt_begun: bool,
}

impl OutputParser {
    /// Returns the Terragrunt unit that the line is marked with, and what it says.
    pub fn read(&mut self, line: &[u8]) -> (Option<String>, OutputEvent) {
        let line = without_colours(line);
        let line = line.to_str_lossy();
        let (unit, text) = without_terragrunt_prefix(&line);
        let event = match text.starts_with("{\"@level\"").then(|| ui_message(text)).flatten() {
            Some(message) => {
                message.lines().map(|line| self.text(line)).fold(OutputEvent::Other, |known, event| {
                    if event == OutputEvent::Other { known } else { event }
                })
            }
            None => self.text(text),
        };
        (unit.map(str::to_owned), event)
    }

    /// Whether indented lines mean anything just now.
    pub fn reads_lock(&self) -> bool {
        self.lock.is_some()
    }

    fn text(&mut self, text: &str) -> OutputEvent {
        if text.trim().is_empty() {
            return OutputEvent::Other;
        }
        // Both lines, from the margin: a plan's diff is indented and a provisioner's text is prefixed.
        if std::mem::replace(&mut self.interrupt_begun, text == "Interrupt received.")
            && text.starts_with("Please wait for ")
            && text.ends_with(" to exit or data loss may occur.")
        {
            return OutputEvent::Interrupted;
        }
        if std::mem::take(&mut self.expects_url) && text.starts_with("http") && text.contains("/runs/") {
            return OutputEvent::RemoteRun(patterns::url(text.trim()));
        }
        let text = text.strip_prefix("│ ").unwrap_or(text);
        if text.starts_with(' ') {
            self.lock_field(text.trim()).map_or(OutputEvent::Other, OutputEvent::LockHeld)
        } else if text.starts_with("Error") {
            if text.contains("acquiring the state lock") || text.contains("locking state") {
                self.lock = Some(Lock::default());
            }
            OutputEvent::Error
        } else if text.starts_with("Apply complete!") || text.starts_with("Destroy complete!") {
            OutputEvent::Completed
        } else if text.starts_with("Acquiring state lock.") {
            OutputEvent::AcquiringLock
        } else if text.starts_with("Releasing state lock.") {
            OutputEvent::ReleasingLock
        } else if text.starts_with("To view this run in a browser") {
            self.expects_url = true;
            OutputEvent::Other
        } else if text.ends_with(" state push errored.tfstate") || text.contains("file \"errored.tfstate\"") {
            OutputEvent::ErroredState
        } else {
            about(text).unwrap_or(OutputEvent::Other)
        }
    }

    fn lock_field(&mut self, field: &str) -> Option<Lock> {
        let lock = self.lock.as_mut()?;
        let (name, value) = field.split_once(':')?;
        let value = value.trim();
        match name {
            "ID" => lock.id = Some(plain(value)?),
            "Who" => lock.who = Some(plain(value)?),
            "Created" => {
                lock.created = go_time(value);
                return self.lock.take();
            }
            _ => return None,
        }
        Some(lock.clone())
    }
}

/// A short value with nothing in it that a terminal would act on.
fn plain(value: &str) -> Option<String> {
    (!value.is_empty() && value.len() <= 200 && !value.contains(char::is_control)).then(|| value.to_owned())
}

/// `2027-01-01 22:00:00.123 +0000 UTC`
fn go_time(text: &str) -> Option<Timestamp> {
    strtime::BrokenDownTime::parse_prefix("%Y-%m-%d %H:%M:%S%.f %z", text).ok()?.0.to_timestamp().ok()
}

fn about(text: &str) -> Option<OutputEvent> {
    let (address, rest) = address::leading(text);
    if !address.contains('.') {
        return None;
    }
    let (aside, rest) = match rest.strip_prefix(" (") {
        Some(rest) => rest.split_once("):")?,
        None => ("", rest.strip_prefix(':')?),
    };
    let rest = rest.strip_prefix(' ').unwrap_or(rest);
    let event = if is_heartbeat(rest) {
        return Some(OutputEvent::Heartbeat);
    } else if matches!(aside, "local-exec" | "remote-exec" | "file") {
        provisioner(aside == "local-exec", rest)
    } else if rest.contains(" complete after ") || rest.contains(" errored after ") {
        WorkEvent::Ended
    } else {
        let id = rest.split_once("... [id=").and_then(|(_, id)| id.strip_suffix(']'));
        let action = match rest.split_once("...").map(|(verb, _)| verb) {
            Some("Creating") => Some(Action::Create),
            Some("Modifying") => Some(Action::Update),
            Some("Destroying") => Some(Action::Delete),
            _ => None,
        };
        WorkEvent::Began { action, id: id.map(str::to_owned) }
    };
    Some(OutputEvent::About(address.to_owned(), event))
}

/// Also that of a Terraform inside a provisioner.
fn is_heartbeat(text: &str) -> bool {
    text.contains("Still ") && text.contains(" elapsed]")
}

fn provisioner(is_local: bool, text: &str) -> WorkEvent {
    const CONNECTION: [&str; 12] = [
        "User",
        "Port",
        "Password",
        "Private key",
        "Certificate",
        "SSH Agent",
        "Checking Host Key",
        "Target Platform",
        "HTTPS",
        "Insecure",
        "NTLM",
        "CACert",
    ];
    let field = text.strip_prefix("  ").and_then(|field| field.split_once(": ")).filter(|_| !is_local);
    match field {
        Some(("Host", host)) => WorkEvent::Connecting(plain(host)),
        Some((name, _)) if CONNECTION.contains(&name) || name.starts_with("Bastion ") => {
            WorkEvent::Connecting(None)
        }
        _ if is_local && text.starts_with("Executing: [") => WorkEvent::Executing(text.to_owned()),
        _ if !is_local
            && (text.starts_with("Connecting to remote host via ")
                || text.starts_with("Using configured ")) =>
        {
            WorkEvent::Connecting(None)
        }
        _ => WorkEvent::Printed(text.to_owned()),
    }
}

/// The text of a `-json` line, with a diagnostic's detail.
fn ui_message(line: &str) -> Option<String> {
    let fields: Value = serde_json::from_str(line).ok()?;
    let (message, detail) = (fields["@message"].as_str()?, fields["diagnostic"]["detail"].as_str());
    Some(match (fields["type"].as_str(), detail) {
        (Some("diagnostic"), Some(detail)) => format!("{message}\n{detail}"),
        (Some("log"), _) => message.to_owned(),
        _ => message.lines().next()?.replacen(": (", " (", 1),
    })
}

pub fn without_colours(line: &[u8]) -> Cow<'_, [u8]> {
    match memchr::memchr(0x1b, line) {
        Some(_) => Cow::Owned(anstream::adapter::strip_bytes(line).into_vec()),
        None => Cow::Borrowed(line),
    }
}

/// Splits `12:00:01.234 STDOUT [unit] terraform: text` into the unit and the text.
pub fn without_terragrunt_prefix(line: &str) -> (Option<&str>, &str) {
    let split = || {
        let rest = line.get(12..).filter(|_| line.as_bytes()[2] == b':' && line.as_bytes()[8] == b'.')?;
        let rest = rest.strip_prefix(' ')?.split_once(' ')?.1.trim_start();
        let (unit, rest) = match rest.strip_prefix('[').and_then(|rest| rest.split_once("] ")) {
            Some((unit, rest)) => (Some(unit), rest),
            None => (None, rest),
        };
        let (_, text) = rest.split_once(':').filter(|(tool, _)| !tool.contains(' '))?;
        Some((unit, text.strip_prefix(' ').unwrap_or(text)))
    };
    split().unwrap_or((None, line))
}

/// The unit in a Terragrunt prefix, behind whatever a CI system put before it.
pub fn terragrunt_unit(line: &[u8]) -> Option<&[u8]> {
    let start = &line[..line.len().min(400)];
    let follows_level =
        |&at: &usize| LEVELS.iter().any(|level| start[..at].trim_ascii_end().ends_with(level.as_bytes()));
    let at = memchr::memchr_iter(b'[', start).find(follows_level)?;
    start[at + 1..].split_once_str("] ").map(|(unit, _)| unit)
}
