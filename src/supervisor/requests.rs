//! What the supervisor does for its clients and for the keeper.

use std::time::Duration;

use jiff::Timestamp;

use super::links::{ClientId, Event, OWNER};
use super::{CommandState, Launcher, Supervisor};
use crate::os::program::Termination;
use crate::protocol::{CommandStatus, Key, Reply, Request};
use crate::record::Reason;
use crate::store::ledger::{self, JobControl, RunFact};
use crate::text::{spoken, utc};
use crate::time::{Limit, Moment};

impl Supervisor {
    pub(super) fn on_event(&mut self, event: Event, now: Moment) {
        match event {
            Event::Connected(socket) => self.links.add(socket),
            Event::Client(client, Some(request)) => self.on_request(client, request, now),
            Event::Client(client, None) => self.on_departure(client, now),
            Event::Keeper(Some(CommandStatus::Ended(termination))) => {
                tracing::debug!(?termination, "the command has ended");
                self.state = CommandState::Ended(termination);
                if matches!(termination, Termination::Signal(_)) {
                    self.note_killed(self.command);
                }
            }
            // A report of a suspension that has been undone since is stale.
            Event::Keeper(Some(CommandStatus::Suspended)) => {
                if self.state == CommandState::Running && !self.is_interrupting() && self.command.is_stopped()
                {
                    self.state = CommandState::Suspended;
                    self.links.send(OWNER, Reply::Suspend);
                }
            }
            Event::Keeper(None) if self.termination().is_none() => {
                self.is_lost = true;
                self.keeper_has_died = true;
                self.recorder.note("The process that held the run was killed, so its exit code is unknown.");
            }
            Event::Signalled => self.interrupter.was_signalled = true,
            Event::Keeper(None) | Event::TraceGrew => {}
        }
    }

    fn on_departure(&mut self, client: ClientId, now: Moment) {
        self.links.remove(client);
        if client != OWNER {
            return;
        }
        match std::mem::replace(&mut self.owner, Launcher::Detached) {
            Launcher::Detached => return,
            Launcher::AtTerminal(mut terminal) => terminal.restore_abandoned(),
            Launcher::Present => {}
        }
        self.request_stop(Reason::Killed, now);
    }

    fn on_request(&mut self, client: ClientId, request: Request, now: Moment) {
        match request {
            Request::Stop(reason) => {
                let answer = self.request_stop(reason, now);
                self.answer_stop(client, answer);
            }
            Request::Force => {
                let answer = self.request_force(now);
                self.answer_stop(client, answer);
            }
            Request::Extend(by) => {
                let answer = self.extend(by, now);
                self.answer(client, answer);
            }
            Request::Attach => {
                self.read(now);
                self.links.send(client, Reply::Output(self.console.recent_lines()));
                self.links.attach(client);
            }
            Request::Key(key) => {
                if self.is_interrupting()
                    || self.has_terraform_behind_relay(now)
                    || !self.keyboard.as_mut().is_some_and(|keyboard| keyboard.type_if_raw(key))
                {
                    self.on_key(key, now);
                }
            }
            Request::Input(bytes) => {
                if let Some(key) = self.keyboard.as_mut().and_then(|keyboard| keyboard.type_in(&bytes)) {
                    self.on_key(key, now);
                }
            }
            Request::Resize { rows, columns }
                if client == OWNER || !matches!(self.owner, Launcher::AtTerminal(_)) =>
            {
                self.keyboard.iter().for_each(|keyboard| keyboard.resize(rows, columns));
            }
            // A run that is stopping goes on saving its state, whatever its client does.
            Request::Suspend
                if client == OWNER && self.state == CommandState::Running && !self.is_interrupting() =>
            {
                self.state = CommandState::Suspended;
                ledger::control_job(self.command.pid, JobControl::Suspend);
            }
            Request::Resume if client == OWNER => self.resume(),
            Request::TerminalLost { hangup } if client == OWNER => self.on_terminal_lost(hangup, now),
            Request::Resize { .. } | Request::Suspend | Request::Resume | Request::TerminalLost { .. } => {}
        }
    }

    /// The launching client reads the run's stderr, and needs no answer of its own.
    fn answer(&self, client: ClientId, answer: Result<String, String>) {
        if client != OWNER {
            let code = u8::from(answer.is_err());
            self.links.send(client, Reply::Say(answer.unwrap_or_else(|refusal| refusal)));
            self.links.send(client, Reply::Exit(code));
        }
    }

    /// `tfwatch stop` returns at once, which must not be taken to mean that the lock is free.
    fn answer_stop(&self, client: ClientId, mut answer: String) {
        if self.stop.is_some() {
            answer += &format!(
                "\nThe run has not ended yet. To wait for that: tfwatch wait {}",
                self.recorder.record.id
            );
        }
        self.answer(client, Ok(answer));
    }

    /// `script` and `sudo` make the terminal raw only to pass keys on to one of their own, where each
    /// Ctrl-C would be another interrupt.
    fn has_terraform_behind_relay(&mut self, now: Moment) -> bool {
        self.sample(now);
        let mut terraforms = self.tree.terraforms().filter(|it| it.subcommand() != "console");
        terraforms.any(|it| it.id.session().is_some_and(|session| Some(session) != self.session))
    }

    /// The first Ctrl-\ is only the interrupt, so that its user reads what the next would lose.
    fn on_key(&mut self, key: Key, now: Moment) {
        if key == Key::Quit && self.stop.is_some() {
            self.request_force(now);
        } else {
            self.request_stop(Reason::Sigint, now);
        }
    }

    pub(super) fn resume(&mut self) {
        if self.state == CommandState::Suspended {
            self.state = CommandState::Running;
            self.pace.told_reading = false;
            ledger::control_job(self.command.pid, JobControl::Continue);
        }
    }

    fn on_terminal_lost(&mut self, hangup: bool, now: Moment) {
        let was_detached =
            matches!(std::mem::replace(&mut self.owner, Launcher::Detached), Launcher::Detached);
        self.resume();
        self.read(now);
        if hangup && self.guard.trusting(|live| live.has_begun_changes()) == Some(false) {
            self.request_stop(Reason::Hangup, now);
        } else if !was_detached && self.stop.is_none() {
            self.say(&format!(
                "the terminal has closed; the run goes on: tfwatch attach {}",
                self.recorder.record.id
            ));
        }
    }

    fn extend(&mut self, by: Option<Duration>, now: Moment) -> Result<String, String> {
        if self.is_interrupting() {
            return Err("the run has already been interrupted".into());
        }
        self.ledger.note(RunFact::Extended(by));
        self.pace.extend(by);
        self.guard.with(|live| live.extend(by.map_or(Limit::Never, Limit::After), now));
        self.recorder.refresh_soon();
        self.recorder.diagnose(&mut self.guard, now);
        let answer = match by {
            Some(by) => format!("extended by {}{}", spoken(by), self.deadline(now).unwrap_or_default()),
            None => "will not be interrupted for taking long".into(),
        };
        if !self.quiet {
            self.say(&format!("this run {}{answer}", if by.is_some() { "was " } else { "" }));
        }
        Ok(answer)
    }

    /// When the interrupt comes, as the end of a sentence.
    fn deadline(&mut self, now: Moment) -> Option<String> {
        let for_stall =
            self.guard.trusting(|_| ()).and(self.recorder.record.seconds_left).map(Duration::from_secs);
        let for_timeout = self.pace.timeout.duration().map(|timeout| timeout.saturating_sub(now.0));
        let left = for_stall.into_iter().chain(for_timeout).min()?;
        let at = Timestamp::now().checked_add(left).ok()?;
        Some(format!("; if nothing moves, the interrupt comes in {}, at {}", spoken(left), utc(at)))
    }
}
