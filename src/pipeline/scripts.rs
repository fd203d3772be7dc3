//! Work that is no Terraform's: a script's other steps, a container, a Terragrunt hook.

use rustc_hash::FxHashSet;

use super::sighting::{Sighting, named};
use super::vitals::{Tree, Vitals};
use super::{Moment, Role, Sample};
use crate::record::{Blocker, Cause, Program, redact};

#[derive(Debug)]
pub struct Script {
    /// The pid of a Terragrunt hook; `None` for all that runs while no Terraform does.
    pub hook: Option<i32>,
    pub began: Moment,
    pub alive_at: Option<Moment>,
    leaf: Option<Program>,
}

#[derive(Debug)]
pub struct Scripts {
    pub running: Vec<Script>,
    pub saw_terragrunt: bool,
    /// Raw: it may hold secrets.
    pub last_output: Vec<u8>,
}

impl Scripts {
    /// Until a Terraform shows itself, the command is just a command.
    pub fn new() -> Self {
        let whole = Script { hook: None, began: Moment::default(), alive_at: None, leaf: None };
        Self { running: vec![whole], saw_terragrunt: false, last_output: Vec::new() }
    }

    pub fn printed(&mut self, now: Moment) {
        self.running.iter_mut().for_each(|script| script.alive_at = Some(now));
    }

    pub fn terraform_started(&mut self) {
        self.running.retain(|script| script.hook.is_some());
    }

    pub fn observe(&mut self, sample: &Sample, vitals: &Vitals, terraform_runs: bool, now: Moment) {
        let terragrunts: FxHashSet<_> = sample
            .others
            .iter()
            .filter(|process| process.role == Role::Terragrunt)
            .map(|process| process.pid)
            .collect();
        self.saw_terragrunt |= !terragrunts.is_empty();
        let wraps_terraform = |tree: &Tree<'_>| {
            let parents = || sample.terraforms.iter().map(|terraform| terraform.process.parent);
            tree.members
                .iter()
                .any(|member| terragrunts.contains(&member.pid) || parents().any(|pid| pid == member.pid))
        };
        let mut hooks =
            Tree::grow(sample.others.iter().filter(|process| !terragrunts.contains(&process.pid)));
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
            note(Some(tree.root.pid), Some(tree.leaf()), vitals.shows_life(tree));
        }
        if hooks.is_empty() && !terraform_runs {
            let trees = Tree::grow(&sample.others);
            let takes_step = sample.others.iter().any(|process| vitals.effort(process).is_new);
            note(
                None,
                trees.first().map(Tree::leaf),
                takes_step || trees.iter().any(|tree| vitals.shows_life(tree)),
            );
        }
    }

    pub fn sight(&self, script: &Script) -> Sighting {
        let last_output =
            Some(redact::line(&String::from_utf8_lossy(&self.last_output))).filter(|line| !line.is_empty());
        let program = script.leaf.as_ref().map_or_else(|| "the command".to_owned(), named);
        let blocker = Blocker {
            cause: Cause::LocalCommand,
            detail: match script.hook {
                Some(_) => format!("Terragrunt is waiting for {program}"),
                None => format!("{program} is running, and no Terraform is"),
            },
            process: script.leaf.clone().map(|leaf| Program { last_output, ..leaf }),
            ..Blocker::default()
        };
        Sighting {
            blocker,
            began: script.began,
            advanced: script.began,
            alive_at: script.alive_at,
            ..Sighting::default()
        }
    }
}
