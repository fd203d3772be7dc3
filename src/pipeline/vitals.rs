//! Signs of life in the process tree: who has used the CPU or moved data since the last sample.

use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Moment, Process, Role, Sample};
use crate::record::Program;

/// CPU time is counted in ticks of 10 ms, so less than a few is noise.
const LEAST_CPU: Duration = Duration::from_millis(30);

/// Starting a program reads a few kilobytes, which a loop around `sleep` does all the time.
const READ_PER_SECOND_WHILE_SPAWNING: u64 = 256 << 10;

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
    starved: bool,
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
    fn prints(&self) -> bool {
        let read_back =
            self.read == self.written || (self.written.is_multiple_of(8) && self.read > self.written);
        self.written > 0 && (self.receives() || !read_back)
    }

    fn is_life_in_command(&self) -> bool {
        let reads = self.moves(self.read, READ_PER_SECOND_WHILE_SPAWNING);
        self.computes() || (self.starved && !self.cpu.is_zero()) || reads || self.prints()
    }
}

#[derive(Debug, Default)]
pub struct Vitals {
    at: Moment,
    counters: FxHashMap<i32, Counters>,
    efforts: FxHashMap<i32, Effort>,
}

/// A command with all that it has started.
#[derive(Debug)]
pub struct Tree<'a> {
    pub root: &'a Process,
    pub members: Vec<&'a Process>,
}

impl Vitals {
    pub fn measure(&mut self, sample: &Sample, now: Moment) {
        let over = now.since(std::mem::replace(&mut self.at, now));
        let below = sample
            .terraforms
            .iter()
            .flat_map(|terraform| terraform.descendants.iter().chain([&terraform.process]));
        let previous = std::mem::take(&mut self.counters);
        self.efforts.clear();
        for process in below.chain(&sample.others) {
            let (cpu, read, written) = (process.cpu, process.read, process.written);
            let before = previous.get(&process.pid).copied();
            let old = before.unwrap_or_default();
            let effort = Effort {
                cpu: cpu.saturating_sub(old.cpu),
                read: read.saturating_sub(old.read),
                written: written.saturating_sub(old.written),
                over,
                is_new: before.is_none(),
                starved: old.was_runnable && process.state == 'R',
            };
            self.efforts.insert(process.pid, effort);
            self.counters
                .insert(process.pid, Counters { cpu, read, written, was_runnable: process.state == 'R' });
        }
    }

    pub fn effort(&self, process: &Process) -> Effort {
        self.efforts.get(&process.pid).copied().unwrap_or_default()
    }

    /// Whether a command computes, prints or moves data.
    pub fn shows_life(&self, tree: &Tree<'_>) -> bool {
        tree.members.iter().any(|&process| {
            let effort = self.effort(process);
            // A lone, lasting process reads only what it works on. Between two of its children a
            // shell looks like one, with their reads to its name.
            let only_reads =
                || !effort.is_new && effort.receives() && tree.is_leaf(process) && !process.is_shell();
            effort.is_life_in_command() || only_reads()
        })
    }
}

impl<'a> Tree<'a> {
    /// Groups processes under those of them whose parent is not among them.
    pub fn grow(processes: impl IntoIterator<Item = &'a Process>) -> Vec<Self> {
        let processes: Vec<_> = processes.into_iter().collect();
        let pids: FxHashSet<_> = processes.iter().map(|process| process.pid).collect();
        let mut children = FxHashMap::<_, Vec<_>>::default();
        let mut trees = Vec::new();
        for process in processes {
            match pids.contains(&process.parent) {
                true => children.entry(process.parent).or_default().push(process),
                false => trees.push(Self { root: process, members: vec![process] }),
            }
        }
        for tree in &mut trees {
            let mut next = 0;
            while let Some(member) = tree.members.get(next) {
                tree.members.extend(children.remove(&member.pid).unwrap_or_default());
                next += 1;
            }
        }
        trees.sort_by_key(|tree| tree.root.pid);
        trees
    }

    /// The process that the others most likely wait for: the deepest, and of those the first.
    pub fn leaf(&self) -> Program {
        let living = || self.members.iter().filter(|process| process.state != 'Z');
        let deepest = living().next_back().map_or(self.root.parent, |last| last.parent);
        program(living().find(|process| process.parent == deepest).unwrap_or(&self.root))
    }

    pub fn holds_terraform(&self) -> bool {
        self.members.iter().any(|process| process.role == Role::Terraform)
    }

    fn is_leaf(&self, process: &Process) -> bool {
        self.members.iter().all(|member| member.parent != process.pid)
    }
}

/// The part of a process that may be shown: never its arguments.
pub fn program(process: &Process) -> Program {
    let state = match process.state {
        'R' => "running",
        'D' => "waiting for I/O",
        'T' | 't' => "stopped",
        'Z' => "exited",
        _ => "sleeping",
    };
    Program {
        name: process.name().to_owned(),
        pid: Some(process.pid),
        state: Some(state.into()),
        last_output: None,
    }
}
