//! Describes work that is no Terraform's as a blocker.

use super::blockers::InFlight;
use crate::activity::scripts::{Script, Scripts};
use crate::masking::patterns;
use crate::record::{Blocker, Cause, Program};

impl Scripts {
    pub fn in_flight(&self, script: &Script) -> InFlight {
        let last_output =
            Some(patterns::line(&String::from_utf8_lossy(&self.last_output))).filter(|line| !line.is_empty());
        let program = script.leaf.as_ref().map_or_else(|| "the command".to_owned(), Program::title);
        let blocker = Blocker {
            cause: Cause::LocalCommand,
            detail: match script.hook {
                Some(_) => format!("Terragrunt is waiting for {program}"),
                None => format!("{program} is running, and no Terraform is"),
            },
            process: script.leaf.clone().map(|leaf| Program { last_output, ..leaf }),
            ..Blocker::default()
        };
        InFlight {
            blocker,
            began: script.began,
            advanced: script.began,
            alive_at: script.alive_at,
            ..InFlight::default()
        }
    }
}
