//! Work that is no Terraform's: a script's other steps, a container, a Terragrunt hook.

use std::time::Duration;

use rustc_hash::FxHashSet;

use super::beside::BesideTerraform;
use super::commands::{SignOfLife, sign_in_command, update_doubts};
use super::script_output::ScriptOutput;
use super::usage::Usage;
use crate::process::details::HookOrigin;
use crate::process::{ProcessTree, Role, Subtree};
use crate::record::{Connection, Program};
use crate::time::Moment;

/// A process's age is read a little before or after the moment of its sample.
const START_TIME_ERROR: Duration = Duration::from_millis(500);

#[derive(Debug, Default)]
pub struct Script {
    /// The pid of a Terragrunt hook; `None` for all that runs while no Terraform does.
    pub hook: Option<i32>,
    pub origin: Option<HookOrigin>,
    /// The hook has exited. This is a child that it left running, with its output open.
    pub is_leftover: bool,
    pub began: Moment,
    pub alive_at: Option<Moment>,
    pub leaf: Option<Program>,
    pub connection: Option<Connection>,
    /// A hook's own last line. Raw: it may hold secrets.
    pub last_output: Option<String>,
}

#[derive(Debug)]
pub struct Scripts {
    pub running: Vec<Script>,
    /// Set while a Terraform runs.
    pub beside: Option<BesideTerraform>,
    pub output: ScriptOutput,
    pub saw_terragrunt: bool,
    /// The run's last line. Raw: it may hold secrets.
    pub last_output: Vec<u8>,
}

impl Default for Scripts {
    /// Until a Terraform shows itself, the command is just a command.
    fn default() -> Self {
        Self {
            running: vec![Script::default()],
            beside: None,
            output: ScriptOutput::default(),
            saw_terragrunt: false,
            last_output: Vec::new(),
        }
    }
}

impl Scripts {
    pub fn printed(&mut self, now: Moment) {
        self.running.iter_mut().for_each(|script| script.alive_at = Some(now));
    }

    pub fn begin_again(&mut self, now: Moment) {
        for script in &mut self.running {
            script.began = now;
            script.alive_at = None;
        }
    }

    pub fn terraform_started(&mut self) {
        self.running.retain(|script| script.hook.is_some());
    }

    pub fn observe(&mut self, processes: &ProcessTree, usage: &Usage, now: Moment) {
        self.saw_terragrunt |= processes.members.iter().any(|process| process.role == Role::Terragrunt);
        let has_terraform = processes.terraforms().next().is_some();
        if has_terraform {
            let beside = self.beside.get_or_insert_with(|| BesideTerraform::new(now));
            beside.observe(processes, usage, &mut self.output, now);
        } else {
            self.beside = None;
        }

        let mut earlier = std::mem::take(&mut self.running);
        let mut resume = |hook: Option<i32>| match earlier.iter().position(|script| script.hook == hook) {
            Some(index) => earlier.swap_remove(index),
            None => Script { hook, began: now, ..Script::default() },
        };
        let hooks = hooks_in(processes);
        let written =
            |tree: &Subtree<'_>| tree.members.iter().map(|it| usage.effort(it).written).sum::<u64>();
        let writers = hooks.iter().filter(|(tree, _)| written(tree) > 0).count();
        for (tree, is_leftover) in &hooks {
            let mut hook = resume(Some(tree.root.id.pid));
            hook.is_leftover = *is_leftover;
            // Its directory may change later.
            hook.origin = hook.origin.or_else(|| tree.root.details.as_ref()?.hook.clone());
            let began = Moment(now.0.saturating_sub(tree.root.age + START_TIME_ERROR));
            if let Some(line) = self.output.line_of_hook(began, written(tree), writers == 1, now) {
                hook.last_output = Some(line.to_owned());
            }
            self.note(hook, Some(tree), sign_in_command(tree, usage), usage, now);
        }

        if hooks.is_empty() && !has_terraform {
            // The oldest is the command. The others are daemons that have detached from it.
            let mut trees = Subtree::group(processes.others());
            trees.sort_by_key(|tree| std::cmp::Reverse(tree.root.age));
            let has_new_process = processes.others().any(|process| usage.effort(process).is_new);
            let in_command = trees.first().and_then(|command| sign_in_command(command, usage));
            let in_daemons = trees.iter().skip(1).filter_map(|daemon| sign_in_command(daemon, usage));
            let sign = in_daemons.filter(|sign| *sign != SignOfLife::Hidden).chain(in_command).max();
            let sign = sign.max(has_new_process.then_some(SignOfLife::StartsProcesses));
            self.note(resume(None), trees.first(), sign, usage, now);
        }
    }

    fn note(
        &mut self,
        mut script: Script,
        tree: Option<&Subtree<'_>>,
        sign: Option<SignOfLife>,
        usage: &Usage,
        now: Moment,
    ) {
        let members = tree.map_or(&[][..], |tree| &tree.members);
        script.leaf = tree.map(Subtree::leaf);
        script.connection = usage.connections.peers(members, now).connection;
        update_doubts(&mut self.output.doubts, members.iter().copied(), sign, usage, now);
        if let Some(because) = sign {
            tracing::debug!(hook = script.hook, ?because, "a sign of life in the script");
            script.alive_at = Some(now);
        }
        self.running.push(script);
    }
}

/// What Terragrunt is waiting for, other than Terraform, and whether each is a leftover.
fn hooks_in(processes: &ProcessTree) -> Vec<(Subtree<'_>, bool)> {
    let terragrunts = || processes.others().filter(|process| process.role == Role::Terragrunt);
    let pids: FxHashSet<_> = terragrunts().map(|process| process.id.pid).collect();
    if pids.is_empty() {
        return Vec::new();
    }
    let wrappers = processes.wrappers();
    let children = Subtree::group(processes.others().filter(|process| !pids.contains(&process.id.pid)));
    let hooks = children
        .into_iter()
        .filter(|it| pids.contains(&it.root.parent) && !wrappers.contains(&it.root.id.pid));
    let leftovers = terragrunts().flat_map(|terragrunt| processes.leftovers_of(terragrunt));
    hooks.map(|tree| (tree, false)).chain(leftovers.map(|tree| (tree, true))).collect()
}
