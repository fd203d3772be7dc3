//! Keeps a stop's signal from reaching a script twice. Many wrappers pass a signal on to their child, as
//! `make` does with SIGTERM. After a bare Ctrl-C that copy arrives while Terraform is shutting down. Here
//! Terraform has already gone, so it would arrive in the middle of the child's trap and kill it.

use crate::process::{Process, ProcessTree};

/// It only passes signals on and waits for its child, so it need not be told.
pub fn only_forwards(wrapper: &Process, is_sigterm: bool) -> bool {
    match wrapper.name() {
        // `timeout` would also signal its whole group, and start its `--kill-after` timer.
        "timeout" | "sudo" => true,
        // These would kill their child two seconds later. A SIGINT they do need: unless they die of it,
        // the shell above them goes on.
        "su" | "runuser" => is_sigterm,
        _ => false,
    }
}

/// The wrappers to hold still until their parents have answered the signal. A copy that reaches a held
/// process merges with the signal that is waiting for it.
pub fn to_hold<'a>(tree: &ProcessTree, wrappers: &[&'a Process]) -> Vec<&'a Process> {
    let can_wait = |it: &&Process| tree.ancestors(it).next().is_some() && !is_job(tree, it);
    wrappers.iter().copied().filter(can_wait).collect()
}

/// The order in which to continue processes: parents first, but a job before all else.
pub fn continuing_order(tree: &ProcessTree, is_chosen: impl Fn(&Process) -> bool) -> Vec<&Process> {
    let mut chosen: Vec<_> = tree.members.iter().filter(|it| is_chosen(it)).collect();
    chosen.sort_by_key(|it| !is_job(tree, it));
    chosen
}

/// Whether its parent may do job control for it. A shell with `set -m` goes on to its next command when
/// a job is stopped, and a terminal relay suspends itself.
fn is_job(tree: &ProcessTree, process: &Process) -> bool {
    tree.ancestors(process).next().is_some_and(|parent| {
        parent.group != process.group && (parent.session == process.session || process.terminal != 0)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stop::sketch::tree;

    fn listed(processes: Vec<&Process>) -> String {
        processes.iter().map(|it| it.name()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_wrapper_waits_for_its_parent_unless_it_is_a_job() {
        // Each process's group, session and terminal.
        for (drawing, places, held, order) in [
            ("deploy", &[(2, 1, 0)][..], "", "deploy"),
            ("make\n sh\n  deploy", &[(2, 1, 7); 3], "sh deploy", "make sh deploy"),
            ("python\n deploy", &[(2, 1, 7), (3, 3, 0)], "deploy", "python deploy"),
            ("bash\n make\n  deploy", &[(2, 1, 0), (3, 1, 0), (3, 1, 0)], "deploy", "make bash deploy"),
            ("script\n deploy", &[(2, 1, 0), (3, 3, 7)], "", "deploy script"),
        ] {
            let mut tree = tree(drawing);
            for (process, &place) in tree.members.iter_mut().zip(places) {
                (process.group, process.session, process.terminal) = place;
            }
            assert_eq!(listed(to_hold(&tree, &Vec::from_iter(&tree.members))), held, "{drawing}");
            assert_eq!(listed(continuing_order(&tree, |_| true)), order, "{drawing}");
        }
    }
}
