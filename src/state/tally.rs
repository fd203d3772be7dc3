//! The changes that one Terraform has planned, and how far each has got.

use bstr::ByteSlice;
use rustc_hash::FxHashMap;

use super::MAX_VERTICES;
use crate::address;
use crate::record::{Action, Changes};

/// Errors past this many add nothing that a reader would look at.
const MAX_ERRORS: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    NotStarted,
    Running,
    Done,
    Failed,
    /// It had begun when the interrupt came.
    Cut,
}

#[derive(Clone, Copy, Debug)]
pub struct PlannedChange {
    /// A replacement counts as a create.
    pub action: Action,
    pub progress: Progress,
    /// A replacement has two vertices, and each deposed object one more.
    vertices_left: u16,
}

#[derive(Debug, Default)]
pub struct Tally {
    /// By the resource instance's address.
    pub changes: FxHashMap<String, PlannedChange>,
    /// The trace has listed the whole plan.
    pub has_plan: bool,
    /// Each failed vertex, or an empty name, and Terraform's summary of its error. Raw.
    pub errors: Vec<(String, String)>,
    /// After an interrupt every waiting vertex fails, which says nothing about it.
    pub is_interrupted: bool,
}

impl Tally {
    /// Terraform lists its plan once to check it, and again to apply it.
    pub fn begin_plan(&mut self) {
        self.has_plan = true;
        self.changes.retain(|_, change| change.progress != Progress::NotStarted);
    }

    pub fn plan(&mut self, address: &[u8], action: Action, vertices: u16) {
        if self.changes.len() >= MAX_VERTICES {
            return;
        }
        let planned = PlannedChange { action, progress: Progress::NotStarted, vertices_left: 0 };
        let change = self.changes.entry(address.to_str_lossy().into_owned()).or_insert(planned);
        if change.progress != Progress::NotStarted {
            *change = planned;
        }
        if change.action == Action::Delete {
            change.action = action;
        }
        change.vertices_left = change.vertices_left.saturating_add(vertices);
    }

    pub fn planned_action(&self, address: &[u8]) -> Option<Action> {
        Some(self.changes.get(address.to_str().ok()?)?.action)
    }

    /// A change has begun. A log that starts later than the plan shows it here first.
    pub fn begin(&mut self, address: &[u8], action: Action) {
        if self.planned_action(address).is_none() {
            self.plan(address, action, 1);
        }
        if let Some(change) = self.changes.get_mut(&*address.to_str_lossy()) {
            change.progress = if self.is_interrupted { Progress::Cut } else { Progress::Running };
        }
    }

    /// One of the change's vertices has ended.
    pub fn end(&mut self, address: &str, failed: bool) {
        if self.is_interrupted {
            return;
        }
        let Some(change) = self.changes.get_mut(address) else { return };
        change.vertices_left = change.vertices_left.saturating_sub(1);
        if failed {
            change.progress = Progress::Failed;
        } else if change.vertices_left == 0 && change.progress != Progress::Failed {
            change.progress = Progress::Done;
        }
    }

    pub fn interrupt(&mut self) {
        self.is_interrupted = true;
        for change in self.changes.values_mut().filter(|change| change.progress == Progress::Running) {
            change.progress = Progress::Cut;
        }
    }

    pub fn note_error(&mut self, vertex: &str, summary: &str) {
        // A block and its module repeat the errors of the instances in them.
        let is_repeat =
            vertex.ends_with(" (expand)") && self.errors.iter().any(|(_, known)| known == summary);
        if !is_repeat && !self.is_interrupted && self.errors.len() < MAX_ERRORS {
            self.errors.push((address::label(vertex).to_owned(), summary.to_owned()));
        }
    }

    /// `None` if the trace has shown neither a plan nor a change.
    pub fn count(&self, has_ended: bool) -> Option<Changes> {
        if !self.has_plan && self.changes.is_empty() {
            return None;
        }
        let (mut counted, mut not_started) = (Changes::default(), 0);
        for change in self.changes.values() {
            match change.progress {
                Progress::NotStarted => not_started += 1,
                Progress::Done => counted.done += 1,
                Progress::Failed => counted.failed += 1,
                Progress::Running if !has_ended => {}
                Progress::Running | Progress::Cut => counted.cut += 1,
            }
        }
        if self.has_plan {
            (counted.planned, counted.not_started) = (Some(self.changes.len() as u32), Some(not_started));
        }
        Some(counted)
    }
}
