//! Finds the Terraforms that someone else has interrupted, from what they print and log in answer,
//! and holds back tfwatch's own interrupt while one may have been.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::plan::InterruptState;
use crate::process::{Identity, TraceId};
use crate::time::Moment;

/// Whoever signals every process reaches the last of them within this long of the first.
const TO_REACH_ALL: Duration = Duration::from_millis(150);

/// A Terraform that is computing has shown a signal by the time that it has used this much CPU.
const CPU_TO_SHOW: Duration = Duration::from_millis(500);

/// One that gets no CPU at all, as on a dead disk, is not waited for beyond this.
const TO_GET_A_CORE: Duration = Duration::from_secs(5);

/// Threads are read one after another, so one look can miss a signal that they are handing on.
const IDLE_LOOKS: u8 = 2;

/// A Terraform that is able to answer an interrupt has done so within this long.
const TO_ANSWER: Duration = Duration::from_secs(2);

const TO_SAVE: Duration = Duration::from_mins(1);

/// What one Terraform shows at one look.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shown {
    pub id: Identity,
    pub trace: Option<TraceId>,
    pub writes_state: bool,
    pub is_changing: bool,
    /// It is still starting an operation, and would keep an interrupt to itself until that is under way.
    pub answers_later: bool,
    /// One of its threads is running, or waiting to.
    pub is_runnable: bool,
    /// Its CPU time so far.
    pub cpu: Duration,
}

/// Why tfwatch wants to interrupt a Terraform.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Occasion {
    /// A stall, a timeout or `tfwatch stop`.
    Decision,
    /// Someone signalled tfwatch or a shim.
    Signal,
    /// That signal also reached processes that nobody would pick by id, so most likely Terraform too.
    Broadcast,
}

#[derive(Debug, Default, PartialEq)]
pub struct Answered {
    pub terraforms: Vec<Identity>,
    /// Interrupts of Terraforms that had gone before their answer was read.
    pub departed: usize,
}

#[derive(Clone, Copy)]
struct Wanted {
    since: Moment,
    /// When it last could not have answered.
    mute_at: Moment,
    /// Its CPU time when every signal had been sent.
    cpu: Duration,
    /// The looks since then at which it had nothing to do.
    idle_looks: u8,
}

impl Wanted {
    /// Whether a signal that was sent with ours would have shown in its trace by now. A signal wakes
    /// Terraform, which cannot sleep again until it has acted. The trace is read before each look, so
    /// only earlier looks count.
    fn has_had_its_turn(&mut self, shown: &Shown, now: Moment) -> bool {
        let waited = now.since(self.since);
        if waited < TO_REACH_ALL {
            self.cpu = shown.cpu;
            return false;
        }
        let has_slept = self.idle_looks >= IDLE_LOOKS;
        self.idle_looks = self.idle_looks.saturating_add((!shown.is_runnable).into());
        has_slept || shown.cpu.saturating_sub(self.cpu) >= CPU_TO_SHOW || waited >= TO_GET_A_CORE
    }
}

#[derive(Default)]
pub struct OutsideInterrupts {
    /// How many interrupts each trace is known to show.
    explained: FxHashMap<TraceId, usize>,
    /// When a Terraform first printed that it was interrupted.
    printed_at: Option<Moment>,
    /// Once tfwatch has sent an interrupt, output proves nothing.
    has_sent: bool,
    wanted: FxHashMap<Identity, Wanted>,
}

impl OutsideInterrupts {
    /// `logged` is the number of interrupts in each open trace, and `printed` whether the output has shown one.
    pub fn has_news(&self, logged: &[(TraceId, usize)], printed: bool, now: Moment) -> bool {
        (printed && !self.has_sent && self.printed_at.is_none_or(|at| now.since(at) < TO_ANSWER))
            || logged.iter().any(|&(trace, count)| count > self.explained(trace))
    }

    /// An answer counts against those that run when it is first seen, not against a later retry.
    /// Where it could be any of several's, all are counted: that is never a second interrupt.
    pub fn find(
        &mut self,
        shown: &[Shown],
        logged: &[(TraceId, usize)],
        printed: bool,
        now: Moment,
    ) -> Answered {
        let mut answered = Answered::default();
        for &(trace, count) in logged {
            if count > self.explained(trace) {
                self.explained.insert(trace, count);
                let holders: Vec<_> =
                    shown.iter().filter(|it| it.trace == Some(trace)).map(|it| it.id).collect();
                answered.departed += usize::from(holders.is_empty());
                answered.terraforms.extend(holders);
            }
        }
        if printed && !self.has_sent {
            let is_only_speaker = self.printed_at.is_none() && shown.len() == 1 && self.explained.is_empty();
            let is_recent = now.since(*self.printed_at.get_or_insert(now)) < TO_ANSWER;
            // Terraform saves its state before it logs the interrupt, and that can take long.
            let speakers = shown.iter().filter(|it| is_only_speaker || (is_recent && it.writes_state));
            for speaker in speakers {
                if !answered.terraforms.contains(&speaker.id) {
                    answered.terraforms.push(speaker.id);
                }
            }
        }
        self.wanted.retain(|id, _| shown.iter().any(|it| it.id == *id));
        answered
    }

    /// Whether a Terraform that has no interrupt in the ledger may be sent one now.
    pub fn readiness(&mut self, shown: &Shown, occasion: Occasion, now: Moment) -> InterruptState {
        let wanted = self.wanted.entry(shown.id).or_insert(Wanted {
            since: now,
            mute_at: now,
            cpu: shown.cpu,
            idle_looks: 0,
        });
        if shown.answers_later || shown.writes_state {
            wanted.mute_at = now;
        }
        let waited = now.since(wanted.since);
        let has_just_printed = self.printed_at.is_some_and(|at| now.since(at) < TO_ANSWER);
        // A save in the middle of a change may be an answer. Our interrupt's own would only queue behind it.
        let may_be_answering = shown.writes_state && shown.is_changing && waited < TO_SAVE;
        let may_hide_one = occasion != Occasion::Decision && !wanted.has_had_its_turn(shown, now);
        if may_be_answering || has_just_printed || may_hide_one {
            InterruptState::Deferred
        } else if occasion == Occasion::Broadcast && now.since(wanted.mute_at) < TO_ANSWER {
            InterruptState::Presumed
        } else {
            InterruptState::Due
        }
    }

    /// tfwatch has interrupted the writer of this trace, whose answer is then nobody else's doing.
    pub fn expect(&mut self, trace: Option<TraceId>) {
        self.has_sent = true;
        if let Some(trace) = trace {
            *self.explained.entry(trace).or_default() += 1;
        }
    }

    fn explained(&self, trace: TraceId) -> usize {
        self.explained.get(&trace).copied().unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stop::sketch::id;

    fn at(milliseconds: u64) -> Moment {
        Moment(Duration::from_millis(milliseconds))
    }

    fn shown(name: &str, trace: usize) -> Shown {
        Shown { id: id(name), trace: Some(TraceId(trace)), ..Shown::default() }
    }

    #[test]
    fn a_logged_answer_counts_once_against_those_that_write_that_trace() {
        let mut outside = OutsideInterrupts::default();
        let logged = [(TraceId(0), 1), (TraceId(1), 0), (TraceId(2), 1)];
        assert!(outside.has_news(&logged, false, at(0)));
        let found = outside.find(&[shown("a", 0), shown("b", 1)], &logged, false, at(0));
        assert_eq!(found, Answered { terraforms: vec![id("a")], departed: 1 });
        assert!(!outside.has_news(&logged, false, at(1)));
        assert_eq!(outside.find(&[shown("retry", 0)], &logged, true, at(1)), Answered::default());
    }

    #[test]
    fn the_answer_to_tfwatchs_own_interrupt_is_no_news() {
        let mut outside = OutsideInterrupts::default();
        outside.expect(Some(TraceId(0)));
        assert_eq!(outside.find(&[shown("a", 0)], &[(TraceId(0), 1)], true, at(0)), Answered::default());
    }

    #[test]
    fn a_printed_answer_is_that_of_whoever_saves_just_then() {
        let mut outside = OutsideInterrupts::default();
        let saving = |name, trace| Shown { writes_state: true, ..shown(name, trace) };
        assert_eq!(outside.find(&[saving("a", 0), shown("b", 1)], &[], true, at(0)).terraforms, [id("a")]);
        assert_eq!(outside.find(&[saving("b", 1)], &[], true, at(60_000)).terraforms, []);
    }

    #[test]
    fn an_interrupt_waits_for_as_long_as_another_may_be_unanswered() {
        let idle = shown("a", 0);
        let starting = Shown { answers_later: true, ..idle };
        let saving = Shown { writes_state: true, is_changing: true, ..idle };
        // It shows `first` for 20 s, and is idle after that.
        for (first, occasion, due_at) in [
            (idle, Occasion::Decision, 0),
            (idle, Occasion::Signal, 400),
            (Shown { is_runnable: true, ..idle }, Occasion::Signal, 5_000),
            (Shown { is_runnable: true, ..idle }, Occasion::Decision, 0),
            (idle, Occasion::Broadcast, 2_000),
            (starting, Occasion::Signal, 400),
            (starting, Occasion::Broadcast, 22_000),
            (saving, Occasion::Decision, 20_100),
        ] {
            let mut outside = OutsideInterrupts::default();
            let is_due = |&now: &u64| {
                outside.readiness(if now <= 20_000 { &first } else { &idle }, occasion, at(now))
                    == InterruptState::Due
            };
            assert_eq!((0..99_000).step_by(100).find(is_due), Some(due_at), "{first:?} {occasion:?}");
        }
    }

    #[test]
    fn a_busy_terraform_is_waited_for_by_the_cpu_that_it_gets() {
        for (share_of_a_core, due_at) in [(1.0, 600), (0.25, 2_100), (0.01, 5_000)] {
            let mut outside = OutsideInterrupts::default();
            let is_due = |&now: &u64| {
                let busy =
                    Shown { is_runnable: true, cpu: at(now).0.mul_f64(share_of_a_core), ..shown("a", 0) };
                outside.readiness(&busy, Occasion::Signal, at(now)) == InterruptState::Due
            };
            assert_eq!((0..9_000).step_by(100).find(is_due), Some(due_at), "{share_of_a_core}");
        }
    }
}
