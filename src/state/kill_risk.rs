//! What ending a Terraform by force would put at risk.

use super::invocation::{Invocation, Purpose};
use super::outside_graph::Stage;
use super::terraform::Terraform;
use crate::address::Kind;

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
        let edits = terraform.purposes.iter().any(|purpose| matches!(purpose, Purpose::Test | Purpose::Edit));
        let is_known = terraform.is_legible && !terraform.graph.overflowed && !terraform.purposes.is_empty();
        if !is_known || edits || (is_shared && terraform.has_changed) {
            return Self::Unsure;
        }
        // Terraform outlives its providers, and saves what has finished.
        if running().any(|work| work.kind() != Kind::Core) || outside.stage == Stage::Provider {
            return Self::Reads;
        }
        let subcommand = terraform.invocation.as_ref().map(Invocation::subcommand);
        let has_imported = subcommand == Some("import") && terraform.has_walked;
        let may_be_unsaved = match outside.stage {
            Stage::Unlock | Stage::Remote => false,
            Stage::Prompt(_) | Stage::Download(_) => terraform.has_changed,
            _ => terraform.has_changed || outside.migrates() || has_imported,
        };
        if may_be_unsaved || (is_shared && (outside.migrates() || has_imported)) {
            return Self::Unsure;
        }
        let locks = terraform.invocation.as_ref().is_none_or(Invocation::locks);
        Self::NothingUnsaved {
            lock_may_remain: (outside.has_asked_for_lock() || is_shared)
                && locks
                && !outside.has_local_state(),
        }
    }
}
