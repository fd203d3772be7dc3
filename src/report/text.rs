//! Plain text: the summary that ends a run, and the full report.

use anstyle::{AnsiColor, Style};

use super::story::{self, Closing, Fact, Finding, MAIN_FACTS, NextStep, Story, Tone};
use super::timing::Timing;
use super::units::with_short_units;
use crate::record::{Cause, Outcome, Record};
use crate::text::{count, name_of, printable, some_of};

const ALARM: Style = AnsiColor::Red.on_default().bold();
const STRONG: Style = Style::new().bold();
const COMMAND: Style = AnsiColor::Cyan.on_default();

/// How much of a story a page tells.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Depth {
    /// For someone who stopped the run, and so does not ask why it was slow.
    Stopped,
    Summary,
    Full,
}

/// In a summary, the most findings, errors or names in a list.
const FEW: usize = 3;
/// In a summary, the most units, or commands for one step. Terraform changes ten resources at once.
const SEVERAL: usize = 10;
/// In a summary, the next steps of all findings together.
const STEPS: usize = 4;
/// Longer lists of names are cut even in the full report.
const NAMES: usize = 50;

struct Page {
    text: String,
    colour: bool,
    depth: Depth,
}

/// What ends a run on stderr. A run that ended by itself gets none, unless state or the lock needs attention.
pub fn summary(record: &Record, colour: bool) -> String {
    let ended_by_itself = matches!(record.outcome, Outcome::Succeeded | Outcome::Failed | Outcome::Running)
        && record.interrupts.is_empty();
    if ended_by_itself && !super::needs_attention(record) {
        return String::new();
    }
    let story = Story::of(&with_short_units(record));
    let depth = if record.outcome == Outcome::Stopped { Depth::Stopped } else { Depth::Summary };
    let mut page = Page { text: String::new(), colour, depth };
    page.line(0, &page.styled(ALARM, &format!("tfwatch: {}.", story.verdict)));
    page.closing(&story.closing);
    if !ended_by_itself {
        page.body(&story);
    }
    page.notes(&story);
    let command = page.styled(COMMAND, &format!("tfwatch report {}", printable(&record.id)));
    page.gap();
    page.line(1, &format!("Full report: {command}"));
    page.text
}

pub fn report(record: &Record) -> String {
    let story = Story::of(record);
    let mut page = Page { text: String::new(), colour: false, depth: Depth::Full };
    page.line(0, &format!("{}.", story.verdict));
    page.closing(&story.closing);
    page.body(&story);
    if !story.spared_stalls.is_empty() {
        page.heading(super::SPARED_HEADING);
        story.spared_stalls.iter().for_each(|stall| page.line(2, &stall.value));
    }
    page.notes(&story);
    if let Some(health) = &record.aws_health {
        page.heading("AWS Health");
        super::health::findings(health).iter().for_each(|line| page.line(2, line));
        page.line(2, &format!("Dashboard: {}", super::health::DASHBOARD));
    }
    for table in Timing::of(record).iter().flat_map(Timing::tables) {
        page.heading(&table.title);
        for row in &table.rows {
            page.line(2, &format!("{:>8}  {:<9} {}{}", row.took, row.work, row.name, row.remark));
        }
    }
    let evidence = story::evidence(record);
    if !evidence.is_empty() {
        page.heading("Evidence");
        page.facts(2, &evidence);
    }
    if !record.logs.is_empty() {
        page.line(2, super::LOGS_WARNING);
    }
    page.text
}

impl Page {
    fn closing(&mut self, closing: &Closing) {
        let answers = closing.answers.iter().map(|answer| {
            let style = if answer.tone == Tone::Bad { ALARM } else { Style::new() };
            Fact { label: answer.label, value: self.styled(style, &answer.value) }
        });
        let units = Fact::known([("Units", Some(closing.unit_counts.clone()))]);
        self.facts(1, &answers.chain(units).collect::<Vec<_>>());
        let units = self.fitting(&closing.units, SEVERAL);
        let name_width = units.iter().map(|unit| unit.name.chars().count()).max().unwrap_or(0).min(60);
        let outcome_width = units.iter().map(|unit| unit.outcome.len()).max().unwrap_or(0);
        for unit in units {
            let row = format!("{:name_width$}  {:outcome_width$}  {}", unit.name, unit.outcome, unit.details);
            self.line(2, row.trim_end());
        }
        self.left_out(2, closing.units.len() - units.len());
        self.steps(1, &closing.steps);
        self.steps(1, &closing.unit_steps);
    }

    fn body(&mut self, story: &Story) {
        let findings = self.fitting(&story.findings, FEW);
        findings.iter().for_each(|finding| self.finding(finding));
        let hidden: Vec<_> =
            story.findings[findings.len()..].iter().flat_map(|finding| &finding.names).collect();
        if !hidden.is_empty() {
            self.gap();
            self.line(1, &format!("Also in flight: {}", self.list(&hidden)));
        }
        self.errors(story);
        self.unconfirmed(story);
        // The full report has them under each finding.
        if self.depth == Depth::Summary {
            let mut steps = Vec::new();
            for step in findings.iter().flat_map(|it| it.steps.iter().take(STEPS.div_ceil(findings.len()))) {
                if !steps.contains(step) {
                    steps.push(step.clone());
                }
            }
            if !steps.is_empty() {
                self.heading("Next steps");
            }
            self.steps(2, &steps);
        }
    }

    fn finding(&mut self, finding: &Finding) {
        self.gap();
        self.line(
            1,
            &format!(
                "{}{}: {}",
                self.styled(STRONG, &self.list(&finding.names)),
                finding.place,
                finding.state
            ),
        );
        if self.depth == Depth::Stopped {
            return;
        }
        let cause = match finding.detail.as_str() {
            "" => finding.cause.clone(),
            detail if finding.cause == name_of(Cause::Unknown) => format!("{} ({detail})", finding.cause),
            detail => format!("{}: {detail}", finding.cause),
        };
        let is_full = self.depth == Depth::Full;
        let shown = |facts: &[Fact]| -> Vec<_> {
            facts.iter().filter(|fact| is_full || MAIN_FACTS.contains(&fact.label)).cloned().collect()
        };
        let main = Fact::known([("Cause", Some(cause)), ("Holding up", Some(self.list(&finding.waiting)))]);
        self.facts(2, &[main, shown(&finding.facts)].concat());
        for (name, own) in finding.names.iter().zip(&finding.own_facts).take(self.most_names()) {
            let own = shown(own);
            if !own.is_empty() {
                self.line(2, name);
                self.facts(3, &own);
            }
        }
        if !is_full {
            return;
        }
        if !finding.stack.is_empty() {
            self.line(2, &format!("{}:", super::STACK_HEADING));
            finding.stack.iter().for_each(|frame| self.line(3, frame));
        }
        if !finding.steps.is_empty() {
            self.gap();
            self.line(2, "Next steps");
            self.steps(3, &finding.steps);
        }
    }

    fn errors(&mut self, story: &Story) {
        let errors = &story.errors;
        if errors.is_empty() {
            return;
        }
        self.heading("Errors");
        let shown = self.fitting(errors, FEW);
        for error in shown {
            match error.names.as_slice() {
                [] => self.line(2, &error.summary),
                names => self.line(2, &format!("{}: {}", self.list(names), error.summary)),
            }
            self.steps(3, &error.steps);
        }
        self.left_out(2, errors.len() - shown.len());
    }

    fn unconfirmed(&mut self, story: &Story) {
        if story.unconfirmed.is_empty() {
            return;
        }
        self.heading(super::UNCONFIRMED_HEADING);
        for doubt in &story.unconfirmed {
            self.line(2, &format!("{}{} ({})", self.list(&doubt.names), doubt.place, doubt.action));
            self.steps(3, &doubt.steps);
        }
    }

    fn notes(&mut self, story: &Story) {
        if !story.notes.is_empty() {
            self.gap();
        }
        story.notes.iter().for_each(|note| self.line(1, &format!("Note: {note}")));
    }

    /// As many of these as the page has room for.
    fn fitting<'a, T>(&self, items: &'a [T], in_summary: usize) -> &'a [T] {
        if self.depth == Depth::Full { items } else { &items[..items.len().min(in_summary)] }
    }

    fn left_out(&mut self, depth: usize, more: usize) {
        if more > 0 {
            self.line(depth, &format!("The full report has {} more.", count(more)));
        }
    }

    fn most_names(&self) -> usize {
        if self.depth == Depth::Full { NAMES } else { FEW }
    }

    fn list(&self, names: &[impl AsRef<str>]) -> String {
        some_of(names, self.most_names())
    }

    fn facts(&mut self, depth: usize, facts: &[Fact]) {
        let width = facts.iter().map(|fact| fact.label.len() + 1).max().unwrap_or(0);
        for fact in facts {
            self.line(depth, &format!("{:<width$} {}", format!("{}:", fact.label), fact.value));
        }
    }

    fn steps(&mut self, depth: usize, steps: &[NextStep]) {
        for step in steps {
            self.line(depth, &step.sentence);
            let commands = self.fitting(&step.commands, SEVERAL);
            commands.iter().for_each(|command| self.line(depth + 1, &self.styled(COMMAND, command)));
            self.left_out(depth, step.commands.len() - commands.len());
        }
    }

    fn heading(&mut self, heading: &str) {
        self.gap();
        self.line(1, &self.styled(STRONG, heading));
    }

    /// A run that the user stopped is told without blank lines.
    fn gap(&mut self) {
        if self.depth != Depth::Stopped {
            self.text.push('\n');
        }
    }

    fn line(&mut self, depth: usize, line: &str) {
        self.text.extend(["  ".repeat(depth).as_str(), line, "\n"]);
    }

    fn styled(&self, style: Style, text: &str) -> String {
        if self.colour { format!("{style}{text}{style:#}") } else { text.to_owned() }
    }
}
