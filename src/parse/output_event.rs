//! What a line of a command's output can say. The trace is the main witness, where there is one;
//! output adds errors, counts, remote ids, a provisioner's text and a lock's holder.

use std::borrow::Cow;
use std::time::Duration;

use crate::record::{Action, Lock};

/// All text in an event is raw: it may hold secrets.
#[derive(Clone, Debug, PartialEq)]
pub enum OutputEvent<'a> {
    /// Something about the work on an address.
    About(Cow<'a, str>, WorkEvent<'a>),
    /// `Still creating...` from a Terraform inside a provisioner.
    NestedHeartbeat,
    /// A shell or a CI job shows that it runs Terraform or Terragrunt with these words.
    Command(Vec<String>),
    /// The first line of `-json` output, and of `terraform version`.
    Version {
        tool: &'static str,
        version: String,
    },
    /// `Plan: 1 to add, ...`, or `No changes.`
    Planned(Counts),
    /// `Apply complete!` or `Destroy complete!`
    Completed(Counts),
    Initialized,
    /// The plan was not approved.
    Declined,
    /// Terraform has turned to something outside the graph, and prints nothing more until that ends.
    Awaits(Awaited),
    /// A line that shows only that Terraform has moved on.
    MovedOn,
    AcquiringLock,
    ReleasingLock,
    /// What is known so far of the lock that the latest error names.
    LockHeld(Lock),
    RemoteRun(String),
    /// Terraform's whole answer to an interrupt, which nothing else prints.
    Interrupted,
    /// A weaker sign of an interrupt, such as `^C` or `Stopping operation...`.
    Stopping,
    /// Terraform exits at once, without waiting to save state.
    InterruptedTwice,
    /// The one-line summary of an error.
    Error(String),
    /// What the latest error is about.
    ErrorAt(ErrorPlace),
    /// State has been written to `errored.tfstate`, because the backend did not take it.
    ErroredState,
    Terragrunt(UnitEvent),
    /// One line of an error of Terragrunt's own, which may only say that Terraform failed.
    TerragruntError(String),
    JobEnded(JobEnd),
    Other,
}

#[derive(Clone, Debug, PartialEq)]
pub enum WorkEvent<'a> {
    /// The plan destroys it and creates it again, and so counts it twice.
    WillBeReplaced,
    /// `Refreshing state...`, whose end plain output does not show.
    Refreshing {
        id: Option<Cow<'a, str>>,
    },
    Began {
        action: Action,
        id: Option<Cow<'a, str>>,
    },
    /// `Still creating... [10s elapsed]`, which goes on during a hang.
    Still {
        action: Action,
        id: Option<Cow<'a, str>>,
        elapsed: Duration,
    },
    Completed {
        action: Action,
        id: Option<Cow<'a, str>>,
    },
    /// Only `-json` output has this line.
    Errored(Action),
    Provisioning {
        is_local: bool,
    },
    /// A provisioner's command line.
    Executing(String),
    /// An attempt to reach this host, or another line about that attempt.
    Connecting(Option<String>),
    /// A provisioner's own text.
    Printed {
        text: Cow<'a, str>,
        is_local: bool,
    },
}

/// As Terraform counts: a replacement is one to add and one to destroy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub add: u32,
    pub change: u32,
    pub destroy: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Awaited {
    /// The first step of `init`, after modules.
    Backend,
    Lock,
    Unlock,
    /// Of the module or provider so described.
    Download(String),
    /// For the answer to this question, which is empty if the log has lost it.
    Prompt(String),
    /// For a remote run's turn.
    RemoteRun,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ErrorPlace {
    /// From `with ADDRESS,`.
    Address(String),
    /// A type and a name, without module or key: all that versions before 0.15 give.
    Block(String),
    /// Any other part of a `.tf` file.
    Configuration,
}

/// Terragrunt's own words on a unit. Paths are as it prints them, without a leading `./`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum UnitEvent {
    Queued(String),
    /// Something that it depends on failed.
    DidNotRun(String),
}

/// A CI system's word that a step or a job has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobEnd {
    Succeeded,
    Failed,
    Cancelled,
    TimedOut,
}

impl OutputEvent<'_> {
    /// Whether the line repeats for as long as nothing happens.
    pub fn is_heartbeat(&self) -> bool {
        matches!(self, Self::NestedHeartbeat | Self::About(_, WorkEvent::Still { .. }))
    }
}
