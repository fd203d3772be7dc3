//! What the supervisor does for its clients and for the keeper.

use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::links::{ClientId, Event, OWNER};
use super::{CommandState, Launcher, Supervisor};
use crate::protocol::{CommandStatus, Key, Reply, Request};
use crate::record::Reason;
use crate::text::spoken;
use crate::time::{Limit, Moment};

impl Supervisor {
    pub(super) fn on_event(&mut self, event: Event, now: Moment) {
        match event {
            Event::Connected(socket) => self.links.add(socket),
            Event::Client(client, Some(request)) => self.on_request(client, request, now),
            Event::Client(client, None) => self.on_departure(client, now),
            Event::Keeper(Some(CommandStatus::Exited(code))) => self.state = CommandState::Exited(code),
            // A report of a suspension that has been undone since is stale.
            Event::Keeper(Some(CommandStatus::Suspended)) => {
                if self.state == CommandState::Running && self.stopping.is_none() && self.command.is_stopped()
                {
                    self.state = CommandState::Suspended;
                    self.links.send(OWNER, Reply::Suspend);
                }
            }
            Event::Keeper(None) if self.exit_code().is_none() => {
                (self.is_lost, self.keeper_has_died) = (true, true);
                self.recorder.note("The process that held the run was killed, so its exit code is unknown.");
            }
            Event::Signalled => self.signalled_at = Some(now),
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
                self.answer(client, Ok(answer));
            }
            Request::Force => {
                let answer = self.request_force(now);
                self.answer(client, Ok(answer));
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
                if self.stopping.is_some()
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
                if client == OWNER && self.state == CommandState::Running && self.stopping.is_none() =>
            {
                self.state = CommandState::Suspended;
                let _ = killpg(Pid::from_raw(self.command.pid), Signal::SIGTSTP);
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

    /// The first Ctrl-\ is only the interrupt, so that its user reads what the next would lose.
    fn on_key(&mut self, key: Key, now: Moment) {
        if key == Key::Quit && self.stopping.is_some() {
            self.request_force(now);
        } else {
            self.request_stop(Reason::Sigint, now);
        }
    }

    pub(super) fn resume(&mut self) {
        if self.state == CommandState::Suspended {
            self.state = CommandState::Running;
            self.pace.told_reading = false;
            let _ = killpg(Pid::from_raw(self.command.pid), Signal::SIGCONT);
        }
    }

    fn on_terminal_lost(&mut self, hangup: bool, now: Moment) {
        let was_detached =
            matches!(std::mem::replace(&mut self.owner, Launcher::Detached), Launcher::Detached);
        self.resume();
        self.read(now);
        if hangup && self.guard.trusting(|watch| watch.has_begun_changes()) == Some(false) {
            self.request_stop(Reason::Hangup, now);
        } else if !was_detached && self.stopping.is_none() {
            self.say(&format!(
                "the terminal has closed; the run goes on: tfwatch attach {}",
                self.recorder.record.id
            ));
        }
    }

    fn extend(&mut self, by: Option<Duration>, now: Moment) -> Result<String, String> {
        if self.stopping.is_some() {
            return Err("the run has already been interrupted".into());
        }
        self.guard.with(|watch| watch.extend(by.map_or(Limit::Never, Limit::After), now));
        self.pace.timeout = match (self.pace.timeout, by) {
            (Limit::After(timeout), Some(by)) => Limit::After(timeout.saturating_add(by)),
            _ => Limit::Never,
        };
        self.recorder.refresh_soon();
        let answer = by.map_or("will not be interrupted for taking long".into(), |by| {
            format!("extended by {}", spoken(by))
        });
        if !self.quiet {
            self.say(&format!("this run {}{answer}", if by.is_some() { "was " } else { "" }));
        }
        Ok(answer)
    }
}
