//! Builds the commands that a report prints from the user's own: the same tool, directory, unit,
//! workspace and variables, and never more resources.

use std::path::Path;

use super::shell::ShellCommand;
use super::terragrunt::{Syntax, TerragruntLine};
use super::typed::Typed;
pub use super::typed::TypedCommand;
use super::variables::RunVariables;
use crate::process::{tool_named, typed_name};
use crate::record::Phase;
use crate::state::arguments::{Arguments, Effect, Flag};
use crate::state::invocation::Invocation;
use crate::state::terraform::Terraform;
use crate::text::some_of;

#[derive(Clone, Debug)]
pub struct Commands {
    pub(super) typed: Typed,
    /// The tool, after its launcher if it has one.
    program: Vec<String>,
    /// Where Terraform ran, if not where the user is.
    directory: Option<String>,
    knows_directory: bool,
    terragrunt: Option<TerragruntLine>,
    /// Its configuration adds `-auto-approve`, which no printed command can take away.
    is_approved_by_terragrunt: bool,
    variables: RunVariables,
    /// What the user asked Terraform for, if that is known.
    pub(super) asked: Option<Arguments>,
    /// The apply has begun, so its saved plan cannot be used again.
    pub(super) has_applied: bool,
    /// OpenTofu, from 1.8, reads variables before it opens the backend.
    reads_variables_early: bool,
}

fn arguments_of(terraform: &Terraform) -> Option<Arguments> {
    let arguments = &terraform.invocation.as_ref()?.parsed;
    (!arguments.subcommand.is_empty()).then(|| arguments.clone())
}

/// The program under the name that started it: the `terraform` on `PATH` may be another version, which
/// would rewrite state. A saved log's paths are those of another machine, so it gives only the name.
fn program_of(terraform: &Terraform, is_live: bool) -> &str {
    // The trace has the path at which the shim found the program, and the shim has the script's word.
    let started = terraform.origin.argv.first().or_else(|| terraform.invocation.as_ref()?.argv.first());
    match started {
        Some(program) if is_live => program,
        Some(program) if tool_named(program).is_some() => typed_name(program),
        _ => terraform.tool(),
    }
}

fn directory_of(terraform: &Terraform) -> Option<&str> {
    terraform.origin.directory.as_deref().or(terraform.invocation.as_ref().and_then(Invocation::chdir))
}

/// A path as seen from `here`, unless it is `here` itself.
fn relative(path: &str, here: Option<&str>) -> Option<String> {
    let path = here.and_then(|here| Path::new(path).strip_prefix(here).ok()?.to_str()).unwrap_or(path);
    (!matches!(path, "" | ".")).then(|| path.to_owned())
}

impl Commands {
    /// Commands for one Terraform of a run or, without one, for the run as it was typed. `here` is
    /// the directory in which the user will paste them.
    pub fn new(launch: &TypedCommand, terraform: Option<&Terraform>, here: Option<&str>) -> Self {
        let (typed, typed_program, typed_arguments) = launch.parts();
        let mut commands = Self::from_trace(terraform, launch, here);
        let unit = terraform.and_then(|terraform| terraform.origin.unit.as_deref());
        match &typed {
            Typed::Terraform => commands.add_typed_terraform(typed_arguments, terraform, here),
            Typed::Terragrunt(line) => {
                commands.variables = RunVariables(launch.variables.clone());
                commands = commands.within(unit.or(line.working_directory()), here);
                commands.knows_directory = unit.is_some() || !line.runs_many_units();
                commands.add_typed_terragrunt(line, here);
            }
            _ if launch.under_terragrunt || unit.is_some() => {
                commands = commands.within(unit, here);
                commands.terragrunt = Some(TerragruntLine::default());
                commands.program = vec!["terragrunt".to_owned()];
            }
            _ => {}
        }
        if !typed_program.is_empty() {
            commands.program = typed_program.to_vec();
        }
        // Under Terragrunt a hook may select the workspace, which fails while TF_WORKSPACE is set.
        if let Some(workspace) = terraform.and_then(|terraform| terraform.workspace.clone())
            && workspace != "default"
            && !commands.is_terragrunt()
        {
            commands.variables.0.insert("TF_WORKSPACE".into(), workspace);
        }
        Self { typed, asked: commands.asked.take().map(Arguments::attended), ..commands }
    }

    /// What a Terraform shows of itself. The run's variables stand in for its own if those are unknown.
    fn from_trace(terraform: Option<&Terraform>, launch: &TypedCommand, here: Option<&str>) -> Self {
        let is_live = !launch.command.is_empty();
        let own_variables = terraform.and_then(|it| it.invocation.as_ref()).map(|it| &it.variables);
        let tofu = terraform.and_then(|it| it.tool_version.as_ref()).filter(|tool| tool.name == "tofu");
        let tofu_minor = tofu.and_then(|tool| tool.version.split('.').nth(1)?.parse::<u32>().ok());
        Self {
            typed: Typed::Unknown,
            program: vec![terraform.map_or("terraform", |it| program_of(it, is_live)).to_owned()],
            directory: terraform.and_then(directory_of).and_then(|path| relative(path, here)),
            knows_directory: terraform.is_some_and(|it| it.origin.directory.is_some()),
            terragrunt: None,
            is_approved_by_terragrunt: false,
            variables: RunVariables(
                own_variables.filter(|own| !own.is_empty()).unwrap_or(&launch.variables).clone(),
            ),
            asked: terraform.and_then(arguments_of),
            has_applied: terraform.is_some_and(|it| it.has_changed || it.graph.phase == Some(Phase::Apply)),
            reads_variables_early: tofu_minor >= Some(8),
        }
    }

    /// The typed words fill in what the trace does not show.
    fn add_typed_terraform(&mut self, words: &[String], terraform: Option<&Terraform>, here: Option<&str>) {
        self.knows_directory = true;
        if terraform.and_then(directory_of).is_none() {
            self.directory = words.iter().find_map(|word| relative(word.strip_prefix("-chdir=")?, here));
        }
        if self.asked.is_none() {
            self.asked = Arguments::parse(words).map(|asked| self.variables.add_flags(asked));
        }
    }

    /// The typed arguments replace those in the trace: Terragrunt adds to them, and will do so again.
    fn add_typed_terragrunt(&mut self, line: &TerragruntLine, here: Option<&str>) {
        let typed = line.passed_on.clone().map(|asked| self.variables.add_flags(asked));
        let expected = typed.as_ref().map_or(0, Arguments::approvals) + usize::from(line.runs_many_units());
        self.is_approved_by_terragrunt =
            self.asked.as_ref().is_some_and(|logged| logged.approvals() > expected);
        let applies_saved_plans =
            line.has("out-dir") && typed.as_ref().is_some_and(|it| it.verb() == "apply");
        self.asked = if applies_saved_plans { None } else { typed };
        self.terragrunt = Some(line.for_one_unit(here));
    }

    /// The same for another directory or, under Terragrunt, another unit.
    pub fn within(self, directory: Option<&str>, here: Option<&str>) -> Self {
        Self {
            directory: directory.and_then(|path| relative(path, here)),
            knows_directory: directory.is_some(),
            ..self
        }
    }

    /// Takes the options of a saved plan that `own` has used up, if an earlier Terraform of the run made it.
    pub fn with_earlier<'a>(
        mut self,
        own: &Terraform,
        terraforms: impl Iterator<Item = &'a Terraform>,
    ) -> Self {
        let bare = |file: &str| file.trim_start_matches("./").to_owned();
        let Some(file) = self.spent_plan().map(bare) else { return self };
        let earlier = terraforms.take_while(|other| !std::ptr::eq(*other, own));
        let nearby =
            earlier.filter(|other| directory_of(other) == directory_of(own)).filter_map(arguments_of);
        if let Some(made) = nearby.filter(|it| it.value("out").map(bare).as_ref() == Some(&file)).last()
            && let Some(asked) = &mut self.asked
        {
            asked.operands.clear();
            asked.flags.splice(..0, made.flags_for(&[Effect::Mode, Effect::Selection, Effect::Input]));
        }
        self
    }

    pub fn is_terragrunt(&self) -> bool {
        self.terragrunt.is_some()
    }

    /// The saved plan that was being applied. Terraform will refuse it now.
    pub(super) fn spent_plan(&self) -> Option<&str> {
        self.asked.as_ref()?.saved_plan().filter(|_| self.has_applied)
    }

    /// The user's own arguments, if they can be given again.
    pub(super) fn repeatable(&self) -> Option<Arguments> {
        self.asked.clone().filter(|_| self.spent_plan().is_none())
    }

    /// A plan of what the user asked for.
    pub(super) fn plan(&self) -> Arguments {
        let mut plan = Arguments::new("plan", &[]);
        if let Some(asked) = &self.asked {
            match asked.verb() {
                "destroy" => plan.turn_on("destroy"),
                "refresh" => plan.turn_on("refresh-only"),
                _ => {}
            }
            plan.flags.extend(asked.flags_for(&[
                Effect::Mode,
                Effect::Selection,
                Effect::Input,
                Effect::StateFile,
            ]));
        }
        plan
    }

    /// A subcommand of tfwatch's choosing, with those of the user's flags that it needs.
    pub(super) fn other(&self, subcommand: &str, operands: &[&str]) -> Arguments {
        let mut arguments = Arguments::new(subcommand, operands);
        let Some(asked) = &self.asked else { return arguments };
        let takes_variables = matches!(subcommand, "plan" | "apply" | "destroy" | "import");
        let takes_state_file =
            !matches!(subcommand, "init" | "graph" | "show" | "force-unlock" | "state push");
        let is_needed = |flag: &&Flag| match flag.effect() {
            Effect::Input => takes_variables || (self.reads_variables_early && flag.name == "var-file"),
            Effect::StateFile => takes_state_file,
            _ => false,
        };
        arguments.flags.extend(asked.flags.iter().filter(is_needed).cloned());
        arguments
    }

    /// The line that pushes the `errored.tfstate` in a directory, which is empty if it is unknown.
    pub fn state_push(&self, directory: &str) -> String {
        self.push(directory).line()
    }

    /// Terragrunt runs Terraform somewhere else than in the unit, so it gets the whole path.
    pub(super) fn push(&self, directory: &str) -> ShellCommand {
        let path = Path::new(directory).join("errored.tfstate");
        let file = if self.is_terragrunt() { path.to_str() } else { None };
        self.command(&self.other("state push", &[file.unwrap_or("errored.tfstate")]))
    }

    /// Another program, with the run's launcher and AWS profile, so that it sees the same account.
    pub(super) fn beside(&self, words: impl IntoIterator<Item = impl Into<String>>) -> ShellCommand {
        let mut command = ShellCommand::default();
        command.extend_masked(&self.program[..self.program.len() - 1]);
        command.extend(words);
        let profile = self.variables.0.get_key_value("AWS_PROFILE");
        command.variables.extend(profile.map(|(name, value)| (name.clone(), value.clone())));
        command
    }

    /// The user's tool with these arguments, in this Terraform's directory or unit.
    pub(super) fn command(&self, arguments: &Arguments) -> ShellCommand {
        let mut command = self.assemble(self.terragrunt.as_ref(), self.directory.as_deref(), arguments);
        let caveat = match self.typed {
            Typed::Unknown if self.asked.is_none() => {
                Some("Use the run's own directory, workspace and variables.")
            }
            Typed::Unknown => Some("Use the run's own directory and workspace."),
            _ if !self.knows_directory => Some("Run it where Terraform ran, which is unknown."),
            Typed::Script(_) if self.is_terragrunt() => {
                Some("Add the flags that the script gives to Terragrunt.")
            }
            _ => None,
        };
        command.caveats.splice(..0, caveat.map(String::from));
        command
    }

    pub(super) fn assemble(
        &self,
        terragrunt: Option<&TerragruntLine>,
        directory: Option<&str>,
        arguments: &Arguments,
    ) -> ShellCommand {
        let mut command = ShellCommand::default();
        self.variables.set(&mut command, arguments, terragrunt.map(|line| line.reach));
        command.extend_masked(&self.program);
        let (before, after) = terragrunt.map(|line| line.around(arguments.verb())).unwrap_or_default();
        match terragrunt {
            Some(_) => command.directory = directory.map(str::to_owned),
            None => command.extend(directory.map(|path| format!("-chdir={path}"))),
        }
        add_terragrunt_words(&mut command, &before);
        command.extend(&arguments.subcommand);
        arguments.flags.iter().for_each(|flag| add_flag(&mut command, flag));
        command.extend(&arguments.operands);
        add_terragrunt_words(&mut command, &after);
        if terragrunt.is_some_and(|line| line.syntax == Syntax::Unknown && line.needs_run(arguments.verb())) {
            command.caveats.push("Leave out `run --` if your Terragrunt has no run command.".into());
        }
        if self.is_approved_by_terragrunt && matches!(arguments.verb(), "apply" | "destroy") {
            command.caveats.push(
                "Your Terragrunt configuration approves it in advance, so it will not ask: plan first."
                    .into(),
            );
        }
        command.caveats.extend(self.unknowns(arguments));
        command
    }

    /// Sentences on what the command needs and tfwatch cannot give it.
    fn unknowns(&self, arguments: &Arguments) -> Vec<String> {
        let mut sentences = Vec::new();
        let takes_variables =
            (arguments.walks_resources() || arguments.verb() == "import") && arguments.saved_plan().is_none();
        if !takes_variables {
            return sentences;
        }
        if self.asked.is_none() && !matches!(self.typed, Typed::Unknown) {
            sentences.push("Add the run's own variables, which are unknown.".into());
        }
        if let Some(file) = self.asked.as_ref().and_then(Arguments::saved_plan) {
            sentences.push(format!(
                "Add the variables that the saved plan {file} was made with, which are unknown."
            ));
        }
        // Under a script, Terragrunt's inputs cannot be told from the user's.
        let inputs = self.variables.inputs();
        if !inputs.is_empty() && (!self.is_terragrunt() || matches!(self.typed, Typed::Terragrunt(_))) {
            sentences.push(format!("It needs the same {} as the run had.", some_of(&inputs, 3)));
        }
        sentences
    }
}

fn add_flag(command: &mut ShellCommand, flag: &Flag) {
    let is_pipe = |path: &str| path.starts_with("/dev/") || path.starts_with("/proc/");
    match flag.value.as_deref() {
        Some(path) if flag.name == "var-file" && is_pipe(path) => {
            command.withhold("-var-file=", "-var-file", "was a pipe, which has closed");
        }
        // Addresses and paths are no secrets, and may look like assignments.
        _ if flag.effect() == Effect::Selection || flag.name == "var-file" => command.extend(flag.words()),
        _ => command.extend_masked(&flag.words()),
    }
}

fn add_terragrunt_words(command: &mut ShellCommand, words: &[String]) {
    for word in words {
        // A filter such as `name=db` looks like an assignment, and is no secret.
        match word.starts_with("--filter=") {
            true => command.extend([word]),
            false => command.extend_masked(std::slice::from_ref(word)),
        }
    }
}
