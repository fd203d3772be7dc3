//! What a Terraform's output shows of its work, which is all there is when its trace names no vertices.

use rustc_hash::FxHashMap;

use crate::parse::output_event::WorkEvent;
use crate::record::{Action, Cause};
use crate::time::Moment;

/// A change in a log that names no vertices.
#[derive(Clone, Copy, Debug)]
pub struct Change {
    pub action: Action,
    pub began: Moment,
    pub cause: Cause,
}

pub type Unended = FxHashMap<String, Change>;

#[derive(Debug, Default)]
pub struct Printed {
    /// The changes that have begun, and that output has not shown to have ended.
    pub unended: Unended,
}

impl Printed {
    pub fn read_about(&mut self, address: &str, event: &WorkEvent, is_only_witness: bool, now: Moment) {
        match (event, self.unended.get_mut(address)) {
            (WorkEvent::Ended, _) => _ = self.unended.remove(address),
            (&WorkEvent::Began { action: Some(action), .. }, _) if is_only_witness => {
                self.note_change(address, action, now)
            }
            (WorkEvent::Executing(_), Some(change)) => change.cause = Cause::LocalCommand,
            (WorkEvent::Connecting(_), Some(change)) => change.cause = Cause::RemoteCommand,
            _ => {}
        }
    }

    pub fn note_change(&mut self, address: &str, action: Action, began: Moment) {
        if self.unended.len() < crate::state::MAX_VERTICES {
            self.unended.insert(address.to_owned(), Change { action, began, cause: Cause::Unknown });
        }
    }
}
