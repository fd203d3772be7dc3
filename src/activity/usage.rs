//! How much CPU each process has used, and how much data it has moved, since the last sample.

use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::process::{Process, ProcessTree};
use crate::record::ProcessState;
use crate::time::Moment;

/// CPU time is counted in ticks of 10 ms, so less than a few is noise.
const LEAST_CPU: Duration = Duration::from_millis(30);

#[derive(Clone, Copy, Debug, Default)]
struct Counters {
    cpu: Duration,
    read: u64,
    written: u64,
    was_runnable: bool,
}

/// What a process has done between two samples.
#[derive(Clone, Copy, Debug, Default)]
pub struct Effort {
    pub cpu: Duration,
    pub read: u64,
    pub written: u64,
    over: Duration,
    pub is_new: bool,
    /// It wanted the CPU at both samples, as on a machine too loaded to give it a tenth of a core.
    pub starved: bool,
}

impl Effort {
    pub fn plus(self, other: Self) -> Self {
        let (read, written) = (self.read + other.read, self.written + other.written);
        Self { cpu: self.cpu + other.cpu, read, written, ..self }
    }

    pub fn computes(&self) -> bool {
        self.cpu >= LEAST_CPU && self.cpu > self.over / 10
    }

    pub fn moves(&self, bytes: u64, per_second: u64) -> bool {
        bytes > 0 && bytes as f64 >= per_second as f64 * self.over.as_secs_f64()
    }

    /// An idle runtime reads a few bytes too: its wake-ups, and its CPU limit.
    pub fn receives(&self) -> bool {
        self.read >= 128
    }

    /// An idle runtime wakes itself by writing one or eight bytes, which it reads back.
    pub fn prints(&self) -> bool {
        let read_back =
            self.read == self.written || (self.written.is_multiple_of(8) && self.read > self.written);
        self.written > 0 && (self.receives() || !read_back)
    }
}

#[derive(Debug, Default)]
pub struct Usage {
    at: Moment,
    counters: FxHashMap<i32, Counters>,
    efforts: FxHashMap<i32, Effort>,
}

impl Usage {
    pub fn measure(&mut self, processes: &ProcessTree, now: Moment) {
        let over = now.since(std::mem::replace(&mut self.at, now));
        let previous = std::mem::take(&mut self.counters);
        self.efforts.clear();
        for process in &processes.members {
            let (cpu, read, written) = (process.cpu, process.read, process.written);
            let before = previous.get(&process.id.pid).copied();
            let old = before.unwrap_or_default();
            let effort = Effort {
                cpu: cpu.saturating_sub(old.cpu),
                read: read.saturating_sub(old.read),
                written: written.saturating_sub(old.written),
                over,
                is_new: before.is_none(),
                starved: old.was_runnable && process.state == ProcessState::Running,
            };
            self.efforts.insert(process.id.pid, effort);
            self.counters.insert(
                process.id.pid,
                Counters { cpu, read, written, was_runnable: process.state == ProcessState::Running },
            );
        }
    }

    pub fn effort(&self, process: &Process) -> Effort {
        self.efforts.get(&process.id.pid).copied().unwrap_or_default()
    }
}
