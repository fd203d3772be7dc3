//! The supervisor once the run is over: it completes the record, tidies up and lets the clients go.

use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::Supervisor;
use super::links::{Event, OWNER};
use crate::failure::OrLog;
use crate::os::program::Termination;
use crate::protocol::Request;
use crate::record::{Outcome, Reason};
use crate::report;
use crate::store::ledger::RunFact;

/// A stopped run waits this long for a reader that is not reading. The rest is delivered later.
const PATIENCE_WHEN_STOPPED: Duration = Duration::from_secs(2);

pub fn outcome(reason: Reason) -> Outcome {
    match reason {
        Reason::Stall => Outcome::Stalled,
        Reason::Timeout => Outcome::TimedOut,
        _ => Outcome::Stopped,
    }
}

fn exit_code(reason: Reason) -> u8 {
    match reason {
        Reason::Stall | Reason::Timeout => 124,
        Reason::Sigint | Reason::Stop | Reason::External => 130,
        Reason::Sigterm | Reason::Hangup | Reason::Killed => 143,
    }
}

impl Supervisor {
    /// Returns the pumps, which go on for as long as a background child writes.
    pub(super) async fn end(mut self) -> Vec<JoinHandle<()>> {
        let reason = self.stopped_for();
        let mut code = reason
            .map(exit_code)
            .or(self.termination().map(Termination::exit_code))
            .unwrap_or(crate::OWN_ERROR);
        let patience = reason.map(|_| PATIENCE_WHEN_STOPPED);
        self.console.drain();
        let now = self.clock.now();
        self.read(now);
        if self.console.tell_lost_output(&self.links) && code == 0 {
            code = 1;
        }
        self.ledger.note(RunFact::Ended);
        self.recorder.record.interrupts = self.ledger.interrupts().to_vec();
        if self.stop.is_some() && reason.is_none() {
            self.recorder.note("The command finished its work in spite of the interrupt.");
        }
        self.wait_until(patience, |it| it.traces.finish_copies()).await;
        self.recorder.diagnose(&mut self.guard, now);
        if self.complete_record(reason, code) {
            self.recorder.run_hook(&self.settings.hooks.on_exit);
        }
        let summary = report::summary(&self.recorder.record, self.uses_colour())
            + &crate::integrations::github::announce(&self.recorder.record).unwrap_or_default();
        if !summary.is_empty() {
            self.console.print(&format!("\n{}\n", summary.trim_matches('\n')), &self.links);
        }
        self.wait_until(None, |it| it.recorder.reap_hooks()).await;
        self.tell_failures();
        let marks = self.console.drain();
        self.wait_until(patience, |it| it.console.has_delivered(&marks)).await;

        self.recorder.stream_report();
        self.live.unlock().or_log("mark the run as ended");
        let pumps = self.console.release();
        self.traces.release_user_logs();
        drop((self.keyboard, self.terminal, self.owner));
        self.links.close(code).await;
        self.store.prune();
        pumps
    }

    /// Tells whether the run is worth a record.
    fn complete_record(&mut self, reason: Option<Reason>, code: u8) -> bool {
        let is_service = self.recorder.record.service.is_some();
        self.recorder.directories.extend(self.traces.directories.iter().cloned());
        let keep_all =
            self.keep_logs || matches!(reason, Some(Reason::Stall | Reason::Timeout)) || self.is_lost;
        self.recorder.record.logs = self.directory.logs(keep_all, keep_all || is_service);

        let record = &mut self.recorder.record;
        record.timeline = self.guard.trusting(|live| live.timeline()).unwrap_or_default();
        crate::history::times::complete(record);
        record.ended_at = Some(Timestamp::now());
        record.exit_code = Some(code.into());
        record.seconds_left = None;
        record.outcome = match reason {
            _ if self.is_lost => Outcome::Lost,
            Some(reason) => outcome(reason),
            None if code == 0 => Outcome::Succeeded,
            None => Outcome::Failed,
        };
        if self.stop.is_none() && !record.interrupts.is_empty() {
            // Now that the run has an outcome, this keeps only what an interrupt from elsewhere cut.
            self.recorder.diagnose(&mut self.guard, self.clock.now());
        } else if reason.is_none() {
            record.blockers.clear();
            record.unconfirmed.clear();
            record.diagnosed_at = None;
        }
        self.recorder.conclude(&mut self.guard);
        let record = &self.recorder.record;
        let is_trivial = record.outcome == Outcome::Succeeded
            && record.errored_state.is_empty()
            && record.interrupts.is_empty()
            && !keep_all
            && !is_service;
        let is_trivial = is_trivial && self.guard.trusting(|live| live.has_walked_graph()) == Some(false);
        if is_trivial {
            self.recorder.forget();
        } else {
            self.recorder.save();
        }
        self.recorder.write_report();
        // Only now: a record that says `running` reads `lost` once its directory has gone.
        self.directory.clear_except(&self.recorder.record.logs);
        !is_trivial
    }

    /// Waits for this long at most, and no longer than the user wants to.
    async fn wait_until(&mut self, patience: Option<Duration>, mut done: impl FnMut(&mut Self) -> bool) {
        let start = Instant::now();
        while !done(self) && patience.is_none_or(|patience| start.elapsed() < patience) {
            // Most waits are for another thread's next few instructions.
            if start.elapsed() < Duration::from_micros(500) {
                std::thread::yield_now();
                continue;
            }
            let event =
                tokio::time::timeout((start.elapsed() / 8).min(Duration::from_millis(50)), self.inbox.recv())
                    .await;
            if let Ok(Some(Event::Client(OWNER, Some(Request::Key(_) | Request::Stop(_))))) = event
                && patience.is_none()
            {
                return;
            }
        }
    }
}
