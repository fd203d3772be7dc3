//! Finds the Terraforms that someone else has interrupted, from what they print and log in answer.
//! Where an answer could be any of several's, all are counted: that is never a second interrupt.

use rustc_hash::FxHashMap;

use crate::live::LiveRun;
use crate::process::{Identity, Process, TraceId};
use crate::record::Reason;
use crate::state::KillRisk;
use crate::store::ledger::Ledger;
use crate::supervisor::guard::Guard;

#[derive(Default)]
pub struct OutsideInterrupts {
    /// How many interrupts each trace is known to show.
    explained: FxHashMap<TraceId, usize>,
    traces_held: FxHashMap<Identity, TraceId>,
    /// Some Terraform has printed that it was interrupted.
    pub in_output: bool,
    /// Some Terraform is saving state in the middle of a change, which may be its answer to one.
    pub may_be_coming: bool,
    /// tfwatch has sent an interrupt, so output no longer proves anything.
    has_sent: bool,
}

impl OutsideInterrupts {
    /// An answer counts against those that run when it is first seen, not against a later retry.
    pub fn count(
        &mut self,
        terraforms: &[(&Process, Option<TraceId>)],
        guard: &mut Guard,
        ledger: &mut Ledger,
    ) {
        self.traces_held = terraforms.iter().filter_map(|(it, trace)| Some((it.id, (*trace)?))).collect();
        let in_output = !self.has_sent && guard.with(|watch| watch.interrupt_in_output()) == Some(true);
        let is_only_speaker = in_output && !self.in_output && terraforms.len() == 1;
        self.in_output |= in_output;

        for &(terraform, trace) in terraforms {
            let has_answered = trace.and_then(|trace| {
                guard.with(|watch| {
                    let explained = self.explained.get(&trace).copied().unwrap_or(0);
                    // Terraform saves its state before it logs the interrupt, and that can take long.
                    watch.interrupts_in_trace(trace) > explained || (in_output && watch.writes_state(trace))
                })
            });
            if is_only_speaker || has_answered == Some(true) {
                ledger.count(terraform.id, Reason::External);
            }
        }
        self.may_be_coming = self.traces_held.iter().any(|(&terraform, &trace)| {
            let saves = |watch: &mut LiveRun| {
                watch.writes_state(trace) && matches!(watch.kill_risk(trace), KillRisk::Changes(_))
            };
            !ledger.has(terraform) && guard.trusting(saves) == Some(true)
        });
        for &trace in self.traces_held.values() {
            let logged = guard.with(|watch| watch.interrupts_in_trace(trace)).unwrap_or(0);
            let explained = self.explained.entry(trace).or_default();
            *explained = logged.max(*explained);
        }
    }

    /// tfwatch has interrupted this process, whose answer is then nobody else's doing.
    pub fn expect(&mut self, process: Identity) {
        self.has_sent = true;
        if let Some(&trace) = self.traces_held.get(&process) {
            *self.explained.entry(trace).or_default() += 1;
        }
    }
}
