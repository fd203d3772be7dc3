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

/// The processes at and below the Terraforms that write one trace, sorted by what they are.
#[derive(Default)]
pub struct Attributed<'a> {
    /// What Terraform itself has done since the last sample.
    pub core: Effort,
    /// Each provider's name, and what its process has done.
    pub providers: Vec<(String, Effort)>,
    /// Provisioners and external programs.
    pub commands: Vec<Subtree<'a>>,
}

/// Also notes, in the Terraform's state, its providers and the command of each vertex.
pub fn attribute<'a>(
    terraform: &mut Terraform,
    writers: &[&'a Process],
    processes: &'a ProcessTree,
    usage: &Usage,
    now: Moment,
) -> Attributed<'a> {
    terraform.providers.clear();
    let mut found = Attributed::default();
    for &writer in writers {
        let (mut core_pids, mut commands) = (vec![writer.id.pid], Vec::new());
        found.core = usage.effort(writer).plus(found.core);
        for process in processes.descendants(writer.id) {
            if is_provisioner(&process.argv) {
                core_pids.push(process.id.pid);
                found.core = usage.effort(process).plus(found.core);
            } else if process.role == Role::Provider && core_pids.contains(&process.parent) {
                let (name, _) = process.argv.first().and_then(|path| provider_at(path)).unwrap_or_default();
                found.providers.push((name.clone(), usage.effort(process)));
                terraform.providers.push((name, process.program()));
            } else {
                commands.push(process);
            }
        }
        found.commands.extend(Subtree::group(commands));
    }
    assign_commands(terraform, &found.commands, now);
    found
}

/// Gives each command to the vertex that started it.
fn assign_commands(terraform: &mut Terraform, commands: &[Subtree<'_>], now: Moment) {
    let Terraform { graph, providers, .. } = terraform;
    for running in graph.running.values_mut() {
        if commands.iter().all(|tree| Some(tree.root.id.pid) != running.command.root) {
            (running.command.root, running.command.leaf, running.command.runs_terraform) =
                (None, None, false);
        }
    }
    // First those whose command line Terraform printed; then the rest, in the order they started.
    for by_text in [true, false] {
        for tree in commands {
            if graph.running.values().any(|running| running.command.root == Some(tree.root.id.pid)) {
                continue;
            }
            let provider = providers.iter().find(|(_, program)| program.pid == Some(tree.root.parent));
            let line = comparable_command(&tree.root.argv.join(" "));
            let could_own = |running: &&mut RunningVertex| {
                let started_it = match provider {
                    Some((name, _)) => {
                        running.kind().provider() == Some(provider_type(name.as_str()))
                            && !matches!(running.step, Step::Provision { .. })
                    }
                    None => running.step == Step::Provision { remote: false },
                };
                let text = &running.command.announced;
                let matches_text = !line.is_empty() && text.ends_with(&line);
                started_it
                    && running.command.root.is_none()
                    && tree.root.age <= now.since(running.began) + READ_LAG
                    && (matches_text || !by_text)
            };
            if let Some(running) =
                graph.running.values_mut().filter(could_own).min_by_key(|running| running.step_order)
            {
                running.command.root = Some(tree.root.id.pid);
            }
        }
    }
    for running in graph.running.values_mut() {
        if let Some(tree) = commands.iter().find(|tree| Some(tree.root.id.pid) == running.command.root) {
            (running.command.leaf, running.command.runs_terraform) =
                (Some(tree.leaf()), tree.holds_terraform());
        }
    }
}
