//! The rules for when a command is alive: a provisioner, an external program, a hook or a script's step.

use super::usage::Usage;
use crate::process::repetition::{DoubtKind, Doubts, LifeInDoubt};
use crate::process::{Process, Subtree};
use crate::time::Moment;

/// More than retries and their logs add up to: an upload or a download.
pub const TRANSFER_PER_SECOND: u64 = 16 << 10;

/// Starting a program reads a few kilobytes, which a loop around `sleep` does all the time.
const READ_PER_SECOND_WHILE_SPAWNING: u64 = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SignOfLife {
    /// It runs as another user. What cannot be seen is no evidence of a stall.
    Hidden,
    /// To the run's output, or to a file.
    Prints,
    StartsProcesses,
    MovesData,
    Computes,
}

/// The strongest sign of life that one process shows. `is_leaf` says that it has no children.
pub fn sign_in_process(process: &Process, is_leaf: bool, usage: &Usage) -> Option<SignOfLife> {
    let effort = usage.effort(process);
    // A lone, lasting process reads only what it works on. A shell is left out: the reads of the
    // children that it has reaped are counted as its own.
    let is_lone = !effort.is_new && is_leaf && !process.is_shell();
    let reads = effort.moves(effort.read, READ_PER_SECOND_WHILE_SPAWNING) || (is_lone && effort.receives());
    if effort.computes() || (effort.starved && !effort.cpu.is_zero()) {
        Some(SignOfLife::Computes)
    } else if reads || effort.traffic.received + effort.traffic.sent > 0 {
        Some(SignOfLife::MovesData)
    } else if effort.prints() {
        Some(SignOfLife::Prints)
    } else {
        process.is_hidden.then_some(SignOfLife::Hidden)
    }
}

/// The strongest sign of life in a command's processes.
pub fn sign_in_command(command: &Subtree<'_>, usage: &Usage) -> Option<SignOfLife> {
    let leaves = command.leaves();
    command.members.iter().filter_map(|it| sign_in_process(it, leaves.contains(&it.id.pid), usage)).max()
}

/// Brings the doubts about a command up to date, given the sign of life that it has just shown.
pub fn update_doubts<'a>(
    doubts: &mut Doubts,
    processes: impl IntoIterator<Item = &'a Process>,
    sign: Option<SignOfLife>,
    usage: &Usage,
    now: Moment,
) {
    for process in processes {
        let effort = usage.effort(process);
        let most_bytes =
            effort.read.max(effort.written).max(effort.traffic.received).max(effort.traffic.sent);
        let works = effort.computes() || effort.moves(most_bytes, TRANSFER_PER_SECOND) || process.is_hidden;
        if works && !effort.is_new && !effort.has_reaped {
            doubts.repetition.saw_work(Moment(now.0.saturating_sub(process.age)), now);
        }
    }
    let since = doubts.hidden.map_or(now, |doubt| doubt.since);
    doubts.hidden = (sign == Some(SignOfLife::Hidden)).then_some(LifeInDoubt {
        kind: DoubtKind::Hidden,
        since,
        latest: now,
    });
}
