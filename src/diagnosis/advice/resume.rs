//! The commands of the closing verdict: how to go on, and how to free a lock that the run left.

use super::commands::Commands;
use super::say;
use super::shell::ShellCommand;
use super::terragrunt::TerragruntLine;
use super::typed::Typed;
use crate::masking;
use crate::record::Advice;
use crate::state::arguments::{Arguments, Effect, effect_of};
use crate::text::typed;

const RESUME: &str = "To resume";

impl Commands {
    /// How to go on with the whole run. Make the commands from the Terraform that did not finish,
    /// or from none if there is no single one.
    pub fn resume_run(&self) -> Option<Advice> {
        match &self.typed {
            Typed::Terragrunt(line) => Some(self.resume_terragrunt(line)),
            Typed::Script(words) if self.is_terragrunt() || !self.is_operation() => Some(resume_script(words)),
            Typed::Script(words) => self.resume(RESUME, |command| {
                let script = typed(&masking::command(words)[..1]);
                command.with_caveat(format!(
                    "This is only the Terraform step of {script}: it needs what that sets up, and leaves out its later steps."
                ))
            }),
            // A log may hold several units, and does not say how they were chosen.
            Typed::Unknown if self.is_terragrunt() => None,
            Typed::Terraform | Typed::Unknown => self.resume(RESUME, |command| command),
        }
    }

    /// How to go on with one unit of several. For a unit that never started, make the commands from
    /// no Terraform, and move them `within` the unit.
    pub fn resume_unit(&self) -> Option<Advice> {
        let is_one_of_many = match &self.typed {
            Typed::Terragrunt(line) => line.runs_many_units(),
            _ => self.is_operation(),
        };
        if !is_one_of_many {
            return None;
        }
        let purpose = match self.asked.as_ref()?.destroys() {
            true => "To resume one unit, once the units that depend on it are destroyed",
            false => "To resume one unit, once the units that it depends on are done",
        };
        self.resume(purpose, |command| command)
    }

    /// How to free the lock that this Terraform left behind.
    pub fn force_unlock(&self, id: Option<&str>) -> Advice {
        let id = id.filter(|id| !id.starts_with('-'));
        let mut command = self.command(&self.other("force-unlock", &[id.unwrap_or("LOCK_ID")]));
        if id.is_none() {
            command
                .caveats
                .push("Its id is unknown: a plan fails and prints it. Put that in place of LOCK_ID.".into());
        }
        command.advice("Once you are sure that no run is using this state, free the lock")
    }

    /// The user's own command with these arguments, and what repeating it would do.
    pub(super) fn again(&self, arguments: &Arguments) -> ShellCommand {
        self.with_effects(self.command(arguments), arguments)
    }

    fn with_effects(&self, mut command: ShellCommand, arguments: &Arguments) -> ShellCommand {
        if let Some(file) = arguments.saved_plan() {
            command.caveats.push(format!("It applies the saved plan {file} without asking, as before."));
        }
        if arguments.value("replace").is_some() && self.has_applied {
            command
                .caveats
                .push("Leave out -replace for a resource that this run has already replaced.".into());
        }
        command
    }

    fn is_operation(&self) -> bool {
        self.asked.as_ref().is_some_and(Arguments::walks_resources)
    }

    fn resume(&self, purpose: &str, finish: impl Fn(ShellCommand) -> ShellCommand) -> Option<Advice> {
        if let Some(file) = self.spent_plan() {
            return Some(self.command(&self.other("show", &[file])).advice(&format!(
                "The saved plan {file} is out of date, and the options that it was made with are unknown. \
                 To resume, make it again with the command that made it, and apply that. To see what it held"
            )));
        }
        let asked = self.asked.as_ref()?;
        // The operands of other subcommands, such as the id of an import, may be secrets.
        if !asked.operands.is_empty() && asked.saved_plan().is_none() {
            return Some(say("To resume, run your own command again."));
        }
        Some(finish(self.again(asked)).advice(purpose))
    }

    fn resume_terragrunt(&self, line: &TerragruntLine) -> Advice {
        let Some(asked) = self.asked.as_ref().filter(|asked| asked.operands.is_empty()) else {
            return match line.passed_on.as_ref().map(Arguments::verb) {
                Some("apply") => say(
                    "A saved plan is out of date once its apply has begun, and the options that it was made with are unknown. \
                     To resume, plan again with the command that made it, and apply that.",
                ),
                _ => say("To resume, run your own command again."),
            };
        };
        let mut command = self.with_effects(self.assemble(Some(line), None, asked), asked);
        if line.runs_many_units() && matches!(asked.verb(), "apply" | "destroy") {
            command.caveats.push(
                "Terragrunt asks once, and then changes every unit without showing its plan first.".into(),
            );
        }
        command.advice(RESUME)
    }
}

/// A script is repeated only if that shows no secret and approves nothing in advance.
fn resume_script(words: &[String]) -> Advice {
    let approves = |word: &String| {
        let names = word.split([' ', '=', '\'', '"', ';']).filter_map(|part| part.strip_prefix('-'));
        names
            .map(|name| name.trim_start_matches('-'))
            .any(|name| effect_of(name) == Effect::Unattended || name.ends_with("non-interactive"))
    };
    if words.iter().any(approves) || masking::command(words) != words {
        return say("To resume, run your own command again. It repeats the steps that had finished.");
    }
    ShellCommand::of(words).advice("To resume, and repeat the steps that had finished")
}
