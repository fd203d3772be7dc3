//! The processes of a run at one moment, and how they are related.

use rustc_hash::FxHashSet;

use super::Identity;
use crate::pipeline::{Process, Role};

#[derive(Clone, Debug)]
pub struct Member {
    pub id: Identity,
    pub process: Process,
    /// It only relays for the Terraform that is its child, as Terraform did up to 1.0.
    pub is_outer_terraform: bool,
    /// The name that `ps` shows.
    pub short_name: String,
    pub(super) threads: i64,
}

impl Member {
    pub fn is_terraform(&self) -> bool {
        self.process.role == Role::Terraform
    }
}

/// Parents before children.
#[derive(Debug, Default)]
pub struct Tree {
    pub members: Vec<Member>,
}

impl Tree {
    pub fn terraforms(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.is_terraform())
    }

    /// Nearest first.
    pub fn ancestors<'a>(&'a self, of: &'a Member) -> impl Iterator<Item = &'a Member> {
        let parent = |child: &&Member| self.members.iter().find(|it| it.id.pid == child.process.parent);
        std::iter::successors(Some(of), parent).skip(1)
    }

    /// Parents before children.
    pub fn descendants(&self, of: Identity) -> impl Iterator<Item = &Member> {
        let mut family = FxHashSet::from_iter([of.pid]);
        self.members.iter().filter(move |it| family.contains(&it.process.parent) && family.insert(it.id.pid))
    }

    /// All that is not at or below a Terraform.
    pub fn others(&self) -> impl Iterator<Item = &Member> {
        let mut below = FxHashSet::default();
        self.members.iter().filter(move |it| {
            !((it.is_terraform() || below.contains(&it.process.parent)) && below.insert(it.id.pid))
        })
    }
}
