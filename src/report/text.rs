//! Plain text: the summary that ends an interrupted run, and the full report.

use super::story;
use super::story::{Fact, Finding, Story};
use super::timing::Timing;
use crate::record::{Advice, Outcome, Record};
use crate::text::{printable, some_of};

/// How much of a story a page tells.
#[derive(Clone, Copy)]
struct Room {
    findings: usize,
    names: usize,
    steps: usize,
    /// Unconfirmed changes that get their steps.
    doubts: usize,
    facts: bool,
}

const STOPPED: Room = Room { findings: 3, names: 3, steps: 0, doubts: 1, facts: false };
const SUMMARY: Room = Room { findings: 3, names: 3, steps: 4, doubts: 1, facts: false };
const FULL: Room =
    Room { findings: usize::MAX, names: 50, steps: usize::MAX, doubts: usize::MAX, facts: true };

#[derive(Clone, Copy)]
enum Style {
    Alarm,
    Strong,
    Command,
}

struct Page {
    text: String,
    colour: bool,
    room: Room,
}

/// What ends an interrupted run on stderr; empty for a run with nothing to tell.
pub fn summary(record: &Record, colour: bool) -> String {
    let ended_by_itself = matches!(record.outcome, Outcome::Succeeded | Outcome::Failed | Outcome::Running)
        && record.interrupts.is_empty();
    if ended_by_itself && record.errored_state.is_empty() {
        return String::new();
    }
    let story = Story::brief(record);
    let room = if record.outcome == Outcome::Stopped { STOPPED } else { SUMMARY };
    let mut page = Page { text: String::new(), colour, room };
    page.opening("tfwatch: ", &story);
    if !ended_by_itself {
        page.body(&story);
    }
    let command = page.styled(Style::Command, &format!("tfwatch report {}", printable(&record.id)));
    page.gap();
    page.line(1, &format!("Full report: {command}"));
    page.text
}

pub fn report(record: &Record) -> String {
    let story = Story::of(record);
    let mut page = Page { text: String::new(), colour: false, room: FULL };
    page.opening("", &story);
    page.body(&story);
    if let Some(health) = &record.aws_health {
        page.heading("AWS Health");
        super::health::findings(health).iter().for_each(|line| page.line(2, line));
        page.line(2, &format!("Dashboard: {}", super::health::DASHBOARD));
    }
    if let Some(timing) = Timing::of(record) {
        for table in timing.tables() {
            page.heading(&table.title);
            for row in &table.rows {
                page.line(2, &format!("{:>8}  {:<9} {}{}", row.took, row.work, row.name, row.remark));
            }
        }
    }
    let evidence = story::evidence(record);
    if !evidence.is_empty() {
        page.heading("Evidence");
        page.facts(&evidence);
    }
    if !record.logs.is_empty() {
        page.line(2, super::LOGS_WARNING);
    }
    page.text
}

impl Page {
    fn opening(&mut self, prefix: &str, story: &Story) {
        for step in &story.errored_state {
            self.line(0, &self.styled(Style::Alarm, &format!("{prefix}{}", step.sentence)));
            self.command(2, step);
        }
        self.line(0, &self.styled(Style::Alarm, &format!("{prefix}{}.", story.verdict)));
    }

    fn body(&mut self, story: &Story) {
        let (shown, hidden) = story.findings.split_at(story.findings.len().min(self.room.findings));
        shown.iter().for_each(|finding| self.finding(finding));
        if !hidden.is_empty() {
            let names: Vec<_> = hidden.iter().flat_map(|finding| &finding.names).collect();
            self.gap();
            self.line(1, &format!("Also in flight: {}", some_of(&names, self.room.names)));
        }
        self.unconfirmed(story);
        if !story.notes.is_empty() {
            self.gap();
        }
        story.notes.iter().for_each(|note| self.line(1, &format!("Note: {note}")));
        // The full report has them under each finding.
        let mut steps: Vec<&Advice> = Vec::new();
        for finding in shown.iter().filter(|_| !self.room.facts) {
            let share = finding.steps.iter().take(self.room.steps.div_ceil(shown.len()));
            steps.extend(share.filter(|step| !steps.contains(step)).collect::<Vec<_>>());
        }
        if !steps.is_empty() {
            self.heading("Next steps");
        }
        steps.into_iter().for_each(|step| self.step(2, step));
    }

    fn finding(&mut self, finding: &Finding) {
        let names = self.styled(Style::Strong, &some_of(&finding.names, self.room.names));
        self.gap();
        self.line(1, &format!("{names}: {}", finding.state));
        if self.room.steps == 0 {
            return;
        }
        let cause = match finding.detail.as_str() {
            "" => finding.cause.clone(),
            detail => format!("{}: {detail}", finding.cause),
        };
        let waiting = some_of(&finding.waiting, self.room.names);
        let main = Fact::known([("Cause", Some(cause)), ("Holding up", Some(waiting))]);
        let is_shown = |fact: &&Fact| self.room.facts || fact.label == story::LAST_OUTPUT;
        self.facts(main.iter().chain(finding.facts.iter().filter(is_shown)).collect::<Vec<_>>());
        if self.room.facts && !finding.steps.is_empty() {
            self.gap();
            self.line(2, "Next steps");
            finding.steps.iter().for_each(|step| self.step(3, step));
        }
    }

    fn unconfirmed(&mut self, story: &Story) {
        if story.unconfirmed.is_empty() {
            return;
        }
        self.heading(super::UNCONFIRMED_HEADING);
        let (shown, hidden) = story.unconfirmed.split_at(story.unconfirmed.len().min(self.room.doubts));
        for doubt in shown {
            self.line(2, &format!("{} ({})", doubt.name, doubt.action));
            doubt.steps.iter().for_each(|step| self.step(3, step));
        }
        if !hidden.is_empty() {
            let names: Vec<_> = hidden.iter().map(|doubt| &doubt.name).collect();
            self.line(2, &format!("Also {}", some_of(&names, self.room.names)));
        }
    }

    fn facts<'a>(&mut self, facts: impl IntoIterator<Item = &'a Fact> + Clone) {
        let width = facts.clone().into_iter().map(|fact| fact.label.len() + 1).max().unwrap_or(0);
        for fact in facts {
            self.line(2, &format!("{:<width$} {}", format!("{}:", fact.label), fact.value));
        }
    }

    fn step(&mut self, depth: usize, step: &Advice) {
        self.line(depth, &step.sentence);
        self.command(depth + 1, step);
    }

    fn command(&mut self, depth: usize, step: &Advice) {
        if let Some(command) = &step.command {
            self.line(depth, &self.styled(Style::Command, command));
        }
    }

    fn heading(&mut self, heading: &str) {
        self.gap();
        self.line(1, &self.styled(Style::Strong, heading));
    }

    /// A run that the user stopped is told without blank lines.
    fn gap(&mut self) {
        if self.room.steps > 0 {
            self.text.push('\n');
        }
    }

    fn line(&mut self, depth: usize, line: &str) {
        self.text.extend(["  ".repeat(depth).as_str(), line, "\n"]);
    }

    fn styled(&self, style: Style, text: &str) -> String {
        let code = match style {
            Style::Alarm => "1;31",
            Style::Strong => "1",
            Style::Command => "36",
        };
        if self.colour { format!("\x1b[{code}m{text}\x1b[0m") } else { text.to_owned() }
    }
}
