//! Process trees for tests, drawn as indented lines.

use super::NonTerraform;
use crate::process::{Identity, Process, ProcessTree, Role};

/// One process a line, indented by one space below its parent. The start of a name gives its role.
/// A name has the same identity in every tree.
pub fn tree(drawing: &str) -> ProcessTree {
    let mut above: Vec<i32> = Vec::new();
    let process = |line: &str| {
        let name = line.trim_start();
        above.truncate(line.len() - name.len());
        let parent = above.last().copied().unwrap_or(1);
        above.push(id(name).pid);
        let roles = [
            ("terraform", Role::Terraform),
            ("outer", Role::OuterTerraform),
            ("terragrunt", Role::Terragrunt),
            ("provider", Role::Provider),
        ];
        let role = roles.iter().find(|(start, _)| name.starts_with(start)).map_or(Role::Other, |it| it.1);
        Process { id: id(name), parent, argv: vec![name.into()], role, ..Process::default() }
    };
    ProcessTree { members: drawing.lines().map(process).collect() }
}

pub fn id(name: &str) -> Identity {
    let pid = name.bytes().fold(7, |hash, byte| (hash * 31 + i32::from(byte)) % 1_000_003) + 2;
    Identity { pid, started: 1 }
}

/// Their names, in the order given.
pub fn names(chosen: impl IntoIterator<Item = NonTerraform>, tree: &ProcessTree) -> String {
    let name = |chosen: NonTerraform| tree.members.iter().find(|it| it.id == chosen.id()).unwrap().name();
    chosen.into_iter().map(name).collect::<Vec<_>>().join(" ")
}
