//! How much CPU each process has used, and how much data it has moved, since the last sample.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::commands::TRANSFER_PER_SECOND;
use super::connections::{Connections, Traffic};
use crate::process::{Process, ProcessTree, Role};
use crate::record::ProcessState;
use crate::time::Moment;

/// CPU time is counted in ticks of 10 ms, so less than a few is noise.
const LEAST_CPU: Duration = Duration::from_millis(30);

#[derive(Clone, Copy, Debug, Default)]
struct Counters {
    cpu: Duration,
    read: u64,
    written: u64,
    reaped: u64,
    was_runnable: bool,
}

/// What a process has done between two samples.
#[derive(Clone, Copy, Debug, Default)]
pub struct Effort {
    pub cpu: Duration,
    /// Without the keep-alives on its connections.
    pub read: u64,
    pub written: u64,
    /// `read` and `written` leave out `send` and `recv`, which is how Python, curl and most C programs
    /// use the network. Go programs have their traffic in both.
    pub traffic: Traffic,
    /// Its requests got answers.
    pub is_answered: bool,
    over: Duration,
    pub is_new: bool,
    /// A child of it has ended, so the child's work is counted here too.
    pub has_reaped: bool,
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

    /// Whether it reads or writes as fast as a slow transfer.
    pub fn transfers(&self) -> bool {
        self.moves(self.read.max(self.written), TRANSFER_PER_SECOND)
    }

    pub fn moves(&self, bytes: u64, per_second: u64) -> bool {
        bytes > 0 && bytes as f64 >= per_second as f64 * self.over.as_secs_f64()
    }

    /// Whether a Go program has exchanged as much as a small HTTP request and its answer. Its runtime's
    /// wake-ups are read back, so they add the same to both counts.
    fn exchanges_messages(&self) -> bool {
        self.receives() && self.written >= 96 && self.read.abs_diff(self.written) >= 64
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
    pub connections: Connections,
}

impl Usage {
    pub fn measure(&mut self, processes: &ProcessTree, now: Moment) {
        let over = now.since(std::mem::replace(&mut self.at, now));
        let previous = std::mem::take(&mut self.counters);
        let all_traffic = self.connections.measure(processes, over, now);
        self.efforts.clear();
        for process in &processes.members {
            let pid = process.id.pid;
            let Process { cpu, read, written, reaped, .. } = *process;
            let is_runnable = process.state == ProcessState::Running;
            let old = previous.get(&pid).copied().unwrap_or_default();
            let traffic = all_traffic.get(&pid).copied().unwrap_or_default();
            let mut effort = Effort {
                cpu: cpu.saturating_sub(old.cpu),
                read: read.saturating_sub(old.read + traffic.keep_alives_received),
                written: written.saturating_sub(old.written + traffic.keep_alives_sent),
                traffic,
                is_answered: traffic.received > 0,
                over,
                is_new: !previous.contains_key(&pid),
                has_reaped: reaped != old.reaped,
                starved: old.was_runnable && is_runnable,
            };
            // A provider that opens a connection for each poll has none that a sample could see.
            let has_no_connection = process.details.as_ref().is_some_and(|it| it.connections.is_empty());
            if process.role == Role::Provider
                && has_no_connection
                && !effort.is_new
                && !effort.has_reaped
                && effort.exchanges_messages()
            {
                effort.is_answered = true;
                self.connections.note_answer(pid, None, now);
            }
            self.efforts.insert(pid, effort);
            self.counters.insert(pid, Counters { cpu, read, written, reaped, was_runnable: is_runnable });
        }
    }

    pub fn effort(&self, process: &Process) -> Effort {
        self.efforts.get(&process.id.pid).copied().unwrap_or_default()
    }
}
