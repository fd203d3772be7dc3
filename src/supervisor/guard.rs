//! The live run behind a guard. Once a trace is lost or a parser has panicked, the supervisor is
//! blind for the rest of the run: it says so once, and never interrupts for a stall.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::live::LiveRun;
use crate::watchdog::notice::cannot_see;

pub struct Guard {
    run: Option<LiveRun>,
    blind_because: Option<String>,
    has_said_so: bool,
}

impl Guard {
    pub fn new(run: LiveRun) -> Self {
        Self { run: Some(run), blind_because: None, has_said_so: false }
    }

    /// Works on the live run, unless it has panicked.
    pub fn with<T>(&mut self, work: impl FnOnce(&mut LiveRun) -> T) -> Option<T> {
        let run = self.run.as_mut()?;
        let result = catch_unwind(AssertUnwindSafe(|| work(run))).ok();
        if result.is_none() {
            self.run = None;
            self.lose("its trace parser has failed");
        }
        result
    }

    /// The same, for an answer that is worth nothing unless the whole trace was seen.
    pub fn trusting<T>(&mut self, work: impl FnOnce(&mut LiveRun) -> T) -> Option<T> {
        if self.blind_because.is_some() { None } else { self.with(work) }
    }

    pub fn lose(&mut self, because: &str) {
        if self.blind_because.is_none() {
            tracing::debug!(because, "the run can no longer be seen");
            self.blind_because = Some(because.to_owned());
        }
    }

    /// The notice of blindness, the first time that there is one.
    pub fn take_notice(&mut self) -> Option<String> {
        let because = self.blind_because.as_ref().filter(|_| !self.has_said_so)?;
        self.has_said_so = true;
        Some(cannot_see(because))
    }
}
