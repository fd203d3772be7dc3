//! Builds the commands that a report prints: the user's own tool, in the right directory, quoted.

use std::path::Path;

use crate::state::invocation::Invocation;
use crate::state::terraform::Terraform;
use crate::text::typed;

/// The subcommands that every Terragrunt passes on without `run --`.
const TERRAGRUNT_SHORTCUTS: [&str; 7] =
    ["apply", "destroy", "force-unlock", "import", "init", "plan", "state"];

/// What the supervised command line says about the user's tool.
#[derive(Clone, Debug, Default)]
pub struct TypedCommand {
    pub command: Vec<String>,
    pub under_terragrunt: bool,
}

#[derive(Clone, Debug)]
pub struct Commands {
    program: String,
    /// Where Terraform ran, if not where the user is.
    directory: Option<String>,
    /// Whether Terragrunt has `run --`; `None` for no Terragrunt.
    terragrunt_runs: Option<bool>,
    /// The command line does not show which kind of Terragrunt it is.
    pub may_be_old: bool,
    var_files: Vec<String>,
}

impl Commands {
    /// `here` is the directory in which the user will paste them.
    pub fn new(launch: &TypedCommand, terraform: Option<&Terraform>, here: Option<&str>) -> Self {
        let first = launch.command.first().map_or("", String::as_str);
        let is_typed =
            |tool: &str| first.rsplit(['/', '\\']).next().is_some_and(|name| name.starts_with(tool));
        let origin = terraform.map(|terraform| &terraform.origin);
        let unit = origin.and_then(|origin| origin.unit.as_deref());
        let invocation = terraform.and_then(|terraform| terraform.invocation.as_ref());
        let is_terragrunt = launch.under_terragrunt || unit.is_some() || is_typed("terragrunt");
        let tool = if is_terragrunt { "terragrunt" } else { terraform.map_or("terraform", Terraform::tool) };
        let is_own_name = is_typed(tool) || (!is_terragrunt && is_typed("tofu"));
        let is_old = launch.command.iter().any(|word| word == "run-all" || word.starts_with("--terragrunt-"));
        let directory = match is_terragrunt {
            true => unit,
            false => origin
                .and_then(|origin| origin.directory.as_deref())
                .or(invocation.and_then(Invocation::chdir)),
        };
        // Terragrunt adds its own, and a pipe is gone with the run.
        let var_files =
            invocation.filter(|_| !is_terragrunt).into_iter().flat_map(|it| it.values("var-file"));
        Self {
            program: if is_own_name && !first.ends_with(".sh") { first } else { tool }.to_owned(),
            directory: None,
            terragrunt_runs: is_terragrunt.then_some(!is_old),
            may_be_old: is_terragrunt
                && !is_old
                && launch.command.iter().all(|word| word != "run" && word != "--all"),
            var_files: var_files
                .filter(|file| !file.starts_with("/dev/"))
                .map(|file| format!("-var-file={file}"))
                .collect(),
        }
        .within(directory, here)
    }

    pub fn within(self, directory: Option<&str>, here: Option<&str>) -> Self {
        let relative = directory.map(|path| {
            here.and_then(|here| Path::new(path).strip_prefix(here).ok()?.to_str()).unwrap_or(path)
        });
        Self { directory: relative.filter(|path| !matches!(*path, "" | ".")).map(str::to_owned), ..self }
    }

    /// The line for a subcommand and its arguments.
    pub fn line(&self, arguments: &[&str]) -> String {
        self.line_below(&[], arguments)
    }

    /// The same, run by the program in `prefix`.
    pub fn line_below(&self, prefix: &[&str], arguments: &[&str]) -> String {
        let chdir = self
            .directory
            .as_ref()
            .filter(|_| self.terragrunt_runs.is_none())
            .map(|path| format!("-chdir={path}"));
        let mut words = [prefix, &[&self.program]].concat();
        words.extend(chdir.as_deref());
        if self.needs_run(arguments[0]) {
            words.extend(["run", "--"]);
        }
        words.push(arguments[0]);
        if matches!(arguments[0], "plan" | "apply" | "destroy" | "import") {
            words.extend(self.var_files.iter().map(String::as_str));
        }
        let line = typed(words.iter().chain(&arguments[1..]));
        match &self.directory {
            Some(unit) if self.terragrunt_runs.is_some() => format!("(cd {} && {line})", typed([unit])),
            _ => line,
        }
    }

    fn needs_run(&self, subcommand: &str) -> bool {
        self.terragrunt_runs == Some(true) && !TERRAGRUNT_SHORTCUTS.contains(&subcommand)
    }

    /// The `state push` line for a directory's `errored.tfstate`. Terragrunt runs Terraform
    /// somewhere below the unit, so it gets the whole path.
    pub fn state_push(&self, directory: &str) -> String {
        let path = Path::new(directory).join("errored.tfstate");
        let file = if self.terragrunt_runs.is_some() { path.to_str() } else { None };
        self.line(&["state", "push", file.unwrap_or("errored.tfstate")])
    }

    pub fn is_terragrunt(&self) -> bool {
        self.terragrunt_runs.is_some()
    }
}
