//! Plays the rest of a graph walk as Terraform would, to find how long it takes.
//!
//! A vertex whose dependencies have finished joins one queue for the `-parallelism` slots. That holds
//! also for a local or an expansion, which takes no time once it has a slot.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::time::Duration;

#[derive(Debug)]
pub struct Job<'a> {
    pub state: JobState,
    /// The indexes of the jobs that must finish first.
    pub needs: &'a [u32],
    /// The time left of each part. A part takes a slot, and the job finishes with its last part.
    pub parts: Vec<Duration>,
}

/// In the order in which jobs get slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum JobState {
    Running,
    /// At this place in the queue.
    Queued(u32),
    /// For its needs.
    Waiting,
    Done,
    /// It has failed or was skipped, so nothing that needs it will run.
    Never,
}

pub fn time_to_finish(jobs: &[Job<'_>], parallelism: usize) -> Duration {
    let mut unmet = vec![0_usize; jobs.len()];
    let mut needed_by = vec![Vec::new(); jobs.len()];
    for (index, job) in jobs.iter().enumerate().filter(|(_, job)| job.state == JobState::Waiting) {
        for &need in job.needs.iter().filter(|&&need| jobs[need as usize].state != JobState::Done) {
            unmet[index] += 1;
            needed_by[need as usize].push(index);
        }
    }
    let mut ready: Vec<_> =
        (0..jobs.len()).filter(|&index| jobs[index].state < JobState::Done && unmet[index] == 0).collect();
    ready.sort_by_key(|&index| jobs[index].state);

    let parts_of = |index: usize| jobs[index].parts.iter().map(move |&time| (index, time));
    let mut parts_left: Vec<_> = jobs.iter().map(|job| job.parts.len()).collect();
    let mut queue: VecDeque<_> = ready.into_iter().flat_map(parts_of).collect();
    let mut slots = BinaryHeap::new();
    let mut now = Duration::ZERO;
    loop {
        while slots.len() < parallelism.max(1)
            && let Some((index, time)) = queue.pop_front()
        {
            slots.push(Reverse((now.saturating_add(time), index)));
        }
        let Some(Reverse((end, index))) = slots.pop() else { return now };
        now = end;
        parts_left[index] -= 1;
        if parts_left[index] > 0 {
            continue;
        }
        for &dependent in &needed_by[index] {
            unmet[dependent] -= 1;
            if unmet[dependent] == 0 {
                queue.extend(parts_of(dependent));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::JobState::{Done, Never, Queued, Running, Waiting};
    use super::*;

    fn seconds(jobs: &[(JobState, &[u32], &[u64])], parallelism: usize) -> u64 {
        let parts = |times: &[u64]| times.iter().copied().map(Duration::from_secs).collect();
        let jobs: Vec<_> =
            jobs.iter().map(|&(state, needs, times)| Job { state, needs, parts: parts(times) }).collect();
        time_to_finish(&jobs, parallelism).as_secs()
    }

    #[test]
    fn the_longest_path_counts_until_the_slots_run_out() {
        let diamond: [(_, &[_], &[_]); 6] = [
            (Done, &[], &[]),
            (Running, &[0], &[5]),
            (Waiting, &[1], &[10]),
            (Waiting, &[1], &[30]),
            (Waiting, &[1], &[25]),
            (Waiting, &[2, 3, 4], &[7]),
        ];
        assert_eq!([10, 2, 1].map(|slots| seconds(&diamond, slots)), [42, 47, 77]);
    }

    #[test]
    fn what_runs_keeps_its_slot_and_the_queue_keeps_its_order() {
        let jobs: [(_, &[_], &[_]); 4] =
            [(Queued(9), &[], &[100]), (Queued(8), &[], &[10]), (Running, &[], &[20]), (Running, &[], &[1])];
        assert_eq!(seconds(&jobs, 2), 111);
    }

    #[test]
    fn a_block_ends_with_its_last_instance() {
        assert_eq!(seconds(&[(Waiting, &[], &[4; 5]), (Waiting, &[0], &[1])], 2), 13);
    }

    #[test]
    fn what_follows_a_failure_or_a_cycle_takes_no_time() {
        let jobs: [(_, &[_], &[_]); 5] = [
            (Never, &[], &[]),
            (Waiting, &[0], &[100]),
            (Waiting, &[3], &[100]),
            (Waiting, &[2], &[100]),
            (Running, &[], &[3]),
        ];
        assert_eq!(seconds(&jobs, 10), 3);
    }
}
