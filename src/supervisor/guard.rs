//! The pipeline behind a guard. Once a trace is lost or the pipeline has panicked, the supervisor
//! is blind for the rest of the run: it says so once, and never interrupts for a stall.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::live::LiveRun;

pub struct Guard {
    watch: Option<LiveRun>,
    blind_because: Option<String>,
    has_said_so: bool,
}

impl Guard {
    pub fn new(watch: LiveRun) -> Self {
        Self { watch: Some(watch), blind_because: None, has_said_so: false }
    }

    /// Works on the pipeline, unless it has panicked.
    pub fn with<T>(&mut self, work: impl FnOnce(&mut LiveRun) -> T) -> Option<T> {
        let watch = self.watch.as_mut()?;
        let result = catch_unwind(AssertUnwindSafe(|| work(watch))).ok();
        if result.is_none() {
            self.watch = None;
            self.lose("its trace parser has failed");
        }
        result
    }

    /// The same, for an answer that is worth nothing unless the whole trace was seen.
    pub fn trusting<T>(&mut self, work: impl FnOnce(&mut LiveRun) -> T) -> Option<T> {
        if self.blind_because.is_some() { None } else { self.with(work) }
    }

    pub fn lose(&mut self, because: &str) {
        self.blind_because.get_or_insert_with(|| because.to_owned());
    }

    /// The notice of blindness, the first time that there is one.
    pub fn take_notice(&mut self) -> Option<String> {
        let because = self.blind_because.as_ref().filter(|_| !self.has_said_so)?;
        self.has_said_so = true;
        Some(format!(
            "cannot see this run, because {because}; it goes on, and will not be interrupted for a stall"
        ))
    }
}
