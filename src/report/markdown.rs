//! Markdown, for an incident channel, a pull request or a step summary.
//!
//! Text from a run goes inside code, where no renderer finds a tag, a link or a mention.

use super::story;
use super::story::{Fact, Finding, Story};
use super::timing::Timing;
use crate::record::{Advice, Record};
use crate::text::some_of;

const NAMES: usize = 20;
const DOUBTS: usize = 50;

pub fn report(record: &Record) -> String {
    let story = Story::of(record);
    let mut blocks = vec![format!("## {}", prose(&story.verdict))];
    if !story.errored_state.is_empty() {
        blocks.push("### Unsaved state".into());
        blocks.extend(story.errored_state.iter().map(step));
    }
    blocks.extend(story.findings.iter().flat_map(finding));
    if !story.unconfirmed.is_empty() {
        blocks.push(format!("### {}", super::UNCONFIRMED_HEADING));
    }
    for doubt in story.unconfirmed.iter().take(DOUBTS) {
        blocks.push(format!("{} ({})", code(&doubt.name), doubt.action));
        blocks.extend(doubt.steps.iter().map(step));
    }
    if story.unconfirmed.len() > DOUBTS {
        blocks.push(format!("The JSON record has {} more.", story.unconfirmed.len() - DOUBTS));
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
        let header = "| Vertex | Work | Took |\n|---|---|--:|";
        blocks.push(format!("### {}\n\n{header}{}", table.title, rows.collect::<String>()));
    }
    blocks.push(format!("### Evidence\n\n{}", facts(&story::evidence(record))));
    blocks.extend((!record.logs.is_empty()).then(|| super::LOGS_WARNING.to_owned()));
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n") + "\n"
}

fn finding(finding: &Finding) -> Vec<String> {
    let names: Vec<_> = finding.names.iter().map(|name| code(name)).collect();
    let mut blocks = vec![format!("### {}: {}", some_of(&names, 1), finding.state)];
    let detail =
        if finding.detail.is_empty() { String::new() } else { format!(": {}", code(&finding.detail)) };
    blocks.push(format!("**Cause:** {}{detail}", code(&finding.cause)));
    if names.len() > 1 {
        blocks.push(format!("**Also:** {}", some_of(&names[1..], NAMES)));
    }
    if !finding.waiting.is_empty() {
        let waiting: Vec<_> = finding.waiting.iter().map(|name| code(name)).collect();
        blocks.push(format!("**Holding up:** {}", some_of(&waiting, NAMES)));
    }
    blocks.push(facts(&finding.facts));
    if !finding.steps.is_empty() {
        blocks.push("#### Next steps".into());
    }
    blocks.extend(finding.steps.iter().map(step));
    blocks
}

fn list(title: &str, lines: &[String]) -> Option<String> {
    let items: String = lines.iter().map(|line| format!("\n- {}", prose(line))).collect();
    (!lines.is_empty()).then(|| format!("### {title}\n{items}"))
}

fn facts(facts: &[Fact]) -> String {
    facts.iter().map(|fact| format!("- {}: {}", fact.label, code(&fact.value))).collect::<Vec<_>>().join("\n")
}

fn step(step: &Advice) -> String {
    let Some(command) = &step.command else { return prose(&step.sentence) };
    let fence = backticks(command, 3);
    format!("{}\n\n{fence}sh\n{command}\n{fence}", prose(&step.sentence))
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
