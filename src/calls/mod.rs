//! What providers and backends are doing, read from their own log lines: which calls are out, how
//! they fare, and which piece of work owns each.

mod call;
mod caller;
mod cause;
mod dialect;
mod dump;
mod error;
mod event;
mod exchange;
mod expected;
mod message;
mod owners;
mod ownership;
mod safe_text;
#[cfg(test)]
mod tests;
mod waits;

use bstr::ByteSlice;
use rustc_hash::FxHashMap;

use crate::address::provider_type;
use crate::record::{Action, Api, Cause, Connection};
use crate::time::Moment;
use caller::{Caller, CallerKind};
use message::Message;
use owners::{Candidate, Turn};

/// Providers beyond this many share one caller.
const MAX_CALLERS: usize = 256;

/// One piece of work that may make calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkId(pub u64);

/// What is known of a piece of work that helps to tie calls to it.
#[derive(Clone, Copy, Debug)]
pub struct Owner<'a> {
    /// Its address, as a user types it; empty for the backend.
    pub vertex: &'a str,
    pub task: Task<'a>,
}

#[derive(Clone, Copy, Debug)]
pub enum Task<'a> {
    /// Configuring a provider of this type, such as `aws`.
    Configure {
        provider: &'a str,
    },
    /// `action` is `None` while a change is being planned.
    Resource {
        resource_type: &'a str,
        action: Option<Action>,
    },
    DataSource {
        resource_type: &'a str,
    },
    /// A provisioner, which may speak SSH.
    Provisioner,
    /// A lock, read or write of state.
    Backend,
}

/// One whole log entry that is not about the graph.
#[derive(Clone, Copy, Debug)]
pub struct LogEntry<'a> {
    /// The logger, such as `provider.terraform-provider-aws_v6.46.0` or `backend-s3`; empty for core.
    pub source: &'a [u8],
    /// All after the logger's name, continuation lines included.
    pub text: &'a [u8],
}

/// How one piece of work is faring.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CallStatus {
    /// Its latest sign of life. Failing and unanswered calls are none.
    pub alive_at: Option<Moment>,
    /// `None` if its provider has said nothing about it.
    pub cause: Option<Cause>,
    pub api: Option<Api>,
    /// One line, free of secrets: `EC2/CreateSecurityGroup throttled 14 times`.
    pub detail: String,
    /// It waits on a healthy error or an announced sleep, and `detail` gives the reason.
    pub is_expected: bool,
    /// More time will not make the cause any clearer, so it is worth telling at once.
    pub is_certain: bool,
    /// The state that its waiter last saw, such as `Terminating`. `detail` has it too.
    pub state: Option<String>,
    /// The connection that the log shows failing to open. `detail` has it too.
    pub connection: Option<Connection>,
    /// A credential plugin of its provider has asked someone to sign in. Nothing logs the answer, so
    /// this is the cause only while the plugin is still running.
    pub asks_sign_in: bool,
}

impl CallStatus {
    fn expected(cause: Cause, reason: String) -> Self {
        Self { cause: Some(cause), detail: reason, is_expected: true, ..Self::default() }
    }
}

/// The calls in one trace.
#[derive(Default)]
pub struct Calls {
    callers: Vec<Caller>,
    /// The caller and the turn of each piece of running work.
    running: FxHashMap<WorkId, (usize, Turn)>,
    turns: Turn,
    /// The latest moment at which anything was read, or that is known to have passed.
    now: Moment,
    /// The latest entry's logger and its caller, since entries come in runs.
    logger: (Vec<u8>, Option<usize>),
}

/// Shows nothing of the calls, which hold raw text from the trace.
impl std::fmt::Debug for Calls {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Calls").field("running", &self.running.len()).finish_non_exhaustive()
    }
}

impl Calls {
    /// Work began to run, or moved on to another task (from refresh to plan, say).
    pub fn begin(&mut self, work: WorkId, owner: Owner<'_>, now: Moment) {
        self.now = self.now.max(now);
        let remote_name = self.retire(work).and_then(|earlier| earlier.remote_name);
        let caller = match owner.task {
            Task::Configure { provider: name }
            | Task::Resource { resource_type: name, .. }
            | Task::DataSource { resource_type: name } => {
                self.caller(CallerKind::Provider, provider_type(name.as_bytes()))
            }
            Task::Provisioner => self.caller(CallerKind::Ssh, b""),
            Task::Backend => self.caller(CallerKind::Backend, b""),
        };
        self.turns += 1;
        let mut begun = Candidate::new(owner, now);
        begun.remote_name = remote_name;
        self.callers[caller].begin(self.turns, begun);
        self.running.insert(work, (caller, self.turns));
    }

    /// The remote id of the work's object, from `[id=...]` in Terraform's output.
    pub fn identify(&mut self, work: WorkId, remote_id: &str) {
        if let Some(&(caller, turn)) = self.running.get(&work) {
            self.callers[caller].identify(turn, remote_id);
        }
    }

    pub fn end(&mut self, work: WorkId) {
        self.retire(work);
    }

    pub fn read(&mut self, entry: LogEntry<'_>, now: Moment) {
        self.now = now;
        let line = Message::new(entry.text);
        let (caller, event) = if let Some(caller) = self.provider_of(entry) {
            (self.serving(caller), dialect::recognise(line))
        } else if let Some(provider) = dialect::sign_in::read(line) {
            let caller = self.caller(CallerKind::Provider, provider_type(provider));
            self.callers[caller].asks_sign_in = true;
            return;
        } else if let Some(event) = dialect::ssh::read(line) {
            (self.caller(CallerKind::Ssh, b""), Some(event))
        } else if let Some(event) = dialect::recognise(line) {
            (self.caller(CallerKind::Backend, b""), Some(event))
        } else {
            return;
        };
        self.callers[caller].read(line, event, now);
    }

    /// Time has passed, whether or not anything was logged. An announced sleep is life as it goes on.
    pub fn pass_time(&mut self, now: Moment) {
        self.now = self.now.max(now);
    }

    /// The cheap part of [`Self::status_at`], for every tick.
    pub fn alive_at(&self, work: WorkId) -> Option<Moment> {
        let &(caller, turn) = self.running.get(&work)?;
        self.callers[caller].alive_at(turn, self.now)
    }

    pub fn status_at(&self, work: WorkId, now: Moment) -> CallStatus {
        let running = self.running.get(&work);
        running.map(|&(caller, turn)| self.callers[caller].status(turn, now)).unwrap_or_default()
    }

    /// Calls in trouble that no running work owns, as in a DEBUG log, which names no vertices.
    pub fn unowned_at(&self, now: Moment) -> Vec<CallStatus> {
        self.callers.iter().flat_map(|caller| caller.unowned(now)).collect()
    }

    fn retire(&mut self, work: WorkId) -> Option<Candidate> {
        let (caller, turn) = self.running.remove(&work)?;
        self.callers[caller].end(turn, self.now)
    }

    /// The caller of the provider that wrote this entry, if one did.
    fn provider_of(&mut self, entry: LogEntry<'_>) -> Option<usize> {
        if entry.source.is_empty() {
            return None;
        }
        if entry.source != self.logger.0 || self.logger.1.is_none() {
            // In a JSON log, structured entries come under the provider's own module: `aws.aws-base`.
            let module = || Message::new(entry.text).fields(["tf_provider_addr"])[0].rsplit_str("/").next();
            let known =
                || self.callers.iter().any(|caller| caller.name.as_bytes() == provider_type(entry.source));
            let name = message::past(entry.source, "terraform-provider-")
                .or_else(|| known().then_some(entry.source))
                .or_else(|| {
                    module().filter(|name| {
                        !name.is_empty() && provider_type(*name) == provider_type(entry.source)
                    })
                });
            let caller = name.map(|name| self.caller(CallerKind::Provider, provider_type(name)));
            entry.source.clone_into(&mut self.logger.0);
            self.logger.1 = caller;
        }
        self.logger.1
    }

    /// A resource type need not start with its provider's name. So the entries of a provider that
    /// seems idle go to running work whose own provider has never been heard from.
    fn serving(&mut self, provider: usize) -> usize {
        self.callers[provider].has_logged = true;
        if !self.callers[provider].owners.running.is_empty() {
            return provider;
        }
        let is_unheard = |caller: &Caller| {
            let is_built_in = caller.kind != CallerKind::Provider || caller.name == "terraform";
            !caller.has_logged && !caller.owners.running.is_empty() && !is_built_in
        };
        self.callers.iter().position(is_unheard).unwrap_or(provider)
    }

    fn caller(&mut self, kind: CallerKind, name: &[u8]) -> usize {
        let find = |callers: &[Caller], name: &[u8]| {
            callers.iter().position(|caller| caller.kind == kind && caller.name.as_bytes() == name)
        };
        let is_full = self.callers.len() >= MAX_CALLERS;
        find(&self.callers, name).or_else(|| find(&self.callers, b"").filter(|_| is_full)).unwrap_or_else(
            || {
                self.callers.push(Caller::new(kind, &if is_full { "".into() } else { name.to_str_lossy() }));
                self.callers.len() - 1
            },
        )
    }
}
