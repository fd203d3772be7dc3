//! What a line of Terraform's core means. All knowledge of its wording, from 0.12 on, is here.

/// The rest of `text` after the first of these prefixes that it has.
macro_rules! after {
    ($text:expr, $($prefix:literal),+) => {
        None$(.or_else(|| $text.strip_prefix($prefix.as_bytes())))+
    };
}

// After the macro, which it uses.
mod outside;

use std::borrow::Cow;

use bstr::ByteSlice;

use crate::address;
use crate::parse::go_string;
use crate::parse::log_line::LogLine;
use crate::process::is_provisioner;
use crate::record::{Action, Phase};

pub use outside::OutsideEvent;

/// A vertex's name, with Go's quoting undone.
pub type Name<'a> = Cow<'a, [u8]>;

#[derive(Debug, PartialEq)]
pub enum CoreEvent<'a> {
    Version {
        tool: &'static str,
        version: &'a [u8],
    },
    /// A Terraform started with these arguments, its own name first.
    Launched(Vec<String>),
    /// The subcommand and its arguments, with those of `TF_CLI_ARGS`.
    Arguments(Vec<String>),
    Walk(Phase),
    /// Logged before the `-parallelism` semaphore is taken: started is not running.
    Started(Name<'a>),
    /// The vertex now only waits for its subgraph.
    Expanded(Name<'a>),
    Finished {
        vertex: Name<'a>,
        failed: bool,
    },
    Waiting(Heartbeat<'a>),
    /// It will not run, since something that it waited for has failed.
    Skipped(Name<'a>),
    /// A step of work on this address, which shows that its vertex really runs.
    Stepped(Name<'a>, Step),
    /// The list of planned changes follows.
    PlanListed,
    Planned {
        address: &'a [u8],
        action: Action,
        is_replacement: bool,
    },
    /// Terraform's one-line summary of a vertex's error.
    Errored {
        vertex: Name<'a>,
        summary: &'a [u8],
    },
    Tainted(&'a [u8]),
    RemovedFromState(&'a [u8]),
    Interrupted,
    Outside(OutsideEvent<'a>),
    /// An entry of Terraform's core that says nothing which tfwatch needs.
    Chatter,
    /// Anything else, which may be a backend's or a provisioner's.
    Other,
}

/// `"A" is waiting for "B"`, not yet taken apart: most heartbeats repeat an earlier one.
#[derive(Debug, PartialEq)]
pub struct Heartbeat<'a>(pub &'a [u8]);

impl Heartbeat<'_> {
    /// The vertex that waits, and the one that it waits for.
    pub fn vertices(&self) -> Option<(Name<'_>, Name<'_>)> {
        let (vertex, rest) = go_string::split(self.0)?;
        let on = rest.strip_prefix(b" is waiting for ").or(rest.strip_prefix(b", waiting for: "))?;
        Some((vertex, go_string::split(on)?.0))
    }
}

/// How far a running vertex has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Start,
    Configure,
    Read,
    Plan,
    /// An apply has looked up the planned change, and not begun it.
    Prepare(Option<Action>),
    Change(Action),
    Provision {
        remote: bool,
    },
}

impl Step {
    /// Whether the change has begun, so that an interrupt would cut it.
    pub fn is_changing(self) -> bool {
        matches!(self, Self::Change(_) | Self::Provision { .. })
    }
}

impl<'a> CoreEvent<'a> {
    #[inline]
    pub fn of(entry: &LogLine<'a>) -> Self {
        let text = entry.text;
        let event = match entry.source {
            b"" if entry.is_trace_level() => graph(text)
                .or_else(|| step(text))
                .or_else(|| outside::at_trace(text).map(Self::Outside))
                .or(Some(Self::Chatter)),
            b"" => above_trace(text),
            b"provider" | b"plugin" => outside::plugin(text).map(Self::Outside),
            source if source.starts_with(b"backend-") => outside::backend(text).map(Self::Outside),
            _ => None,
        };
        event.unwrap_or(Self::Other)
    }
}

fn graph(text: &[u8]) -> Option<CoreEvent<'_>> {
    if let Some(named) = text.strip_prefix(b"vertex ") {
        let (vertex, rest) = go_string::split(named)?;
        return Some(if let Some(node) = rest.strip_prefix(b": starting visit") {
            // Installing a module is a download, and a test's run block only waits for walks of its own.
            let is_work = !node.ends_with(b"InstallModule)") && !node.starts_with(b" (*graph.");
            if is_work { CoreEvent::Started(vertex) } else { CoreEvent::Chatter }
        } else if let Some(errors) = rest.strip_prefix(b": visit complete") {
            CoreEvent::Finished { vertex, failed: errors.starts_with(b",") }
        } else if rest.starts_with(b": entering dynamic subgraph") {
            CoreEvent::Expanded(vertex)
        } else if rest.starts_with(b":") {
            CoreEvent::Chatter
        } else {
            CoreEvent::Waiting(Heartbeat(named))
        });
    }
    let walk = text.strip_prefix(b"dag/walk: ")?;
    if let Some(rest) = walk.strip_prefix(b"vertex ") {
        return Some(CoreEvent::Waiting(Heartbeat(rest)));
    }
    Some(CoreEvent::Skipped(go_string::split(walk.strip_prefix(b"upstream of ")?)?.0))
}

fn step(text: &[u8]) -> Option<CoreEvent<'_>> {
    let stepped = |address, step| Some(CoreEvent::Stepped(Cow::Borrowed(address), step));
    if let Some(rest) = after!(text, "readResourceInstanceState: ", "readResourceInstanceStateDeposed: ") {
        stepped(before(rest.strip_prefix(b"reading state for ")?, " deposed object "), Step::Start)
    } else if let Some(address) = after!(text, "EvalReadState: reading state for ") {
        stepped(address, Step::Start)
    } else if let Some(rest) = after!(text, "NodeAbstractResourceInstance.refresh for ") {
        stepped(before(rest, " (deposed object "), Step::Read)
    } else if let Some(rest) = after!(text, "Re-validating config for ") {
        Some(CoreEvent::Stepped(go_string::split(rest)?.0, Step::Plan))
    } else if let Some(rest) = after!(
        text,
        "readDataSource: ",
        "EvalReadData: ",
        "openEphemeralResource: ",
        "OpenEphemeralResourceInstance: "
    ) {
        stepped(rest.rsplit_once_str(" configuration is complete")?.0, Step::Read)
    } else if let Some(rest) = after!(text, "readDiff: Read ", "EvalReadDiff: Read ") {
        let (planned, address) = rest.split_once_str(" change from plan for ")?;
        stepped(address, Step::Prepare(action(planned)))
    } else if let Some(rest) = after!(text, "applyProvisioners: ", "EvalApplyProvisioners: ") {
        let (address, provisioner) = rest.strip_prefix(b"provisioning ")?.rsplit_once_str(" with ")?;
        stepped(address, Step::Provision { remote: provisioner != b"\"local-exec\"" })
    } else if let Some(rest) = after!(text, "NodeApplyableProvider: ") {
        stepped(after!(rest, "configuring ", "validating configuration for ")?, Step::Configure)
    } else if let Some(rest) = after!(text, "BuiltinEvalContext: Initialized ") {
        stepped(rest.rsplit_once_str(" provider for ")?.1, Step::Configure)
    } else if let Some(rest) = after!(text, "DiffTransformer") {
        planned(rest)
    } else if let Some(rest) = after!(text, "maybeTainted: ", "taintState: ", "EvalMaybeTainted: ") {
        Some(CoreEvent::Tainted(rest.rsplit_once_str(" encountered an error during creation")?.0))
    } else {
        let rest =
            after!(text, "NodeAbstractResourceInstance.writeResourceInstanceState: ", "EvalWriteState: ")?;
        rest.strip_prefix(b"removing state object for ").map(CoreEvent::RemovedFromState)
    }
}

/// Reads what follows `DiffTransformer`. A deposed object's key comes after the address.
fn planned(text: &[u8]) -> Option<CoreEvent<'_>> {
    if text.starts_with(b" starting") {
        return Some(CoreEvent::PlanListed);
    }
    let (name, object) = text.strip_prefix(b": found ")?.split_once_str(" change for ")?;
    let (address, _) = address::split(object.to_str().ok()?);
    let is_replacement = matches!(name, b"DeleteThenCreate" | b"CreateThenDelete");
    Some(CoreEvent::Planned { address: address.as_bytes(), action: action(name)?, is_replacement })
}

/// The address before `mark`. One that ends in a quoted key is whole, even if the key holds the mark.
fn before<'a>(text: &'a [u8], mark: &str) -> &'a [u8] {
    if text.ends_with(b"\"]") { text } else { text.rsplit_once_str(mark).map_or(text, |(start, _)| start) }
}

/// A replacement counts as a create here; the graph knows which half a vertex is.
fn action(name: &[u8]) -> Option<Action> {
    match name {
        b"Create" | b"DeleteThenCreate" | b"CreateThenDelete" | b"CreateThenForget" | b"ForgetThenCreate" => {
            Some(Action::Create)
        }
        b"Update" => Some(Action::Update),
        b"Delete" => Some(Action::Delete),
        _ => None,
    }
}

fn first_word(text: &[u8]) -> &[u8] {
    text.split_str(" ").next().unwrap_or(text)
}

fn above_trace(text: &[u8]) -> Option<CoreEvent<'_>> {
    if after!(text, "ReferenceTransformer", "ProviderTransformer", "Resource ", "refresh: ", "prun").is_some()
    {
        Some(CoreEvent::Chatter)
    } else if let Some(walk) = text.strip_prefix(b"Starting graph walk: walk") {
        Some(CoreEvent::Walk(match walk.trim_ascii_end() {
            b"Init" => Phase::Init,
            b"Validate" => Phase::Validate,
            b"Plan" | b"PlanDestroy" | b"Refresh" | b"Import" => Phase::Plan,
            b"Apply" | b"Destroy" => Phase::Apply,
            _ => Phase::Unknown,
        }))
    } else if text.ends_with(b" change")
        && let Some((address, rest)) = text.rsplit_once_str(": applying the planned ")
    {
        Some(CoreEvent::Stepped(Cow::Borrowed(address), Step::Change(action(first_word(rest))?)))
    } else if let Some(address) = text.strip_prefix(b"Starting apply for ") {
        Some(CoreEvent::Stepped(Cow::Borrowed(address), Step::Prepare(None)))
    } else if let Some(rest) = text.strip_prefix(b"eval: ") {
        // Up to 0.13 the error does not name its vertex, and each enclosing step repeats it.
        Some(CoreEvent::Errored {
            vertex: Cow::Borrowed(b""),
            summary: rest.split_once_str("EvalApplyPost, err: ")?.1,
        })
    } else if let Some(version) = text.strip_prefix(b"Terraform version: ") {
        Some(CoreEvent::Version { tool: "terraform", version: first_word(version) })
    } else if let Some(version) = text.strip_prefix(b"OpenTofu version: ") {
        Some(CoreEvent::Version { tool: "tofu", version: first_word(version) })
    } else if let Some(rest) = text.strip_prefix(b"CLI ") {
        let words = Some(go_string::list(rest)).filter(|words| !is_provisioner(words));
        Some(match words {
            Some(words) if rest.starts_with(b"args: ") => CoreEvent::Launched(words),
            Some(words) if rest.starts_with(b"command args: ") => CoreEvent::Arguments(words),
            _ => CoreEvent::Chatter,
        })
    } else if let Some(rest) = after!(text, "terraform: ", "tofu: ") {
        after!(rest, "Stop called, initiating interrupt sequence").map(|_| CoreEvent::Interrupted).or_else(
            || after!(rest, "waiting for graceful stop").map(|_| CoreEvent::Outside(OutsideEvent::Stopping)),
        )
    } else if let Some(rest) = after!(text, "dag/walk: vertex ", "vertex ") {
        let (vertex, after_name) = go_string::split(rest)?;
        Some(match after_name.strip_prefix(b" error: ") {
            Some(summary) => CoreEvent::Errored { vertex, summary },
            None if Heartbeat(rest).vertices().is_some() => CoreEvent::Waiting(Heartbeat(rest)),
            None => CoreEvent::Chatter,
        })
    } else {
        outside::above_trace(text).map(CoreEvent::Outside)
    }
}
