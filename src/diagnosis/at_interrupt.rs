//! What one trace had in flight at its interrupt, and what became of those changes afterwards.

use std::time::Duration;

use bstr::ByteSlice;

use super::blockers::InFlight;
use super::waiting;
use crate::calls::CallStatus;
use crate::parse::core_event::CoreEvent;
use crate::parse::log_line::LogLine;
use crate::state::MAX_VERTICES;
use crate::state::printed::Unended;
use crate::state::terraform::Terraform;
use crate::state::vertex::Fate;
use crate::time::Moment;

/// A state write that began less than this before an interrupt was seen may be the answer to it.
const ANSWER_TO_INTERRUPT: Duration = Duration::from_secs(3);

/// What was in flight at the interrupt.
#[derive(Debug, Default)]
pub struct AtInterrupt {
    pub in_flight: Vec<InFlight>,
    /// Calls and changes that a log without vertices cannot place.
    pub unowned: Vec<CallStatus>,
    pub unended: Unended,
    /// The run was too short for heartbeats, so the skipped vertices stand in for them.
    lists_skipped: bool,
}

impl AtInterrupt {
    fn learn(&mut self, address: &[u8], fate: Fate) {
        let named = |work: &&mut InFlight| {
            work.blocker.vertex.as_ref().is_some_and(|name| name.as_bytes() == address)
        };
        for known in self.in_flight.iter_mut().filter(named).filter_map(|work| work.fate.as_mut()) {
            *known = fate.max(*known);
        }
    }

    fn skip(&mut self, address: &str) {
        if let [InFlight { blocker, .. }] = &mut self.in_flight[..]
            && self.lists_skipped
            && blocker.vertex.as_deref() != Some(address)
            && blocker.waiting.last().is_none_or(|last| last != address)
            && blocker.waiting.len() < MAX_VERTICES
        {
            blocker.waiting.push(address.to_owned());
        }
    }
}

/// Takes the snapshot, unless it has been taken.
pub fn take(snapshot: &mut Option<AtInterrupt>, terraform: &mut Terraform, now: Moment) {
    if snapshot.is_some() {
        return;
    }
    terraform.flush();
    terraform.settle(now);
    terraform.tally.interrupt();
    let mut in_flight = terraform.in_flight(now);
    // Terraform answers an interrupt with a save, before anything shows that it has had one.
    if !terraform.graph.running.is_empty() {
        in_flight.retain(|it| !it.writes_state || now.since(it.began) > ANSWER_TO_INTERRUPT);
    }
    *snapshot = Some(AtInterrupt {
        in_flight,
        unowned: terraform.calls.unowned_at(now),
        unended: terraform.printed.unended.clone(),
        lists_skipped: terraform.graph.last_heartbeat.is_none(),
    });
}

/// Gives an entry to the Terraform. An interrupt takes the snapshot, and later entries add to it.
pub fn read(
    snapshot: &mut Option<AtInterrupt>,
    terraform: &mut Terraform,
    entry: &LogLine<'_>,
    event: &CoreEvent<'_>,
    now: Moment,
) {
    if matches!(event, CoreEvent::Interrupted) {
        take(snapshot, terraform, now);
    }
    let ended = terraform.read(entry, event, now);
    let Some(snapshot) = snapshot else { return };
    match (event, ended) {
        (CoreEvent::Finished { failed, .. }, Some(vertex)) if vertex.cut => {
            snapshot.learn(vertex.label().as_bytes(), if *failed { Fate::Failed } else { Fate::Completed });
        }
        (CoreEvent::Skipped(vertex), _) => {
            if let Some(address) = vertex.to_str().ok().and_then(waiting::listed_as) {
                snapshot.skip(address);
            }
        }
        (CoreEvent::Tainted(address), _) => snapshot.learn(address, Fate::Tainted),
        (CoreEvent::RemovedFromState(address), _) => snapshot.learn(address, Fate::Absent),
        _ => {}
    }
}
