//! The rules for which use of the CPU, the disk or the network shows that work is alive.

use std::time::Duration;

use super::attribution::Attributed;
use super::usage::Usage;
use crate::address::provider_type;
use crate::parse::core_event::Step;
use crate::process::Subtree;
use crate::record::Cause;
use crate::state::graph::VertexId;
use crate::state::invocation::Purpose;
use crate::state::outside_graph::Stage;
use crate::state::terraform::Terraform;
use crate::state::vertex::RunningVertex;
use crate::time::Moment;

/// A generous bound on what one heartbeat costs Terraform, its timer and garbage included.
const HEARTBEAT_CPU: Duration = Duration::from_micros(250);

/// More than retries and their logs add up to: an upload or a download.
const TRANSFER_PER_SECOND: u64 = 16 << 10;

/// Starting a program reads a few kilobytes, which a loop around `sleep` does all the time.
const READ_PER_SECOND_WHILE_SPAWNING: u64 = 256 << 10;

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

/// Credits a Terraform's work with the life in its processes.
pub fn credit(terraform: &mut Terraform, found: &Attributed<'_>, usage: &Usage, logged: Logged, now: Moment) {
    let mut core = found.core;
    let heartbeats = HEARTBEAT_CPU.saturating_mul(logged.heartbeats.try_into().unwrap_or(u32::MAX));
    core.cpu = core.cpu.saturating_sub(heartbeats);
    let busy_providers: Vec<_> = (found.providers.iter())
        .filter(|(_, effort)| {
            effort.computes() || effort.moves(effort.read.max(effort.written), TRANSFER_PER_SECOND)
        })
        .map(|(name, _)| name.as_str())
        .collect();
    // Life in a command that no vertex is known to have started.
    let mut stray_life = false;
    // A nested Terraform's heartbeats would pass for life.
    for command in found.commands.iter().filter(|it| !it.holds_terraform() && command_shows_life(it, usage)) {
        match terraform.graph.running.values_mut().find(|it| it.command.root == Some(command.root.id.pid)) {
            Some(running) => running.alive_at = Some(now),
            None => stray_life = true,
        }
    }
    let sent = core.written.saturating_sub(logged.bytes);
    let transfers = core.moves(core.read.max(sent), TRANSFER_PER_SECOND);

    let alive: Vec<VertexId> = (terraform.graph.running.iter())
        .filter(|(_, running)| match running.step {
            Step::Provision { remote: false } => stray_life && running.command.root.is_none(),
            // With its output out of sight, all that shows is traffic on its connection.
            Step::Provision { remote: true } => {
                core.moves(sent, TRANSFER_PER_SECOND) || (!running.command.heard && core.read >= 64)
            }
            _ if running.is_sleep() => !terraform.provider_is_stopped(running.kind()),
            _ => {
                (core.computes() || provider_works(terraform, running, &busy_providers))
                    && !is_failing(terraform, running, now)
            }
        })
        .map(|(&id, _)| id)
        .collect();
    for (id, running) in &mut terraform.graph.running {
        running.core_busy = core.computes();
        if alive.binary_search(id).is_ok() {
            running.alive_at = Some(now);
        }
    }

    let installs = terraform.purpose() == Some(Purpose::Install);
    let outside = &mut terraform.outside;
    outside.core_busy = core.computes();
    let receives = match outside.stage {
        Stage::Download(_) => core.receives(),
        // OpenTofu downloads several at once, and the first to end leaves this stage.
        Stage::Core if installs => core.receives(),
        _ => transfers,
    };
    if outside.core_busy
        || receives
        || stray_life
        || !busy_providers.is_empty()
        || outside.stage == Stage::Remote
    {
        outside.alive_at = Some(now);
    }
}

fn provider_works(terraform: &Terraform, running: &RunningVertex, busy_providers: &[&str]) -> bool {
    let Some(provider) = running.kind().provider() else { return false };
    // A resource need not be named after its provider.
    let is_known = terraform.providers_of(provider).next().is_some();
    busy_providers.iter().any(|busy| !is_known || provider_type(*busy) == provider)
}

/// Retrying takes CPU and moves bytes too.
fn is_failing(terraform: &Terraform, running: &RunningVertex, now: Moment) -> bool {
    terraform.calls.status_at(running.id, now).cause.is_some_and(Cause::is_failing_call)
}

/// Whether a command computes, prints or moves data.
pub fn command_shows_life(command: &Subtree<'_>, usage: &Usage) -> bool {
    command.members.iter().any(|&process| {
        let effort = usage.effort(process);
        let computes = effort.computes() || (effort.starved && !effort.cpu.is_zero());
        // A lone, lasting process reads only what it works on. A shell is left out: the reads of the
        // children that it has reaped are counted as its own.
        let is_lone = !effort.is_new && command.is_leaf(process) && !process.is_shell();
        let reads =
            effort.moves(effort.read, READ_PER_SECOND_WHILE_SPAWNING) || (is_lone && effort.receives());
        computes || reads || effort.prints()
    })
}
