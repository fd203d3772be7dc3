//! Follows a prompt of a live run: whether it pauses the clock, and when it is worth a notice.

use std::time::Duration;

use super::{Attention, LiveRun, Stream};
use crate::activity::prompts::{self, Asker, CursorLine, Question};
use crate::diagnosis::blockers::InFlight;
use crate::process::{Process, ProcessTree};
use crate::record::{Blocker, Cause};
use crate::state::outside_graph::Stage;
use crate::time::Moment;
use crate::watchdog::{self, LONG_WAIT, SHORT_WAIT};

#[derive(Debug, Default)]
pub struct Prompt {
    /// Those of stdout and stderr.
    pub lines: [CursorLine; 2],
    /// The streams that go to a file, where nobody sees a question.
    pub unseen_streams: Vec<Stream>,
    /// Set while the terminal seems to be read.
    reading: Option<TerminalRead>,
}

#[derive(Debug)]
struct TerminalRead {
    since: Moment,
    who: Who,
    /// How long it will have waited when it is next worth a notice, if nobody is attached.
    detached_notice_after: Duration,
    /// When its question last showed. An answer takes it off the screen a moment before the reading ends.
    shown_at: Moment,
    has_told_of_hidden_question: bool,
}

#[derive(Debug, PartialEq)]
enum Who {
    /// The processes have yet to be looked at. Until then the clock pauses.
    NotYetKnown,
    Work(Asker),
    /// A relay, or a program that no work waits for.
    NotWork,
}

impl Prompt {
    pub fn question(&self) -> Option<Question> {
        self.lines.iter().filter_map(|line| line.question).max()
    }

    fn is_question_shown(&self) -> bool {
        let shows =
            |stream| !self.unseen_streams.contains(&stream) && self.lines[stream as usize].question.is_some();
        shows(Stream::Stdout) || shows(Stream::Stderr)
    }

    pub fn terminal_seems_read(&self) -> bool {
        self.reading.is_some()
    }

    pub fn pauses_clock(&self) -> bool {
        self.reading.as_ref().is_some_and(|reading| reading.who != Who::NotWork)
    }

    pub fn in_flight(&self) -> Option<InFlight> {
        let TerminalRead { since, who: Who::Work(Asker { program, .. }), .. } = self.reading.as_ref()? else {
            return None;
        };
        let detail = format!("{} is waiting for an answer on the terminal", program.title());
        let blocker =
            Blocker { cause: Cause::Prompt, detail, process: Some(program.clone()), ..Blocker::default() };
        Some(InFlight { blocker, began: *since, advanced: *since, ..InFlight::default() })
    }
}

impl LiveRun {
    pub(super) fn find_asker(&mut self, processes: &ProcessTree, now: Moment) {
        let question = self.prompt.question();
        let Some(reading) = &mut self.prompt.reading else { return };
        if processes.members.iter().all(|process| process.details.is_none()) {
            return;
        }
        let prompts = |process: &&Process| {
            let is_reading = process.details.as_ref().and_then(|it| it.terminal?.reader).is_some();
            let Some(id) = process.trace else { return is_reading };
            let terraform = &self.traces[id.0].terraform;
            let is_console = terraform.subcommand() == "console";
            matches!(terraform.outside.stage, Stage::Prompt(_)) || (is_console && is_reading)
        };
        let prompting: Vec<_> = processes.terraforms().filter(prompts).collect();
        let who = prompts::find_asker(processes, &prompting, question).map_or(Who::NotWork, Who::Work);
        // Below a relay the terminal seems read all the time, so each prompt is timed from when it shows.
        if reading.who == Who::NotWork {
            *reading = TerminalRead::new(now);
        }
        if who != reading.who && who != Who::NotWork {
            tracing::debug!(?who, "the terminal is being read");
        }
        reading.who = who;
    }

    /// Returns the notice that is due about a prompt, if one is.
    pub(super) fn follow_prompt(&mut self, attention: Attention, now: Moment) -> Option<String> {
        if !matches!(attention, Attention::Prompt | Attention::DetachedPrompt) {
            self.prompt.reading = None;
            return None;
        }
        let is_question_shown = self.prompt.is_question_shown();
        let reading = self.prompt.reading.get_or_insert_with(|| TerminalRead::new(now));
        if is_question_shown {
            reading.shown_at = now;
        }
        let Who::Work(asker) = &reading.who else { return None };
        let waited = now.since(reading.since);
        if attention == Attention::DetachedPrompt {
            if waited < reading.detached_notice_after {
                return None;
            }
            reading.detached_notice_after = waited.saturating_mul(2).max(LONG_WAIT);
            return Some(self.wording.detached_prompt(&asker.program, waited));
        }
        let patience = watchdog::first_notice(self.settings.warn_after, self.settings.window).min(SHORT_WAIT);
        let may_be_hidden = !asker.has_own_screen && now.since(reading.shown_at) > patience;
        if !may_be_hidden || reading.has_told_of_hidden_question {
            return None;
        }
        reading.has_told_of_hidden_question = true;
        Some(self.wording.hidden_prompt(&asker.program, waited))
    }
}

impl TerminalRead {
    fn new(since: Moment) -> Self {
        Self {
            since,
            who: Who::NotYetKnown,
            detached_notice_after: SHORT_WAIT,
            shown_at: since,
            has_told_of_hidden_question: false,
        }
    }
}
