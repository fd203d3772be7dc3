//! Takes shims out of a sampled tree, so that the rest of tfwatch sees the run as its author wrote it.

use std::ffi::CStr;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::process::{Identity, Process, ProcessTree};

/// What a shim's script passes to tfwatch, and the names that its processes then take.
pub const SHIM_ARGUMENT: &str = "--as-shim";
pub const SHIM_NAME: &CStr = c"tfw-shim";
pub const WITNESS_NAME: &CStr = c"tfw-witness";

/// The shims at one sample.
#[derive(Debug, Default)]
pub struct Shims {
    pub all: Vec<Identity>,
    pub children: FxHashSet<Identity>,
    /// The ids of the processes that started them.
    pub parents: FxHashSet<i32>,
    /// A shim has been killed, and the program that it ran goes on.
    pub has_orphan: bool,
    /// Each shim that runs a program, directly or through another shim, and that program.
    programs: FxHashMap<Identity, Identity>,
}

impl Shims {
    /// Each shim's child gets the shim's parent.
    pub fn take_from(tree: &mut ProcessTree) -> Self {
        let mut shims = Self::default();
        // By pid: its parent outside the shims, and the shims from there down to it.
        let mut hidden = FxHashMap::<i32, (i32, Vec<Identity>)>::default();
        tree.members.retain_mut(|process| {
            let (parent, mut above) =
                hidden.get(&process.parent).cloned().unwrap_or((process.parent, Vec::new()));
            if is_named(process, WITNESS_NAME) {
                shims.has_orphan |= above.is_empty();
                return false;
            }
            if is_named(process, SHIM_NAME) || process.argv.get(1).is_some_and(|word| word == SHIM_ARGUMENT) {
                shims.all.push(process.id);
                shims.parents.insert(parent);
                above.push(process.id);
                hidden.insert(process.id.pid, (parent, above));
                return false;
            }
            if !above.is_empty() {
                process.parent = parent;
                shims.children.insert(process.id);
                shims.programs.extend(above.into_iter().map(|shim| (shim, process.id)));
            }
            true
        });
        shims
    }

    /// The process that stands in the tree for this one: itself, unless it is a shim.
    pub fn resolve(&self, process: Identity) -> Identity {
        self.programs.get(&process).copied().unwrap_or(process)
    }
}

fn is_named(process: &Process, name: &CStr) -> bool {
    process.short_name.as_bytes() == name.to_bytes()
}

#[test]
fn a_shims_child_takes_its_place() {
    let id = |pid| Identity { pid, started: 1 };
    let process = |(pid, parent, name): (i32, i32, &str)| Process {
        id: id(pid),
        parent,
        short_name: name.into(),
        ..Process::default()
    };
    let members =
        [(2, 1, "sh"), (3, 2, "tfw-shim"), (4, 3, "tfw-witness"), (5, 3, "tfw-shim"), (6, 5, "terraform")];
    let mut tree = ProcessTree { members: members.map(process).into() };
    let shims = Shims::take_from(&mut tree);
    assert_eq!(tree.members.iter().map(|it| (it.id.pid, it.parent)).collect::<Vec<_>>(), [(2, 1), (6, 2)]);
    assert_eq!([2, 3, 5].map(|pid| shims.resolve(id(pid)).pid), [2, 6, 6]);
    assert!(!shims.has_orphan);
    assert!(Shims::take_from(&mut ProcessTree { members: vec![process((4, 1, "tfw-witness"))] }).has_orphan);
}
