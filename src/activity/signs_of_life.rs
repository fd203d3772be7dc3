//! Credits a Terraform's work with the signs of life in its processes and their connections.

use std::time::Duration;

use super::attribution::{Attributed, StartedCommand};
use super::commands::{SignOfLife, TRANSFER_PER_SECOND, sign_in_command, update_doubts};
use super::connections::Peers;
use super::usage::{Effort, Usage};
use crate::address::provider_type;
use crate::calls::CallStatus;
use crate::parse::core_event::Step;
use crate::process::Process;
use crate::record::{Cause, Program};
use crate::state::invocation::Purpose;
use crate::state::outside_graph::Stage;
use crate::state::terraform::Terraform;
use crate::state::vertex::{Observed, RunningVertex};
use crate::time::Moment;

/// A generous bound on what one heartbeat costs Terraform, its timer and garbage included.
const HEARTBEAT_CPU: Duration = Duration::from_micros(250);

/// Terraform counts as computing for this long after it was seen to. The samples around an interrupt
/// are too close together to show any use of the CPU.
const CORE_STAYS_BUSY: Duration = Duration::from_secs(3);

/// What a trace has gained since the last sample, which is no work of Terraform's.
#[derive(Clone, Copy, Debug, Default)]
pub struct Logged {
    pub bytes: u64,
    pub heartbeats: u64,
}

impl Terraform {
    /// The latest sign of life of a running vertex.
    pub fn life_of(&self, running: &RunningVertex) -> Option<Moment> {
        running.alive_at.max(self.calls.alive_at(running.id))
    }

    /// The latest sign of life outside the graph. Asking for a lock again is none.
    pub fn life_of_stage(&self) -> Option<Moment> {
        match self.outside.stage {
            Stage::Lock | Stage::Prompt(_) => None,
            ref stage if stage.uses_backend() => {
                self.outside.alive_at.max(self.calls.alive_at(self.outside.id()))
            }
            _ => self.outside.alive_at,
        }
    }
}

/// One sample of a Terraform's processes.
struct Sample<'a> {
    found: &'a Attributed<'a>,
    usage: &'a Usage,
    /// Without what its heartbeats and its trace cost.
    core: Effort,
    now: Moment,
}

/// `computed_at` is when this Terraform was last seen to use the CPU.
pub fn credit(
    terraform: &mut Terraform,
    found: &Attributed<'_>,
    usage: &Usage,
    logged: Logged,
    computed_at: &mut Option<Moment>,
    now: Moment,
) {
    let mut core = found.core;
    core.cpu = core
        .cpu
        .saturating_sub(HEARTBEAT_CPU.saturating_mul(logged.heartbeats.try_into().unwrap_or(u32::MAX)));
    core.written = core.written.saturating_sub(logged.bytes);
    if core.computes() {
        *computed_at = Some(now);
    }
    let is_core_busy = computed_at.is_some_and(|at| now.since(at) < CORE_STAYS_BUSY);
    let sample = Sample { found, usage, core, now };

    let unowned_command_lives = sample.credit_commands(terraform);
    let judge = |running| sample.judge_vertex(terraform, running, unowned_command_lives);
    let judged: Vec<_> = terraform.graph.running.values().map(judge).collect();
    for (running, (life, observed)) in terraform.graph.running.values_mut().zip(judged) {
        running.core_busy = is_core_busy;
        running.observed = observed;
        if let Some(because) = life {
            tracing::debug!(work = running.id.0, because, "a sign of life");
            running.alive_at = Some(now);
        }
    }

    let (life, observed) = sample.judge_stage(terraform, unowned_command_lives);
    terraform.outside.core_busy = is_core_busy;
    terraform.outside.observed = observed;
    if let Some(because) = life {
        tracing::debug!(work = terraform.outside.id().0, because, "a sign of life outside the graph");
        terraform.outside.alive_at = Some(now);
    }
}

impl Sample<'_> {
    /// Returns whether there is life in a command that no vertex is known to have started.
    fn credit_commands(&self, terraform: &mut Terraform) -> bool {
        let mut unowned_lives = false;
        // A nested Terraform's heartbeats would pass for life.
        for command in self.found.commands.iter().filter(|it| !it.tree.holds_terraform()) {
            let mut sign = sign_in_command(&command.tree, self.usage);
            // A plugin that waits for a sign-in polls and prints too.
            if command.is_credential_plugin(terraform) && sign != Some(SignOfLife::Computes) {
                sign = None;
            }
            let root = Some(command.tree.root.id.pid);
            let Some(running) = terraform.graph.running.values_mut().find(|it| it.command.root == root)
            else {
                unowned_lives |= sign.is_some() && !command.is_leftover;
                continue;
            };
            let members = command.tree.members.iter().copied();
            update_doubts(&mut running.command.doubts, members, sign, self.usage, self.now);
            if let Some(because) = sign {
                tracing::debug!(work = running.id.0, ?because, "a sign of life in its command");
                running.alive_at = Some(self.now);
            }
        }
        unowned_lives
    }

    /// Why a vertex is alive, if it is, and what else its processes show.
    fn judge_vertex(
        &self,
        terraform: &Terraform,
        running: &RunningVertex,
        unowned_command_lives: bool,
    ) -> (Option<&'static str>, Observed) {
        let command = self.found.commands.iter().find(|it| Some(it.tree.root.id.pid) == running.command.root);
        let of_command = command.map(|it| observed(self.peers(&it.tree.members), None));
        let life = match running.step {
            Step::Provision { remote: false } => (unowned_command_lives && command.is_none())
                .then_some("a command that may be its own is alive"),
            Step::Provision { remote: true } => {
                // With its output out of sight, all that shows is traffic on its connection.
                let hears = !running.command.heard && self.core.read >= 64;
                (hears || self.core.moves(self.core.written, TRANSFER_PER_SECOND))
                    .then_some("its connection carries data")
            }
            _ if running.is_sleep() => {
                (!terraform.provider_is_stopped(running.kind())).then_some("it is a time_sleep")
            }
            _ => {
                let (life, of_provider) = self.judge_provider_call(terraform, running);
                let is_plugin = of_provider.credential_plugin.is_some();
                return (life, of_command.filter(|_| !is_plugin).unwrap_or(of_provider));
            }
        };
        (life, of_command.unwrap_or_default())
    }

    fn judge_provider_call(
        &self,
        terraform: &Terraform,
        running: &RunningVertex,
    ) -> (Option<&'static str>, Observed) {
        let providers = self.providers_serving(running);
        let efforts = || providers.iter().map(|process| self.usage.effort(process));
        let status = |running: &RunningVertex| terraform.calls.status_at(running.id, self.now);
        let is_for_it = |it: &StartedCommand<'_>| {
            it.provider.as_ref().is_some_and(|name| running.waits_on_provider(name))
        };
        // `terraform_remote_state` is read by Terraform itself.
        let is_built_in = running.kind().provider().is_none() && running.step == Step::Read;
        let mut peers = self.peers(if is_built_in { &self.found.terraforms } else { &providers });

        // Calls that the log shows are judged by the log. Retries get answers too, and so do a sibling's polls.
        let is_answered = efforts().any(|effort| effort.is_answered);
        if peers.is_polling || is_answered {
            let siblings = terraform
                .graph
                .running
                .values()
                .filter(|it| it.kind().provider() == running.kind().provider());
            let is_explained = siblings.map(status).any(|call| explains_traffic(&call));
            let is_waiting =
                status(running).cause == Some(Cause::ApiUnanswered) && peers.has_waiting_connection;
            if !is_explained && !is_waiting {
                let plugin = self.credential_plugin(terraform, is_for_it);
                if is_answered {
                    return (Some("its provider's requests get answers"), observed(peers, plugin));
                }
            } else {
                peers.is_polling = false;
            }
        }

        let life = if self.core.computes() {
            Some("Terraform computes")
        } else if efforts().any(|effort| effort.computes()) {
            Some("its provider computes")
        } else if efforts().any(|effort| effort.transfers()) {
            Some("its provider moves data")
        } else {
            None
        };
        // Retrying takes CPU and moves bytes too.
        let life = life.filter(|_| !status(running).cause.is_some_and(Cause::is_failing_call));
        (life, observed(peers, self.credential_plugin(terraform, is_for_it)))
    }

    fn judge_stage(
        &self,
        terraform: &Terraform,
        unowned_command_lives: bool,
    ) -> (Option<&'static str>, Observed) {
        let (outside, core) = (&terraform.outside, &self.core);
        let downloads = match outside.stage {
            Stage::Download(_) => true,
            // OpenTofu downloads several at once, and the first to end leaves this stage.
            Stage::Core => terraform.purpose() == Some(Purpose::Install),
            _ => false,
        };
        let is_busy = |process: &Process| {
            let effort = self.usage.effort(process);
            effort.computes() || effort.transfers()
        };
        let is_answered =
            || core.is_answered && !explains_traffic(&terraform.calls.status_at(outside.id(), self.now));
        let life = if outside.stage == Stage::Remote {
            Some("the run is remote")
        } else if core.computes() {
            Some("Terraform computes")
        } else if (downloads && core.receives()) || core.transfers() {
            Some("Terraform moves data")
        } else if outside.stage == Stage::Backend && is_answered() {
            Some("its backend answers")
        } else if unowned_command_lives {
            Some("a command that Terraform started is alive")
        } else if self.found.providers.iter().any(|(_, process)| is_busy(process)) {
            Some("a provider is busy")
        } else {
            None
        };
        let plugin = self.credential_plugin(terraform, |command| command.provider.is_none());
        (life, observed(self.peers(&self.found.terraforms), plugin))
    }

    /// A resource need not be named after its provider. If none has its name, it may be any one's.
    fn providers_serving(&self, running: &RunningVertex) -> Vec<&Process> {
        let Some(wanted) = running.kind().provider() else { return Vec::new() };
        let is_named = |name: &String| provider_type(name.as_str()) == wanted;
        let has_own = self.found.providers.iter().any(|(name, _)| is_named(name));
        self.found
            .providers
            .iter()
            .filter(|(name, _)| !has_own || is_named(name))
            .map(|(_, it)| *it)
            .collect()
    }

    fn credential_plugin(
        &self,
        terraform: &Terraform,
        is_wanted: impl Fn(&StartedCommand<'_>) -> bool,
    ) -> Option<Program> {
        let plugin =
            self.found.commands.iter().find(|it| is_wanted(it) && it.is_credential_plugin(terraform))?;
        Some(plugin.tree.leaf())
    }

    fn peers(&self, processes: &[&Process]) -> Peers {
        self.usage.connections.peers(processes, self.now)
    }
}

/// Whether the log shows calls that account for a provider's traffic: polls, or a loop of failures.
fn explains_traffic(call: &CallStatus) -> bool {
    match (call.cause, &call.api) {
        (Some(Cause::ApiPolling), Some(_)) => true,
        (Some(Cause::ApiUnanswered), Some(api)) => api.attempts > 1,
        (cause, _) => cause.is_some_and(Cause::is_failing_call),
    }
}

fn observed(peers: Peers, credential_plugin: Option<Program>) -> Observed {
    Observed {
        is_polling: peers.is_polling,
        connection: peers.connection,
        idle_peer: peers.last_used.map(|peer| peer.to_string()),
        credential_plugin,
    }
}
