//! What Terragrunt says in a saved log, and what that adds to its units' own lines.

use std::collections::BTreeMap;

use super::MAX_UNITS;
use super::run::SavedRun;
use crate::diagnosis::advice::commands::TypedCommand;
use crate::masking;
use crate::record::{Failure, Outcome, Record, Unit, UnitOutcome};
use crate::state::printed_units::{self, UnitQueue};

#[derive(Debug, Default)]
pub struct TerragruntRun {
    pub typed: TypedCommand,
    pub queue: UnitQueue,
    /// Its first error on each unit, or on none: the later ones mostly repeat it. Raw.
    errors: BTreeMap<Option<String>, String>,
}

impl TerragruntRun {
    pub fn note_error(&mut self, unit: Option<&str>, summary: String) {
        if self.errors.len() < MAX_UNITS {
            self.errors.entry(unit.map(str::to_owned)).or_insert(summary);
        }
    }

    /// A retry has worked.
    pub fn note_success(&mut self, unit: Option<&str>) {
        self.errors.remove(&unit.map(str::to_owned));
        self.errors.remove(&None);
    }

    /// The verdict takes a listed unit with no Terraform not to have started, which holds in a live
    /// run. A log may simply lack that unit's lines.
    pub fn correct(&self, record: &mut Record, runs: &[(&SavedRun, Outcome)]) {
        // Other programs log errors in the same forms.
        if !self.typed.under_terragrunt && self.typed.command.is_empty() && self.queue.0.is_empty() {
            return;
        }
        let has_output = |is_marked: bool| {
            runs.iter().any(|(run, _)| run.terraform.origin.unit.is_some() == is_marked && run.has_own_output)
        };
        let shows_each_start = has_output(true) && !has_output(false);
        // A unit may show too little for the verdict, such as only a prompt.
        for (run, _) in runs.iter().filter(|(_, outcome)| *outcome != Outcome::Succeeded) {
            if let Some(name) = &run.terraform.origin.unit
                && !record.units.iter().any(|unit| printed_units::names(name, &unit.unit))
            {
                record.units.push(Unit {
                    unit: name.clone(),
                    outcome: None,
                    state: None,
                    changes: None,
                    resume: None,
                });
            }
        }
        for unit in &mut record.units {
            let own = runs.iter().find(|(run, _)| run.terraform.origin.unit.as_ref() == Some(&unit.unit));
            unit.outcome = self.outcome_of(unit, own.map(|&(_, outcome)| outcome), shows_each_start);
        }
        let is_open = matches!(record.outcome, Outcome::Succeeded | Outcome::Lost);
        let is_left = |unit: &Unit| matches!(unit.outcome, Some(UnitOutcome::NotStarted));
        if is_open && !self.errors.is_empty() {
            record.outcome = Outcome::Failed;
            let names_units = self.errors.keys().any(Option::is_some);
            for (unit, summary) in &self.errors {
                if unit.as_deref().map_or(!names_units, |unit| !self.did_not_run(unit)) {
                    record.errors.push(Failure {
                        vertex: None,
                        unit: unit.clone(),
                        summary: masking::line(summary),
                    });
                }
            }
        } else if is_open && record.units.iter().any(is_left) {
            record.outcome = Outcome::Lost;
            record.notes.push("The log ends before every unit in Terragrunt's list has run.".into());
        } else if runs.is_empty() {
            record.notes.push("The log has Terragrunt's own lines, and none of Terraform's.".into());
        }
    }

    fn did_not_run(&self, unit: &str) -> bool {
        self.queue.find(unit).is_some_and(|listed| listed.did_not_run)
    }

    fn outcome_of(&self, unit: &Unit, own: Option<Outcome>, shows_each_start: bool) -> Option<UnitOutcome> {
        let has_error = self.errors.keys().flatten().any(|failed| printed_units::names(failed, &unit.unit));
        match own {
            _ if self.did_not_run(&unit.unit) => Some(UnitOutcome::NotStarted),
            Some(Outcome::Stopped) => Some(UnitOutcome::Interrupted),
            Some(Outcome::Stalled) => Some(UnitOutcome::Running),
            _ if has_error => Some(UnitOutcome::Failed),
            Some(Outcome::Failed) => Some(UnitOutcome::Failed),
            // It may only have been initialized, for another unit's sake.
            Some(Outcome::Succeeded) => unit.outcome.or(Some(UnitOutcome::Succeeded)),
            Some(_) => None,
            None => shows_each_start.then_some(UnitOutcome::NotStarted),
        }
    }
}
