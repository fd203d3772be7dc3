//! What a Terraform is doing outside the graph: its backend, a lock, a prompt, a download.

use bstr::ByteSlice;

use super::invocation::Purpose;
use crate::calls::WorkId;
use crate::masking::patterns;
use crate::parse::core_event::OutsideEvent;
use crate::time::Moment;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Stage {
    /// Its own work, such as loading configuration or walking a graph.
    #[default]
    Core,
    /// Starting a provider, or fetching its schema.
    Provider,
    Backend,
    Lock,
    Write,
    Unlock,
    Prompt(String),
    /// Of the module or provider so described, if it is known.
    Download(Option<String>),
    Remote,
}

impl Stage {
    pub fn uses_backend(&self) -> bool {
        matches!(self, Self::Backend | Self::Lock | Self::Write | Self::Unlock)
    }
}

#[derive(Debug, Default)]
pub struct OutsideGraph {
    pub order: u64,
    pub stage: Stage,
    pub began: Moment,
    pub alive_at: Option<Moment>,
    pub core_busy: bool,
    /// The latest URL that it asked for, without secrets.
    pub url: Option<String>,
    backend: BackendKind,
    lock: LockRequest,
    answer: BackendAnswer,
    course: Course,
}

/// Where the state is kept and the operation runs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum BackendKind {
    /// A server, or not yet known.
    #[default]
    Other,
    LocalFile,
    /// The operation runs elsewhere, as on HCP.
    RemoteRun,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
enum LockRequest {
    #[default]
    NotMade,
    Made,
    /// The backend logged the request, so it will log the unlock too.
    Logged,
}

/// Only OpenTofu's `http` backend logs its answers.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum BackendAnswer {
    #[default]
    NoneDue,
    Awaited,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Course {
    #[default]
    Working,
    /// Copying state between backends, which locks and unlocks once for each workspace.
    Migrating,
    /// It has begun the last steps of an operation.
    Concluding,
}

impl OutsideGraph {
    pub fn new(order: u64, began: Moment) -> Self {
        Self { order, began, ..Self::default() }
    }

    pub fn is_remote(&self) -> bool {
        self.backend == BackendKind::RemoteRun
    }

    pub fn has_local_state(&self) -> bool {
        self.backend == BackendKind::LocalFile
    }

    pub fn has_asked_for_lock(&self) -> bool {
        self.lock != LockRequest::NotMade
    }

    pub fn logs_locks(&self) -> bool {
        self.lock == LockRequest::Logged
    }

    pub fn awaits_answer(&self) -> bool {
        self.answer == BackendAnswer::Awaited
    }

    pub fn migrates(&self) -> bool {
        self.course == Course::Migrating
    }

    pub fn has_concluded(&self) -> bool {
        self.course == Course::Concluding
    }

    pub fn conclude(&mut self) {
        if self.course == Course::Working {
            self.course = Course::Concluding;
        }
    }

    pub fn id(&self) -> WorkId {
        WorkId(self.order)
    }

    /// Notes the facts in an event, and returns what Terraform has turned to, if that shows.
    pub fn follow(&mut self, event: &OutsideEvent<'_>, purpose: Option<Purpose>) -> Option<Stage> {
        let installs = purpose.is_none_or(|purpose| purpose == Purpose::Install);
        let next = match event {
            OutsideEvent::Backend if self.has_local_state() => Stage::Core,
            // A write reads first.
            OutsideEvent::Backend if self.stage == Stage::Write => return None,
            OutsideEvent::Backend => Stage::Backend,
            OutsideEvent::LocalState => {
                self.backend = BackendKind::LocalFile;
                Stage::Core
            }
            OutsideEvent::Lock => Stage::Lock,
            OutsideEvent::Unlock => Stage::Unlock,
            OutsideEvent::Write => Stage::Write,
            OutsideEvent::Migrate => {
                self.course = Course::Migrating;
                return None;
            }
            OutsideEvent::Done => Stage::Core,
            OutsideEvent::Asked => {
                self.answer = BackendAnswer::Awaited;
                return None;
            }
            OutsideEvent::Answered { to_write } => {
                self.answer = BackendAnswer::NoneDue;
                to_write.then_some(Stage::Core)?
            }
            OutsideEvent::Request { method, url } => {
                self.url = Some(patterns::url(&url.to_str_lossy()));
                if *method == b"LOCK" {
                    self.lock = LockRequest::Logged;
                }
                self.request(method, installs)?
            }
            OutsideEvent::Prompt(question) => {
                Stage::Prompt(patterns::line(question.trim_ascii().to_str_lossy().as_ref()))
            }
            OutsideEvent::Download(_) if !installs => return None,
            OutsideEvent::Download(Some((kind, name))) => {
                self.url = None;
                Stage::Download(Some(format!("{kind} {}", name.to_str_lossy())))
            }
            OutsideEvent::Download(None) if matches!(self.stage, Stage::Download(_)) => return None,
            OutsideEvent::Download(None) => Stage::Download(None),
            OutsideEvent::Plugin(_) => Stage::Provider,
            OutsideEvent::PluginExited if self.stage == Stage::Provider => Stage::Core,
            OutsideEvent::PluginExited => return None,
            OutsideEvent::Remote => {
                self.backend = BackendKind::RemoteRun;
                Stage::Remote
            }
            OutsideEvent::PlanCompleted => {
                self.conclude();
                return None;
            }
        };
        match next {
            Stage::Lock if !self.has_asked_for_lock() => self.lock = LockRequest::Made,
            Stage::Unlock => self.conclude(),
            _ => {}
        }
        Some(next)
    }

    /// The `http` backend's methods can be configured, so what Terraform was doing counts too.
    fn request(&self, method: &[u8], installs: bool) -> Option<Stage> {
        match (method, &self.stage) {
            (b"LOCK", _) => Some(Stage::Lock),
            (b"UNLOCK" | b"DELETE", _) => Some(Stage::Unlock),
            (_, Stage::Download(_) | Stage::Write | Stage::Remote) => None,
            (b"GET", Stage::Core | Stage::Provider) if installs && !self.migrates() => {
                Some(Stage::Download(None))
            }
            (b"GET", _) => Some(Stage::Backend),
            (_, Stage::Lock) => None,
            _ => Some(Stage::Write),
        }
    }
}
