//! Markdown, for an incident channel, a pull request or a step summary.
//!
//! Text from a run goes inside code, where no renderer finds a tag, a link or a mention.

use super::story;
use super::story::{Closing, Fact, Finding, NextStep, Story};
use super::timing::Timing;
use crate::record::Record;
use crate::text::{count, some_of};

/// Longer lists are cut here, since chats and step summaries limit the size of a post.
const ITEMS: usize = 50;

pub fn report(record: &Record) -> String {
    let story = Story::of(record);
    let mut blocks = vec![format!("## {}", prose(&story.verdict))];
    blocks.extend(closing(&story.closing));
    if !story.unconfirmed.is_empty() {
        blocks.push(format!("### {}", super::UNCONFIRMED_HEADING));
    }
    for doubt in &story.unconfirmed {
        blocks.push(format!("{}{} ({})", names(&doubt.names), place(&doubt.place), doubt.action));
        blocks.extend(doubt.steps.iter().map(step));
    }
    blocks.extend(story.findings.iter().flat_map(finding));
    if !story.errors.is_empty() {
        blocks.push("### Errors".into());
    }
    for error in story.errors.iter().take(ITEMS) {
        let separator = if error.names.is_empty() { "" } else { ": " };
        blocks.push(format!("{}{separator}{}", names(&error.names), code(&error.summary)));
        blocks.extend(error.steps.iter().map(step));
    }
    blocks.push(left_out(story.errors.len()));
    if !story.spared_stalls.is_empty() {
        blocks.push(format!("### {}\n\n{}", super::SPARED_HEADING, facts(&story.spared_stalls)));
    }
    blocks.extend(list("Notes", &story.notes));
    if let Some(health) = &record.aws_health {
        blocks.extend(list("AWS Health", &super::health::findings(health)));
        blocks.push(format!("Dashboard: <{}>", super::health::DASHBOARD));
    }
    for table in Timing::of(record).iter().flat_map(Timing::tables) {
        let rows = table
            .rows
            .iter()
            .map(|row| format!("\n| {}{} | {} | {} |", cell(&row.name), row.remark, row.work, row.took));
        let header = "| Resource | Work | Took |\n|---|---|--:|";
        blocks.push(format!("### {}\n\n{header}{}", table.title, rows.collect::<String>()));
    }
    blocks.push(format!("### Evidence\n\n{}", facts(&story::evidence(record))));
    blocks.extend((!record.logs.is_empty()).then(|| super::LOGS_WARNING.to_owned()));
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n") + "\n"
}

fn closing(closing: &Closing) -> Vec<String> {
    let answers = closing.answers.iter().map(|answer| format!("- **{}:** {}", answer.label, answer.value));
    let mut blocks = vec![answers.collect::<Vec<_>>().join("\n")];
    blocks.extend(closing.steps.iter().map(step));
    if !closing.units.is_empty() {
        let units = closing.units.iter().take(ITEMS);
        let rows =
            units.map(|unit| format!("\n| {} | {} | {} |", cell(&unit.name), unit.outcome, unit.details));
        let header = "| Unit | Outcome | Verdict |\n|---|---|---|";
        blocks.push(format!("### Units: {}\n\n{header}{}", closing.unit_counts, rows.collect::<String>()));
        blocks.push(left_out(closing.units.len()));
        blocks.extend(closing.unit_steps.iter().map(step));
    }
    blocks
}

fn finding(finding: &Finding) -> Vec<String> {
    let titles: Vec<_> = finding.names.iter().map(|name| code(name)).collect();
    let mut blocks = vec![format!("### {}{}: {}", some_of(&titles, 1), place(&finding.place), finding.state)];
    let detail =
        if finding.detail.is_empty() { String::new() } else { format!(": {}", code(&finding.detail)) };
    blocks.push(format!("**Cause:** {}{detail}", code(&finding.cause)));
    if !finding.waiting.is_empty() {
        blocks.push(format!("**Holding up:** {}", names(&finding.waiting)));
    }
    blocks.push(facts(&finding.facts));
    if titles.len() > 1 {
        let member = |(title, own): (&String, &Vec<Fact>)| {
            let own: String =
                own.iter().map(|fact| format!("\n  - {}: {}", fact.label, code(&fact.value))).collect();
            format!("\n- {title}{own}")
        };
        let members: String = titles.iter().zip(&finding.own_facts).take(ITEMS).map(member).collect();
        blocks.extend([format!("**Each of them:**\n{members}"), left_out(titles.len())]);
    }
    if !finding.stack.is_empty() {
        let frames: String = finding.stack.iter().map(|frame| format!("\n1. {}", code(frame))).collect();
        blocks.push(format!("**{}:**\n{frames}", super::STACK_HEADING));
    }
    if !finding.steps.is_empty() {
        blocks.push("#### Next steps".into());
    }
    blocks.extend(finding.steps.iter().map(step));
    blocks
}

fn place(place: &str) -> String {
    if place.is_empty() { String::new() } else { format!(" {}", code(place.trim_start())) }
}

fn names(names: &[String]) -> String {
    some_of(&names.iter().map(|name| code(name)).collect::<Vec<_>>(), ITEMS)
}

/// A sentence for a list of this length that was cut, or else nothing.
fn left_out(length: usize) -> String {
    match length.saturating_sub(ITEMS) {
        0 => String::new(),
        more => format!("The JSON record has {} more.", count(more)),
    }
}

fn list(title: &str, lines: &[String]) -> Option<String> {
    let items: String = lines.iter().map(|line| format!("\n- {}", prose(line))).collect();
    (!lines.is_empty()).then(|| format!("### {title}\n{items}"))
}

fn facts(facts: &[Fact]) -> String {
    facts.iter().map(|fact| format!("- {}: {}", fact.label, code(&fact.value))).collect::<Vec<_>>().join("\n")
}

/// Each command has a block of its own, since a page copies a whole block.
fn step(step: &NextStep) -> String {
    let block = |command: &String| {
        let fence = backticks(command, 3);
        format!("{fence}sh\n{command}\n{fence}")
    };
    let mut blocks = vec![prose(&step.sentence)];
    blocks.extend(step.commands.iter().take(ITEMS).map(block));
    blocks.push(left_out(step.commands.len()));
    blocks.join("\n\n").trim_end().to_owned()
}

/// More backticks than the text has in a row.
fn backticks(text: &str, least: usize) -> String {
    let longest = text.split(|letter| letter != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}

fn code(text: &str) -> String {
    let marks = backticks(text, 1);
    let space = if text.contains('`') { " " } else { "" };
    format!("{marks}{space}{text}{space}{marks}")
}

/// Code in a table, where a bar ends the cell even inside backticks.
fn cell(text: &str) -> String {
    // Renderers disagree on a backslash before an escaped bar, so that one is written as in HCL.
    code(&text.replace(r"\|", r"\\u007c").replace('|', r"\|"))
}

/// A sentence that may quote the run. Each word that could be markup becomes code.
fn prose(sentence: &str) -> String {
    let word = |(index, word): (usize, &str)| {
        let bare = word.trim_end_matches(['.', ',', ':', ';']);
        let is_plain = bare.chars().all(|letter| letter.is_alphanumeric() || "-'\"()/,%?:".contains(letter))
            && !bare.contains("://");
        let opens_block = index == 0 && !bare.starts_with(char::is_alphabetic);
        if bare.is_empty() || is_plain && !opens_block {
            word.to_owned()
        } else {
            code(bare) + &word[bare.len()..]
        }
    };
    sentence.trim().split(' ').enumerate().map(word).collect::<Vec<_>>().join(" ")
}
