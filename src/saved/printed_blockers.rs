//! What was in flight in a saved log that names no vertices, from the lines that Terraform printed.

use std::time::Duration;

use super::run::SavedRun;
use crate::address::Kind;
use crate::diagnosis::blockers::InFlight;
use crate::parse::output_event::Awaited;
use crate::record::{Action, Api, Cause, Phase, Program};
use crate::state::printed::{Change, ChangeResult};
use crate::state::vertex::Fate;
use crate::{masking, text};

/// Work prints `Still ...` every 10 s. Work that fails falls silent, and its error is printed last.
const FALLEN_SILENT: Duration = Duration::from_secs(30);

/// Work that has run for less than this has not shown that anything is wrong.
const YOUNG: Duration = Duration::from_mins(1);

const MOST_NAMED: usize = 5;

impl SavedRun {
    /// The changes and reads that have begun and not ended. Below TRACE nothing logs the end of
    /// one, so that takes output in the same file, or some other sign: `is_seen_waiting` says that
    /// the log ends with a call or a vertex in flight.
    pub fn unended_work(&self, is_seen_waiting: bool, notes: &mut Vec<String>) -> Vec<InFlight> {
        let terraform = &self.terraform;
        let unended = self.at_interrupt.as_ref().map_or(&terraform.printed.unended, |it| &it.unended);
        let was_cut = self.cut_at().is_some();
        if !was_cut && terraform.outside.has_concluded() {
            return Vec::new();
        }
        let mut work: Vec<_> = unended.iter().map(|(address, change)| (address.as_str(), change)).collect();
        work.sort_by_key(|&(address, change)| (change.began(), address));
        let is_going_on = |&(address, change): &(&str, &Change)| {
            if self.has_work_output {
                self.still_at.is_none_or(|latest| latest.since(change.shown_at) <= FALLEN_SILENT)
            } else {
                self.fate(address) == Fate::Failed || (unended.len() == 1 && (was_cut || is_seen_waiting))
            }
        };
        let (going_on, others): (Vec<_>, Vec<_>) = work.into_iter().partition(is_going_on);
        let names = |work: &[(&str, &Change)]| {
            text::some_of(&work.iter().rev().map(|(address, _)| *address).collect::<Vec<_>>(), MOST_NAMED)
        };
        if !others.is_empty() && self.has_work_output {
            notes.push(format!(
                "The output stops mentioning {} before its end. Work that fails does that, and its error is printed last; or lines are missing.",
                names(&others)
            ));
        } else if !others.is_empty() && !self.low_level.is_winding_down {
            notes.push(format!(
                "The last to begin: {}. At this level nothing logs the end of a change.",
                names(&others)
            ));
        }
        let has_waited = |(address, change): &(&str, &Change)| {
            // A refresh prints no `Still ...` lines.
            let is_refresh = change.action == Action::Read && matches!(Kind::of(address), Kind::Resource(_));
            !change.elapsed.is_zero() || change.cause != Cause::Unknown || is_refresh
        };
        if !going_on.is_empty() && !was_cut && !is_seen_waiting {
            if !going_on.iter().any(has_waited) {
                notes.push(format!("The log ends within 10 s of the start of {}.", names(&going_on)));
                return Vec::new();
            }
            if going_on.iter().all(|(_, change)| change.elapsed < YOUNG) {
                notes.push(
                    "Nothing is shown to have run for a minute, so the log may only have been cut short."
                        .into(),
                );
            }
        }
        going_on.into_iter().map(|(address, change)| self.describe_change(address, change)).collect()
    }

    fn describe_change(&self, address: &str, change: &Change) -> InFlight {
        let phase = match change.action {
            Action::Read if self.terraform.printed.planned.is_none() => Phase::Plan,
            _ => Phase::Apply,
        };
        let mut work = self.unplaced(Some(address.to_owned()), phase, change.began());
        let is_unknown = self.low_level.unknown_actions.contains(address);
        let doing = if is_unknown { "applying its change" } else { change.action.doing() };
        let mut detail = match change.elapsed.is_zero() {
            true => format!("began {doing}, and did not end"),
            false => format!("{doing} for {}", as_terraform_writes(change.elapsed)),
        };
        let provisioner = match change.cause {
            Cause::LocalCommand => Some("local-exec"),
            Cause::RemoteCommand => Some(change.host.as_deref().unwrap_or("remote-exec")),
            _ => None,
        };
        if let Some(name) = provisioner {
            detail += &match &change.host {
                Some(host) => format!("; its provisioner is waiting on {host}"),
                None => format!("; {name} is running"),
            };
            let last_output = change.last_output.as_deref().map(masking::line);
            work.blocker.process = Some(Program { name: name.to_owned(), last_output, ..Program::default() });
            work.blocker.api = change.host.clone().map(|host| Api { host: Some(host), ..Api::default() });
        }
        (work.blocker.cause, work.blocker.detail) = (change.cause, detail);
        work.blocker.action = Some(change.action);
        work.fate = change.action.is_change().then(|| self.fate(address));
        work.remote_id = change.id.as_ref().or(self.late_ids.get(address)).cloned();
        work
    }

    fn fate(&self, address: &str) -> Fate {
        match self.terraform.printed.result_of(address) {
            Some(ChangeResult::Errored) => Fate::Failed,
            Some(ChangeResult::Completed | ChangeResult::HalfReplaced) => Fate::Completed,
            Some(ChangeResult::Cut) | None => Fate::Unknown,
        }
    }

    pub fn refused_lock(&self) -> InFlight {
        let mut work = self.unplaced(None, self.phase_before_walk(), self.span.unwrap_or_default().0);
        work.blocker.cause = Cause::StateLock;
        work.blocker.detail = match self.terraform.printed.lock.as_ref().and_then(|lock| lock.who.as_ref()) {
            Some(who) => format!("the state lock is held by {who}"),
            None => "the state lock could not be taken".into(),
        };
        work
    }

    /// What the last line of output says that Terraform has turned to.
    pub fn printed_wait(&self, notes: &mut Vec<String>) -> Option<InFlight> {
        let terraform = &self.terraform;
        let awaits = self.awaited_at_interrupt.as_ref().or(terraform.printed.awaits.as_ref());
        let (awaited, since) =
            awaits.filter(|(_, since)| !self.has_entries || *since >= terraform.advanced)?;
        let mut work = self.unplaced(None, self.phase_before_walk(), *since);
        let blocker = &mut work.blocker;
        (blocker.cause, blocker.detail) = match awaited {
            // A healthy plan's output ends so too.
            Awaited::Unlock => return None,
            Awaited::Lock => {
                notes.push("Terraform prints nothing when it gets the lock, so the wait may also be in what follows: reading state, or starting providers.".into());
                (Cause::StateLock, "waiting for the state lock".into())
            }
            Awaited::Backend => (Cause::StateBackend, "initializing the backend".into()),
            Awaited::Download(what) => (Cause::Download, format!("downloading {}", masking::line(what))),
            Awaited::RemoteRun => (Cause::ApiPolling, "waiting for a remote run to start".into()),
            Awaited::Prompt(question) if question.is_empty() => {
                (Cause::Prompt, "waiting for an answer".into())
            }
            Awaited::Prompt(question) => {
                let question = work.question.insert(masking::line(question));
                (Cause::Prompt, format!("waiting for an answer to \"{question}\""))
            }
        };
        if matches!(awaited, Awaited::Backend | Awaited::Download(_)) {
            blocker.phase = Phase::Init;
        }
        Some(work)
    }

    fn phase_before_walk(&self) -> Phase {
        match self.terraform.subcommand() {
            "init" => Phase::Init,
            "plan" => Phase::Plan,
            _ => Phase::Unknown,
        }
    }
}

/// `47m10s`, as in the line that the reader may look for.
fn as_terraform_writes(elapsed: Duration) -> String {
    let seconds = elapsed.as_secs();
    let parts = [(seconds / 3600, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
    parts.iter().filter(|(count, _)| *count > 0).map(|(count, unit)| format!("{count}{unit}")).collect()
}
