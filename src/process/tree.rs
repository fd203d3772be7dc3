//! The processes of a run at one moment, and how they are related.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Identity, Process};
use crate::record::{ProcessState, Program};

/// Parents before children.
#[derive(Clone, Debug, Default)]
pub struct ProcessTree {
    pub members: Vec<Process>,
}

impl ProcessTree {
    pub fn terraforms(&self) -> impl Iterator<Item = &Process> {
        self.members.iter().filter(|member| member.is_terraform())
    }

    /// Nearest first.
    pub fn ancestors<'a>(&'a self, of: &'a Process) -> impl Iterator<Item = &'a Process> {
        let parent = |child: &&Process| self.members.iter().find(|it| it.id.pid == child.parent);
        // A pid that was reused while the sample was taken can close a loop.
        std::iter::successors(Some(of), parent).skip(1).take(self.members.len())
    }

    /// Parents before children.
    pub fn descendants(&self, of: Identity) -> impl Iterator<Item = &Process> {
        let mut family = FxHashSet::from_iter([of.pid]);
        self.members.iter().filter(move |it| family.contains(&it.parent) && family.insert(it.id.pid))
    }

    /// Its parent, if that has given it a terminal of its own, as `script` and `sudo` do.
    pub fn relay_of<'a>(&'a self, process: &'a Process) -> Option<&'a Process> {
        self.ancestors(process).next().filter(|parent| ![0, parent.terminal].contains(&process.terminal))
    }

    /// The pids of all that is above a Terraform.
    pub fn wrappers(&self) -> FxHashSet<i32> {
        self.terraforms().flat_map(|terraform| self.ancestors(terraform)).map(|it| it.id.pid).collect()
    }

    /// The pids of all that a Terraform's output is piped to, directly or not, and of their children.
    pub fn readers_of_terraform(&self) -> FxHashSet<i32> {
        let outputs = |process: &Process| process.details.as_ref().map(|it| it.output_pipes.clone());
        let writers = self.terraforms().flat_map(|terraform| self.ancestors(terraform).chain([terraform]));
        let mut pipes: FxHashSet<u64> = writers.filter_map(outputs).flatten().collect();
        let mut readers = FxHashSet::default();
        loop {
            let known = readers.len();
            for process in self.others() {
                let input = process.details.as_ref().and_then(|details| details.input_pipe);
                if readers.contains(&process.parent) || input.is_some_and(|pipe| pipes.contains(&pipe)) {
                    readers.insert(process.id.pid);
                    pipes.extend(outputs(process).unwrap_or_default());
                }
            }
            if readers.len() == known {
                return readers;
            }
        }
    }

    /// What the exited children of a process left running, with the output that it reads still open.
    pub fn leftovers_of(&self, reader: &Process) -> Vec<Subtree<'_>> {
        let Some(pipes) = reader.details.as_ref().map(|details| &details.other_read_pipes) else {
            return Vec::new();
        };
        let writes_to_it = |process: &&Process| {
            process.details.as_ref().is_some_and(|it| it.output_pipes.iter().any(|pipe| pipes.contains(pipe)))
        };
        let is_detached = |process: &&Process| {
            process.id != reader.id && self.ancestors(process).all(|ancestor| ancestor.id != reader.id)
        };
        Subtree::group(self.others().filter(writes_to_it).filter(is_detached))
    }

    /// All that is not at or below a Terraform.
    pub fn others(&self) -> impl Iterator<Item = &Process> {
        let mut below = FxHashSet::default();
        self.members
            .iter()
            .filter(move |it| !((it.is_terraform() || below.contains(&it.parent)) && below.insert(it.id.pid)))
    }
}

/// A command with all that it has started.
#[derive(Debug)]
pub struct Subtree<'a> {
    pub root: &'a Process,
    pub members: Vec<&'a Process>,
}

impl<'a> Subtree<'a> {
    /// Groups processes under those of them whose parent is not among them.
    pub fn group(processes: impl IntoIterator<Item = &'a Process>) -> Vec<Self> {
        let processes: Vec<_> = processes.into_iter().collect();
        let pids: FxHashSet<_> = processes.iter().map(|process| process.id.pid).collect();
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
                tree.members.extend(children.remove(&member.id.pid).unwrap_or_default());
                next += 1;
            }
        }
        trees.sort_by_key(|tree| tree.root.id.pid);
        trees
    }

    /// The process that the others most likely wait for, with the script or program that it works for.
    pub fn leaf(&self) -> Program {
        let living = || self.members.iter().filter(|process| process.state != ProcessState::Exited);
        let deepest = living().next_back().map_or(self.root.parent, |last| last.parent);
        self.program(living().find(|process| process.parent == deepest).unwrap_or(&self.root))
    }

    /// Names a member with the nearest script at or above it, or else with the program that was started.
    pub fn program(&self, member: &'a Process) -> Program {
        let parent = |child: &&'a Process| self.members.iter().copied().find(|it| it.id.pid == child.parent);
        let upwards: Vec<_> = std::iter::successors(Some(member), parent).collect();
        let first_program = || Some(upwards.iter().rfind(|process| !process.is_launcher())?.name());
        let started = upwards.iter().find_map(|process| process.script()).or_else(first_program);
        Program {
            started: started.filter(|name| *name != member.name()).map(str::to_owned),
            ..member.program()
        }
    }

    pub fn holds_terraform(&self) -> bool {
        self.members.iter().any(|process| process.is_terraform())
    }

    /// The pids of the members that have no children.
    pub fn leaves(&self) -> FxHashSet<i32> {
        let parents: FxHashSet<_> = self.members.iter().map(|member| member.parent).collect();
        self.members.iter().map(|member| member.id.pid).filter(|pid| !parents.contains(pid)).collect()
    }

    pub fn is_leaf(&self, process: &Process) -> bool {
        self.members.iter().all(|member| member.parent != process.id.pid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loop_of_parents_has_an_end() {
        let process =
            |pid, parent| Process { id: Identity { pid, started: 0 }, parent, ..Process::default() };
        let tree = ProcessTree { members: vec![process(1, 2), process(2, 1)] };
        assert_eq!(tree.ancestors(&tree.members[0]).take(9).count(), 2);
    }
}
