//! What ending a Terraform by force would put at risk. It is safe only on positive evidence: a wait
//! that Terraform has announced, at a point where it has nothing to save.

use super::custody::{LockHold, Writing};
use super::invocation::{Invocation, Purpose};
use super::outside_graph::Stage;
use super::terraform::Terraform;
use super::vertex::RunningVertex;
use crate::address::Kind;
use crate::record::Phase;

/// What ending one Terraform's work by force would put at risk.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KillRisk {
    /// Only reads are in flight, in providers or external programs.
    Reads,
    /// Only reads are in flight, and one is Terraform's own (`terraform_remote_state`), which ending the
    /// providers does not end. Nothing is unsaved.
    OwnRead {
        lock_may_remain: bool,
    },
    /// It waits on its backend, a download or a prompt, and has nothing unsaved.
    NothingUnsaved {
        lock_may_remain: bool,
    },
    /// These vertices are being changed.
    Changes(Vec<String>),
    StateWrite,
    Unsure,
}

impl KillRisk {
    /// `is_shared` says that several Terraforms write the trace, so that its stage may be any one's.
    pub fn of(terraform: &Terraform, is_shared: bool) -> Self {
        let (outside, running) = (&terraform.outside, || terraform.graph.running.values());
        let changes: Vec<_> =
            running().filter(|work| work.is_change()).map(|work| work.label().to_owned()).collect();
        if !changes.is_empty() {
            return Self::Changes(changes);
        }
        if outside.stage == Stage::Write {
            return Self::StateWrite;
        }
        let is_known = terraform.is_legible && !terraform.graph.overflowed && !terraform.purposes.is_empty();
        let has_unsaved_changes = terraform.custody.writing != Writing::NotNeeded;
        let edits = terraform.purposes.contains(&Purpose::Edit);
        let is_confused = is_shared && (has_unsaved_changes || edits || outside.migrates());
        let may_do_anything =
            terraform.purposes.iter().any(|it| matches!(it, Purpose::Test | Purpose::Unknown));
        if !is_known || is_confused || may_do_anything {
            return Self::Unsure;
        }
        let locks = terraform.invocation.as_ref().is_none_or(Invocation::locks) && !outside.has_local_state();
        let may_hold_lock =
            matches!(terraform.custody.lock, LockHold::Asked | LockHold::Taken | LockHold::Releasing);
        // A command that edits state logs nothing of its lock on most backends.
        let lock_may_remain = locks && (may_hold_lock || is_shared || edits);

        let is_read = |work: &RunningVertex| {
            work.phase != Phase::Apply || !matches!(work.kind(), Kind::Resource(_) | Kind::Action(_))
        };
        let mut calls = running().filter(|work| work.kind() != Kind::Core).peekable();
        if calls.peek().is_some() || outside.stage == Stage::Provider {
            let is_own_read =
                |work: &RunningVertex| work.kind() == Kind::DataSource("terraform_remote_state");
            return match calls.clone().all(is_read) {
                false => Self::Unsure,
                true if !has_unsaved_changes && calls.any(is_own_read) => Self::OwnRead { lock_may_remain },
                // Terraform outlives its providers, and saves what has finished.
                true => Self::Reads,
            };
        }
        let is_safe = match outside.stage {
            // The unlock comes after the write, and a remote run keeps its state elsewhere.
            Stage::Unlock => !outside.migrates(),
            Stage::Remote => true,
            Stage::Prompt(_) | Stage::Download(_) => !has_unsaved_changes,
            Stage::Backend | Stage::Lock if edits => !has_unsaved_changes && outside.is_seen_waiting,
            Stage::Backend | Stage::Lock => !has_unsaved_changes && !outside.migrates(),
            // Nothing shows what it is doing, and a slow write of state looks just the same.
            Stage::Core | Stage::Provider | Stage::Write => false,
        };
        if is_safe { Self::NothingUnsaved { lock_may_remain } } else { Self::Unsure }
    }
}
