//! The work that is running in one caller, and which of it could have made a given call.

use std::collections::BTreeMap;

use bstr::ByteSlice;

use super::event::TextHash;
use super::{Owner, Task};
use crate::record::Action;
use crate::time::Moment;

/// A call is tied to no more than this many pieces of work: those that began last.
pub const MAX_CANDIDATES: usize = 256;

/// One piece of work in one task. Later turns are greater.
pub type Turn = u64;

pub enum WaiterGoal {
    State(String),
    /// That a call succeeds at last.
    Success,
}

pub struct Candidate {
    pub vertex: String,
    resource_type: TextHash,
    /// The RPC that does its task.
    rpc: &'static str,
    /// The last part of its remote id, which is what requests have in common with the id.
    pub remote_name: Option<String>,
    pub began_at: Moment,
    pub alive_at: Option<Moment>,
    /// When a call last succeeded that no other work could have made.
    pub answered_at: Option<Moment>,
    /// The exchange that is known to be its own.
    pub exchange: Option<TextHash>,
    /// What its latest waiter waits for.
    pub waiter: Option<WaiterGoal>,
}

impl Candidate {
    pub fn new(owner: Owner<'_>, now: Moment) -> Self {
        let (resource_type, rpc) = match owner.task {
            Task::Resource { resource_type, action: None } => (resource_type, "PlanResourceChange"),
            Task::Resource { resource_type, action: Some(Action::Read) } => (resource_type, "ReadResource"),
            Task::Resource { resource_type, .. } => (resource_type, "ApplyResourceChange"),
            Task::DataSource { resource_type } => (resource_type, "ReadDataSource"),
            Task::Configure { .. } => ("", "ConfigureProvider"),
            Task::Provisioner | Task::Backend => ("", ""),
        };
        Self {
            vertex: owner.vertex.into(),
            resource_type: TextHash::of(resource_type.as_bytes()),
            rpc,
            remote_name: None,
            began_at: now,
            alive_at: None,
            answered_at: None,
            exchange: None,
            waiter: None,
        }
    }

    pub fn identify(&mut self, remote_id: &str) {
        let name = remote_id.rsplit(['/', ':']).next();
        self.remote_name = name.filter(|name| (3..=256).contains(&name.len())).map(String::from);
    }

    /// `None` if its remote id is unknown.
    fn is_named_in(&self, text: &[u8]) -> Option<bool> {
        let name = self.remote_name.as_ref()?;
        let joins =
            |byte: Option<&u8>| byte.is_some_and(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte));
        Some(text.find_iter(name).any(|at| {
            let is_after_escape = at >= 3 && text[at - 3] == b'%';
            (is_after_escape || !joins(text[..at].last())) && !joins(text.get(at + name.len()))
        }))
    }
}

#[derive(Default)]
pub struct Owners {
    pub running: BTreeMap<Turn, Candidate>,
}

impl Owners {
    /// The running work that fits best an entry with these fields, which may be empty.
    pub fn candidates(&self, resource_type: &[u8], rpc: &[u8]) -> Vec<Turn> {
        let resource_type = (!rpc.is_empty()).then(|| TextHash::of(resource_type));
        let of_type = |work: &Candidate| resource_type == Some(work.resource_type);
        let fits: [&dyn Fn(&Candidate) -> bool; 3] =
            [&|work| of_type(work) && work.rpc.as_bytes() == rpc, &of_type, &|_| true];
        let fitting = |fits: &dyn Fn(&Candidate) -> bool| -> Vec<Turn> {
            let newest_first = self.running.iter().rev().filter(|(_, work)| fits(work));
            newest_first.map(|(&turn, _)| turn).take(MAX_CANDIDATES).collect()
        };
        fits.into_iter().map(fitting).find(|turns| !turns.is_empty()).unwrap_or_default()
    }

    /// If a request names the objects of some candidates, rules out those whose objects it does not name.
    pub fn narrow_by_id(&self, candidates: &mut Vec<Turn>, request: &[u8]) {
        let is_named = |turn: &Turn| self.running.get(turn).and_then(|work| work.is_named_in(request));
        if candidates.iter().any(|turn| is_named(turn) == Some(true)) {
            candidates.retain(|turn| is_named(turn) != Some(false));
        }
    }

    /// Those of `candidates` that are still running.
    pub fn among<'a>(&'a self, candidates: &'a [Turn]) -> impl Iterator<Item = (Turn, &'a Candidate)> {
        candidates.iter().filter_map(|&turn| Some((turn, self.running.get(&turn)?)))
    }
}
