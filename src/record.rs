//! The run record: the one JSON document that a run leaves, and that every report is made from.
//!
//! Its fields are the allow-list of what may leave a trace. A new field needs a default, so that
//! stored records keep opening.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub format: u32,
    pub id: String,
    /// The command line, with secret values masked.
    pub command: Vec<String>,
    pub directory: Option<String>,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    pub outcome: Outcome,
    pub exit_code: Option<i32>,
    pub interrupts: Vec<Interrupt>,
    /// What was running at the interrupt; in a live run, what is running now.
    pub blockers: Vec<Blocker>,
    pub unconfirmed: Vec<Unconfirmed>,
    /// When `blockers` was taken.
    #[serde(default)]
    pub diagnosed_at: Option<Timestamp>,
    /// In a live run, the seconds until the interrupt if nothing moves.
    #[serde(default)]
    pub seconds_left: Option<u64>,
    #[serde(default)]
    pub errored_state: Vec<ErroredState>,
    /// The tool and its providers, such as `terraform 1.15.5`.
    #[serde(default)]
    pub versions: Vec<Version>,
    /// The URL of a remote (HCP) run, which may go on there.
    #[serde(default)]
    pub remote_run: Option<String>,
    /// Whole sentences that the reader should know: a forced step, a lock that may remain.
    #[serde(default)]
    pub notes: Vec<String>,
    /// Raw logs that were kept. They hold secrets.
    #[serde(default)]
    pub logs: Vec<PathBuf>,
    /// The systemd unit of a service.
    #[serde(default)]
    pub service: Option<String>,
    /// The supervisor's process id. It is for people: nothing signals it.
    #[serde(default)]
    pub supervisor_pid: Option<i32>,
    /// What `report --aws-health` found. It is never stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub aws_health: Option<Health>,
    /// Last in the file, because listings stop reading here.
    #[serde(default)]
    pub timeline: Vec<Span>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    #[default]
    Running,
    Succeeded,
    Failed,
    Stalled,
    TimedOut,
    Stopped,
    Lost,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interrupt {
    /// Unknown in a saved log.
    pub pid: Option<i32>,
    pub at: Timestamp,
    pub reason: Reason,
}

/// Why a run was interrupted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Stall,
    Timeout,
    Sigint,
    Sigterm,
    Hangup,
    /// `tfwatch stop`.
    Stop,
    /// The foreground tfwatch or a service's supervisor was killed.
    Killed,
    /// Someone else signalled Terraform; tfwatch sent nothing.
    External,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Blocker {
    pub vertex: Option<String>,
    pub unit: Option<String>,
    pub phase: Phase,
    pub cause: Cause,
    /// When it last advanced or showed life; for busy work, when it began.
    pub since: Option<Timestamp>,
    pub api: Option<Api>,
    pub lock: Option<Lock>,
    /// Vertices that wait on it, directly or not, nearest first.
    pub waiting: Vec<String>,

    pub next_steps: Vec<Advice>,
    /// What was seen, in one line: `EC2/CreateSecurityGroup throttled 14 times`.
    #[serde(default)]
    pub detail: String,
    /// It shows signs of life.
    #[serde(default)]
    pub busy: bool,
    #[serde(default)]
    pub action: Option<Action>,
    #[serde(default)]
    pub process: Option<Program>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Init,
    Validate,
    Plan,
    Apply,
    #[default]
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    StateLock,
    StateBackend,
    Prompt,
    LocalCommand,
    RemoteCommand,
    ApiThrottled,
    ApiFailing,
    ApiUnanswered,
    Credentials,
    ApiPolling,
    ProviderSilent,
    Download,
    GraphCycle,
    CoreBusy,
    #[default]
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Read,
    Create,
    Update,
    Delete,
}

impl Action {
    /// Whether it alters something, so that cutting it can leave state wrong.
    pub fn is_change(self) -> bool {
        self != Self::Read
    }
}

impl Cause {
    /// Calls that are answered, but with an error. Their traffic is no sign of life.
    pub fn is_failing_call(self) -> bool {
        matches!(self, Self::ApiThrottled | Self::ApiFailing | Self::Credentials)
    }
}

/// A sentence, and perhaps a command to paste. The JSON has them as one string, with a newline between.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Advice {
    pub sentence: String,
    pub command: Option<String>,
}

impl From<String> for Advice {
    fn from(text: String) -> Self {
        match text.split_once('\n') {
            Some((sentence, command)) => Self { sentence: sentence.into(), command: Some(command.into()) },
            None => Self { sentence: text, command: None },
        }
    }
}

impl From<Advice> for String {
    fn from(advice: Advice) -> Self {
        match advice.command {
            Some(command) => format!("{}\n{command}", advice.sentence),
            None => advice.sentence,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProcessState {
    Running,
    #[default]
    Sleeping,
    #[serde(rename = "waiting for I/O")]
    WaitingForIo,
    /// By a signal or a debugger.
    Stopped,
    Exited,
}

/// The call that a blocker waits on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Api {
    /// `EC2/CreateSecurityGroup`, or a method and a path without its query.
    pub operation: Option<String>,
    pub region: Option<String>,
    pub status: Option<u16>,
    /// The first repeated error's code.
    pub code: Option<String>,
    pub attempts: u32,
    #[serde(default)]
    pub account: Option<String>,
    #[serde(default)]
    pub host: Option<String>,
    /// The provider type that made the call, such as `aws`.
    #[serde(default)]
    pub provider: Option<String>,
    /// Other vertices that could equally own this call.
    #[serde(default)]
    pub shared_with: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lock {
    pub id: Option<String>,
    pub who: Option<String>,
    pub created: Option<Timestamp>,
}

/// The command or provider that a blocker waits on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Program {
    pub name: String,
    pub pid: Option<i32>,
    pub state: Option<ProcessState>,
    pub last_output: Option<String>,
}

impl Program {
    pub fn is_stopped(&self) -> bool {
        self.state == Some(ProcessState::Stopped)
    }

    /// `sleep (pid 4242)`
    pub fn title(&self) -> String {
        self.pid.map_or_else(|| self.name.clone(), |pid| format!("{} (pid {pid})", self.name))
    }
}

/// A change that the interrupt cut. State may be wrong about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unconfirmed {
    pub vertex: String,
    pub action: Action,
    #[serde(default)]
    pub unit: Option<String>,

    #[serde(default)]
    pub next_steps: Vec<Advice>,
}

/// State that Terraform could not save to its backend.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ErroredState {
    pub file: String,
    /// The `state push` command.
    pub command: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    pub name: String,
    pub version: String,
}

/// What AWS Health says about the services and regions of the blockers' calls.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Health {
    pub services: Vec<String>,
    pub regions: Vec<String>,
    pub events: Vec<HealthEvent>,
    /// Why there is no answer.
    pub problem: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HealthEvent {
    pub title: String,
    pub service: String,
    pub region: String,
    pub started_at: Option<Timestamp>,
}

/// The time for which a resource or provider really ran, in milliseconds from `started_at`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub vertex: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    pub phase: Phase,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub action: Option<Action>,
    pub start_ms: u64,
    /// Absent if it never finished.
    pub end_ms: Option<u64>,
    /// The index of the span whose end let this one start: its step on the critical path.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<usize>,
}
