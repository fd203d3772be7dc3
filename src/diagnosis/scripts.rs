//! Describes work that is no Terraform's as a blocker.

use super::blockers::{InFlight, peers};

use crate::activity::scripts::{Script, Scripts};
use crate::masking;
use crate::record::{Blocker, Cause, Program};

impl Scripts {
    pub fn in_flight(&self, script: &Script) -> InFlight {
        let last_output = match script.hook {
            Some(_) => script.last_output.as_deref().map(masking::line),
            None => Some(masking::line(&String::from_utf8_lossy(&self.last_output))),
        };
        let last_output = last_output.filter(|line| !line.is_empty());
        let program = script.leaf.as_ref().map_or_else(|| "the command".to_owned(), Program::title);
        let hook =
            script.origin.as_ref().map(|origin| format!("the hook \"{}\"", masking::line(&origin.name)));
        let detail = match (script.hook, hook) {
            (Some(_), hook) if script.is_leftover => {
                held_open(hook.as_deref().unwrap_or("a command of Terragrunt's"), &program)
            }
            (Some(_), Some(hook)) => format!("{hook} is running {program}"),
            (Some(_), None) => format!("Terragrunt is waiting for {program}"),
            (None, _) => format!("{program} is running outside Terraform"),
        };
        let directory = script.origin.as_ref().and_then(|origin| origin.directory.as_deref());
        let mut blocker = Blocker {
            cause: Cause::LocalCommand,
            unit: directory.and_then(|path| path.split("/.terragrunt-cache/").next()).map(str::to_owned),
            detail,
            process: script.leaf.clone().map(|leaf| Program { last_output, ..leaf }),
            ..Blocker::default()
        };
        peers::add_connection(&mut blocker, script.connection.as_ref());
        InFlight {
            blocker,
            began: script.began,
            advanced: script.began,
            alive_at: script.alive_at,
            is_certain: script.is_leftover,
            ..InFlight::default()
        }
    }
}

/// Terraform and Terragrunt wait for the end of a command's output, not only for the command.
pub fn held_open(command: &str, leftover: &str) -> String {
    format!("{command} has exited, but {leftover}, which it left running, holds its output open")
}
