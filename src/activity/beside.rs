//! What a script does while a Terraform runs: the other jobs of `make -j`, or a slow loop over
//! Terraform's output. Healthy work there keeps the run alive, as a sibling resource does.

use rustc_hash::{FxHashMap, FxHashSet};

use super::commands::{SignOfLife, sign_in_process, update_doubts};
use super::script_output::ScriptOutput;
use super::usage::Usage;
use crate::process::{Identity, Process, ProcessTree, Role};
use crate::time::Moment;

#[derive(Debug, Default)]
pub struct BesideTerraform {
    pub began: Moment,
    pub alive_at: Option<Moment>,
    /// The jobs that have shown life and still run. While there is one, the run has a script's window.
    pub jobs: FxHashSet<Identity>,
    /// For each Terraform, the bytes of its output that were unread at the last sample.
    backlogs: FxHashMap<Identity, u64>,
}

impl BesideTerraform {
    pub fn new(began: Moment) -> Self {
        Self { began, ..Self::default() }
    }

    pub fn observe(
        &mut self,
        processes: &ProcessTree,
        usage: &Usage,
        output: &mut ScriptOutput,
        now: Moment,
    ) {
        self.jobs.retain(|job| processes.members.iter().any(|process| process.id == *job));
        let wrappers = processes.wrappers();
        let readers = processes.readers_of_terraform();
        let (is_reader_behind, is_draining) = self.follow_backlogs(processes);
        let parents: FxHashSet<_> = processes.members.iter().map(|process| process.parent).collect();

        // A daemon that has detached is no longer the script's work, and Terragrunt's hooks are their own.
        let mut in_script: FxHashSet<i32> = FxHashSet::default();
        let mut workers = Vec::new();
        let mut strongest = is_draining.then_some(SignOfLife::MovesData);
        for process in processes.others().filter(|it| it.role != Role::Terragrunt) {
            let pid = process.id.pid;
            let is_wrapper = wrappers.contains(&pid);
            // A tunnel or a proxy carries Terraform's own retries and keep-alives.
            let is_server = process.details.as_ref().is_some_and(|details| details.listens);
            if !is_wrapper && (is_server || !in_script.contains(&process.parent)) {
                continue;
            }
            in_script.insert(pid);
            let effort = usage.effort(process);
            let sign = match sign_in_process(process, !parents.contains(&pid), usage) {
                _ if readers.contains(&pid) && !is_reader_behind => None,
                None if readers.contains(&pid) && effort.is_new => Some(SignOfLife::StartsProcesses),
                // Without its details, `tee` cannot be told from a job that prints.
                _ if process.details.is_none() => None,
                _ if is_wrapper && is_reader_behind && effort.receives() => Some(SignOfLife::MovesData),
                // Any wrapper but a shell may be passing Terraform's output on.
                _ if is_wrapper && !process.is_shell() => effort.computes().then_some(SignOfLife::Computes),
                Some(SignOfLife::Prints) if output.is_only_noise(now) => None,
                // Terraform's own hang is evidence, which a tunnel under sudo must not outweigh.
                Some(SignOfLife::Hidden) => None,
                sign => sign,
            };
            if sign.is_some() {
                workers.push(process);
                if !is_wrapper && !effort.is_new {
                    self.jobs.insert(process.id);
                }
            }
            strongest = strongest.max(sign);
        }
        if let Some(because) = strongest {
            tracing::debug!(?because, "a sign of life in the script, beside Terraform");
            self.alive_at = Some(now);
            update_doubts(&mut output.doubts, workers, strongest, usage, now);
        }
    }

    /// Whether some Terraform's output has been unread for two samples, and whether less of it is now.
    fn follow_backlogs(&mut self, processes: &ProcessTree) -> (bool, bool) {
        let backlog = |terraform: &Process| Some((terraform.id, terraform.details.as_ref()?.unread_output));
        let current = processes.terraforms().filter_map(backlog).filter(|(_, bytes)| *bytes > 0).collect();
        let earlier = std::mem::replace(&mut self.backlogs, current);
        let pairs = || self.backlogs.iter().filter_map(|(id, bytes)| Some((earlier.get(id)?, bytes)));
        (pairs().next().is_some(), pairs().any(|(before, bytes)| bytes < before))
    }
}
