//! Calls that are known to have one owner: those of one RPC or, where entries carry no RPC id, the
//! repeats of one request.

use super::call::Call;
use super::event::{ApiRequest, Operation, TextHash};
use super::owners::Turn;
use crate::time::Moment;

const MAX_CALLS: usize = 8;
const SUBJECT_LIMIT: usize = 1024;

#[derive(Default)]
pub struct Exchange {
    /// Its entries carry an RPC id.
    pub is_rpc: bool,
    /// Its owner runs no other RPC in the same task.
    pub is_whole_task: bool,
    /// The work that could own it, as of its latest entry. Some may have ended since.
    pub candidates: Vec<Turn>,
    /// The path and the start of the body of its first request, in which to look for remote ids.
    /// Raw text: it is never shown.
    pub subject: Vec<u8>,
    /// The most recently made is last.
    pub calls: Vec<Call>,
    pub last_entry_at: Moment,
    /// Its latest entry came just after some work ended. A provider's entries reach the trace later
    /// than Terraform's own, so it may be that work's.
    pub may_be_late: bool,
    /// No work was known to run at its latest entry.
    pub was_ownerless: bool,
    /// The request that was given a response which another open request could have had.
    pub guessed: Option<Call>,
}

impl Exchange {
    pub fn remember(&mut self, request: &ApiRequest<'_>) {
        let path = if let Operation::Http { path, .. } = request.target { path } else { b"" };
        self.subject = [path, b" ", &request.body[..request.body.len().min(SUBJECT_LIMIT)]].concat();
    }

    /// The call that this request repeats, or a new one.
    pub fn call(&mut self, request: &ApiRequest<'_>, users_url: bool) -> &mut Call {
        let target = TextHash::of(request.target);
        let known = self.calls.iter().position(|call| call.target == target);
        let call = known.map_or_else(|| Call::new(request, users_url), |index| self.calls.remove(index));
        if self.calls.len() == MAX_CALLS {
            let oldest = self.calls.iter().position(|call| call.failures.is_none());
            self.calls.remove(oldest.unwrap_or(0));
        }
        self.calls.push_mut(call)
    }

    pub fn is_open(&self) -> bool {
        self.calls.last().is_some_and(Call::is_open)
    }

    pub fn is_retrying(&self, now: Moment) -> bool {
        self.calls.iter().any(|call| call.retried(now).is_some())
    }

    pub fn is_obstructed(&self, now: Moment) -> bool {
        self.calls.iter().any(|call| call.obstacle(now).is_some())
    }

    pub fn has_trouble(&self) -> bool {
        self.is_open() || self.calls.iter().any(|call| call.trouble().is_some())
    }

    /// Whether the work that owns it can be making no other calls now.
    pub fn occupies_owner(&self, now: Moment) -> bool {
        if self.is_whole_task {
            self.has_trouble() || self.calls.iter().any(|call| call.is_polled(now))
        } else {
            !self.is_rpc && self.is_obstructed(now)
        }
    }
}
