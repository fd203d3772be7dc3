//! What providers and backends are doing, read from their own log lines: which calls are out, how
//! they fare, and which piece of work owns each.

use super::Moment;
use crate::record::{Action, Api, Cause};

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
#[derive(Debug, Default)]
pub struct Calls {}

impl Calls {
    /// Work began to run, or moved on to another task (from refresh to plan, say).
    pub fn begin(&mut self, _work: WorkId, _owner: Owner<'_>, _now: Moment) {}

    /// The remote id of the work's object, from `[id=...]` in Terraform's output.
    pub fn identify(&mut self, _work: WorkId, _remote_id: &str) {}

    pub fn end(&mut self, _work: WorkId) {}

    pub fn read(&mut self, _entry: Entry<'_>, _now: Moment) {}

    /// The cheap part of [`Self::activity`], for every tick.
    pub fn alive_at(&self, _work: WorkId) -> Option<Moment> {
        None
    }

    pub fn activity(&self, _work: WorkId) -> Activity {
        Activity::default()
    }

    /// Calls in trouble that no running work owns, as in a DEBUG log, which names no vertices.
    pub fn unowned(&self) -> Vec<Activity> {
        Vec::new()
    }
}
