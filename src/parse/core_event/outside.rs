//! The entries about what Terraform does outside the graph: its backend, lock, prompts and downloads.

use bstr::ByteSlice;

use super::{Name, first_word};
use crate::parse::go_string;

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

/// The event of the first prefix that `text` has.
fn by_prefix<'a>(text: &[u8], table: &[(&str, OutsideEvent<'a>)]) -> Option<OutsideEvent<'a>> {
    table.iter().find(|(prefix, _)| text.starts_with_str(prefix)).map(|(_, event)| event.clone())
}

/// Reads an entry at TRACE.
pub fn at_trace(text: &[u8]) -> Option<OutsideEvent<'_>> {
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

/// Reads an entry at DEBUG or above.
pub fn above_trace(text: &[u8]) -> Option<OutsideEvent<'_>> {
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
    } else if text.starts_with(b"Provider signed by ") {
        Some(OutsideEvent::Done)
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

/// Reads an entry of a backend's own logger.
pub fn backend(text: &[u8]) -> Option<OutsideEvent<'_>> {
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

/// Reads an entry about a plugin's process.
pub fn plugin(text: &[u8]) -> Option<OutsideEvent<'_>> {
    match text.strip_prefix(b"starting plugin: path=") {
        Some(rest) => Some(OutsideEvent::Plugin(rest.split_str(" args=").next()?)),
        None => text.starts_with(b"plugin exited").then_some(OutsideEvent::PluginExited),
    }
}
