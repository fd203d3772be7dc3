//! What a Terraform is doing outside the graph: its backend, a lock, a prompt, a download.

use bstr::ByteSlice;

use super::Moment;
use super::event::Outside;
use super::invocation::Purpose;
use super::provider::WorkId;
use crate::record::redact;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Doing {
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

impl Doing {
    pub fn uses_backend(&self) -> bool {
        matches!(self, Self::Backend | Self::Lock | Self::Write | Self::Unlock)
    }
}

#[derive(Debug, Default)]
pub struct Stage {
    pub order: u64,
    pub doing: Doing,
    pub began: Moment,
    pub alive_at: Option<Moment>,
    pub core_busy: bool,
    /// The latest URL that it asked for, without secrets.
    pub url: Option<String>,
    pub local_state: bool,
    pub migrates: bool,
    pub remote: bool,
    /// It has asked for the lock, and is not known to have released it.
    pub locked: bool,
    /// Its backend logs locking and unlocking.
    pub logs_locks: bool,
    /// Its backend logs answers, and has not logged one to the latest request.
    pub awaits_answer: bool,
    /// It has begun the last steps of an operation.
    pub concluded: bool,
}

impl Stage {
    pub fn id(&self) -> WorkId {
        WorkId(self.order)
    }

    /// Notes the facts in an event, and returns what Terraform has turned to, if that shows.
    pub fn follow(&mut self, event: &Outside<'_>, purpose: Option<Purpose>) -> Option<Doing> {
        let installs = purpose.is_none_or(|purpose| purpose == Purpose::Install);
        let next = match event {
            Outside::Backend if self.local_state => Doing::Core,
            // A write reads first.
            Outside::Backend if self.doing == Doing::Write => return None,
            Outside::Backend => Doing::Backend,
            Outside::LocalState => {
                self.local_state = true;
                Doing::Core
            }
            Outside::Lock => Doing::Lock,
            Outside::Unlock => Doing::Unlock,
            Outside::Write => Doing::Write,
            Outside::Migrate => {
                self.migrates = true;
                return None;
            }
            Outside::Done => Doing::Core,
            Outside::Asked => {
                self.awaits_answer = true;
                return None;
            }
            Outside::Answered { to_write } => {
                self.awaits_answer = false;
                to_write.then_some(Doing::Core)?
            }
            Outside::Request { method, url } => {
                self.url = Some(redact::url(&url.to_str_lossy()));
                self.logs_locks |= *method == b"LOCK";
                self.request(method, installs)?
            }
            Outside::Prompt(question) => {
                Doing::Prompt(redact::line(question.trim_ascii().to_str_lossy().as_ref()))
            }
            Outside::Download(_) if !installs => return None,
            Outside::Download(Some((kind, name))) => {
                self.url = None;
                Doing::Download(Some(format!("{kind} {}", name.to_str_lossy())))
            }
            Outside::Download(None) if matches!(self.doing, Doing::Download(_)) => return None,
            Outside::Download(None) => Doing::Download(None),
            Outside::Plugin(_) => Doing::Provider,
            Outside::PluginExited if self.doing == Doing::Provider => Doing::Core,
            Outside::PluginExited => return None,
            Outside::Remote => {
                self.remote = true;
                Doing::Remote
            }
            Outside::PlanCompleted => {
                self.concluded = true;
                return None;
            }
        };
        self.locked |= next == Doing::Lock;
        self.concluded |= next == Doing::Unlock;
        Some(next)
    }

    /// The `http` backend's methods can be configured, so what Terraform was doing counts too.
    fn request(&self, method: &[u8], installs: bool) -> Option<Doing> {
        match (method, &self.doing) {
            (b"LOCK", _) => Some(Doing::Lock),
            (b"UNLOCK" | b"DELETE", _) => Some(Doing::Unlock),
            (_, Doing::Download(_) | Doing::Write | Doing::Remote) => None,
            (b"GET", Doing::Core | Doing::Provider) if installs && !self.migrates => {
                Some(Doing::Download(None))
            }
            (b"GET", _) => Some(Doing::Backend),
            (_, Doing::Lock) => None,
            _ => Some(Doing::Write),
        }
    }
}
