//! What a saved log's entries show to have been in flight, with no process to look at.

use rustc_hash::FxHashMap;

use super::run::SavedRun;
use crate::calls::CallStatus;
use crate::diagnosis::blockers::InFlight;
use crate::record::{Blocker, Cause, Phase};
use crate::state::invocation::Purpose;
use crate::state::outside_graph::Stage;
use crate::time::Moment;

impl SavedRun {
    /// No more of its lines will come. Returns what it has in flight.
    pub fn settle(&mut self) -> Vec<InFlight> {
        self.terraform.flush();
        self.terraform.settle(self.span.unwrap_or_default().1);
        self.in_flight(&mut Vec::new())
    }

    /// What was in flight at the interrupt, or else at the end of the log.
    pub fn in_flight(&self, notes: &mut Vec<String>) -> Vec<InFlight> {
        let (terraform, printed) = (&self.terraform, &self.terraform.printed);
        let at = self.interrupted_at.unwrap_or(self.span.unwrap_or_default().1);
        if !terraform.is_legible {
            notes.push(self.what_a_trace_would_add().into());
        }
        if printed.lock_not_acquired() {
            return vec![self.refused_lock()];
        }
        // Terraform prints its result last.
        if self.has_printed_result() && self.at_interrupt.is_none() && !terraform.graph.has_open_work() {
            return Vec::new();
        }
        let mut in_flight = match &self.at_interrupt {
            _ if !self.has_entries => Vec::new(),
            Some(at_interrupt) => at_interrupt.in_flight.clone(),
            None => terraform.in_flight(at),
        };
        in_flight.retain(|work| work.blocker.vertex.is_some() || self.stage_is_blocked(&work.blocker, notes));
        let calls = self.open_calls(at);
        if !terraform.is_legible {
            in_flight.extend(self.unended_work(!calls.is_empty(), notes));
        } else if terraform.graph.phase.is_none() && self.has_work_output {
            let printed = self.unended_work(!in_flight.is_empty(), notes);
            add_printed(&mut in_flight, printed);
        }
        self.add_calls(&mut in_flight, calls);
        if in_flight.is_empty() {
            in_flight.extend(self.building_graph().or_else(|| self.printed_wait(notes)));
        }
        in_flight
    }

    fn what_a_trace_would_add(&self) -> &'static str {
        if self.has_entries {
            "This log has no TRACE lines. TF_LOG=TRACE with TF_LOG_PATH would add which vertices ran, and what waited on them."
        } else {
            "This is Terraform's output, not its trace. A trace would add the API calls and retries behind each resource, and what waited on it: run under tfwatch, or with TF_LOG=TRACE and TF_LOG_PATH=FILE."
        }
    }

    /// The calls that no vertex is known to own, unless the log shows that they have ended.
    fn open_calls(&self, at: Moment) -> Vec<CallStatus> {
        let terraform = &self.terraform;
        if let Some(at_interrupt) = &self.at_interrupt {
            return at_interrupt.unowned.clone();
        }
        if terraform.outside.has_concluded() || (terraform.has_failed && self.low_level.is_winding_down) {
            return Vec::new();
        }
        let mut calls = terraform.calls.unowned_at(at);
        calls.retain(|call| !self.low_level.has_ended(call));
        calls
    }

    fn add_calls(&self, in_flight: &mut Vec<InFlight>, calls: Vec<CallStatus>) {
        let terraform = &self.terraform;
        // An excerpt or a DEBUG log shows a vertex and a call, and nothing that ties them.
        let mut vague = in_flight.iter_mut().filter(|work| work.blocker.cause == Cause::Unknown);
        if let (Some(only), None, [call]) = (vague.next(), vague.next(), &calls[..]) {
            return only.set_cause(call.clone());
        }
        let is_excerpt = self.at_interrupt.is_none() && terraform.graph.phase.is_none();
        if terraform.graph.running.is_empty() && (is_excerpt || !terraform.is_legible) {
            let phase = terraform.graph.phase.unwrap_or_default();
            in_flight.extend(calls.into_iter().map(|call| {
                let mut work = self.unplaced(None, phase, terraform.advanced);
                work.set_cause(call);
                work
            }));
        }
    }

    pub fn unplaced(&self, vertex: Option<String>, phase: Phase, began: Moment) -> InFlight {
        let blocker =
            Blocker { vertex, phase, unit: self.terraform.origin.unit.clone(), ..Blocker::default() };
        InFlight { blocker, began, advanced: began, ..InFlight::default() }
    }

    fn building_graph(&self) -> Option<InFlight> {
        if self.transform.is_empty() || self.terraform.has_failed {
            return None;
        }
        let step = String::from_utf8_lossy(&self.transform);
        let step =
            step.rsplit('.').next().filter(|name| name.bytes().all(|byte| byte.is_ascii_alphanumeric()))?;
        let mut work = self.unplaced(None, Phase::Unknown, self.terraform.advanced);
        work.blocker.cause = Cause::CoreBusy;
        work.blocker.detail = format!("building the graph; the last step to begin was {step}");
        Some(work)
    }

    /// A finished run's log also ends on its backend or a download, since few answers are logged.
    fn stage_is_blocked(&self, blocker: &Blocker, notes: &mut Vec<String>) -> bool {
        let (terraform, outside) = (&self.terraform, &self.terraform.outside);
        let was_cut = self.cut_at().is_some();
        let has_failed = terraform.has_failed && self.at_interrupt.is_none();
        let is_in_trouble =
            outside.awaits_answer() || blocker.api.as_ref().is_some_and(|api| api.attempts > 1);
        let is_blocked = match (blocker.cause, &outside.stage) {
            (Cause::Unknown | Cause::CoreBusy, _) => return false,
            (Cause::ProviderSilent, _) => {
                return terraform.is_legible && !terraform.graph.has_ended && !has_failed;
            }
            (Cause::StateBackend | Cause::Download, _) if was_cut => true,
            (Cause::StateBackend, Stage::Write) => {
                return (outside.logs_locks() || is_in_trouble) && !self.has_errored_state();
            }
            (Cause::StateBackend, Stage::Unlock) => return is_in_trouble,
            _ if has_failed => return false,
            (Cause::StateBackend, _) => {
                let is_operation = terraform.purpose() == Some(Purpose::Operation) && !terraform.has_walked;
                is_in_trouble || (is_operation && (outside.is_seen_waiting || blocker.api.is_some()))
            }
            (Cause::Download, _) => terraform.is_legible || is_in_trouble,
            _ => true,
        };
        let would_log_answer = blocker.cause == Cause::StateBackend && terraform.tool() == "tofu";
        if !is_blocked && outside.url.is_some() && !would_log_answer {
            notes.push(format!(
                "The log ends {}. The answer is not logged, so if the command hung, it may have hung there.",
                blocker.detail
            ));
        }
        is_blocked
    }
}

/// In an excerpt of a trace, output says more of a vertex than that others wait for it.
fn add_printed(in_flight: &mut Vec<InFlight>, printed: Vec<InFlight>) {
    let logged: FxHashMap<_, _> =
        in_flight.iter().enumerate().map(|(index, work)| (work.blocker.vertex.clone(), index)).collect();
    for mut work in printed {
        match logged.get(&work.blocker.vertex).map(|&index| &mut in_flight[index]) {
            Some(known) if known.blocker.cause == Cause::Unknown => {
                work.blocker.waiting = std::mem::take(&mut known.blocker.waiting);
                *known = work;
            }
            Some(_) => {}
            None => in_flight.push(work),
        }
    }
}
