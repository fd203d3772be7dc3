//! Reads the timelines that history is made from, within a bound on the time that takes.

use anyhow::Result;

use super::Store;
use crate::failure::OrLog;
use crate::history::{History, is_earlier_run_of};
use crate::record::Record;

/// No further timeline is read once this many spans have been. The other runs count with their slowest spans.
const SPANS_READ: usize = 40_000;

/// This many of the newest runs are read first, and then those that changed something, since most runs are plans.
const NEWEST: usize = 2;

impl Store {
    /// What the stored runs teach about this one.
    pub fn history_for(&self, run: &Record) -> History {
        let mut earlier = self.list().records;
        earlier.retain(|other| is_earlier_run_of(run, other));
        add_timelines(&mut earlier, |_, record| self.load(&record.id));
        tracing::debug!(runs = earlier.len(), "read the history of this directory and workspace");
        History::for_run(run, &earlier)
    }
}

/// `records` are newest first. `load` reads the whole of the record with this index.
pub fn add_timelines(records: &mut [Record], load: impl Fn(usize, &Record) -> Result<Record>) {
    let changed_nothing = |record: &Record| record.changes.is_some_and(|changes| changes.done == 0);
    let mut order: Vec<_> = (0..records.len()).collect();
    order.sort_by_key(|&index| index >= NEWEST && changed_nothing(&records[index]));
    let mut spans_read = 0;
    for index in order {
        if spans_read >= SPANS_READ {
            return;
        }
        let record = &mut records[index];
        if record.timeline.is_empty() {
            let whole = load(index, record).or_log("read a record's timeline");
            record.timeline = whole.map(|whole| whole.timeline).unwrap_or_default();
            spans_read += record.timeline.len();
        }
    }
}
