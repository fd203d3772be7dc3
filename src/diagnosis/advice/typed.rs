//! The supervised command line: whether it is Terraform, Terragrunt or a script, and where its tool starts.

use std::collections::BTreeMap;

use super::terragrunt::TerragruntLine;
use crate::process::tool_named;

/// Programs that only give credentials or variables to the command after them.
const LAUNCHERS: [&str; 9] =
    ["aws-vault", "chamber", "direnv", "doppler", "envchain", "infisical", "mise", "op", "saml2aws"];

/// The supervised command line.
#[derive(Clone, Debug, Default)]
pub struct TypedCommand {
    /// Raw: it may hold secrets. Empty for a saved log.
    pub command: Vec<String>,
    /// As `Invocation::variables`, but as the command was given them.
    pub variables: BTreeMap<String, String>,
    pub under_terragrunt: bool,
}

/// What the supervised command is.
#[derive(Clone, Debug)]
pub(super) enum Typed {
    Terraform,
    Terragrunt(TerragruntLine),
    /// Any other program, with its words.
    Script(Vec<String>),
    /// A saved log does not say.
    Unknown,
}

impl TypedCommand {
    /// What the command is, the words up to its tool, and the words after that.
    pub(super) fn parts(&self) -> (Typed, &[String], &[String]) {
        let Some(first) = self.command.first() else { return (Typed::Unknown, &[], &[]) };
        let has_launcher = first.rsplit('/').next().is_some_and(|name| LAUNCHERS.contains(&name));
        let candidates = if has_launcher { &self.command[..] } else { &self.command[..1] };
        // A launcher's own arguments, such as a profile, may also be called `terraform`.
        let Some(at) = candidates.iter().rposition(|word| tool_named(word).is_some()) else {
            return (Typed::Script(self.command.clone()), &[], &[]);
        };
        let (program, arguments) = self.command.split_at(at + 1);
        match tool_named(&self.command[at]) {
            Some("terragrunt") => {
                (Typed::Terragrunt(TerragruntLine::parse(arguments, &self.variables)), program, arguments)
            }
            _ => (Typed::Terraform, program, arguments),
        }
    }
}
