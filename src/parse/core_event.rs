//! What a line of Terraform's core means. All knowledge of its wording, from 0.12 on, is here.

use std::borrow::Cow;

use bstr::ByteSlice;

use super::go_string;
use super::log_line::LogLine;
use crate::address;
use crate::process::is_provisioner;
use crate::record::{Action, Phase};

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
    /// Real work on an address.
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
    /// Talk about the graph that tells nothing more.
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

/// What Terraform turns to outside the graph.
#[derive(Clone, Debug, PartialEq)]
pub enum OutsideEvent<'a> {
    Backend,
    /// It turns to the backend for the state of this workspace.
    Workspace(Name<'a>),
    /// It is reading state from its backend.
    Read,
    /// State is in a local file.
    LocalState,
    Lock,
    /// The backend's own word that it asks for the lock.
    LockRequested,
    LocalLock,
    Unlock,
    Unlocked,
    Write,
    /// It is writing a local file. That is never slow enough to be a stage.
    LocalWrite,
    /// The backend refused the state, which goes to `errored.tfstate`.
    WriteFailed,
    /// The save with which Terraform answers an interrupt has ended.
    Stopping,
    Migrate,
    /// Core has moved on from a backend or a download.
    Done,
    /// OpenTofu brackets each request of its `http` backend with these two.
    Asked,
    Answered {
        to_write: bool,
    },
    Request {
        method: &'a [u8],
        url: &'a [u8],
    },
    Prompt(Name<'a>),
    /// Of this module or provider, if it is named.
    Download(Option<(&'static str, &'a [u8])>),
    /// The path of a provider's program.
    Plugin(&'a [u8]),
    PluginExited,
    Remote,
    PlanCompleted,
}

/// The rest of `text` after the first of these prefixes that it has.
macro_rules! after {
    ($text:expr, $($prefix:literal),+) => {
        None$(.or_else(|| $text.strip_prefix($prefix.as_bytes())))+
    };
}

impl<'a> CoreEvent<'a> {
    #[inline]
    pub fn of(entry: &LogLine<'a>) -> Self {
        let text = entry.text;
        let event = match entry.source {
            b"" if entry.is_trace_level() => graph(text)
                .or_else(|| step(text))
                .or_else(|| outside_at_trace(text).map(Self::Outside))
                .or(Some(Self::Chatter)),
            b"" => above_trace(text),
            b"provider" | b"plugin" => plugin(text).map(Self::Outside),
            source if source.starts_with(b"backend-") => backend(text).map(Self::Outside),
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

/// The event of the first prefix that `text` has.
fn by_prefix<'a>(text: &[u8], table: &[(&str, OutsideEvent<'a>)]) -> Option<OutsideEvent<'a>> {
    table.iter().find(|(prefix, _)| text.starts_with_str(prefix)).map(|(_, event)| event.clone())
}

fn outside_at_trace(text: &[u8]) -> Option<OutsideEvent<'_>> {
    use OutsideEvent::{Done, LocalLock, LocalWrite, Lock, Read, Stopping, Unlock, WriteFailed};
    if let Some(name) = text.strip_prefix(b"backend/local: requesting state manager for workspace ") {
        Some(OutsideEvent::Workspace(go_string::split(name)?.0))
    } else if let Some(rest) = text.strip_prefix(b"backend/local: ") {
        by_prefix(
            rest,
            &[
                ("requesting state lock", Lock),
                ("reading remote state", Read),
                ("populating ", Done),
                ("building context", Done),
                ("waiting for the running", Stopping),
            ],
        )
    } else if let Some(rest) = text.strip_prefix(b"statemgr.Filesystem: ") {
        by_prefix(
            rest,
            &[
                ("locking ", LocalLock),
                ("unlocking ", Unlock),
                ("writing lock metadata", Done),
                ("writing snapshot at errored.tfstate", WriteFailed),
                ("writing snapshot at ", LocalWrite),
            ],
        )
    } else if let Some(rest) = text.strip_prefix(b"Meta.Backend: ") {
        Some(if rest.starts_with(b"using default local") {
            OutsideEvent::LocalState
        } else {
            OutsideEvent::Backend
        })
    } else if let Some(rest) = text.strip_prefix(b"providercache.Dir.InstallPackage: installing ") {
        Some(OutsideEvent::Download(Some(("provider", first_word(rest)))))
    } else if let Some(url) = after!(text, "HTTP client GET request to ", "HTTP client HEAD request to ") {
        Some(OutsideEvent::Request { method: b"GET", url })
    } else if text.starts_with(b"backendMigrateState") {
        Some(OutsideEvent::Migrate)
    } else {
        after!(text, "providercache.fillMetaCache", "modsdir: writing", "Releasing global provider lock")
            .map(|_| OutsideEvent::Done)
    }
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
        outside(text).map(CoreEvent::Outside)
    }
}

fn outside(text: &[u8]) -> Option<OutsideEvent<'_>> {
    let method = first_word(text);
    if let Some(url) = text.get(method.len() + 1..).filter(|url| url.starts_with(b"http"))
        && method.iter().all(u8::is_ascii_uppercase)
    {
        // A retry is logged in the same form, with more after the URL.
        (!url.contains(&b' ')).then_some(OutsideEvent::Request { method, url })
    } else if let Some(question) = text.strip_prefix(b"command: asking for input: ") {
        Some(OutsideEvent::Prompt(go_string::split(question)?.0))
    } else if let Some(module) = text.strip_prefix(b"Module installer: begin ") {
        Some(OutsideEvent::Download(Some(("module", module))))
    } else if after!(text, "Service discovery for ", "Querying available versions").is_some() {
        Some(OutsideEvent::Download(None))
    } else if after!(text, "states/remote: state read serial", "cloud/state: state read serial").is_some() {
        Some(OutsideEvent::Write)
    } else if text.starts_with(b"backendMigrate") {
        Some(OutsideEvent::Migrate)
    } else if after!(text, "backend/remote: starting ", "cloud: starting ").is_some() {
        Some(OutsideEvent::Remote)
    } else if text.starts_with(b"backend/local: plan operation completed") {
        Some(OutsideEvent::PlanCompleted)
    } else if text.starts_with(b"HTTP remote state request for \"unlock\" returned status code: 200") {
        Some(OutsideEvent::Unlocked)
    } else if let Some(rest) = text.strip_prefix(b"HTTP remote state request for ") {
        Some(OutsideEvent::Answered { to_write: rest.starts_with(b"\"upload state\"") })
    } else if text.starts_with(b"Executing HTTP remote state request") {
        Some(OutsideEvent::Asked)
    } else {
        backend(text)
    }
}

fn backend(text: &[u8]) -> Option<OutsideEvent<'_>> {
    use OutsideEvent::{LockRequested, Read, Unlock, Unlocked, Write};
    by_prefix(
        text,
        &[
            ("Uploading remote state", Write),
            ("put remote state file", Write),
            ("Downloading remote state", Read),
            ("get remote state file", Read),
            ("Attempting to lock", LockRequested),
            ("Uploading s3 locking", LockRequested),
            ("Attempting to unlock", Unlock),
            ("Deleting s3 locking", Unlock),
            ("Unlocked remote state", Unlocked),
        ],
    )
}

fn plugin(text: &[u8]) -> Option<OutsideEvent<'_>> {
    match text.strip_prefix(b"starting plugin: path=") {
        Some(rest) => Some(OutsideEvent::Plugin(rest.split_str(" args=").next()?)),
        None => text.starts_with(b"plugin exited").then_some(OutsideEvent::PluginExited),
    }
}
