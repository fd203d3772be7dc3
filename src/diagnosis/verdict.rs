//! The closing verdict: whether state is saved, whether the lock is free, and how far the changes got.
//! Each answer needs positive evidence, and is `None` without it.

use std::collections::BTreeMap;
use std::path::Path;

use super::advice::commands::{Commands, TypedCommand};
use crate::masking;
use crate::record::{Changes, Failure, LockOutcome, Record, StateOutcome, Unit, UnitOutcome};
use crate::state::custody::{LockHold, Writing};
use crate::state::invocation::Purpose;
use crate::state::printed::Printed;
use crate::state::printed_units::UnitQueue;
use crate::state::terraform::Terraform;

const MAX_ERRORS: usize = 100;

/// One Terraform of the run, and whether it is known to have gone.
#[derive(Clone, Copy)]
pub struct Witness<'a> {
    pub terraform: &'a Terraform,
    pub has_ended: bool,
}

/// Fills in `state`, `unlock`, `changes`, `errors`, `units` and `resume`. Witnesses are in order of starting.
pub fn write(record: &mut Record, witnesses: &[Witness<'_>], queue: &UnitQueue, typed: &TypedCommand) {
    let here = record.directory.clone();
    let commands = |terraform: Option<&Terraform>| {
        let commands = Commands::new(typed, terraform, here.as_deref());
        match terraform {
            Some(terraform) => commands.with_earlier(terraform, witnesses.iter().map(|it| it.terraform)),
            None => commands,
        }
    };
    record.state = state(witnesses);
    record.changes = changes(witnesses);
    record.errors = witnesses.iter().flat_map(|it| errors(it.terraform)).take(MAX_ERRORS).collect();
    record.unlock = (latest_in_each_directory(witnesses, |it| {
        it.terraform.custody.lock != LockHold::NotAsked || it.terraform.was_killed
    }))
    .filter(|it| it.has_ended && it.may_have_left_lock())
    .map(|it| commands(Some(it.terraform)).force_unlock(it.own_lock_id()))
    .collect();

    let mut workspaces = witnesses.iter().filter_map(|it| it.terraform.workspace.as_ref());
    if let (Some(origin), Some(first)) = (&mut record.origin, workspaces.next()) {
        origin.workspace = workspaces.all(|other| other == first).then(|| first.clone());
    }

    let mut by_unit = BTreeMap::<&str, Vec<Witness<'_>>>::new();
    for witness in witnesses {
        if let Some(unit) = &witness.terraform.origin.unit {
            by_unit.entry(unit).or_default().push(*witness);
        }
    }
    let runs_operation = witnesses.iter().any(Witness::is_operation);
    record.units = Vec::new();
    for (&unit, own) in &by_unit {
        // Terragrunt also runs `init` and `output` in a unit, for its own sake or a dependent's.
        let main = own.iter().rfind(|it| it.is_operation() || it.terraform.has_failed);
        let outcome = match main.or(own.last().filter(|_| !runs_operation)) {
            Some(main) => main.outcome(),
            None if queue.find(unit).is_some() => Some(UnitOutcome::NotStarted),
            None => continue,
        };
        let is_over = !matches!(outcome, Some(UnitOutcome::Succeeded | UnitOutcome::Running));
        let resume = commands(main.map(|it| it.terraform)).within(Some(unit), here.as_deref()).resume_unit();
        let resume = resume.filter(|_| is_over);
        record.units.push(Unit {
            unit: unit.to_owned(),
            outcome,
            state: state(own),
            changes: changes(own),
            resume,
        });
    }
    // A Terraform that bypassed the shim may have been any unit's.
    let has_unplaced = witnesses.iter().any(|it| it.terraform.origin.unit.is_none() && it.is_operation());
    let started: Vec<_> = by_unit.keys().filter_map(|unit| queue.find(unit)).map(|it| &it.path).collect();
    for queued in queue.0.iter().filter(|queued| !started.contains(&&queued.path)) {
        let unit = unit_directory(&queued.path, by_unit.keys().copied(), queue, here.as_deref());
        let resume = commands(None).within(Some(&unit), here.as_deref()).resume_unit();
        let outcome = (queued.did_not_run || !has_unplaced).then_some(UnitOutcome::NotStarted);
        record.units.push(Unit { unit, outcome, state: None, changes: None, resume });
    }

    let mut unfinished = latest_in_each_directory(witnesses, Witness::is_operation)
        .filter(|it| it.outcome() != Some(UnitOutcome::Succeeded));
    record.resume = match (unfinished.next(), unfinished.next()) {
        _ if witnesses.iter().any(|it| !it.has_ended) => None,
        (Some(only), None) => commands(Some(only.terraform)).resume_run(),
        _ => commands(None).resume_run(),
    };
}

/// Terragrunt lists units relative to where it works, which a unit that did start gives away.
fn unit_directory<'a>(
    listed: &str,
    started: impl Iterator<Item = &'a str>,
    queue: &UnitQueue,
    here: Option<&'a str>,
) -> String {
    let bare = |path: &'_ str| path.trim_start_matches("./").to_owned();
    let mut bases = started.filter_map(|unit| unit.strip_suffix(&bare(&queue.find(unit)?.path)));
    match bases.next().or(here) {
        Some(base) => Path::new(base).join(bare(listed)).to_string_lossy().into(),
        None => listed.to_owned(),
    }
}

/// A later Terraform in the same directory outdates an earlier one, as a retry does.
fn latest_in_each_directory<'a>(
    witnesses: &[Witness<'a>],
    counts: impl Fn(&Witness<'a>) -> bool,
) -> impl Iterator<Item = Witness<'a>> {
    let latest: BTreeMap<_, _> =
        witnesses.iter().filter(|it| counts(it)).map(|it| (it.place(), *it)).collect();
    latest.into_values()
}

fn state(witnesses: &[Witness<'_>]) -> Option<StateOutcome> {
    let touches_state = |it: &Witness<'_>| it.is_operation() || it.terraform.purpose() == Some(Purpose::Edit);
    let all: Vec<_> = witnesses.iter().filter(|it| touches_state(it)).collect();
    if all.is_empty() || all.iter().any(|it| !it.has_ended) {
        return None;
    }
    // A later run cannot save what an earlier one lost, but it can only have run with the lock free.
    let saved: Vec<_> = all.iter().map(|it| it.saved()).collect();
    let has_locked = |it: &Witness<'_>| touches_state(it) && it.lock() != Some(LockOutcome::None);
    let locks: Vec<_> = latest_in_each_directory(witnesses, has_locked).map(|it| it.lock()).collect();
    Some(StateOutcome {
        saved: worst(&saved, false).or(saved.iter().all(Option::is_some).then_some(true)),
        lock: worst(&locks, LockOutcome::Held).or(match locks.iter().all(Option::is_some) {
            true => Some(locks.iter().flatten().copied().max().unwrap_or(LockOutcome::None)),
            false => None,
        }),
    })
}

/// The worst value, if any witness has it. That outweighs one that is unknown.
fn worst<T: Copy + PartialEq>(values: &[Option<T>], worst: T) -> Option<T> {
    values.contains(&Some(worst)).then_some(worst)
}

/// An apply outweighs a plan in the same directory, and a retry replaces all but what was done before it.
fn changes(witnesses: &[Witness<'_>]) -> Option<Changes> {
    if witnesses.iter().any(|it| it.terraform.is_mixed) {
        return None;
    }
    let mut by_place = BTreeMap::<_, (bool, Changes)>::new();
    for witness in witnesses {
        let Some(mut latest) = witness.changes() else { continue };
        let applies = witness.terraform.subcommand() != "plan";
        match by_place.get(&witness.place()) {
            Some((true, _)) if !applies => continue,
            Some((_, earlier)) => {
                latest.done += earlier.done;
                latest.planned = latest.planned.map(|planned| planned + earlier.done);
            }
            None => {}
        }
        by_place.insert(witness.place(), (applies, latest));
    }
    let sum = |a: Option<u32>, b: Option<u32>| Some(a?.saturating_add(b?));
    by_place.into_values().map(|(_, changes)| changes).reduce(|a, b| Changes {
        planned: sum(a.planned, b.planned),
        done: a.done.saturating_add(b.done),
        failed: a.failed + b.failed,
        cut: a.cut + b.cut,
        not_started: sum(a.not_started, b.not_started),
    })
}

/// Those of the trace, and those that only output has. The errors that an interrupt causes are left out.
fn errors(terraform: &Terraform) -> Vec<Failure> {
    let unit = terraform.origin.unit.as_deref();
    let mut errors = Vec::new();
    if !terraform.tally.is_interrupted {
        errors = printed_errors(&terraform.printed, unit);
    }
    for (vertex, summary) in &terraform.tally.errors {
        let logged = failure(Some(vertex.as_str()).filter(|name| !name.is_empty()), unit, summary);
        let is_same = |known: &&mut Failure| match (&known.vertex, &logged.vertex) {
            (Some(known), Some(logged)) => known == logged,
            _ => known.summary == logged.summary,
        };
        match errors.iter_mut().find(is_same) {
            Some(known) => known.vertex = known.vertex.take().or(logged.vertex),
            None => errors.push(logged),
        }
    }
    errors
}

pub fn printed_errors(printed: &Printed, unit: Option<&str>) -> Vec<Failure> {
    let errors = printed.errors.iter().take(MAX_ERRORS);
    errors.map(|error| failure(error.address.as_deref(), unit, &error.summary)).collect()
}

fn failure(vertex: Option<&str>, unit: Option<&str>, summary: &str) -> Failure {
    let summary = masking::line(summary.lines().next().unwrap_or_default());
    Failure { vertex: vertex.map(str::to_owned), unit: unit.map(str::to_owned), summary }
}

impl<'a> Witness<'a> {
    /// Which state it works on, as far as that shows.
    fn place(&self) -> (Option<&'a str>, Option<&'a str>) {
        let origin = &self.terraform.origin;
        (origin.unit.as_deref().or(origin.directory.as_deref()), self.terraform.workspace.as_deref())
    }

    fn is_operation(&self) -> bool {
        let (terraform, printed) = (self.terraform, &self.terraform.printed);
        if let Some(purpose) = terraform.purpose().filter(|purpose| *purpose != Purpose::Unknown) {
            return matches!(purpose, Purpose::Operation | Purpose::Test);
        }
        terraform.has_walked
            || printed.planned.or(printed.completed).is_some()
            || printed.ended_count() > 0
            || !printed.unended.is_empty()
            || printed.lock_not_acquired()
            || printed.lock_not_released()
            || printed.state_not_saved()
    }

    /// Terraform prints its result only after it has written state and unlocked, or failed to.
    fn has_reported(&self) -> bool {
        let printed = &self.terraform.printed;
        let has_planned =
            self.terraform.subcommand() == "plan" && printed.planned.is_some() && printed.awaits.is_none();
        !self.terraform.was_killed && (printed.has_finished() || has_planned)
    }

    fn saved(&self) -> Option<bool> {
        let terraform = self.terraform;
        match terraform.custody.writing {
            _ if terraform.printed.state_not_saved() => Some(false),
            Writing::Failed => Some(false),
            _ if terraform.is_mixed => None,
            Writing::Over => Some(true),
            Writing::Needed if terraform.was_killed => Some(false),
            Writing::NotNeeded if terraform.is_traced && !terraform.outside.is_remote() => Some(true),
            _ => self.has_reported().then_some(true),
        }
    }

    fn lock(&self) -> Option<LockOutcome> {
        let (terraform, custody) = (self.terraform, self.terraform.custody);
        let is_off = terraform.invocation.as_ref().is_some_and(|invocation| !invocation.locks());
        match custody.lock {
            _ if terraform.printed.lock_not_released() => Some(LockOutcome::Held),
            _ if terraform.is_mixed => None,
            _ if is_off || terraform.printed.lock_not_acquired() => Some(LockOutcome::None),
            LockHold::Unused => Some(LockOutcome::None),
            // An operation logs that it asks for the lock, so it ended before that.
            LockHold::NotAsked
                if terraform.is_traced
                    && !terraform.has_walked
                    && terraform.purpose() == Some(Purpose::Operation)
                    && !terraform.outside.is_remote() =>
            {
                Some(LockOutcome::None)
            }
            LockHold::Released => Some(LockOutcome::Released),
            LockHold::Taken | LockHold::Releasing if custody.is_local => Some(LockOutcome::Released),
            LockHold::Taken if terraform.was_killed => Some(LockOutcome::Held),
            _ => self.has_reported().then_some(LockOutcome::Released),
        }
    }

    /// A request for the lock, or to release it, may have been carried out although no answer came.
    fn may_have_left_lock(&self) -> bool {
        match self.lock() {
            Some(lock) => lock == LockOutcome::Held,
            None => self.terraform.was_killed && !self.terraform.custody.is_local,
        }
    }

    /// An error about releasing the lock names Terraform's own. Any other names someone else's.
    fn own_lock_id(&self) -> Option<&'a str> {
        let printed = &self.terraform.printed;
        printed.lock.as_ref().filter(|_| printed.lock_not_released())?.id.as_deref()
    }

    fn changes(&self) -> Option<Changes> {
        let (terraform, printed) = (self.terraform, &self.terraform.printed);
        let shown = printed.changes();
        let mut changes = match terraform.tally.count(self.has_ended) {
            Some(logged) if logged.planned.is_some() || shown.planned.is_none() => logged,
            _ if shown.planned.is_none() && shown.done + shown.failed + shown.cut == 0 => return None,
            _ => Changes { cut: if self.has_ended { shown.cut } else { 0 }, ..shown },
        };
        // The interrupt came too late to cut anything.
        if printed.completed.is_some() {
            (changes.done, changes.cut) = (changes.done + changes.cut, 0);
        }
        Some(changes)
    }

    fn outcome(&self) -> Option<UnitOutcome> {
        let terraform = self.terraform;
        let is_whole = |changes: Changes| changes.planned == Some(changes.done);
        let has_done_all = match self.terraform.subcommand() {
            "apply" | "destroy" => self.changes().is_some_and(is_whole) && self.saved() == Some(true),
            _ => terraform.has_concluded || !self.is_operation(),
        };
        if !self.has_ended {
            Some(UnitOutcome::Running)
        } else if terraform.printed.completed.is_some() {
            Some(UnitOutcome::Succeeded)
        } else if terraform.tally.is_interrupted || terraform.was_killed {
            Some(UnitOutcome::Interrupted)
        } else if terraform.has_failed || self.saved() == Some(false) {
            Some(UnitOutcome::Failed)
        } else {
            (has_done_all || self.has_reported()).then_some(UnitOutcome::Succeeded)
        }
    }
}
