//! Decides how a run is stopped: a sampled process tree goes in, and signals to send come out.
//! `docs/stopping.md` has the order: Terraform first, the script last.

pub mod choice;
pub mod forwarding;
pub mod leftovers;
pub mod outside_interrupts;
pub mod plan;
#[cfg(test)]
mod sketch;

use crate::process::{Identity, Process, ProcessTree, Role};

/// A process that is no Terraform. Only these can be signalled without the ledger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NonTerraform(Identity);

impl NonTerraform {
    pub fn of(process: &Process) -> Option<Self> {
        match process.role {
            Role::Terraform | Role::OuterTerraform => None,
            Role::Terragrunt | Role::Provider | Role::Other => Some(Self(process.id)),
        }
    }

    pub fn id(self) -> Identity {
        self.0
    }
}

/// A process group of a run in which no Terraform is left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WrapperGroup(i32);

impl WrapperGroup {
    pub fn of(group: i32, tree: &ProcessTree) -> Option<Self> {
        tree.members.iter().all(|it| NonTerraform::of(it).is_some()).then_some(Self(group))
    }

    pub fn id(self) -> i32 {
        self.0
    }
}
