//! The environment of a printed command. The shell that it is pasted into may lack the run's
//! variables, or may still have them, and the command must do the same in both.

use std::collections::BTreeMap;

use super::shell::ShellCommand;
use super::terragrunt::{Reach, variable_reach};
use crate::masking;
use crate::state::arguments::{Arguments, Effect, Flag, argument_variables, flags_in_variable};

/// Raw: the values of `TF_VAR_*` and `TF_CLI_ARGS*` may be secrets, and are never printed.
#[derive(Clone, Debug, Default)]
pub struct RunVariables(pub BTreeMap<String, String>);

impl RunVariables {
    /// Adds the flags that Terraform will take from `TF_CLI_ARGS` and `TF_CLI_ARGS_name`.
    pub fn add_flags(&self, mut arguments: Arguments) -> Arguments {
        for name in argument_variables(&arguments.subcommand).iter().rev() {
            arguments.flags.splice(..0, self.flags_in(name));
        }
        arguments
    }

    fn flags_in(&self, name: &str) -> Vec<Flag> {
        self.0.get(name).map(|value| flags_in_variable(value)).unwrap_or_default()
    }

    /// The names of the `TF_VAR_*` that are set.
    pub fn inputs(&self) -> Vec<&String> {
        self.0.keys().filter(|name| name.starts_with("TF_VAR_")).collect()
    }

    /// Sets the variables of a command with these arguments. `terragrunt` is what it runs, if it is Terragrunt's.
    pub fn set(&self, command: &mut ShellCommand, arguments: &Arguments, terragrunt: Option<Reach>) {
        for (name, value) in &self.0 {
            let value = match (variable_reach(name), terragrunt) {
                (None, _) if name.starts_with("TF_CLI_ARGS") || name.starts_with("TF_VAR_") => continue,
                (Some(_), None) => continue,
                _ if name.ends_with("NON_INTERACTIVE") => "false",
                (Some(Reach::Run), Some(Reach::Unit)) => "",
                (Some(_), _) if name.ends_with("TOKEN") || masking::sentence(value) != *value => {
                    command.caveats.push(format!("It needs the same {name} as the run had."));
                    continue;
                }
                _ => value,
            };
            command.variables.push((name.clone(), value.to_owned()));
        }
        // These would bring back a flag that was left out, such as -auto-approve.
        if matches!(arguments.verb(), "apply" | "destroy" | "init" | "force-unlock") {
            let is_left_out = |flag: &Flag| flag.effect() != Effect::Other && !arguments.flags.contains(flag);
            for name in argument_variables(&arguments.subcommand) {
                if self.flags_in(&name).iter().any(is_left_out) {
                    command.variables.push((name, String::new()));
                }
            }
        }
    }
}
