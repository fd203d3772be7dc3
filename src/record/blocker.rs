//! The parts of a record that describe work in flight.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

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
    #[serde(default)]
    pub connection: Option<Connection>,
    /// Where its provider stood when tfwatch had to end it, innermost call first.
    #[serde(default)]
    pub stack: Option<Vec<Frame>>,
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

    pub fn doing(self) -> &'static str {
        match self {
            Self::Read => "reading",
            Self::Create => "creating",
            Self::Update => "updating",
            Self::Delete => "deleting",
        }
    }
}

impl Connection {
    /// Whether it is already certain why it fails.
    pub fn has_failed(&self) -> bool {
        use ConnectionState::{Refused, Unreachable, Unresolved};
        matches!(self.state, Refused | Unresolved | Unreachable)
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
    /// The script or plugin that was started, if this process is not that program itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started: Option<String>,
}

impl Program {
    pub fn is_stopped(&self) -> bool {
        self.state == Some(ProcessState::Stopped)
    }

    /// `psql (pid 4242)`, or `wait-for-db.sh (sleep, pid 4242)`.
    pub fn title(&self) -> String {
        let name = &self.name;
        match (&self.started, self.pid) {
            (Some(started), Some(pid)) => format!("{started} ({name}, pid {pid})"),
            (None, Some(pid)) => format!("{name} (pid {pid})"),
            (_, None) => name.clone(),
        }
    }
}

/// A change that the interrupt cut. State may be wrong about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unconfirmed {
    pub vertex: String,
    pub action: Action,
    /// The remote object's id, unless it may be a secret.
    #[serde(default)]
    pub id: Option<String>,
    #[serde(default)]
    pub unit: Option<String>,

    #[serde(default)]
    pub next_steps: Vec<Advice>,
}

/// The connection that a blocker waits on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Connection {
    /// A host and its port.
    pub peer: String,
    pub state: ConnectionState,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ConnectionState {
    /// It has not opened, and has not been refused.
    #[default]
    Connecting,
    Refused,
    /// The host's name does not resolve.
    Unresolved,
    Unreachable,
    /// A request was sent, and nothing has come back.
    Unanswered,
    /// Requests get answers.
    Answered,
}

/// One call on a Go stack, without its arguments.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    pub function: String,
    /// `file:line`
    pub location: String,
}
