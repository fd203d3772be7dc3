//! Holds the wrappers of a Terraform that passed the shim by, while it shuts down. Each is frozen, so
//! that it can neither signal Terraform on a timer nor start its next command.

use nix::sys::signal::Signal;
use rustc_hash::FxHashMap;

use crate::identify::Shims;
use crate::os::Listeners;
use crate::process::{Identity, Process, ProcessTree, Role};
use crate::record::ProcessState;
use crate::stop::{NonTerraform, choice};
use crate::store::ledger;

#[derive(Default)]
pub struct Frozen {
    /// Parents first.
    pub wrappers: Vec<NonTerraform>,
    /// Whether Terraform may need each wrapper that has been looked at.
    is_needed: FxHashMap<Identity, bool>,
}

impl Frozen {
    pub fn holds(&self, process: Identity) -> bool {
        self.wrappers.iter().any(|it| it.id() == process)
    }

    pub fn freeze(&mut self, tree: &ProcessTree, shims: &Shims) {
        for process in choice::wrappers_to_freeze(tree, &shims.children) {
            let Some(wrapper) = NonTerraform::of(process) else { continue };
            if *self.is_needed.entry(process.id).or_insert_with(|| is_needed(process, tree)) {
                // `script` and `sudo` suspend themselves when their child is frozen. They continue it when
                // they are continued, so that is done only when it must be.
                if process.state == ProcessState::Stopped
                    && tree.descendants(process.id).any(has_full_terminal)
                {
                    ledger::signal(wrapper, Signal::SIGCONT, "it has output to relay");
                }
                continue;
            }
            if !self.wrappers.contains(&wrapper) {
                self.wrappers.push(wrapper);
            }
            // A frozen reader blocks its writer once the pipe is full, so it runs until the next look.
            let must_read = tree.descendants(process.id).any(|it| it.id.is_blocked_writing() == Some(true));
            match (must_read, process.state == ProcessState::Stopped) {
                (true, true) => ledger::signal(wrapper, Signal::SIGCONT, "it has output to read"),
                (false, false) => ledger::signal(wrapper, Signal::SIGSTOP, "it runs Terraform with no shim"),
                _ => {}
            }
        }
    }
}

fn has_full_terminal(process: &Process) -> bool {
    [1, 2].into_iter().filter_map(|stream| process.id.descriptor(stream)).any(|it| it.is_full_terminal())
}

/// Terraform may save its state through it, or be blocked by it without that showing.
fn is_needed(wrapper: &Process, tree: &ProcessTree) -> bool {
    let terminal =
        |process: &Process| process.id.descriptor(1).filter(|it| it.is_terminal()).map(|it| it.file_id());
    let mut children = tree.members.iter().filter(|it| it.parent == wrapper.id.pid);
    let reads_its_terminal = children.any(|child| {
        tree.relay_of(child).is_some() || terminal(child).is_some_and(|it| Some(it) != terminal(wrapper))
    });
    let serves = || wrapper.role != Role::Terragrunt && Listeners::read().include_one_of(wrapper.id);
    // A starting Terraform may have no thread that waits, so any process can show that the kernel tells
    // where. It does so for the processes whose directory can be read.
    let is_visible = tree.members.iter().any(|it| it.id.is_blocked_writing().is_some())
        && tree.descendants(wrapper.id).any(|it| it.id.directory().is_some());
    let is_needed = reads_its_terminal || serves() || !is_visible;
    tracing::debug!(
        pid = wrapper.id.pid,
        is_needed,
        reads_its_terminal,
        is_visible,
        "a wrapper with no shim below it"
    );
    is_needed
}

#[test]
fn a_wrapper_is_frozen_above_a_child_whose_threads_all_run() {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    // The child spins until its parent has gone.
    let script = "sh -c 'echo $$; while kill -0 $PPID; do :; done'; :";
    let mut command = Command::new("sh");
    command.args(["-c", script]).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut wrapper = command.spawn().unwrap();
    let child = BufReader::new(wrapper.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let (parent, child) = (wrapper.id() as i32, child.parse().unwrap());
    let members = [(parent, 1), (child, parent)].map(|(pid, parent)| Process {
        id: Identity::of(pid).unwrap(),
        parent,
        ..Process::default()
    });
    let tree = ProcessTree { members: members.into() };
    while tree.members[0].id.has_runnable_thread() {
        std::thread::yield_now();
    }
    let found = is_needed(&tree.members[0], &tree);
    wrapper.kill().and_then(|()| wrapper.wait()).unwrap();
    assert!(!found);
}
