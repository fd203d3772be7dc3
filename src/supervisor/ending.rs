//! The supervisor once the run is over: it completes the record, tidies up and lets the clients go.

use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::Supervisor;
use super::links::{Event, OWNER};
use crate::protocol::Request;
use crate::record::{Interrupt, Outcome, Reason};
use crate::report;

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
        let reason = self.stopping.as_ref().map(|stopping| stopping.stop.reason);
        let code = reason.map(exit_code).or(self.exit_code()).unwrap_or(crate::OWN_ERROR);
        let patience = reason.map(|_| PATIENCE_WHEN_STOPPED);
        self.console.drain();
        let now = self.clock.now();
        self.read(now);
        self.wait_until(patience, |it| it.traces.finish_copies()).await;
        self.recorder.diagnose(&mut self.guard, now);
        if self.complete_record(reason, code) {
            self.recorder.run_hook(&self.settings.hooks.on_exit);
        }
        let colour =
            self.console.stderr_is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty());
        let summary = report::summary(&self.recorder.record, colour)
            + &crate::integrations::github::announce(&self.recorder.record).unwrap_or_default();
        if !summary.is_empty() {
            self.console.print(&format!("\n{}\n", summary.trim_matches('\n')), &self.links);
        }
        self.wait_until(None, |it| it.recorder.reap_hooks()).await;
        self.tell_failures();
        let marks = self.console.drain();
        self.wait_until(patience, |it| it.console.has_delivered(&marks)).await;

        self.recorder.stream_report();
        let _ = self.live.unlock();
        let pumps = self.console.release();
        self.traces.release_user_logs();
        drop((self.keyboard, self.owner));
        self.links.close(code).await;
        if self.scanner.scan().is_ok_and(|tree| !tree.members.is_empty()) {
            self.traces.plug();
        }
        self.store.prune();
        pumps
    }

    /// Tells whether the run is worth a record.
    fn complete_record(&mut self, reason: Option<Reason>, code: u8) -> bool {
        let is_service = self.recorder.record.service.is_some();
        self.recorder.directories.extend(self.traces.directories.iter().cloned());

        let keep_all = self.keep_logs || reason.is_some() || self.is_lost;
        self.recorder.record.logs = self.directory.logs(keep_all, keep_all || is_service);

        let record = &mut self.recorder.record;
        record.timeline = self.guard.trusting(|watch| watch.timeline()).unwrap_or_default();
        crate::history::times::complete(record);
        (record.ended_at, record.exit_code, record.seconds_left) =
            (Some(Timestamp::now()), Some(code.into()), None);
        record.outcome = match reason {
            _ if self.is_lost => Outcome::Lost,
            Some(reason) => outcome(reason),
            None if code == 0 => Outcome::Succeeded,
            None => Outcome::Failed,
        };
        if reason.is_none() {
            (record.blockers, record.diagnosed_at) = (Vec::new(), None);
        }
        if reason == Some(Reason::External) && record.interrupts.is_empty() {
            // Terraform had gone by the time its interrupt was read.
            record.interrupts.push(Interrupt { pid: None, at: Timestamp::now(), reason: Reason::External });
        }
        self.recorder.conclude(&mut self.guard);
        let record = &self.recorder.record;
        let is_trivial = record.outcome == Outcome::Succeeded
            && record.errored_state.is_empty()
            && !keep_all
            && !is_service;
        let is_trivial = is_trivial && self.guard.trusting(|watch| watch.has_walked_graph()) == Some(false);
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
