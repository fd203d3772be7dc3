//! Chooses whom each step of a stop signals.

use rustc_hash::FxHashSet;

use super::NonTerraform;
use crate::process::{Identity, Process, ProcessTree, Role};

/// A process and all below it, parents first.
pub fn family(tree: &ProcessTree, root: Identity) -> impl Iterator<Item = &Process> {
    let root = tree.members.iter().find(|it| it.id == root);
    root.into_iter().flat_map(|root| [root].into_iter().chain(tree.descendants(root.id)))
}

pub fn runs_terraform(tree: &ProcessTree, process: Identity) -> bool {
    tree.descendants(process).any(Process::is_terraform)
}

/// The wrappers that could signal a Terraform themselves, or go on when it exits: those above it
/// with no shim between. `shimmed` are the children of shims. Parents come first.
pub fn wrappers_to_freeze<'a>(tree: &'a ProcessTree, shimmed: &FxHashSet<Identity>) -> Vec<&'a Process> {
    let mut chosen = FxHashSet::default();
    for terraform in tree.terraforms() {
        let mut below = terraform;
        for above in tree.ancestors(terraform) {
            if shimmed.contains(&below.id) || matches!(above.role, Role::Terraform | Role::Provider) {
                break;
            }
            if above.role != Role::OuterTerraform {
                chosen.insert(above.id);
            }
            below = above;
        }
    }
    tree.members.iter().filter(|it| chosen.contains(&it.id)).collect()
}

/// The programs that run one of these wrappers on a terminal of their own, as `script -c` does. Ctrl-C
/// passes such a relay by. Signalled, it would kill the wrapper in the middle of its traps.
pub fn relays(tree: &ProcessTree, is_told: impl Fn(&Process) -> bool) -> Vec<Identity> {
    let told = tree.members.iter().filter(|it| is_told(it));
    let upwards = told.flat_map(|wrapper| [wrapper].into_iter().chain(tree.ancestors(wrapper)));
    upwards.filter_map(|process| Some(tree.relay_of(process)?.id)).collect()
}

pub fn terragrunts(tree: &ProcessTree) -> Vec<Identity> {
    tree.members.iter().filter(|it| it.role == Role::Terragrunt).map(|it| it.id).collect()
}

/// A Terraform's providers.
pub fn providers(tree: &ProcessTree, terraform: Identity) -> Vec<NonTerraform> {
    safe_to_end(tree, tree.descendants(terraform).filter(|it| it.role == Role::Provider))
}

/// The programs that a Terraform's providers run.
pub fn programs_of_providers(tree: &ProcessTree, terraform: Identity) -> Vec<NonTerraform> {
    let providers = tree.descendants(terraform).filter(|it| it.role == Role::Provider);
    safe_to_end(tree, providers.flat_map(|provider| tree.descendants(provider.id)))
}

/// All that runs below a Terraform, apart from its providers themselves.
pub fn commands(tree: &ProcessTree, terraform: Identity) -> Vec<NonTerraform> {
    safe_to_end(tree, tree.descendants(terraform).filter(|it| it.role != Role::Provider))
}

/// The script and the steps that it waits for, parents first. Its background jobs are left out.
/// They are known by ignoring SIGINT where their parent does not, which is how a shell starts them.
pub fn foreground(
    tree: &ProcessTree,
    command: Identity,
    ignores_interrupt: impl Fn(Identity) -> bool,
) -> Vec<&Process> {
    let mut chosen: Vec<&Process> = Vec::new();
    for process in family(tree, command) {
        let belongs = match chosen.iter().find(|it| it.id.pid == process.parent) {
            Some(parent) => !ignores_interrupt(process.id) || ignores_interrupt(parent.id),
            None => process.id == command,
        };
        if belongs {
            chosen.push(process);
        }
    }
    chosen
}

/// Whom a SIGTERM to the wrappers' groups may reach: what a Ctrl-C would, and the background jobs that
/// wait for a shim. Tunnels and services, which ignore SIGINT, are spared. Parents come first.
pub fn to_terminate(
    tree: &ProcessTree,
    command: Identity,
    parents_of_shims: &FxHashSet<i32>,
    ignores_interrupt: impl Fn(Identity) -> bool,
) -> Vec<NonTerraform> {
    let waiting = tree.members.iter().filter(|it| parents_of_shims.contains(&it.id.pid));
    let waiting = waiting.flat_map(|it| tree.ancestors(it).chain([it]));
    let script: FxHashSet<_> =
        waiting.chain(foreground(tree, command, &ignores_interrupt)).map(|it| it.id).collect();
    safe_to_end(tree, tree.members.iter().filter(|it| script.contains(&it.id) || !ignores_interrupt(it.id)))
}

/// Those that neither are nor run a Terraform.
pub fn safe_to_end<'a>(
    tree: &ProcessTree,
    processes: impl IntoIterator<Item = &'a Process>,
) -> Vec<NonTerraform> {
    processes.into_iter().filter(|it| !runs_terraform(tree, it.id)).filter_map(NonTerraform::of).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stop::WrapperGroup;
    use crate::stop::sketch::{id, names, tree};

    fn listed(processes: Vec<&Process>) -> String {
        processes.iter().map(|it| it.name()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn only_wrappers_with_no_shim_below_them_are_frozen() {
        for (drawing, shimmed, expected) in [
            ("terraform\n provider", "", ""),
            ("bash\n tunnel\n  helper\n terraform\n tee", "terraform", ""),
            ("make\n bash\n  tunnel\n   helper\n  terraform\n  tee\n migrate", "", "make bash"),
            ("bash\n node\n  terraform", "node", "node"),
            ("bash\n outer\n  terraform", "outer", ""),
            ("bash\n outer\n  terraform", "", "bash"),
            ("terragrunt\n terraform1\n terraform2\n hook", "terraform1", "terragrunt"),
            ("bash\n terraform1\n  sh\n   terraform2", "terraform1", "sh"),
            ("terraform1\n provider\n  script\n   terraform2", "", "script"),
            ("bash\n sleep", "", ""),
        ] {
            let (tree, shimmed) = (tree(drawing), shimmed.split_whitespace().map(id).collect());
            assert_eq!(listed(wrappers_to_freeze(&tree, &shimmed)), expected, "{drawing}");
        }
    }

    #[test]
    fn force_ends_only_a_terraforms_own_work_and_never_a_nested_terraform() {
        let tree = tree(
            "bash\n tunnel\n terraform\n  provider\n   program\n  sh\n   sleep\n  dash\n   outer\n    terraform2\n\
             daemon",
        );
        assert_eq!(names(providers(&tree, id("terraform")), &tree), "provider");
        assert_eq!(names(programs_of_providers(&tree, id("terraform")), &tree), "program");
        assert_eq!(names(commands(&tree, id("terraform")), &tree), "program sh sleep");
    }

    #[test]
    fn a_scripts_background_jobs_are_not_its_steps() {
        let tree = tree("bash\n tunnel\n  helper\n upload\n  curl\ndaemon");
        for (ignoring, expected) in [
            ("tunnel helper", "bash upload curl"),
            ("bash tunnel helper upload curl", "bash tunnel helper upload curl"),
        ] {
            let ignores = |process| ignoring.split(' ').any(|name| id(name) == process);
            assert_eq!(listed(foreground(&tree, id("bash"), ignores)), expected);
        }
    }

    #[test]
    fn a_sigterm_spares_what_ctrl_c_would_unless_it_runs_terraform() {
        let tree = tree("bash\n tunnel\n  helper\n job\n  subshell\n tee\nservice");
        let ignores = |process| !["bash", "tee"].map(id).contains(&process);
        let chosen = to_terminate(&tree, id("bash"), &[id("subshell").pid].into_iter().collect(), ignores);
        assert_eq!(names(chosen, &tree), "bash job subshell tee");
    }

    #[test]
    fn a_relay_is_found_at_any_depth_if_what_it_runs_is_told() {
        for (drawing, terminals, expected) in [
            ("script\n deploy", &[0, 7][..], "script"),
            ("make\n sh\n  script\n   bash\n    deploy", &[3, 3, 3, 7, 7], "script"),
            ("sudo\n script\n  deploy", &[3, 5, 7], "script sudo"),
            ("bash\n script\n  tail\n deploy", &[3, 3, 7, 3], ""),
            ("setsid\n deploy", &[3, 0], ""),
        ] {
            let mut tree = tree(drawing);
            tree.members
                .iter_mut()
                .zip(terminals)
                .for_each(|(process, &terminal)| process.terminal = terminal);
            let expected: Vec<_> = expected.split_whitespace().map(id).collect();
            assert_eq!(relays(&tree, |it| it.name() == "deploy"), expected, "{drawing}");
        }
    }

    #[test]
    fn no_group_is_signalled_while_a_terraform_runs() {
        for (drawing, expected) in [("bash\n tee", true), ("bash\nterraform", false), ("sh\n outer", false)] {
            assert_eq!(WrapperGroup::of(7, &tree(drawing)).is_some(), expected, "{drawing}");
        }
    }
}
