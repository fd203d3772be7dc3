//! Reads earlier runs for a live one, on a thread of its own.

use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::guard::Guard;
use crate::failure::OrLog;
use crate::history::{self, History};
use crate::record::Record;
use crate::store::Store;
use crate::time::Moment;

/// A run that is over sooner needs no estimate, and is spared the reading.
const SOONEST: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct HistoryReader {
    /// The workspace that was last read for. A script may select another.
    workspace: Option<String>,
    reading: Option<JoinHandle<History>>,
}

impl HistoryReader {
    /// Starts the reading when it is due, and hands over what was read. Never waits.
    /// Tells whether it has just done so.
    pub fn advance(&mut self, store: &Store, run: &Record, guard: &mut Guard, now: Moment) -> bool {
        if let Some(reading) = self.reading.take_if(|reading| reading.is_finished()) {
            let history = reading.join().map_err(|_| "its thread panicked").or_log("read the history");
            return history.and_then(|history| guard.with(|live| live.learn(history))).is_some();
        }
        let workspace = history::workspace(run);
        if self.reading.is_none()
            && self.workspace.as_deref() != Some(workspace)
            && now.0 >= SOONEST
            && guard.with(|live| live.has_walked_graph()) == Some(true)
        {
            self.workspace = Some(workspace.to_owned());
            let (store, run) = (store.clone(), run.clone());
            self.reading =
                thread::Builder::new().spawn(move || store.history_for(&run)).or_log("start a thread");
        }
        false
    }
}
