//! The closing verdict: what became of state, the lock and the changes, and what to type now.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::NextStep;
use crate::record::{Advice, Changes, LockOutcome, Outcome, Record, StateOutcome, Unit, UnitOutcome};
use crate::text::{count, name_of, printable};

pub struct Closing {
    /// State, the lock and the changes: those that the record has.
    pub answers: Vec<ClosingAnswer>,
    /// In the order in which to take them: free the lock, push state, resume.
    pub steps: Vec<NextStep>,
    /// `2 succeeded, 1 not started`
    pub unit_counts: String,
    /// The worst first.
    pub units: Vec<UnitRow>,
    pub unit_steps: Vec<NextStep>,
}

pub struct ClosingAnswer {
    pub label: &'static str,
    pub value: String,
    pub tone: Tone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tone {
    Good,
    Neutral,
    Doubtful,
    Bad,
}

pub struct UnitRow {
    pub name: String,
    pub outcome: String,
    /// `state saved, lock released; 1 done, 0 failed, 1 cut, 0 not started`
    pub details: String,
    pub tone: Tone,
}

impl Closing {
    pub fn of(record: &Record) -> Self {
        let mut state = record.state;
        if !record.errored_state.is_empty() {
            state.get_or_insert_default().saved = Some(false);
        }
        let mut answers = state.map(state_answers).map(Vec::from).unwrap_or_default();
        if record.outcome == Outcome::Running {
            answers.retain(|answer| answer.tone != Tone::Doubtful);
        }
        // Nothing counted and nothing known of the plan says nothing.
        let changes = record.changes.filter(|changes| *changes != Changes::default());
        answers.extend(changes.map(|changes| changes_answer(changes, record.outcome)));
        let mut units: Vec<_> = record.units.iter().map(|unit| (unit, UnitRow::of(unit))).collect();
        units.sort_by_key(|(unit, row)| Reverse((row.tone, unit.outcome)));
        let mut outcomes = BTreeMap::new();
        for (unit, row) in &units {
            *outcomes.entry((unit.outcome, &row.outcome)).or_insert(0) += 1;
        }
        let counts: Vec<_> =
            outcomes.iter().map(|((_, name), units)| format!("{} {name}", count(*units))).collect();
        Self {
            answers,
            steps: steps(record),
            unit_counts: counts.join(", "),
            unit_steps: NextStep::merged(units.iter().filter_map(|(unit, _)| unit.resume.as_ref())),
            units: units.into_iter().map(|(_, row)| row).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.answers.is_empty() && self.steps.is_empty() && self.units.is_empty()
    }
}

/// A push takes the lock, so the lock comes first.
fn steps(record: &Record) -> Vec<NextStep> {
    let mut advice = record.unlock.clone();
    advice.extend(record.errored_state.iter().map(|state| Advice {
        sentence: format!(
            "State could not be saved to the backend and is only in {}. Push it before any other run:",
            state.file
        ),
        command: Some(state.command.clone()),
    }));
    let is_lost =
        record.errored_state.is_empty() && record.state.is_some_and(|state| state.saved == Some(false));
    let warning = match record.resume {
        _ if record.outcome == Outcome::Running && !record.unconfirmed.is_empty() => {
            Some("Terraform has not ended yet. Run none of the commands below until it has.")
        }
        _ if is_lost => Some(
            "State lacks what this run changed. Compare it with what exists, and import what is missing, before the next apply.",
        ),
        Some(_) if !record.unconfirmed.is_empty() => {
            Some("Check the unconfirmed changes below before you resume.")
        }
        _ => None,
    };
    advice.extend(warning.map(|sentence| Advice { sentence: sentence.into(), command: None }));
    advice.extend(record.resume.clone());
    NextStep::merged(&advice)
}

fn state_answers(state: StateOutcome) -> [ClosingAnswer; 2] {
    let saved = match state.saved {
        Some(true) => ("saved", Tone::Good),
        Some(false) => ("NOT SAVED", Tone::Bad),
        None => ("unknown", Tone::Doubtful),
    };
    let lock = match state.lock {
        Some(LockOutcome::Released) => ("released", Tone::Good),
        Some(LockOutcome::None) => ("not taken", Tone::Good),
        Some(LockOutcome::Held) => ("STILL HELD", Tone::Bad),
        None => ("unknown", Tone::Doubtful),
    };
    [("State", saved), ("Lock", lock)].map(|(label, (value, tone))| ClosingAnswer {
        label,
        value: value.into(),
        tone,
    })
}

fn changes_answer(changes: Changes, outcome: Outcome) -> ClosingAnswer {
    let Changes { planned, done, failed, cut, not_started } = changes;
    let number = |number: u32| count(number as usize);
    let is_whole = failed == 0 && cut == 0;
    let value = match (planned, not_started) {
        (Some(0), _) if is_whole && done == 0 => "none planned".to_owned(),
        (Some(planned), _) if is_whole && done == 0 => format!("{} planned, none done", number(planned)),
        (_, Some(0)) if is_whole => format!("{} done", number(done)),
        (None, None) if is_whole && outcome == Outcome::Succeeded => format!("{} done", number(done)),
        _ => format!(
            "{} done, {} failed, {} cut, {} not started",
            number(done),
            number(failed),
            number(cut),
            not_started.map_or_else(|| "an unknown number".to_owned(), number)
        ),
    };
    ClosingAnswer { label: "Changes", value, tone: Tone::Neutral }
}

impl UnitRow {
    fn of(unit: &Unit) -> Self {
        let state = unit.state.map(state_answers).map(Vec::from).unwrap_or_default();
        let told: Vec<_> =
            state.iter().map(|it| format!("{} {}", it.label.to_lowercase(), it.value)).collect();
        let (outcome, tone) = match unit.outcome {
            Some(UnitOutcome::Succeeded) => (Outcome::Succeeded, Tone::Good),
            Some(UnitOutcome::NotStarted | UnitOutcome::Running) => (Outcome::Running, Tone::Neutral),
            Some(UnitOutcome::Interrupted) | None => (Outcome::Stopped, Tone::Doubtful),
            Some(UnitOutcome::Failed) => (Outcome::Failed, Tone::Bad),
        };
        let changes =
            unit.changes.map(|changes| format!("changes: {}", changes_answer(changes, outcome).value));
        let parts: Vec<_> =
            [told.join(", ")].into_iter().chain(changes).filter(|part| !part.is_empty()).collect();
        Self {
            name: printable(&unit.unit),
            outcome: unit.outcome.map_or_else(|| "unknown".to_owned(), |it| name_of(it).replace('_', " ")),
            details: parts.join("; "),
            tone: if state.iter().any(|answer| answer.tone == Tone::Bad) { Tone::Bad } else { tone },
        }
    }
}
