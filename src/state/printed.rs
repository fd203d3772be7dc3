//! What one Terraform's output shows: its errors, its counts and the progress of each change. It is
//! all that there is when no trace names vertices.

use std::hash::BuildHasher;
use std::time::Duration;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::MAX_VERTICES;
use crate::address;
use crate::parse::output_event::{Awaited, Counts, ErrorPlace, OutputEvent, WorkEvent};
use crate::record::{Action, Cause, Changes, Lock};
use crate::time::Moment;

const MAX_ERRORS: usize = 1_000;

/// A change or a read that has begun. Its texts are raw: they may hold secrets.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub action: Action,
    pub id: Option<String>,
    /// The time of its first or its latest `Still ...` line, and how long it had run by then.
    pub shown_at: Moment,
    pub elapsed: Duration,
    /// Unknown, unless it has reached a provisioner.
    pub cause: Cause,
    pub host: Option<String>,
    pub last_output: Option<String>,
}

impl Change {
    fn new(action: Action, shown_at: Moment) -> Self {
        let (id, host, last_output) = Default::default();
        Self { action, id, shown_at, elapsed: Duration::ZERO, cause: Cause::Unknown, host, last_output }
    }

    pub fn began(&self) -> Moment {
        Moment(self.shown_at.0.saturating_sub(self.elapsed))
    }
}

pub type Unended = FxHashMap<String, Change>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeResult {
    Completed,
    /// One half of a replacement has completed.
    HalfReplaced,
    Errored,
    /// It was in flight at an interrupt, so how it ended is in doubt.
    Cut,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PrintedError {
    /// One line. Raw.
    pub summary: String,
    pub address: Option<String>,
}

#[derive(Debug, Default)]
pub struct Printed {
    pub errors: Vec<PrintedError>,
    /// The plan has completed, with these counts. Applying a saved plan prints none.
    pub planned: Option<Counts>,
    /// The apply or destroy has completed, with these counts.
    pub completed: Option<Counts>,
    pub is_initialized: bool,
    /// What has begun, and has not been shown to end.
    pub unended: Unended,
    /// How each instance's latest change ended, by the [`digest`] of its address. Reads are left out.
    ended: FxHashMap<u64, ChangeResult>,
    /// What it last turned to outside the graph, if it has printed nothing since.
    pub awaits: Option<(Awaited, Moment)>,
    /// The lock that an error names.
    pub lock: Option<Lock>,
    pub wrote_errored_state: bool,
    was_interrupted: bool,
    replaced: FxHashSet<String>,
}

impl Printed {
    pub fn read(&mut self, event: &OutputEvent<'_>, now: Moment) {
        let mut awaits = None;
        match event {
            OutputEvent::About(address, event) => self.read_about(address, event, now),
            OutputEvent::Planned(counts) => {
                (self.planned, self.completed) = (Some(*counts), None);
                self.unended.clear();
            }
            // Old versions call an apply complete after an interrupt, whatever that left undone.
            OutputEvent::Completed(counts) if self.was_interrupted && !self.is_all_done(*counts) => {}
            OutputEvent::Interrupted | OutputEvent::Stopping => return self.was_interrupted = true,
            OutputEvent::Completed(counts) => {
                self.completed = Some(*counts);
                self.unended.clear();
            }
            OutputEvent::Initialized => self.is_initialized = true,
            OutputEvent::Awaits(wait) => awaits = Some(wait.clone()),
            OutputEvent::AcquiringLock => awaits = Some(Awaited::Lock),
            OutputEvent::ReleasingLock => awaits = Some(Awaited::Unlock),
            OutputEvent::Error(summary) => self.add_error(summary),
            OutputEvent::ErrorAt(place) => self.place_error(place),
            OutputEvent::LockHeld(lock) => self.lock = Some(lock.clone()),
            OutputEvent::ErroredState => self.wrote_errored_state = true,
            OutputEvent::MovedOn | OutputEvent::Declined | OutputEvent::Version { .. } => {}
            _ => return,
        }
        self.awaits = awaits.map(|wait| (wait, now));
    }

    /// A change that a log without vertices shows to begin.
    pub fn note_change(&mut self, address: &str, action: Action, began: Moment) {
        if let Some(change) = self.going_on(address, action, began) {
            change.action = action;
        }
    }

    /// A log shows that the work on this address has failed.
    pub fn note_errored(&mut self, address: &str) {
        if let Some(change) = self.unended.get(address) {
            self.end(address, change.action, ChangeResult::Errored);
        }
    }

    /// The change of this instance counts as cut, even if it has since been shown to end.
    pub fn note_cut(&mut self, address: &str) {
        self.ended.entry(digest(address)).and_modify(|result| *result = ChangeResult::Cut);
    }

    pub fn state_not_saved(&self) -> bool {
        let starts =
            ["Failed to save state", "Failed to persist state", "Error saving", "Error writing state"];
        self.wrote_errored_state
            || self.errors.iter().any(|error| {
                error.address.is_none()
                    && error.summary.contains("state")
                    && starts.iter().any(|start| error.summary.starts_with(start))
            })
    }

    pub fn lock_not_acquired(&self) -> bool {
        self.has_error("acquiring the state lock") || self.has_error("rror locking state")
    }

    pub fn lock_not_released(&self) -> bool {
        self.has_error("releasing the state lock")
    }

    /// In resource instances. `cut` counts what has begun and not ended, and half-done replacements.
    pub fn changes(&self) -> Changes {
        let ended = |result| {
            let begun_again = self.unended.keys().filter(|it| self.ended.get(&digest(it)) == Some(&result));
            (self.ended.values().filter(|it| **it == result).count() - begun_again.count()) as u32
        };
        let (done, failed) = (ended(ChangeResult::Completed), ended(ChangeResult::Errored));
        let begun = self.unended.values().filter(|change| change.action.is_change()).count() as u32;
        // Terraform prints its errors when all work has ended, and old versions do not say whose they are.
        let (failed, begun) = match self.errors.is_empty() || self.was_interrupted {
            true => (failed, begun),
            false => (failed + begun, 0),
        };
        let cut = begun + ended(ChangeResult::HalfReplaced) + ended(ChangeResult::Cut);
        let instances = |Counts { add, change, destroy }| {
            let replaced = (self.replaced.len() as u32).min(add).min(destroy);
            add.saturating_add(change).saturating_add(destroy - replaced)
        };
        if let Some(counts) = self.completed {
            let done = instances(counts);
            return Changes { planned: Some(done), done, failed: 0, cut: 0, not_started: Some(0) };
        }
        let planned = self.planned.map(instances);
        let not_started = planned.and_then(|planned| planned.checked_sub(done + failed + cut));
        Changes { planned, done, failed, cut, not_started }
    }

    /// How many instances have had a change end.
    pub fn ended_count(&self) -> usize {
        self.ended.len()
    }

    /// How the latest change of this instance ended, unless it is still going on.
    pub fn result_of(&self, address: &str) -> Option<ChangeResult> {
        if self.unended.contains_key(address) { None } else { self.ended.get(&digest(address)).copied() }
    }

    /// Whether it has printed its last word on its work.
    pub fn has_finished(&self) -> bool {
        self.completed.is_some() || !self.errors.is_empty()
    }

    fn is_all_done(&self, done: Counts) -> bool {
        self.unended.is_empty() && self.planned.is_none_or(|planned| planned == done)
    }

    fn has_error(&self, words: &str) -> bool {
        self.errors.iter().any(|error| error.address.is_none() && error.summary.contains(words))
    }

    fn read_about(&mut self, address: &str, event: &WorkEvent<'_>, now: Moment) {
        match event {
            WorkEvent::WillBeReplaced if self.replaced.len() < MAX_VERTICES => {
                self.replaced.insert(address.to_owned());
            }
            WorkEvent::WillBeReplaced | WorkEvent::Refreshing { .. } => {}
            WorkEvent::Began { action, id } => {
                // Another Terraform may follow in the same trace.
                self.completed = None;
                if self.unended.len() < MAX_VERTICES {
                    let id = id.as_deref().map(str::to_owned);
                    self.unended.insert(address.to_owned(), Change { id, ..Change::new(*action, now) });
                }
            }
            WorkEvent::Still { action, id, elapsed } => {
                if let Some(change) = self.going_on(address, *action, now) {
                    (change.action, change.shown_at, change.elapsed) = (*action, now, *elapsed);
                    if change.id.is_none() {
                        change.id = id.as_deref().map(str::to_owned);
                    }
                }
            }
            WorkEvent::Completed { action, .. } => self.end(address, *action, ChangeResult::Completed),
            WorkEvent::Errored(action) => self.end(address, *action, ChangeResult::Errored),
            WorkEvent::Provisioning { is_local } => self.provision(address, *is_local, now, |_| {}),
            WorkEvent::Executing(_) => self.provision(address, true, now, |change| change.last_output = None),
            WorkEvent::Connecting(host) => self.provision(address, false, now, |change| {
                change.host = change.host.take().or_else(|| host.clone());
            }),
            WorkEvent::Printed { text, .. } if text.trim_ascii().is_empty() => {}
            WorkEvent::Printed { text, is_local } => self.provision(address, *is_local, now, |change| {
                text.as_ref().clone_into(change.last_output.get_or_insert_default());
            }),
        }
    }

    /// The work on an address. A log that was cut at its start may not have shown it to begin.
    fn going_on(&mut self, address: &str, action: Action, now: Moment) -> Option<&mut Change> {
        if !self.unended.contains_key(address) && self.unended.len() < MAX_VERTICES {
            self.unended.insert(address.to_owned(), Change::new(action, now));
        }
        self.unended.get_mut(address)
    }

    fn provision(&mut self, address: &str, is_local: bool, now: Moment, learn: impl FnOnce(&mut Change)) {
        if let Some(change) = self.going_on(address, Action::Create, now) {
            change.cause = if is_local { Cause::LocalCommand } else { Cause::RemoteCommand };
            learn(change);
        }
    }

    fn end(&mut self, address: &str, action: Action, result: ChangeResult) {
        self.unended.remove(address);
        if !action.is_change() || self.ended.len() >= MAX_VERTICES {
            return;
        }
        let is_half = result == ChangeResult::Completed && self.replaced.contains(address);
        let first = if is_half { ChangeResult::HalfReplaced } else { result };
        self.ended.entry(digest(address)).and_modify(|latest| *latest = result).or_insert(first);
    }

    fn add_error(&mut self, summary: &str) {
        if self.errors.len() < MAX_ERRORS {
            self.errors.push(PrintedError { summary: summary.to_owned(), address: None });
        }
    }

    fn place_error(&mut self, place: &ErrorPlace) {
        let address = match place {
            ErrorPlace::Address(address) => address.clone(),
            ErrorPlace::Configuration => return,
            ErrorPlace::Block(block) => {
                let Some(address) = self.only_unended_of(block) else { return };
                address
            }
        };
        self.note_errored(&address);
        if let Some(error) = self.errors.last_mut() {
            error.address.get_or_insert(address);
        }
    }

    /// The one instance of a block with this type and name whose work has not ended.
    fn only_unended_of(&self, block: &str) -> Option<String> {
        let mut found = self.unended.keys().filter(|address| address.contains(block)).filter(|address| {
            let name = address::without_keys(address);
            name.strip_suffix(block).is_some_and(|module| module.is_empty() || module.ends_with('.'))
        });
        match (found.next(), found.next()) {
            (Some(only), None) => Some(only.clone()),
            _ => None,
        }
    }
}

/// Stands for an address that only has to be recognised, which saves keeping a large apply's names.
fn digest(address: &str) -> u64 {
    FxBuildHasher.hash_one(address)
}
