//! Follows one run from outside, until it ends.

use std::fs::{self, File, TryLockError};
use std::time::SystemTime;

use anyhow::{Context, Result};

use super::run_directory::RunDirectory;
use super::{LIVE, Store};
use crate::record::{Outcome, Record};

pub struct FollowedRun {
    store: Store,
    pub id: String,
    /// Held open, since a run deletes the file shortly before it prints its summary and lets go of the lock.
    lock: Option<File>,
    record: Record,
    saved_at: Option<SystemTime>,
}

impl FollowedRun {
    /// The named run, or the only live one started in this directory, or else the newest started here.
    pub fn find(run: Option<&str>) -> Result<Self> {
        let store = Store::open();
        let is_live = |id: &String| super::is_live(&store.run_directory(id));
        let id = match store.find_live(run) {
            Ok(id) => id,
            Err(several_are_live) if run.is_none() && store.started_here()?.iter().any(is_live) => {
                return Err(several_are_live);
            }
            Err(_) => store.find(run)?,
        };
        Self::open(store, id)
    }

    pub fn open(store: Store, id: String) -> Result<Self> {
        let lock = File::open(store.run_directory(&id).join(LIVE)).ok();
        Ok(Self { record: store.load_brief(&id)?, store, id, lock, saved_at: None })
    }

    pub fn directory(&self) -> RunDirectory {
        RunDirectory(self.store.run_directory(&self.id))
    }

    pub fn is_live(&self) -> bool {
        self.lock.as_ref().is_some_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    pub fn wait(&self) -> Result<()> {
        let locked = self.lock.as_ref().map_or(Ok(()), File::lock_shared);
        locked.with_context(|| format!("cannot wait for run {}", self.id))
    }

    /// Its record without the timeline. The file is read again only when it has changed.
    pub fn record(&mut self) -> Result<&Record> {
        let path = self.store.place_of(&self.id).record(&self.id);
        let saved_at = fs::metadata(&path).and_then(|file| file.modified()).ok();
        if saved_at.is_none() || saved_at != self.saved_at || !self.is_live() {
            self.saved_at = saved_at;
            self.record = match self.store.load_brief(&self.id) {
                // Only a command that succeeds and walks no graph takes its record away.
                Err(_) if !path.exists() => without_record(std::mem::take(&mut self.record)),
                record => record?,
            };
        }
        Ok(&self.record)
    }
}

fn without_record(last_seen: Record) -> Record {
    let Record { format, id, command, directory, started_at, supervisor_pid, .. } = last_seen;
    let succeeded = Record { outcome: Outcome::Succeeded, exit_code: Some(0), ..Record::default() };
    let ended_at = last_seen.ended_at.or(Some(jiff::Timestamp::now()));
    Record { format, id, command, directory, started_at, ended_at, supervisor_pid, ..succeeded }
}
