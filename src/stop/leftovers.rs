//! Follows what an interrupted Terraform's work leaves running, and decides how that is ended.

use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{NonTerraform, choice};
use crate::process::{Identity, Process, ProcessTree, Role};
use crate::time::Moment;

/// A leftover that handles SIGINT has this long to answer it.
const TO_ANSWER: Duration = Duration::from_secs(10);

/// The time from SIGTERM to SIGKILL, and from that to giving up on one that cannot be killed.
const TO_EXIT: Duration = Duration::from_secs(2);

/// Up to 1.0 the outer process writes the trace, so it can show a cancel this much later than its effect.
const OUTER_LAG: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SweepStep {
    Interrupt,
    Terminate,
    Kill,
}

#[derive(Default)]
pub struct Leftovers {
    /// Each process of cut work, and the Terraform that started it.
    started_by: FxHashMap<Identity, Identity>,
    /// When each was first seen to have left a Terraform that had yet to cancel its work.
    left_at: FxHashMap<Identity, Moment>,
    swept: FxHashMap<Identity, (SweepStep, Moment)>,
}

impl Leftovers {
    /// Notes what runs below a Terraform that is being stopped. Until it `has_cancelled` its work, a
    /// process that leaves it was detached by a provisioner that finished, and is not tfwatch's to end.
    pub fn follow(&mut self, tree: &ProcessTree, terraform: Identity, has_cancelled: bool, now: Moment) {
        let below = ids_below(tree, terraform);
        if !has_cancelled {
            let mut outers = tree.members.iter().filter(|it| it.role == Role::OuterTerraform);
            let is_old = outers.any(|outer| tree.descendants(outer.id).any(|it| it.id == terraform));
            let lag = if is_old { OUTER_LAG } else { Duration::ZERO };
            self.started_by.retain(|id, started_by| {
                *started_by != terraform
                    || below.contains(id)
                    || now.since(*self.left_at.entry(*id).or_insert(now)) < lag
            });
        }
        self.started_by.extend(below.into_iter().map(|id| (id, terraform)));
    }

    pub fn forget(&mut self, terraform: Identity) {
        self.started_by.retain(|_, started_by| *started_by != terraform);
    }

    pub fn is_empty(&self) -> bool {
        self.started_by.is_empty()
    }

    /// What a Terraform's cut work started that is no longer below it.
    pub fn orphans(&self, tree: &ProcessTree, terraform: Identity) -> Vec<NonTerraform> {
        let below = ids_below(tree, terraform);
        let is_orphan =
            |it: &&Process| self.started_by.get(&it.id) == Some(&terraform) && !below.contains(&it.id);
        choice::safe_to_end(tree, tree.members.iter().filter(is_orphan))
    }

    /// Takes in the children of those that are known, and drops those that have gone or are spared.
    pub fn refresh(&mut self, tree: &ProcessTree, is_spared: impl Fn(Identity) -> bool) {
        let mut known = FxHashMap::<i32, (Identity, Identity)>::default();
        for process in &tree.members {
            let inherited = known.get(&process.parent).map(|(_, terraform)| terraform);
            if let Some(&terraform) = self.started_by.get(&process.id).or(inherited) {
                known.insert(process.id.pid, (process.id, terraform));
            }
        }
        let runs = |terraform: Identity| tree.terraforms().any(|it| it.id == terraform);
        self.started_by =
            known.into_values().filter(|&(id, terraform)| runs(terraform) || !is_spared(id)).collect();
        self.left_at.retain(|id, _| self.started_by.contains_key(id));
        self.swept.retain(|id, _| self.started_by.contains_key(id));
    }

    /// The next signal for each leftover of a Terraform that has gone. It begins with the SIGINT
    /// that Ctrl-C would have brought, and goes further only if `may_end`.
    pub fn sweep(
        &mut self,
        tree: &ProcessTree,
        may_end: bool,
        ignores_interrupt: impl Fn(Identity) -> bool,
        now: Moment,
    ) -> Vec<(NonTerraform, SweepStep)> {
        let has_gone = |terraform: &Identity| tree.terraforms().all(|it| it.id != *terraform);
        let left = tree.members.iter().filter(|it| self.started_by.get(&it.id).is_some_and(has_gone));
        let mut steps = Vec::new();
        for process in choice::safe_to_end(tree, left) {
            let id = process.id();
            let step = match self.swept.get(&id).map(|&(step, at)| (step, now.since(at))) {
                None => SweepStep::Interrupt,
                Some(_) if !may_end => continue,
                Some((SweepStep::Interrupt, waited)) if waited >= TO_ANSWER || ignores_interrupt(id) => {
                    SweepStep::Terminate
                }
                Some((SweepStep::Terminate, waited)) if waited >= TO_EXIT => SweepStep::Kill,
                Some((SweepStep::Kill, waited)) if waited >= TO_EXIT => {
                    self.started_by.remove(&id);
                    continue;
                }
                Some(_) => continue,
            };
            self.swept.insert(id, (step, now));
            steps.push((process, step));
        }
        steps
    }
}

fn ids_below(tree: &ProcessTree, terraform: Identity) -> FxHashSet<Identity> {
    tree.descendants(terraform).map(|it| it.id).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stop::sketch::{id, names, tree};

    fn at(seconds: u64) -> Moment {
        Moment(Duration::from_secs(seconds))
    }

    #[test]
    fn only_what_cut_work_left_is_swept() {
        let mut leftovers = Leftovers::default();
        let looks = [
            ("bash\n tunnel\n terraform\n  sh1\n   service\n  sh2\n   sleep\n   agent\nearlier", false),
            ("bash\n tunnel\n terraform\n  sh2\n   sleep\n   agent\nearlier\nservice", false),
            ("bash\n tunnel\n terraform\nearlier\nservice\nsleep\nagent", true),
        ];
        for (drawing, has_cancelled) in looks {
            let tree = tree(drawing);
            leftovers.follow(&tree, id("terraform"), has_cancelled, at(0));
            leftovers.refresh(&tree, |process| process == id("agent"));
            assert_eq!(leftovers.sweep(&tree, true, |_| false, at(0)), []);
        }
        let last = tree(looks[2].0);
        assert_eq!(names(leftovers.orphans(&last, id("terraform")), &last), "sleep agent");

        let after = tree("bash\n tunnel\nearlier\nservice\nsleep\n child\nagent");
        leftovers.refresh(&after, |process| process == id("agent"));
        let swept = leftovers.sweep(&after, true, |_| false, at(0));
        assert_eq!(names(swept.into_iter().map(|(process, _)| process), &after), "sleep child");
    }

    #[test]
    fn a_leftover_gets_time_to_answer_and_is_given_up_on_at_last() {
        use SweepStep::{Interrupt, Kill, Terminate};
        for (may_end, ignores, expected) in [
            (true, false, vec![(0, Interrupt), (10, Terminate), (12, Kill)]),
            (true, true, vec![(0, Interrupt), (1, Terminate), (3, Kill)]),
            (false, true, vec![(0, Interrupt)]),
        ] {
            let mut leftovers = Leftovers::default();
            leftovers.follow(&tree("terraform\n sleep"), id("terraform"), true, at(0));
            let tree = tree("sleep");
            let look =
                |now| leftovers.sweep(&tree, may_end, |_| ignores, at(now)).pop().map(|it| (now, it.1));
            assert_eq!((0..30).filter_map(look).collect::<Vec<_>>(), expected);
            assert_eq!(leftovers.is_empty(), may_end);
        }
    }

    #[test]
    fn an_old_terraforms_cancel_counts_although_its_trace_shows_it_late() {
        let (before, after) = (tree("outer\n terraform\n  sh\n   sleep"), tree("outer\n terraform\nsleep"));
        for (shown_after, expected) in [(1, "sleep"), (5, "")] {
            let mut leftovers = Leftovers::default();
            leftovers.follow(&before, id("terraform"), false, at(0));
            for second in 1..=shown_after + 1 {
                leftovers.follow(&after, id("terraform"), second > shown_after, at(second));
            }
            assert_eq!(names(leftovers.orphans(&after, id("terraform")), &after), expected);
        }
    }
}
