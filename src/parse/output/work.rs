//! The lines that Terraform prints about one resource: `a.b: Creating...` and what follows.

use std::borrow::Cow;
use std::time::Duration;

use super::plain;
use crate::address;
use crate::parse::output_event::{OutputEvent, WorkEvent};
use crate::record::Action;

pub fn read(text: &str) -> Option<OutputEvent<'_>> {
    let (address, aside, rest) = split(text)?;
    if !is_provisioner(aside) {
        return Some(OutputEvent::About(address.into(), progress(rest)?));
    }
    if rest.ends_with(" elapsed]") && rest.contains("Still ") {
        return Some(OutputEvent::NestedHeartbeat);
    }
    Some(OutputEvent::About(address.into(), provisioner(aside == "local-exec", rest)))
}

/// The same for the lines in which Terraform itself tells of a resource's progress.
#[inline(always)]
pub fn read_progress(text: &str) -> Option<(&str, WorkEvent<'_>)> {
    let (address, aside, rest) = split(text)?;
    if is_provisioner(aside) { None } else { Some((address, progress(rest)?)) }
}

fn is_provisioner(aside: &str) -> bool {
    matches!(aside, "local-exec" | "remote-exec" | "file")
}

/// Takes apart `address (aside): rest`.
#[inline(always)]
fn split(text: &str) -> Option<(&str, &str, &str)> {
    let (address, rest) = split_address(text)?;
    // `-json` output has a colon before the brackets too.
    let (aside, rest) = match rest.strip_prefix(" (").or_else(|| rest.strip_prefix(": (")) {
        Some(rest) => rest.split_once("):")?,
        None => ("", rest.strip_prefix(':')?),
    };
    Some((address, aside, rest.strip_prefix(' ').unwrap_or(rest)))
}

/// The heading of a resource in a plan, after its `# `.
pub fn planned(heading: &str) -> Option<OutputEvent<'_>> {
    let (address, rest) = split_address(heading)?;
    let is_replaced = rest.ends_with(" must be replaced") || rest.starts_with(" will be replaced");
    is_replaced.then(|| OutputEvent::About(address.into(), WorkEvent::WillBeReplaced))
}

#[inline(always)]
fn split_address(text: &str) -> Option<(&str, &str)> {
    let end = memchr::memchr2(b' ', b'"', text.as_bytes())?;
    let (address, rest) = match text.as_bytes()[end] {
        b'"' => address::leading(text),
        _ => text.split_at(end - usize::from(text[..end].ends_with(':'))),
    };
    let after_type =
        address.bytes().find(|byte| !(byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-')));
    let starts_well = address.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_');
    (starts_well && after_type == Some(b'.')).then_some((address, rest))
}

#[inline(always)]
fn progress(text: &str) -> Option<WorkEvent<'_>> {
    if let Some(rest) = text.strip_prefix("Still ") {
        return still(rest);
    }
    let (word, rest) = text.split_at(text.bytes().position(|byte| !byte.is_ascii_alphabetic())?);
    let action = action(word);
    if let Some(rest) = rest.strip_prefix("...") {
        Some(WorkEvent::Began { action: action?, id: id(rest) })
    } else if let Some(rest) = rest.strip_prefix(" complete") {
        Some(WorkEvent::Completed { action: action?, id: id(rest) })
    } else if rest.starts_with(" errored") {
        Some(WorkEvent::Errored(action?))
    } else if let Some(rest) = text.strip_prefix("Refreshing state...") {
        Some(WorkEvent::Refreshing { id: id(rest) })
    } else if let Some(rest) = text.strip_prefix("Provisioning with '") {
        Some(WorkEvent::Provisioning { is_local: rest.starts_with("local-exec") })
    } else {
        (text == "Plan to replace").then_some(WorkEvent::WillBeReplaced)
    }
}

#[inline(always)]
fn action(word: &str) -> Option<Action> {
    Some(match word {
        "Creating" | "creating" | "Creation" => Action::Create,
        "Modifying" | "modifying" | "Modifications" => Action::Update,
        "Destroying" | "destroying" | "Destruction" => Action::Delete,
        "Reading" | "reading" | "Read" | "Refreshing" | "refreshing" | "Refresh" | "Opening" | "opening" => {
            Action::Read
        }
        _ => return None,
    })
}

/// `creating... [id=x, 47m10s elapsed]`, or with round brackets before 0.12.
fn still(text: &str) -> Option<WorkEvent<'_>> {
    let (word, rest) = text.split_at(text.bytes().position(|byte| byte == b'.')?);
    let inside = rest.strip_prefix("... ")?.strip_prefix(['[', '('])?;
    let inside = inside.strip_suffix([']', ')'])?.strip_suffix(" elapsed")?;
    let (label, time) =
        inside.split_at(inside.bytes().rposition(|byte| byte == b' ').map_or(0, |space| space + 1));
    // These lines shorten a long id with dots.
    let id = label.strip_prefix("id=").and_then(|id| id.strip_suffix(", ")).filter(|id| !id.contains("..."));
    Some(WorkEvent::Still { action: action(word)?, id: id.map(Cow::Borrowed), elapsed: elapsed_time(time)? })
}

/// `1h2m3s`, `07m10s`. Nearly every line of a long log has one, which is too many for a general parser.
fn elapsed_time(text: &str) -> Option<Duration> {
    let (mut seconds, mut number) = (0u32, 0u32);
    for byte in text.strip_suffix('s')?.bytes() {
        match byte {
            b'0'..=b'9' => number = number.checked_mul(10)?.checked_add(u32::from(byte - b'0'))?,
            b'h' | b'm' => {
                let unit = if byte == b'h' { 3600 } else { 60 };
                seconds = seconds.checked_add(std::mem::take(&mut number).checked_mul(unit)?)?;
            }
            _ => return None,
        }
    }
    Some(Duration::from_secs(seconds.checked_add(number)?.into()))
}

/// The id in ` after 2s [id=x]`.
#[inline(always)]
fn id(text: &str) -> Option<Cow<'_, str>> {
    let bracket = text.bytes().position(|byte| byte == b'[')?;
    text[bracket..].strip_prefix("[id=")?.strip_suffix(']').map(Cow::Borrowed)
}

fn provisioner(is_local: bool, text: &str) -> WorkEvent<'_> {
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
    let printed = WorkEvent::Printed { text: text.into(), is_local };
    if is_local {
        return if text.starts_with("Executing: [") {
            WorkEvent::Executing(text.to_owned())
        } else {
            printed
        };
    }
    match text.strip_prefix("  ").and_then(|field| field.split_once(": ")) {
        Some(("Host", host)) => WorkEvent::Connecting(plain(host)),
        Some((name, _)) if CONNECTION.contains(&name) || name.starts_with("Bastion ") => {
            WorkEvent::Connecting(None)
        }
        _ if text.starts_with("Connecting to remote host via ") || text.starts_with("Using configured ") => {
            WorkEvent::Connecting(None)
        }
        _ => printed,
    }
}
