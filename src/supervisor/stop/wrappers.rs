//! Keeps wrappers from doing harm while Terraform shuts down. Each is frozen, so that it can
//! neither forward a signal, nor kill Terraform on a timer, nor start its next command; and it is
//! killed once Terraform has gone, because a script that traps SIGTERM would carry on.

use std::fs::File;
use std::io::Read;

use nix::sys::signal::Signal;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::os::Listeners;
use crate::process::{Identity, Process, ProcessTree, Role};
use crate::record::ProcessState;
use crate::shim::AT_THE_GATE;
use crate::store::ledger::Ledger;

/// Terraform's commands whose stdout is meant for people. That of `output` or `show` holds secrets.
const SPOKEN_COMMANDS: [&str; 7] = ["apply", "plan", "destroy", "refresh", "init", "import", "test"];

/// A pipe whose reader is frozen.
struct Tap {
    pipe: File,
    is_shown: bool,
}

#[derive(Default)]
pub struct Wrappers {
    frozen: FxHashSet<Identity>,
    /// Wrappers that Terraform may need while it saves, and that are left running till then.
    needed: FxHashSet<Identity>,
    taps: FxHashMap<(u64, u64), Tap>,
}

impl Wrappers {
    /// Freezes the wrappers in the tree, and tells whether any was still running.
    pub fn freeze(&mut self, tree: &ProcessTree, ledger: &Ledger) -> bool {
        let above: FxHashSet<_> =
            tree.terraforms().flat_map(|it| tree.ancestors(it)).map(|it| it.id).collect();
        let others: FxHashSet<_> = tree.others().map(|it| it.id).collect();
        let mut listeners = None;
        let mut any_was_running = false;
        for member in &tree.members {
            let id = member.id;
            let is_step =
                || tree.ancestors(member).chain([member]).any(|it| !it.is_terraform() && ledger.has(it.id));
            let starts_things = || {
                // Even with no child, a shell or make is about to start something.
                member.is_shell()
                    || matches!(member.name(), "make" | "gmake")
                    || tree.descendants(id).any(|it| it.id.may_be_signalled())
            };
            let is_wrapper = match member.role {
                Role::Terraform | Role::OuterTerraform | Role::Provider => false,
                Role::Terragrunt => true,
                Role::Other if self.needed.contains(&id) => false,
                Role::Other
                    if above.contains(&id) || member.short_name.as_bytes() == AT_THE_GATE.to_bytes() =>
                {
                    true
                }
                Role::Other => {
                    others.contains(&id) && !is_step() && starts_things() && !is_downstream(member, tree)
                }
            };
            if !is_wrapper {
                continue;
            }
            let mut is_needed = || {
                listeners.get_or_insert_with(Listeners::read).include_one_of(id)
                    || relays_output(member, tree)
            };
            if !self.frozen.contains(&id) && member.role != Role::Terragrunt && is_needed() {
                self.needed.insert(id);
            } else if self.frozen.insert(id) || member.state != ProcessState::Stopped {
                id.signal(Signal::SIGSTOP);
                any_was_running = true;
            }
        }
        self.tap_pipes(tree);
        any_was_running
    }

    /// A frozen reader would block its writer once the pipe is full.
    fn tap_pipes(&mut self, tree: &ProcessTree) {
        let mut written = FxHashMap::default();
        for writer in tree.members.iter().filter(|it| !self.frozen.contains(&it.id)) {
            let is_spoken = writer
                .argv
                .iter()
                .skip(1)
                .find(|word| !word.starts_with('-'))
                .is_some_and(|word| SPOKEN_COMMANDS.contains(&word.as_str()));
            for pipe in
                [1, 2].into_iter().filter_map(|number| writer.id.descriptor(number)).filter(|it| it.is_pipe())
            {
                *written.entry(pipe.file_id()).or_default() |=
                    writer.is_terraform() && (is_spoken || pipe.number == 2);
            }
        }
        for open in self.frozen.iter().flat_map(|reader| reader.descriptors()) {
            if let Some(&is_shown) = written.get(&open.file_id())
                && !self.taps.contains_key(&open.file_id())
                && open.is_readable()
            {
                self.taps.extend(open.tap().map(|pipe| (open.file_id(), Tap { pipe, is_shown })));
            }
        }
    }

    /// Empties the tapped pipes, and returns what Terraform said in them for people to read.
    pub fn drain(&mut self) -> Vec<u8> {
        let mut shown = Vec::new();
        for tap in self.taps.values() {
            let start = shown.len();
            // Ends with `WouldBlock`, having kept what it read.
            let _ = (&tap.pipe).take(1 << 20).read_to_end(&mut shown);
            shown.truncate(if tap.is_shown { shown.len() } else { start });
        }
        shown
    }

    pub fn includes(&self, id: Identity) -> bool {
        self.frozen.contains(&id) || self.needed.contains(&id)
    }

    /// Freezes those that were left running for Terraform's sake.
    pub fn freeze_needed(&mut self) {
        self.needed.iter().for_each(|id| id.signal(Signal::SIGSTOP));
        self.frozen.extend(self.needed.drain());
    }

    pub fn kill(&self) {
        self.frozen.iter().chain(&self.needed).for_each(|id| id.signal(Signal::SIGKILL));
    }
}

/// It reads another member's output, as `tee` does.
pub fn is_downstream(member: &Process, tree: &ProcessTree) -> bool {
    let Some(stdin) = member.id.descriptor(0).filter(|it| it.is_pipe()) else { return false };
    let outputs = tree.members.iter().flat_map(|writer| [1, 2].map(|number| writer.id.descriptor(number)));
    outputs.flatten().any(|output| output.file_id() == stdin.file_id())
}

/// Its child writes to it through a socket or a terminal of its own, which cannot be tapped.
fn relays_output(member: &Process, tree: &ProcessTree) -> bool {
    let own = member.id.descriptor(1).map(|it| it.file_id());
    let children = tree.members.iter().filter(|it| it.parent == member.id.pid);
    children.filter_map(|child| child.id.descriptor(1)).any(|it| it.is_relayed() && Some(it.file_id()) != own)
}
