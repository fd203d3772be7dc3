//! What providers and backends are doing, read from their own log lines: which calls are out, how
//! they fare, and which piece of work owns each.

mod allow;
mod call;
mod client;
mod dialect;
mod dump;
mod finding;
mod line;
mod ownership;
mod roster;
mod signal;
#[cfg(test)]
mod tests;
mod thread;

use bstr::ByteSlice;
use rustc_hash::FxHashMap;

use super::Moment;
use crate::record::{Action, Api, Cause};
use client::{Client, Kind};
use line::Line;
use roster::{Turn, Work};

/// Providers beyond this many share one client.
const MAX_CLIENTS: usize = 256;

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

/// One whole log record that is not about the graph.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    /// The logger, such as `provider.terraform-provider-aws_v6.46.0` or `backend-s3`; empty for core.
    pub source: &'a [u8],
    /// All after the logger's name, continuation lines included.
    pub text: &'a [u8],
}

/// How one piece of work is faring.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Activity {
    /// Its latest sign of life. Failing and unanswered calls are none.
    pub alive_at: Option<Moment>,
    /// `None` if its provider has said nothing about it.
    pub cause: Option<Cause>,
    pub api: Option<Api>,
    /// One line, free of secrets: `EC2/CreateSecurityGroup throttled 14 times`.
    pub detail: String,
}

/// The calls in one trace.
#[derive(Default)]
pub struct Calls {
    clients: Vec<Client>,
    /// The client and the turn of each piece of running work.
    running: FxHashMap<WorkId, (usize, Turn)>,
    turns: Turn,
    /// The latest moment at which anything was read.
    now: Moment,
    /// The latest record's logger and its client, since records come in runs.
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
        let client = match owner.task {
            Task::Configure { provider: name }
            | Task::Resource { resource_type: name, .. }
            | Task::DataSource { resource_type: name } => self.client(Kind::Provider, stem(name.as_bytes())),
            Task::Provisioner => self.client(Kind::Ssh, b""),
            Task::Backend => self.client(Kind::Backend, b""),
        };
        self.turns += 1;
        let mut begun = Work::new(owner, now);
        begun.remote_name = remote_name;
        self.clients[client].begin(self.turns, begun);
        self.running.insert(work, (client, self.turns));
    }

    /// The remote id of the work's object, from `[id=...]` in Terraform's output.
    pub fn identify(&mut self, work: WorkId, remote_id: &str) {
        if let Some(&(client, turn)) = self.running.get(&work) {
            self.clients[client].identify(turn, remote_id);
        }
    }

    pub fn end(&mut self, work: WorkId) {
        self.retire(work);
    }

    pub fn read(&mut self, entry: Entry<'_>, now: Moment) {
        self.now = now;
        let line = Line::new(entry.text);
        let (client, signal) = if let Some(client) = self.provider_of(entry) {
            (self.serving(client), dialect::recognise(line))
        } else if let Some(signal) = dialect::ssh::read(line) {
            (self.client(Kind::Ssh, b""), Some(signal))
        } else if let Some(signal) = dialect::recognise(line) {
            (self.client(Kind::Backend, b""), Some(signal))
        } else {
            return;
        };
        self.clients[client].read(line, signal, now);
    }

    /// The cheap part of [`Self::activity_at`], for every tick.
    pub fn alive_at(&self, work: WorkId) -> Option<Moment> {
        let &(client, turn) = self.running.get(&work)?;
        self.clients[client].alive_at(turn, self.now)
    }

    pub fn activity_at(&self, work: WorkId, now: Moment) -> Activity {
        let running = self.running.get(&work);
        running.map(|&(client, turn)| self.clients[client].activity(turn, now)).unwrap_or_default()
    }

    /// Calls in trouble that no running work owns, as in a DEBUG log, which names no vertices.
    pub fn unowned_at(&self, now: Moment) -> Vec<Activity> {
        self.clients.iter().flat_map(|client| client.unowned(now)).collect()
    }

    fn retire(&mut self, work: WorkId) -> Option<Work> {
        let (client, turn) = self.running.remove(&work)?;
        self.clients[client].end(turn, self.now)
    }

    /// The client of the provider that wrote this record, if one did.
    fn provider_of(&mut self, entry: Entry<'_>) -> Option<usize> {
        if entry.source.is_empty() {
            return None;
        }
        if entry.source != self.logger.0 || self.logger.1.is_none() {
            // In a JSON log, structured records come under the provider's own module: `aws.aws-base`.
            let module = || Line::new(entry.text).fields(["tf_provider_addr"])[0].rsplit_str("/").next();
            let known = || self.clients.iter().any(|client| client.name.as_bytes() == stem(entry.source));
            let name = line::past(entry.source, "terraform-provider-")
                .or_else(|| known().then_some(entry.source))
                .or_else(|| module().filter(|name| !name.is_empty() && stem(name) == stem(entry.source)));
            let client = name.map(|name| self.client(Kind::Provider, stem(name)));
            entry.source.clone_into(&mut self.logger.0);
            self.logger.1 = client;
        }
        self.logger.1
    }

    /// A resource type need not start with its provider's name. So the records of a provider that
    /// seems idle go to running work whose own provider has never been heard from.
    fn serving(&mut self, provider: usize) -> usize {
        self.clients[provider].has_logged = true;
        if !self.clients[provider].roster.running.is_empty() {
            return provider;
        }
        let is_unheard = |client: &Client| {
            let is_built_in = client.kind != Kind::Provider || client.name == "terraform";
            !client.has_logged && !client.roster.running.is_empty() && !is_built_in
        };
        self.clients.iter().position(is_unheard).unwrap_or(provider)
    }

    fn client(&mut self, kind: Kind, name: &[u8]) -> usize {
        let find = |clients: &[Client], name: &[u8]| {
            clients.iter().position(|client| client.kind == kind && client.name.as_bytes() == name)
        };
        let is_full = self.clients.len() >= MAX_CLIENTS;
        find(&self.clients, name).or_else(|| find(&self.clients, b"").filter(|_| is_full)).unwrap_or_else(
            || {
                self.clients.push(Client::new(kind, &if is_full { "".into() } else { name.to_str_lossy() }));
                self.clients.len() - 1
            },
        )
    }
}

/// What a provider's name has in common with its resource types and its loggers.
fn stem(name: &[u8]) -> &[u8] {
    &name[..name.iter().take(64).take_while(|byte| byte.is_ascii_alphanumeric()).count()]
}
