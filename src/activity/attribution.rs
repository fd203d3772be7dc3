//! Works out which work each process at or below a Terraform belongs to.

use std::time::Duration;

use super::usage::{Effort, Usage};
use crate::address::provider_type;
use crate::parse::core_event::Step;
use crate::process::{Process, ProcessTree, Role, Subtree, is_provisioner};
use crate::state::terraform::{Terraform, provider_at};
use crate::state::vertex::{RunningVertex, comparable_command};
use crate::time::Moment;

/// How much later than a process's start the trace line before it may have been read.
const READ_LAG: Duration = Duration::from_secs(2);

/// These providers start other programs only to get credentials: `credential_process`, `az`, `gcloud`.
const START_ONLY_CREDENTIAL_PLUGINS: [&str; 7] =
    ["aws", "awscc", "azapi", "azuread", "azurerm", "databricks", "google"];

/// The processes at and below the Terraforms that write one trace, sorted by what they are.
#[derive(Default)]
pub struct Attributed<'a> {
    pub terraforms: Vec<&'a Process>,
    /// What Terraform itself has done since the last sample.
    pub core: Effort,
    /// Each provider's name, and its process.
    pub providers: Vec<(String, &'a Process)>,
    pub commands: Vec<StartedCommand<'a>>,
}

/// A provisioner, an external program or a credential plugin.
pub struct StartedCommand<'a> {
    pub tree: Subtree<'a>,
    /// The name of the provider that started it. `None` if Terraform did.
    pub provider: Option<String>,
    /// What was started has exited. This is a child that it left running, with its output open.
    pub is_leftover: bool,
}

impl StartedCommand<'_> {
    pub fn is_credential_plugin(&self, terraform: &Terraform) -> bool {
        let is_exec_plugin = self.tree.root.details.as_ref().is_some_and(|details| details.is_exec_plugin);
        match &self.provider {
            Some(name) => {
                is_exec_plugin || START_ONLY_CREDENTIAL_PLUGINS.contains(&provider_type(name.as_str()))
            }
            // OpenTofu also starts programs to encrypt state, and in a walk a child is a provisioner.
            None => {
                let reaches_backend =
                    terraform.outside.stage.uses_backend() && !terraform.outside.has_local_state();
                is_exec_plugin || (reaches_backend && !terraform.has_walked)
            }
        }
    }
}

/// Also notes, in the Terraform's state, its providers and the command of each vertex.
pub fn attribute<'a>(
    terraform: &mut Terraform,
    writers: &[&'a Process],
    processes: &'a ProcessTree,
    usage: &Usage,
    now: Moment,
) -> Attributed<'a> {
    let mut found = Attributed { terraforms: writers.to_vec(), ..Attributed::default() };
    let mut in_commands = Vec::new();
    for &writer in writers {
        let mut core_pids = vec![writer.id.pid];
        found.core = usage.effort(writer).plus(found.core);
        for process in processes.descendants(writer.id) {
            if is_provisioner(&process.argv) {
                core_pids.push(process.id.pid);
                found.core = usage.effort(process).plus(found.core);
            } else if process.role == Role::Provider && core_pids.contains(&process.parent) {
                let (name, _) = process.argv.first().and_then(|path| provider_at(path)).unwrap_or_default();
                found.providers.push((name, process));
            } else {
                in_commands.push(process);
            }
        }
    }
    terraform.providers =
        found.providers.iter().map(|(name, process)| (name.clone(), process.program())).collect();

    let provider_with =
        |pid: i32| found.providers.iter().find(|(_, it)| it.id.pid == pid).map(|(name, _)| name.clone());
    for tree in Subtree::group(in_commands) {
        found.commands.push(StartedCommand {
            provider: provider_with(tree.root.parent),
            tree,
            is_leftover: false,
        });
    }
    for reader in writers.iter().chain(found.providers.iter().map(|(_, process)| process)) {
        for tree in processes.leftovers_of(reader) {
            found.commands.push(StartedCommand {
                provider: provider_with(reader.id.pid),
                tree,
                is_leftover: true,
            });
        }
    }
    assign_commands(terraform, &found.commands, now);
    found
}

/// Gives each command to the vertex that started it.
fn assign_commands(terraform: &mut Terraform, commands: &[StartedCommand<'_>], now: Moment) {
    let vertices = &mut terraform.graph.running;
    let command_of = |running: &RunningVertex| {
        commands.iter().find(|command| Some(command.tree.root.id.pid) == running.command.root)
    };
    for running in vertices.values_mut() {
        if command_of(running).is_none() {
            running.command.root = None;
        }
    }
    // First those whose command line Terraform printed; then the rest, in the order they started.
    for by_text in [true, false] {
        for StartedCommand { tree, provider, .. } in commands {
            if vertices.values().any(|running| running.command.root == Some(tree.root.id.pid)) {
                continue;
            }
            let line = comparable_command(&tree.root.argv.join(" "));
            let could_own = |running: &&mut RunningVertex| {
                let started_it = match provider {
                    Some(name) => running.waits_on_provider(name),
                    None => running.step == Step::Provision { remote: false },
                };
                let matches_text = !line.is_empty() && running.command.announced.ends_with(&line);
                started_it
                    && running.command.root.is_none()
                    && tree.root.age <= now.since(running.began) + READ_LAG
                    && (matches_text || !by_text)
            };
            if let Some(running) = vertices.values_mut().filter(could_own).min_by_key(|it| it.step_order) {
                running.command.root = Some(tree.root.id.pid);
            }
        }
    }
    for running in vertices.values_mut() {
        let command = command_of(running);
        running.command.leaf = command.map(|it| it.tree.leaf());
        running.command.runs_terraform = command.is_some_and(|it| it.tree.holds_terraform());
        running.command.is_leftover = command.is_some_and(|it| it.is_leftover);
    }
}
