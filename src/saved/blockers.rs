//! What a saved log shows to have been in flight, with no process to look at.

use super::runs::SavedRuns;
use crate::diagnosis::blockers::InFlight;
use crate::record::{Blocker, Cause, Phase};
use crate::state::invocation::Purpose;
use crate::state::outside_graph::Stage;
use crate::state::printed::Change;
use crate::state::vertex::Fate;
use crate::time::Moment;

impl SavedRuns {
    /// What was in flight at the interrupt, or else at the end of the log.
    pub fn in_flight(&self, notes: &mut Vec<String>, at: Moment) -> Vec<InFlight> {
        let terraform = &self.terraform;
        let mut in_flight = self
            .at_interrupt
            .as_ref()
            .map_or_else(|| terraform.in_flight(at), |at_interrupt| at_interrupt.in_flight.clone());
        in_flight.retain(|work| work.blocker.vertex.is_some() || self.stage_is_blocked(&work.blocker, notes));
        if !terraform.is_legible {
            notes.push("This log has no TRACE lines. TF_LOG=TRACE with TF_LOG_PATH would add which vertices ran, and what waited on them.".into());
            in_flight.extend(self.unended_changes(at));
        }
        let mut calls = if terraform.outside.has_concluded() && self.at_interrupt.is_none() {
            Vec::new()
        } else {
            terraform.calls.unowned_at(at)
        };
        if let Some(at_interrupt) = &self.at_interrupt {
            calls.clone_from(&at_interrupt.unowned);
        }
        // An excerpt or a DEBUG log shows a vertex and a call, and nothing that ties them.
        let mut vague = in_flight.iter_mut().filter(|work| work.blocker.cause == Cause::Unknown);
        if let (Some(only), None, [call]) = (vague.next(), vague.next(), &calls[..]) {
            only.set_cause(call.clone());
        } else if terraform.graph.running.is_empty()
            && self.at_interrupt.as_ref().is_none_or(|_| !terraform.is_legible)
            && (terraform.graph.phase.is_none() || !terraform.is_legible)
        {
            let phase = terraform.graph.phase.unwrap_or_default();
            in_flight.extend(calls.into_iter().map(|call| {
                let mut work = self.unplaced(None, phase, terraform.advanced);
                work.set_cause(call);
                work
            }));
        }
        if in_flight.is_empty()
            && !terraform.is_legible
            && terraform.graph.phase.is_some()
            && !terraform.outside.has_concluded()
            && terraform.outside.stage == Stage::Core
            && !terraform.printed.unended.is_empty()
        {
            let latest =
                terraform.printed.unended.iter().max_by_key(|(vertex, change)| (change.began(), *vertex));
            notes.extend(latest.map(|(vertex, _)| {
                format!(
                    "The last change to begin was {vertex}; at this level nothing shows whether it ended."
                )
            }));
        }
        in_flight
    }

    /// Below TRACE nothing logs the end of a change, but output in the same file does.
    fn unended_changes(&self, at: Moment) -> Vec<InFlight> {
        let terraform = &self.terraform;
        let changes = self
            .at_interrupt
            .as_ref()
            .map_or(&terraform.printed.unended, |at_interrupt| &at_interrupt.unended);
        let is_known = (self.has_output || changes.len() == 1)
            && (self.at_interrupt.is_some() || !terraform.outside.has_concluded());
        let is_known = is_known
            && (self.has_output || self.at_interrupt.is_some() || !terraform.calls.unowned_at(at).is_empty());
        let mut changes: Vec<_> = changes.iter().filter(|_| is_known).collect();
        changes.sort_by_key(|(vertex, change)| (change.began(), *vertex));
        let in_flight = |(vertex, change): (&String, &Change)| {
            let (action, began, cause) = (change.action, change.began(), change.cause);
            let mut work = self.unplaced(Some(vertex.clone()), Phase::Apply, began);
            let what = if cause == Cause::Unknown { "change" } else { "provisioner" };
            (work.blocker.cause, work.blocker.detail) = (cause, format!("its {what} began, and did not end"));
            (work.blocker.action, work.fate) = (Some(action), Some(Fate::Unknown));
            work
        };
        changes.into_iter().map(in_flight).collect()
    }

    fn unplaced(&self, vertex: Option<String>, phase: Phase, began: Moment) -> InFlight {
        let blocker =
            Blocker { vertex, phase, unit: self.terraform.origin.unit.clone(), ..Blocker::default() };
        InFlight { blocker, began, advanced: began, ..InFlight::default() }
    }

    /// A finished run's log also ends on its backend, since few backends log an answer.
    fn stage_is_blocked(&self, blocker: &Blocker, notes: &mut Vec<String>) -> bool {
        let (terraform, outside) = (&self.terraform, &self.terraform.outside);
        let has_failed = terraform.has_failed && self.at_interrupt.is_none();
        match blocker.cause {
            Cause::Unknown | Cause::CoreBusy => false,
            Cause::StateLock => !has_failed || terraform.lock.is_some(),
            Cause::ProviderSilent => terraform.is_legible && !terraform.graph.has_ended,
            Cause::StateBackend if self.at_interrupt.is_none() => match outside.stage {
                Stage::Write => outside.logs_locks() && !self.has_errored_state,
                Stage::Backend if terraform.purpose() == Some(Purpose::Operation) => {
                    !has_failed && !terraform.has_walked
                }
                Stage::Backend if outside.awaits_answer() => true,
                Stage::Backend if outside.url.is_some() && terraform.tool() != "tofu" => {
                    notes.push(format!("The log ends {}. Terraform logs no answer from it, so if the command hung, it hung there.", blocker.detail));
                    false
                }
                _ => outside.awaits_answer(),
            },
            _ => !has_failed,
        }
    }
}
