//! What a stop says of the Terraforms that it waits for.

use super::{Plan, Target};
use crate::state::KillRisk;
use crate::text::some_of;
use crate::time::Limit;

pub const KILL_LOSES: &str = "State that is not yet saved is lost, and the lock stays held.";

impl Plan {
    /// What the run waits for, and what the next forced step would lose.
    pub fn waiting_for(&self, targets: &[Target]) -> String {
        let is_changing = |target: &&Target| matches!(target.kill_risk, KillRisk::Changes(_));
        let Some(target) = targets.iter().filter(|it| !it.has_nested).max_by_key(is_changing) else {
            return "waiting for the last processes to end".into();
        };
        let name = &target.name;
        let what = match &target.kill_risk {
            KillRisk::Changes(vertices) => format!("{name} to finish changing {}", some_of(vertices, 3)),
            KillRisk::StateWrite => format!("{name} to write its state"),
            KillRisk::Reads | KillRisk::OwnRead { .. } => format!("{name} to finish its reads"),
            KillRisk::NothingUnsaved { .. } | KillRisk::Unsure => {
                format!("{name} to save its state and unlock")
            }
        };
        let others =
            if targets.len() > 1 { format!(" (and {} more)", targets.len() - 1) } else { String::new() };
        let next = match self.forced_at {
            Some(_) => format!("kills it. {KILL_LOSES}"),
            None if self.force_after == Limit::Never => format!(
                "ends its providers, as --force-after does in a run that nobody attends. {}",
                ending_work_loses(target)
            ),
            None => format!("ends its providers before --force-after does. {}", ending_work_loses(target)),
        };
        format!("waiting for {what}{others}. {} {next}", self.force_hint)
    }
}

pub fn ending_work(target: &Target) -> String {
    format!("forced: ending the providers and provisioners of {}. {}", target.name, ending_work_loses(target))
}

fn ending_work_loses(target: &Target) -> String {
    match &target.kill_risk {
        KillRisk::Changes(vertices) => format!("State may then be wrong about {}.", some_of(vertices, 3)),
        _ => "A resource that is being created would not be recorded in state.".into(),
    }
}
