//! What ending a Terraform by force would put at risk.

use super::invocation::{Invocation, Purpose};
use super::stage::Doing;
use super::trace::Trace;
use crate::address::Kind;

/// What ending one Terraform's work by force would put at risk.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Exposure {
    /// Only reads are in flight, in providers or external programs.
    Reads,
    /// It waits on its backend, a download or a prompt, and has nothing unsaved.
    NothingUnsaved {
        lock_may_remain: bool,
    },
    /// These vertices are being changed.
    Changes(Vec<String>),
    StateWrite,
    Unsure,
}

impl Exposure {
    /// `is_shared` says that several Terraforms write the trace, so that its stage may be any one's.
    pub(super) fn of(trace: &Trace, is_shared: bool) -> Self {
        let (stage, running) = (&trace.stage, || trace.graph.running.values());
        let changes: Vec<_> =
            running().filter(|work| work.is_change()).map(|work| work.label().to_owned()).collect();
        if !changes.is_empty() {
            return Self::Changes(changes);
        }
        if stage.doing == Doing::Write {
            return Self::StateWrite;
        }
        let edits = trace.purposes.iter().any(|purpose| matches!(purpose, Purpose::Test | Purpose::Edit));
        let is_known = trace.is_legible && !trace.graph.overflowed && !trace.purposes.is_empty();
        if !is_known || edits || (is_shared && trace.has_changed) {
            return Self::Unsure;
        }
        // Terraform outlives its providers, and saves what has finished.
        if running().any(|work| work.kind() != Kind::Core) || stage.doing == Doing::Provider {
            return Self::Reads;
        }
        let subcommand = trace.invocation.as_ref().map(Invocation::subcommand);
        let has_imported = subcommand == Some("import") && trace.has_walked;
        let may_be_unsaved = match stage.doing {
            Doing::Unlock | Doing::Remote => false,
            Doing::Prompt(_) | Doing::Download(_) => trace.has_changed,
            _ => trace.has_changed || stage.migrates || has_imported,
        };
        if may_be_unsaved || (is_shared && (stage.migrates || has_imported)) {
            return Self::Unsure;
        }
        let locks = trace.invocation.as_ref().is_none_or(Invocation::locks);
        Self::NothingUnsaved { lock_may_remain: (stage.locked || is_shared) && locks && !stage.local_state }
    }
}
