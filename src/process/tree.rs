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
        std::iter::successors(Some(of), parent).skip(1)
    }

    /// Parents before children.
    pub fn descendants(&self, of: Identity) -> impl Iterator<Item = &Process> {
        let mut family = FxHashSet::from_iter([of.pid]);
        self.members.iter().filter(move |it| family.contains(&it.parent) && family.insert(it.id.pid))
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

    /// The process that the others most likely wait for: the deepest, and of those the first.
    pub fn leaf(&self) -> Program {
        let living = || self.members.iter().filter(|process| process.state != ProcessState::Exited);
        let deepest = living().next_back().map_or(self.root.parent, |last| last.parent);
        living().find(|process| process.parent == deepest).unwrap_or(&self.root).program()
    }

    pub fn holds_terraform(&self) -> bool {
        self.members.iter().any(|process| process.is_terraform())
    }

    pub fn is_leaf(&self, process: &Process) -> bool {
        self.members.iter().all(|member| member.parent != process.id.pid)
    }
}
