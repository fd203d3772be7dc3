//! How long a live run should still take.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::History;
use super::course::RunCourse;
use super::walk::{self, SLACK};
use crate::record::Phase;
use crate::state::terraform::Terraform;
use crate::time::Moment;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Estimate {
    /// Until the run ends.
    pub run: Option<Duration>,
    /// Until the plan ends, while `run` has to wait for the plan to say what will change.
    pub planning: Option<Duration>,
    /// Some work has no history, and counts as taking no time.
    pub is_partial: bool,
}

/// `terraforms` are all that the run has had, each with whether it is still at work.
pub fn estimate<'a>(
    history: &History,
    terraforms: impl Iterator<Item = (&'a Terraform, bool)>,
    now: Moment,
) -> Estimate {
    // When each plan and apply that has begun ended, or should end.
    let mut ends = FxHashMap::default();
    let (mut is_walking, mut is_partial, mut will_apply, mut has_applied) = (false, false, false, false);
    for (terraform, is_live) in terraforms {
        let Some(walk) = &terraform.dependencies.walk else { continue };
        let stack = history.stack_of(terraform);
        let mut end = walk.advanced.0;
        if is_live && !walk.has_ended() {
            let left = walk::left(walk, terraform, history, now);
            let is_unknown = left.known == 0 && (left.unknown > 0 || !history.usual.knows(stack));
            if left.is_late || is_unknown {
                return Estimate::default();
            }
            end = now.0.saturating_add(left.time);
            is_walking = true;
            is_partial |= left.unknown > 0;
        }
        ends.insert((stack, walk.phase), end);
        if walk.phase == Phase::Apply || (terraform.applies() && !is_live) {
            has_applied = true;
            ends.entry((stack, Phase::Plan)).or_insert(walk.began.0);
            ends.entry((stack, Phase::Apply)).or_insert(end);
        } else {
            will_apply |= terraform.applies();
        }
    }
    let Some(last_end) = ends.values().max().copied() else { return Estimate::default() };
    let walks_left = is_walking.then(|| last_end.saturating_sub(now.0));

    // One stack's last apply says nothing of this one's changes. Over many stacks it is the best there is.
    let course = history.course.as_ref();
    will_apply |= !has_applied && course.is_some_and(RunCourse::applies);
    if will_apply && !course.is_some_and(|course| course.has_several_stacks() && course.applies()) {
        return Estimate { run: None, planning: walks_left, is_partial };
    }
    let Some(course) = course else { return Estimate { run: walks_left, planning: None, is_partial } };
    let end = course.end(|stack, phase| ends.get(&(stack, phase)).copied(), last_end, now.0);
    let is_late = now.0 > end.saturating_add(SLACK);
    Estimate { run: (!is_late).then(|| end.saturating_sub(now.0)), planning: None, is_partial }
}
