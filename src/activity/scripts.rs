//! Work that is no Terraform's: a script's other steps, a container, a Terragrunt hook.

use rustc_hash::FxHashSet;

use super::signs_of_life::command_shows_life;
use super::usage::Usage;
use crate::process::{ProcessTree, Role, Subtree};
use crate::record::Program;
use crate::time::Moment;

#[derive(Debug)]
pub struct Script {
    /// The pid of a Terragrunt hook; `None` for all that runs while no Terraform does.
    pub hook: Option<i32>,
    pub began: Moment,
    pub alive_at: Option<Moment>,
    pub leaf: Option<Program>,
}

#[derive(Debug)]
pub struct Scripts {
    pub running: Vec<Script>,
    pub saw_terragrunt: bool,
    /// Raw: it may hold secrets.
    pub last_output: Vec<u8>,
}

impl Default for Scripts {
    /// Until a Terraform shows itself, the command is just a command.
    fn default() -> Self {
        let whole = Script { hook: None, began: Moment::default(), alive_at: None, leaf: None };
        Self { running: vec![whole], saw_terragrunt: false, last_output: Vec::new() }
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
        let terragrunts: FxHashSet<_> = processes
            .others()
            .filter(|process| process.role == Role::Terragrunt)
            .map(|process| process.id.pid)
            .collect();
        self.saw_terragrunt |= !terragrunts.is_empty();
        let wraps_terraform = |tree: &Subtree<'_>| {
            let parents = || processes.terraforms().map(|terraform| terraform.parent);
            tree.members.iter().any(|member| {
                terragrunts.contains(&member.id.pid) || parents().any(|pid| pid == member.id.pid)
            })
        };
        let mut hooks =
            Subtree::group(processes.others().filter(|process| !terragrunts.contains(&process.id.pid)));
        hooks.retain(|tree| terragrunts.contains(&tree.root.parent) && !wraps_terraform(tree));

        let before = std::mem::take(&mut self.running);
        let mut note = |hook, leaf, is_alive: bool| {
            let known = before.iter().find(|script| script.hook == hook);
            let (began, alive_at) = known.map_or((now, None), |script| (script.began, script.alive_at));
            self.running.push(Script {
                hook,
                began,
                alive_at: if is_alive { Some(now) } else { alive_at },
                leaf,
            });
        };
        for tree in &hooks {
            note(Some(tree.root.id.pid), Some(tree.leaf()), command_shows_life(tree, usage));
        }
        if hooks.is_empty() && processes.terraforms().next().is_none() {
            let trees = Subtree::group(processes.others());
            let takes_step = processes.others().any(|process| usage.effort(process).is_new);
            note(
                None,
                trees.first().map(Subtree::leaf),
                takes_step || trees.iter().any(|tree| command_shows_life(tree, usage)),
            );
        }
    }
}
