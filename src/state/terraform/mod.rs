//! All that is known of the Terraform that writes one trace. Terraforms that bypass the shim share a
//! trace, and so one of these.

mod entries;
mod output;

use std::collections::BTreeMap;

use crate::address::{Kind, provider_type};
use crate::calls::{Calls, Owner, Task};
use crate::parse::core_event::Step;
use crate::parse::go_stack::GoStacks;
use crate::process::{Process, tool_named};
use crate::record::{Phase, Program, Version};
use crate::state::Origin;
use crate::state::custody::Custody;
use crate::state::dependencies::Dependencies;
use crate::state::graph::Graph;
use crate::state::invocation::{Invocation, Purpose};
use crate::state::outside_graph::{OutsideGraph, Stage};
use crate::state::printed::Printed;
use crate::state::tally::Tally;
use crate::time::Moment;
use entries::Unfinished;

#[derive(Debug, Default)]
pub struct Terraform {
    pub origin: Origin,
    /// The command line of the latest Terraform to start.
    pub invocation: Option<Invocation>,
    /// The purposes of all Terraforms that may still be writing the trace.
    pub purposes: Vec<Purpose>,
    pub tool_version: Option<Version>,
    /// Its providers' versions.
    pub versions: Vec<Version>,
    pub graph: Graph,
    pub dependencies: Dependencies,
    pub outside: OutsideGraph,
    pub calls: Calls,
    /// The providers' processes at the latest sample, each with its type.
    pub providers: Vec<(String, Program)>,
    /// The type of the provider that started last.
    pub last_provider: Option<String>,
    /// When it last made progress.
    pub advanced: Moment,
    pub heartbeats: u64,
    /// Core logs at TRACE, so vertices can be followed.
    pub is_legible: bool,
    /// The same, but it stays set once the Terraform has gone.
    pub is_traced: bool,
    /// The latest Terraform began the last steps of its operation.
    pub has_concluded: bool,
    pub has_walked: bool,
    /// A change has begun since the trace was last idle.
    pub has_changed: bool,
    pub has_failed: bool,
    pub printed: Printed,
    pub tally: Tally,
    pub custody: Custody,
    /// What each provider printed when it was ended with SIGQUIT, by its logger's name.
    pub stacks: BTreeMap<Vec<u8>, GoStacks>,
    /// How many interrupts it has logged.
    pub interrupts: usize,
    /// tfwatch has killed it.
    pub was_killed: bool,
    /// Several Terraforms have written the trace at once, so its counts and its lock may be any one's.
    pub is_mixed: bool,

    pub remote_run: Option<String>,
    pub workspace: Option<String>,
    unfinished: Unfinished,
}

impl Terraform {
    pub fn new(origin: Origin) -> Self {
        let mut terraform = Self { origin, ..Self::default() };
        if !terraform.origin.argv.is_empty() {
            terraform
                .invoke(Invocation::new(terraform.origin.argv.clone(), terraform.origin.variables.clone()));
        }
        terraform
    }

    /// Takes the command line from the only process that writes the trace, whatever the trace says of it.
    pub fn learn_from(&mut self, process: &Process) {
        let is_known = |known: &Invocation| known.argv.get(1..) == process.argv.get(1..);
        match &mut self.invocation {
            Some(known) if is_known(known) && known.variables == process.variables => {}
            // The Terraform that logged last has started since the sample, or has already gone.
            Some(known) if !is_known(known) => return,
            _ => self.invoke(Invocation::new(process.argv.clone(), process.variables.clone())),
        }
        // Those that came before it have gone.
        self.purposes = self.purpose().into_iter().collect();
    }

    fn invoke(&mut self, invocation: Invocation) {
        if !self.purposes.contains(&invocation.purpose()) {
            self.purposes.push(invocation.purpose());
        }
        self.invocation = Some(invocation);
    }

    pub fn tool(&self) -> &str {
        let started_as = self.invocation.as_ref().and_then(|it| tool_named(it.argv.first()?));
        self.tool_version.as_ref().map(|tool| tool.name.as_str()).or(started_as).unwrap_or("terraform")
    }

    /// Empty while it is not known.
    pub fn subcommand(&self) -> &str {
        self.invocation.as_ref().map_or("", Invocation::subcommand)
    }

    pub fn applies(&self) -> bool {
        matches!(self.subcommand(), "apply" | "destroy")
    }

    pub fn purpose(&self) -> Option<Purpose> {
        self.invocation
            .as_ref()
            .filter(|invocation| !invocation.arguments.is_empty())
            .map(Invocation::purpose)
    }

    /// Whether the stage outside the graph is work in its own right just now.
    pub fn stage_is_work(&self) -> bool {
        self.graph.running.is_empty()
            || matches!(self.outside.stage, Stage::Write | Stage::Lock | Stage::Prompt(_))
    }

    /// The processes that may serve a type of provider: `google-beta` serves `google_*`.
    pub fn providers_of<'a>(&'a self, provider: &'a str) -> impl Iterator<Item = &'a Program> {
        self.providers
            .iter()
            .filter(move |(name, _)| provider_type(name.as_str()) == provider)
            .map(|(_, program)| program)
    }

    pub fn provider_is_stopped(&self, kind: Kind<'_>) -> bool {
        kind.provider().is_some_and(|provider| self.providers_of(provider).any(Program::is_stopped))
    }

    /// Brings all that is known up to date, when the trace has been read to its end.
    pub fn settle(&mut self, now: Moment) {
        let parallelism = self.invocation.as_ref().map(Invocation::parallelism);
        self.graph.settle(parallelism, &mut self.calls, now);
        self.calls.pass_time(now);
        // In an apply, a resource's vertex that has logged nothing is changing it all the same.
        for running in self.graph.running.values_mut() {
            if running.phase == Phase::Apply
                && running.action.is_none()
                && let Some(action) = self.tally.planned_action(running.label().as_bytes())
            {
                running.step_to(Step::Prepare(Some(action)), &mut self.calls, running.stepped);
            }
        }
    }

    /// No Terraform writes to it any more, so nothing in it is in flight.
    pub fn go_idle(&mut self) {
        self.graph.abandon();
        self.purposes.clear();
        (self.outside, self.calls, self.providers) = Default::default();
        (self.has_changed, self.is_legible) = (false, false);
    }

    pub fn turn_to(&mut self, stage: Stage, now: Moment) {
        if stage == self.outside.stage {
            return;
        }
        tracing::debug!(from = ?self.outside.stage, to = ?stage, "Terraform has turned to another stage");
        self.custody.turn(&self.outside.stage, &stage, self.outside.may_use_lock());
        if self.outside.stage.uses_backend() {
            self.calls.end(self.outside.id());
        }
        self.advanced = now;
        let outside = &mut self.outside;
        outside.order = self.graph.next_work().0;
        outside.began = now;
        outside.alive_at = None;
        if matches!(outside.stage, Stage::Download(_)) && !matches!(stage, Stage::Download(_)) {
            outside.url = None;
        }
        if stage.uses_backend() {
            self.calls.begin(outside.id(), Owner { vertex: "", task: Task::Backend }, now);
        }
        outside.stage = stage;
    }
}

/// The type and version in `.../aws/6.46.0/linux_amd64/terraform-provider-aws_v6.46.0_x5`.
pub fn provider_at(path: &str) -> Option<(String, Option<String>)> {
    let mut parts = path.trim_matches('"').rsplit(['/', '\\']);
    let mut file = parts.next()?.strip_prefix("terraform-provider-")?.trim_end_matches(".exe").split('_');
    let name = file.next()?.to_owned();
    let version = [file.next(), parts.nth(1)].into_iter().flatten().map(|text| text.trim_start_matches('v'));
    let version = version.into_iter().find(|text| text.starts_with(|first: char| first.is_ascii_digit()));
    Some((name, version.map(str::to_owned)))
}
