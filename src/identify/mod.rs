//! Tells which of a run's processes are Terraform, Terragrunt or providers.

mod go_module;
mod project_files;
mod shims;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::{fs, io};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::os::{self, Lister};
use crate::process::{Identity, Process, ProcessTree, Role, is_provisioner, shapes_invocation};

pub use go_module::{has_go_dependency, is_tofu, role_of};
pub use project_files::WorkingDirectory;
pub use shims::{SHIM_ARGUMENT, SHIM_NAME, Shims, WITNESS_NAME};

/// Samples a run's processes, each with its role.
pub struct Scanner {
    /// Those of the latest sample, which leaves them out.
    pub shims: Shims,
    lister: Lister,
    outer_terraforms: FxHashSet<Identity>,
    /// By the executable's device, inode, size and time of change: a deleted program's inode is reused.
    roles: FxHashMap<(u64, u64, u64, i64, i64), Role>,
}

impl Scanner {
    pub fn new(lister: Lister) -> Self {
        Self {
            shims: Shims::default(),
            lister,
            outer_terraforms: FxHashSet::default(),
            roles: FxHashMap::default(),
        }
    }

    /// An error means that nothing is known, not that nothing runs.
    pub fn scan(&mut self) -> io::Result<ProcessTree> {
        self.lister.list().map(|tree| self.with_roles(tree))
    }

    /// For a run that is only being watched: see [`Lister::glance`].
    pub fn glance(&mut self) -> io::Result<ProcessTree> {
        self.lister.glance().map(|tree| self.with_roles(tree))
    }

    fn with_roles(&mut self, mut tree: ProcessTree) -> ProcessTree {
        self.shims = Shims::take_from(&mut tree);
        for process in &mut tree.members {
            process.role = self.role_by_executable(process);
        }
        settle_roles(&mut tree.members, &mut self.outer_terraforms);
        for outer in tree.members.iter_mut().filter(|it| self.outer_terraforms.contains(&it.id)) {
            outer.role = Role::OuterTerraform;
        }
        for terraform in tree.members.iter_mut().filter(|it| it.is_terraform()) {
            terraform.variables = invocation_variables(terraform.id.variables());
        }
        tree
    }

    fn role_by_executable(&mut self, process: &Process) -> Role {
        let executable = process.id.executable();
        let file_id = || {
            let file = fs::metadata(&executable).ok()?;
            Some((file.dev(), file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
        };
        let Some(key) = file_id() else { return Role::Other };
        let role = self.roles.get(&key).copied().unwrap_or_else(|| role_of(&executable));
        // The process may have run another program between the two looks.
        if file_id() == Some(key) {
            self.roles.insert(key, role);
        }
        if is_provisioner(&process.argv) { Role::Other } else { role }
    }
}

/// The Terragrunt above this process, unless a Terraform is nearer.
pub fn calling_terragrunt() -> Option<Identity> {
    let mut roles = os::ancestors().map(|process| (process, role_of(&process.executable())));
    let (nearest, role) = roles.find(|(_, role)| *role != Role::Other)?;
    (role == Role::Terragrunt).then_some(nearest)
}

/// The variables of an environment that change what a Terraform command line means.
pub fn invocation_variables(
    environment: impl Iterator<Item = (OsString, OsString)>,
) -> BTreeMap<String, String> {
    let text = environment.filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    text.filter(|(name, value)| shapes_invocation(name) && !value.is_empty()).collect()
}

/// Where a Terraform started with these words works.
pub fn working_directory(words: &[OsString]) -> PathBuf {
    let chdir = words.iter().find_map(|word| word.as_bytes().strip_prefix(b"-chdir="));
    std::path::absolute(OsStr::from_bytes(chdir.unwrap_or(b"."))).unwrap_or_default()
}

/// Up to 1.0, Terraform starts itself again to catch panics, and marks that child with this variable.
const PANICWRAP_COOKIE: &str = "cccf35992f8f3cd8d1d28f0109dd953e26664531";

/// Sorts out the children of each Terraform, some of which run its own executable.
fn settle_roles(members: &mut [Process], outer_terraforms: &mut FxHashSet<Identity>) {
    for index in 0..members.len() {
        let (earlier, [child, ..]) = members.split_at_mut(index) else { continue };
        let Some(parent) = earlier.iter_mut().find(|it| it.is_terraform() && it.id.pid == child.parent)
        else {
            continue;
        };
        let is_plugin =
            || child.id.variable("TF_PLUGIN_MAGIC_COOKIE").is_some() && !is_provisioner(&child.argv);
        if !child.is_terraform() {
            if is_plugin() {
                child.role = Role::Provider;
            }
        } else if child.threads == 1 {
            // Forked, but not yet another program.
            child.role = Role::Other;
        } else if child.id.variable(PANICWRAP_COOKIE).is_some() && child.argv.get(1..) == parent.argv.get(1..)
        {
            outer_terraforms.insert(parent.id);
        }
    }
}
