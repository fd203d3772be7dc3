//! Ties the processes at and below a Terraform to the work that they are doing.

use std::time::Duration;

use super::diagnosis::is_trouble;
use super::event::Step;
use super::graph::VertexId;
use super::invocation::Purpose;
use super::running::{Running, fingerprint};
use super::stage::Doing;
use super::trace::{Trace, provider_at};
use super::vitals::{Effort, Tree, Vitals, program};
use super::{Moment, Process, Role, TerraformSample, is_provisioner};

/// A generous bound on what one heartbeat costs Terraform, its timer and garbage included.
const HEARTBEAT_CPU: Duration = Duration::from_micros(250);

/// More than retries and their logs add up to: an upload or a download.
const TRANSFER_PER_SECOND: u64 = 16 << 10;

/// How much later than a process's start the trace line before it may have been read.
const READ_LAG: Duration = Duration::from_secs(2);

/// What a trace has gained since the last sample, which is no work of Terraform's.
#[derive(Clone, Copy, Debug, Default)]
pub struct Logged {
    pub bytes: u64,
    pub heartbeats: u64,
}

/// Credits the trace's work with the life in these Terraforms' processes.
pub fn observe(
    trace: &mut Trace,
    terraforms: &[&TerraformSample],
    vitals: &Vitals,
    logged: Logged,
    now: Moment,
) {
    trace.providers.clear();
    let (mut busy_providers, mut commands) = (Vec::new(), Vec::new());
    let mut core = Effort::default();
    for terraform in terraforms {
        let is_itself = |process: &Process| is_part_of(process, &terraform.process);
        let is_plugin = |process: &Process| {
            process.role == Role::Provider
                && (process.parent == terraform.process.pid
                    || terraform
                        .descendants
                        .iter()
                        .any(|parent| parent.pid == process.parent && is_itself(parent)))
        };
        for process in terraform.descendants.iter().chain([&terraform.process]) {
            let effort = vitals.effort(process);
            if is_itself(process) {
                core = effort.plus(core);
            } else if is_plugin(process) {
                let name = process
                    .argv
                    .first()
                    .and_then(|path| provider_at(path))
                    .map(|(name, _)| name)
                    .unwrap_or_default();
                if effort.computes() || effort.moves(effort.read.max(effort.written), TRANSFER_PER_SECOND) {
                    busy_providers.push(name.clone());
                }
                trace.providers.push((name, program(process)));
            }
        }
        commands.extend(Tree::grow(
            terraform.descendants.iter().filter(|process| !is_itself(process) && !is_plugin(process)),
        ));
    }
    core.cpu = core
        .cpu
        .saturating_sub(HEARTBEAT_CPU.saturating_mul(logged.heartbeats.try_into().unwrap_or(u32::MAX)));
    let stray_life = tie_commands(trace, &commands, vitals, now);
    let sent = core.written.saturating_sub(logged.bytes);
    let transfers = core.moves(core.read.max(sent), TRANSFER_PER_SECOND);

    let alive: Vec<VertexId> = (trace.graph.running.iter())
        .filter(|(_, running)| match running.step {
            Step::Provision { remote: false } => stray_life && running.command.root.is_none(),
            // With its output out of sight, all that shows is traffic on its connection.
            Step::Provision { remote: true } => {
                core.moves(sent, TRANSFER_PER_SECOND) || (!running.command.heard && core.read >= 64)
            }
            _ if running.is_sleep() => !trace.provider_is_stopped(running.kind()),
            _ => {
                (core.computes() || provider_works(trace, running, &busy_providers))
                    && !is_failing(trace, running, now)
            }
        })
        .map(|(&id, _)| id)
        .collect();
    for (id, running) in &mut trace.graph.running {
        running.core_busy = core.computes();
        if alive.binary_search(id).is_ok() {
            running.alive_at = Some(now);
        }
    }

    let installs = trace.purpose() == Some(Purpose::Install);
    let stage = &mut trace.stage;
    stage.core_busy = core.computes();
    let receives = match stage.doing {
        Doing::Download(_) => core.receives(),
        // OpenTofu downloads several at once, and the first to end leaves this stage.
        Doing::Core if installs => core.receives(),
        _ => transfers,
    };
    if stage.core_busy || receives || stray_life || !busy_providers.is_empty() || stage.doing == Doing::Remote
    {
        stage.alive_at = Some(now);
    }
}

fn is_part_of(process: &Process, terraform: &Process) -> bool {
    process.pid == terraform.pid || is_provisioner(&process.argv)
}

fn provider_works(trace: &Trace, running: &Running, busy_providers: &[String]) -> bool {
    let Some(provider) = running.kind().provider() else { return false };
    // A resource need not be named after its provider.
    let is_known = trace.providers_of(provider).next().is_some();
    busy_providers.iter().any(|busy| !is_known || busy.split('-').next() == Some(provider))
}

/// Retrying takes CPU and moves bytes too.
fn is_failing(trace: &Trace, running: &Running, now: Moment) -> bool {
    trace.calls.activity_at(running.id, now).cause.is_some_and(is_trouble)
}

/// Gives each command to the vertex that started it. Returns whether one with no vertex shows life.
fn tie_commands(trace: &mut Trace, commands: &[Tree<'_>], vitals: &Vitals, now: Moment) -> bool {
    let Trace { graph, providers, .. } = trace;
    for running in graph.running.values_mut() {
        if commands.iter().all(|tree| Some(tree.root.pid) != running.command.root) {
            (running.command.root, running.command.leaf, running.command.delegates) = (None, None, false);
        }
    }
    // First those whose command line Terraform printed; then the rest, in the order they started.
    for by_text in [true, false] {
        for tree in commands {
            if graph.running.values().any(|running| running.command.root == Some(tree.root.pid)) {
                continue;
            }
            let provider = providers.iter().find(|(_, program)| program.pid == Some(tree.root.parent));
            let line = fingerprint(&tree.root.argv.join(" "));
            let could_own = |running: &&mut Running| {
                let started_it = match provider {
                    Some((name, _)) => {
                        running.kind().provider() == name.split('-').next()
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
                running.command.root = Some(tree.root.pid);
            }
        }
    }
    let mut stray_life = false;
    for tree in commands {
        // A nested Terraform's heartbeats would pass for life.
        let is_alive = !tree.holds_terraform() && vitals.shows_life(tree);
        match graph.running.values_mut().find(|running| running.command.root == Some(tree.root.pid)) {
            Some(running) => {
                (running.command.leaf, running.command.delegates) =
                    (Some(tree.leaf()), tree.holds_terraform());
                running.alive_at = if is_alive { Some(now) } else { running.alive_at };
            }
            None => stray_life |= is_alive,
        }
    }
    stray_life
}
