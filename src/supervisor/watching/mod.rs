//! The supervisor while the run is going: it samples processes, asks the watchdog, and acts on the answer.

mod pace;

use std::time::Duration;

use super::links::OWNER;
use super::{CommandState, Launcher, Supervisor};
use crate::live::Attention;
use crate::os::inhibitor::Inhibitor;
use crate::os::program::Termination;
use crate::protocol::Reply;
use crate::record::Reason;
use crate::text::spoken;
use crate::time::{Limit, Moment};

pub use pace::Pace;

impl Supervisor {
    /// How long to sleep if nothing happens.
    pub(super) fn pause(&self, now: Moment) -> Duration {
        let longest = self.pace.longest_pause(now);
        let milliseconds = match &self.stop {
            Some(stop) if stop.is_fresh(now) => 15,
            _ if self.links.has_attached() => 15,
            // In a pipeline the client must hear quickly that the command reads, or a secret is echoed.
            _ if matches!(&self.owner, Launcher::AtTerminal(terminal) if !terminal.is_ours_alone) => 25,
            Some(_) => 50,
            None if self.interrupter.is_busy() => 50,
            None => return longest,
        };
        Duration::from_millis(milliseconds).min(longest)
    }

    /// One look at a run that is not stopping. Tells whether it is over.
    pub(super) fn watch(&mut self, now: Moment) -> bool {
        if self.is_over(now) {
            return true;
        }
        if self.has_interrupt_news(now) && self.sample(now) {
            self.tend_terraforms(now);
        }
        if self.judge(now) {
            self.request_stop(Reason::Stall, now);
        } else if Limit::After(now.0) >= self.pace.timeout {
            self.say(&format!("the run has reached its timeout, after {}", spoken(now.0)));
            self.request_stop(Reason::Timeout, now);
        }
        false
    }

    /// Whether the command has ended, and has left no Terraform that is still part of the run. One that
    /// it put in the background on purpose is left to itself.
    pub(super) fn is_over(&mut self, now: Moment) -> bool {
        let Some(termination) = self.termination() else { return false };
        if !self.sample(now) {
            return true;
        }
        if self.has_interrupt_news(now) {
            self.tend_terraforms(now);
        }
        let was_killed = matches!(termination, Termination::Signal(_));
        let is_left = self.tree.terraforms().any(|it| was_killed || self.ledger.has(it.id));
        !is_left && !self.interrupter.is_busy() && !self.scanner.shims.has_orphan
    }

    /// Asks the watchdog, and gives its notices. Tells whether the run has stalled and is to be interrupted.
    pub(super) fn judge(&mut self, now: Moment) -> bool {
        let attention = self.attention();
        if self.pace.wants_sample(now) {
            self.sample(now);
        }
        let verdict = self.guard.trusting(|live| live.tick(attention, now)).unwrap_or_default();
        self.guard.with(|live| self.lookups.serve(live.declared_limits(), &self.tree));
        let until_timeout = if let Limit::After(timeout) = self.pace.timeout {
            Some(timeout.saturating_sub(now.0))
        } else {
            None
        };
        self.pace.judged([verdict.time_left, until_timeout].into_iter().flatten().min(), now);
        if let Some(headline) = self.recorder.refresh(&mut self.guard, self.pace.trace_grew_at, now)
            && self.recorder.record.service.is_some()
        {
            self.links.send(OWNER, Reply::Status(headline));
        }

        if verdict.tells_of_stuck_work || verdict.stalled.is_some() {
            self.recorder.alert_stuck(&mut self.guard, now);
        }
        if !verdict.notices.is_empty() {
            if !self.quiet {
                verdict.notices.iter().for_each(|notice| self.say(notice));
            }
            self.run_hook_now(self.settings.hooks.on_warn.clone(), now);
        }
        verdict.stalled.is_some_and(|stall| self.on_stall(&stall, now))
    }

    fn on_stall(&mut self, stall: &str, now: Moment) -> bool {
        // A trace that cannot grow looks just like a hang.
        if !self.directory.has_room() {
            self.guard.lose("the disk that holds its trace is full");
            return false;
        }
        self.say(stall);
        if self.settings.warn_only {
            self.run_hook_now(self.settings.hooks.on_stall.clone(), now);
        }
        !self.settings.warn_only
    }

    fn run_hook_now(&mut self, argv: Vec<String>, now: Moment) {
        if !argv.is_empty() {
            self.recorder.diagnose(&mut self.guard, now);
            self.recorder.run_hook(&argv);
        }
    }

    /// Also tells the client whether the terminal is being read.
    pub(super) fn attention(&mut self) -> Attention {
        let is_read = self.keyboard.as_ref().is_some_and(|keyboard| keyboard.is_being_read());
        if std::mem::replace(&mut self.pace.told_reading, is_read) != is_read {
            self.links.send(OWNER, Reply::Reading(is_read));
        }
        if self.state == CommandState::Suspended || self.console.is_blocked() {
            Attention::Held
        } else if !is_read {
            Attention::NotNeeded
        } else if matches!(self.owner, Launcher::AtTerminal(_)) || self.links.has_attached() {
            Attention::Prompt
        } else {
            Attention::DetachedPrompt
        }
    }

    /// Reads the process tree and shows it to the live run. Tells whether that could be done.
    pub(super) fn sample(&mut self, now: Moment) -> bool {
        self.pace.sampled_at = now;
        if !self.can_list_processes {
            return false;
        }
        let may_signal = self.stop.is_some() || self.interrupter.is_busy() || self.interrupter.was_signalled;
        match if may_signal || self.keeper_has_died { self.scanner.scan() } else { self.scanner.glance() } {
            Ok(tree) => self.tree = tree,
            Err(error) => {
                self.guard.lose(&format!("its processes cannot be listed ({error})"));
                return false;
            }
        }
        // After the scan, so that every Terraform found has its trace known and read.
        self.read(now);
        for terraform in self.tree.members.iter_mut().filter(|it| it.is_terraform()) {
            terraform.trace = self.traces.held_by(terraform.id);
            self.traces_held.extend(terraform.trace.map(|trace| (terraform.id, trace)));
        }
        let held: Vec<_> = self.tree.terraforms().filter_map(|it| it.trace).collect();
        self.guard.with(|live| self.inspector.observe(live, &mut self.tree, now));
        self.recorder.directories.extend(self.tree.terraforms().filter_map(|it| it.id.directory()));
        if self.stop.is_none() {
            self.traces.retire(&held);
        }
        if self.recorder.record.service.is_some()
            && self.guard.with(|live| live.has_begun_changes()) == Some(true)
        {
            self.inhibitor.get_or_insert_with(|| Inhibitor::hold(&self.recorder.record.id));
        }
        true
    }
}
