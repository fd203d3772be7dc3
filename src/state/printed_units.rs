//! The units that Terragrunt has said it would run, and those that it has said did not run.

use std::path::Path;

use crate::parse::output_event::UnitEvent;

const MAX_LISTED: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueuedUnit {
    /// As Terragrunt printed it, which is mostly relative to its working directory.
    pub path: String,
    /// Terragrunt said so itself. After an interrupt it says nothing of the units that it left.
    pub did_not_run: bool,
}

/// In the order of Terragrunt's list.
#[derive(Debug, Default)]
pub struct UnitQueue(pub Vec<QueuedUnit>);

impl UnitQueue {
    pub fn read(&mut self, event: &UnitEvent) {
        let (path, did_not_run) = match event {
            UnitEvent::Queued(path) => (path, false),
            UnitEvent::DidNotRun(path) => (path, true),
        };
        // The list has relative paths, and an error has the whole path. `a/db` ends like `db` too.
        let is_same = |unit: &&mut QueuedUnit| unit.path == *path || (did_not_run && names(&unit.path, path));
        let has_room = self.0.len() < MAX_LISTED;
        match self.0.iter_mut().filter(is_same).max_by_key(|unit| unit.path.len()) {
            Some(unit) => unit.did_not_run = did_not_run,
            None if has_room => self.0.push(QueuedUnit { path: path.clone(), did_not_run }),
            None => {}
        }
    }

    /// The listed unit that runs in this directory.
    pub fn find(&self, directory: &str) -> Option<&QueuedUnit> {
        self.0.iter().filter(|unit| names(&unit.path, directory)).max_by_key(|unit| unit.path.len())
    }
}

/// Whether a path that Terragrunt printed can mean this directory.
pub fn names(printed: &str, directory: &str) -> bool {
    Path::new(directory).ends_with(printed.trim_start_matches("../").trim_start_matches("./"))
        || printed == "."
}
