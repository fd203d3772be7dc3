//! What a Terraform is doing outside the graph: its backend, a lock, a prompt, a download.

use bstr::ByteSlice;

use super::invocation::Purpose;
use super::vertex::Observed;
use crate::calls::WorkId;
use crate::masking;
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
    pub observed: Observed,
    /// The latest URL that it asked for, without secrets.
    pub url: Option<String>,
    backend: BackendKind,
    lock: LockRequest,
    answer: BackendAnswer,
    course: Course,
    /// The path of the latest GET, which for the `http` backend is the state's own.
    state_path: Option<String>,
    /// The latest entry of Terraform's core is the one that announced this wait.
    pub is_seen_waiting: bool,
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum LockRequest {
    #[default]
    NotMade,
    Made,
    /// The backend made a request of its own for it.
    Sent,
    /// That request was a `LOCK`, so the unlock will be logged too.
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

    /// False only if a backend that logs every request has made none for the lock.
    pub fn may_use_lock(&self) -> bool {
        self.lock > LockRequest::Made || self.state_path.is_none()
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
    /// `has_unsaved_changes` says that Terraform may know something that state does not.
    pub fn follow(
        &mut self,
        event: &OutsideEvent<'_>,
        purpose: Option<Purpose>,
        has_unsaved_changes: bool,
    ) -> Option<Stage> {
        let installs = purpose.is_none_or(|purpose| purpose == Purpose::Install);
        let next = match event {
            OutsideEvent::Backend | OutsideEvent::Workspace(_) | OutsideEvent::Read
                if self.has_local_state() =>
            {
                Stage::Core
            }
            // Terraform reads the state again before its first write.
            OutsideEvent::Backend | OutsideEvent::Workspace(_) | OutsideEvent::Read
                if self.stage == Stage::Write =>
            {
                return None;
            }
            OutsideEvent::Backend | OutsideEvent::Workspace(_) | OutsideEvent::Read => Stage::Backend,
            OutsideEvent::LocalState => {
                self.backend = BackendKind::LocalFile;
                Stage::Core
            }
            OutsideEvent::Lock => Stage::Lock,
            OutsideEvent::LockRequested => {
                self.lock = LockRequest::Sent;
                Stage::Lock
            }
            OutsideEvent::LocalLock => {
                // `init` also locks the local file that it migrates from.
                if !installs {
                    self.backend = BackendKind::LocalFile;
                }
                self.lock = LockRequest::Sent;
                Stage::Lock
            }
            OutsideEvent::Unlocked => {
                self.answer = BackendAnswer::NoneDue;
                return None;
            }
            OutsideEvent::LocalWrite | OutsideEvent::WriteFailed => return None,
            OutsideEvent::Stopping if self.stage == Stage::Write => Stage::Core,
            OutsideEvent::Stopping => return None,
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
                let url = masking::url(&url.to_str_lossy());
                let is_state = self.state_path.as_ref() == Some(&url);
                let next = self.request(method, installs, has_unsaved_changes || is_state || self.migrates());
                match (*method, &self.stage) {
                    (b"LOCK", _) => self.lock = LockRequest::Logged,
                    (b"GET", Stage::Backend) => self.state_path = Some(url.clone()),
                    (_, Stage::Lock) => self.lock = self.lock.max(LockRequest::Sent),
                    _ => {}
                }
                self.url = Some(url);
                next?
            }
            OutsideEvent::Prompt(question) => {
                Stage::Prompt(masking::line(question.trim_ascii().to_str_lossy().as_ref()))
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
    fn request(&self, method: &[u8], installs: bool, may_write: bool) -> Option<Stage> {
        match (method, &self.stage) {
            (b"LOCK", _) => Some(Stage::Lock),
            (b"UNLOCK" | b"DELETE", _) => Some(Stage::Unlock),
            (_, Stage::Download(_) | Stage::Write | Stage::Remote) => None,
            (b"GET", Stage::Core | Stage::Provider) if installs && !self.migrates() => {
                Some(Stage::Download(None))
            }
            (b"GET", _) => Some(Stage::Backend),
            (_, Stage::Lock) => None,
            (_, Stage::Unlock) => None,
            _ if self.has_concluded() => Some(Stage::Unlock),
            _ if may_write => Some(Stage::Write),
            // A sign-in, or a lock that is taken with POST.
            _ => Some(Stage::Backend),
        }
    }
}
