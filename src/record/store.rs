//! Where runs are kept: `ID.json` is a run's record, and the directory `ID` holds its raw logs.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Record;

#[derive(Clone, Debug)]
pub struct Store {
    root: PathBuf,
}

/// A new run's private directory.
#[derive(Debug)]
pub struct NewRun {
    pub id: String,
    pub directory: PathBuf,
    /// Locked for as long as the run is live, by every process that inherits it.
    pub live: File,
}

impl Store {
    /// The state directory or, where that cannot be written, a private temporary one.
    pub fn open() -> Result<Self> {
        todo!()
    }

    pub fn create_run(&self) -> Result<NewRun> {
        todo!()
    }

    pub fn run_directory(&self, id: &str) -> PathBuf {
        self.root.join(id)
    }

    pub fn save(&self, _record: &Record) -> Result<()> {
        todo!()
    }

    /// Deletes a run's record, if it has one.
    pub fn forget(&self, _id: &str) {
        todo!()
    }

    /// The whole record. One that says `running` but is not live reads `lost`.
    pub fn load(&self, _id: &str) -> Result<Record> {
        todo!()
    }

    /// The id of the named run, or of the newest one started in this directory.
    pub fn find(&self, _run: Option<&str>) -> Result<String> {
        todo!()
    }

    /// The id of the named live run, or of the only live one started in this directory.
    pub fn find_live(&self, _run: Option<&str>) -> Result<String> {
        todo!()
    }

    /// Deletes old logs and records, never a live run's.
    pub fn prune(&self) {
        todo!()
    }
}

/// Whether some process still holds the `live` lock in this run directory.
pub fn is_live(_run_directory: &Path) -> bool {
    todo!()
}

/// Writes a record to a file of the user's choosing, atomically where it is a regular file.
pub fn write_to(_path: &Path, _record: &Record) -> Result<()> {
    todo!()
}
