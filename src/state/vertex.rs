//! One vertex that really runs, and what is known of it.

use std::sync::Arc;

use bstr::ByteSlice;

use crate::address;
use crate::address::Kind;
use crate::calls::{Calls, Owner, Task, WorkId};
use crate::parse::core_event::Step;
use crate::process::repetition::Doubts;
use crate::record::{Action, Connection, Phase, Program};
use crate::time::Moment;

#[derive(Debug)]
pub struct RunningVertex {
    pub id: WorkId,
    name: Arc<[u8]>,
    pub phase: Phase,
    pub step: Step,
    pub action: Option<Action>,
    /// A change has begun, so an interrupt would cut it.
    pub cut: bool,
    pub began: Moment,
    pub stepped: Moment,
    /// Orders steps that were read at the same moment.
    pub step_order: u64,
    /// Its latest sign of life in output or processes. Those in calls are kept by [`Calls`].
    pub alive_at: Option<Moment>,
    /// Terraform itself was using the CPU at the latest sample.
    pub core_busy: bool,
    pub observed: Observed,
    pub command: VertexCommand,
    pub span: Option<u32>,
    /// From `[id=...]` in the output. Raw: it may be a secret.
    pub remote_id: Option<String>,
}

/// What the latest sample of processes showed of one piece of work.
#[derive(Clone, Debug, Default)]
pub struct Observed {
    /// The connection that says most about it, of its provider, its command or Terraform itself.
    pub connection: Option<Connection>,
    /// Requests get answers, perhaps on connections too brief to be seen.
    pub is_polling: bool,
    /// The peer of a connection that is open and idle.
    pub idle_peer: Option<String>,
    /// The plugin that its provider or backend has started to get credentials.
    pub credential_plugin: Option<Program>,
}

/// The provisioner or external program that a vertex waits on.
#[derive(Debug, Default)]
pub struct VertexCommand {
    /// The process at the top of its tree.
    pub root: Option<i32>,
    /// The process at the bottom, which the others wait for.
    pub leaf: Option<Program>,
    /// The command line that Terraform printed, as [`comparable_command`] has it.
    pub announced: String,
    /// Raw: it may hold secrets.
    pub last_output: Option<String>,
    /// Any of its output has been seen, so its silence can be trusted.
    pub heard: bool,
    pub host: Option<String>,
    /// It runs a Terraform, which is judged by its own trace.
    pub runs_terraform: bool,
    /// The command has exited, and `root` is a child that it left running with its output open.
    pub is_leftover: bool,
    pub doubts: Doubts,
}

/// A command line without the quoting and spacing that its forms differ in.
pub fn comparable_command(text: &str) -> String {
    text.replace("\\n", "").chars().filter(|letter| letter.is_alphanumeric()).collect()
}

impl RunningVertex {
    pub fn new(id: WorkId, name: Arc<[u8]>, phase: Phase, now: Moment) -> Self {
        Self {
            id,
            name,
            phase,
            step: Step::Start,
            action: None,
            cut: false,
            began: now,
            stepped: now,
            step_order: id.0,
            alive_at: None,
            core_busy: false,
            observed: Observed::default(),
            command: VertexCommand::default(),
            span: None,
            remote_id: None,
        }
    }

    pub fn name(&self) -> &str {
        self.name.to_str().unwrap_or_default()
    }

    pub fn label(&self) -> &str {
        address::label(self.name())
    }

    pub fn kind(&self) -> Kind<'_> {
        Kind::of(self.name())
    }

    pub fn is_change(&self) -> bool {
        self.action.is_some_and(Action::is_change)
    }

    /// Whether it belongs on the timeline.
    pub fn is_timed(&self) -> bool {
        self.kind() != Kind::Core && !self.name.ends_with(b" (close)")
    }

    pub fn is_sleep(&self) -> bool {
        matches!(self.step, Step::Change(_)) && self.kind() == Kind::Resource("time_sleep")
    }

    /// Whether the provider with this name, such as `google-beta`, is what it waits on now.
    pub fn waits_on_provider(&self, name: &str) -> bool {
        self.kind().provider() == Some(address::provider_type(name))
            && !matches!(self.step, Step::Provision { .. })
    }

    /// Its provisioner has printed a line.
    pub fn printed(&mut self, text: &str, now: Moment) {
        self.alive_at = self.alive_at.max(Some(now));
        self.command.heard = true;
        self.command.doubts.repetition.read(text.as_bytes(), now);
        if !text.trim().is_empty() {
            self.command.last_output = Some(text.to_owned());
        }
    }

    pub fn step_to(&mut self, step: Step, calls: &mut Calls, now: Moment) {
        // A read of a vertex that is being changed is by another Terraform that shares the trace.
        if self.cut && !step.is_changing() {
            return;
        }
        let destroys = address::split(self.name()).1.starts_with("(destroy");
        match step {
            Step::Prepare(Some(action)) | Step::Change(action) => {
                self.action = Some(if destroys { Action::Delete } else { action });
            }
            Step::Read => self.action = self.action.or(Some(Action::Read)),
            Step::Provision { .. } if destroys => self.action = Some(Action::Delete),
            Step::Provision { .. } => self.action = self.action.or(Some(Action::Create)),
            _ => {}
        }
        if step.is_changing() {
            self.cut = true;
            self.command = VertexCommand::default();
            self.phase = Phase::Apply;
        }
        self.step = step;
        self.stepped = now;
        let action = match step {
            Step::Change(_) | Step::Read => self.action,
            // Old versions log nothing between reading state and refreshing it.
            Step::Start if self.phase == Phase::Plan => Some(Action::Read),
            _ => None,
        };
        let task = match self.kind() {
            _ if matches!(step, Step::Provision { .. }) => Task::Provisioner,
            Kind::Resource(resource_type) | Kind::Action(resource_type) => {
                Task::Resource { resource_type, action }
            }
            Kind::DataSource(resource_type) => Task::DataSource { resource_type },
            Kind::Provider(provider) => Task::Configure { provider },
            Kind::Core => return,
        };
        calls.begin(self.id, Owner { vertex: self.label(), task }, now);
    }
}

/// What became of a change that the interrupt cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    Unknown,
    Failed,
    Completed,
    Tainted,
    /// It is not in state.
    Absent,
}
