//! The HTML report: one file with no script, which loads nothing. The template escapes all text.

mod chart;
mod lanes;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use askama::Template;

use self::chart::Chart;
use super::story::{Fact, Finding, Story, Tone};
use super::timing::{Row, Table, Timing, took};
use super::{health, story};
use crate::address::Kind;
use crate::record::{Outcome, Record};
use crate::text::{count, name_of, printable, spoken, typed};

const KINDS: usize = 8;
/// Longer lists of names are cut here. The JSON record has them whole.
const NAMES: usize = 200;

#[derive(Template)]
#[template(path = "report.html")]
struct HtmlPage {
    story: Story,
    outcome: String,
    command: String,
    directory: String,
    figures: Vec<Fact>,
    chart: Option<Chart>,
    tables: Vec<Table>,
    health: Vec<String>,
    evidence: Vec<Fact>,
    has_logs: bool,
    everything: Vec<Row>,
}

pub fn report(record: &Record) -> String {
    let (story, timing) = (Story::of(record), Timing::of(record));
    let chart = timing.as_ref().map(|timing| Chart::of(record, &story, timing));
    let is_unfinished_log =
        story::is_saved_log(record) && matches!(record.outcome, Outcome::Running | Outcome::Lost);
    let page = HtmlPage {
        outcome: if is_unfinished_log { "unfinished".into() } else { name_of(record.outcome) },
        command: typed(&record.command),
        directory: printable(record.directory.as_deref().unwrap_or_default()),
        figures: figures(record, &story, timing.as_ref()),
        tables: timing.iter().flat_map(|timing| timing.tables().into_iter().chain(by_kind(timing))).collect(),
        health: record.aws_health.iter().flat_map(health::findings).collect(),
        evidence: story::evidence(record),
        has_logs: !record.logs.is_empty(),
        everything: timing
            .iter()
            .flat_map(|timing| timing.spans.iter().map(|span| timing.row(span)))
            .collect(),
        chart,
        story,
    };
    page.render().expect("the template only prints text and numbers")
}

/// The name of each blocker of a finding, with what holds for it alone.
fn members(finding: &Finding) -> Vec<String> {
    let member = |(name, own): (&String, &Vec<Fact>)| {
        let own: Vec<_> = own.iter().map(|fact| format!("{}: {}", fact.label, fact.value)).collect();
        if own.is_empty() { name.clone() } else { format!("{name}\n{}", own.join(" · ")) }
    };
    finding.names.iter().zip(&finding.own_facts).map(member).collect()
}

fn class_of(tone: &Tone) -> &'static str {
    match tone {
        Tone::Good => "good",
        Tone::Neutral => "neutral",
        Tone::Doubtful => "doubtful",
        Tone::Bad => "bad",
    }
}

/// The few numbers under the command.
fn figures(record: &Record, story: &Story, timing: Option<&Timing>) -> Vec<Fact> {
    let some = |number: usize| (number > 0).then(|| count(number));
    let resources: HashSet<_> = (record.timeline.iter())
        .filter(|span| matches!(Kind::of(&span.vertex), Kind::Resource(_) | Kind::DataSource(_)))
        .map(|span| (&span.vertex, &span.unit))
        .collect();
    let waiting: HashSet<_> = story.findings.iter().flat_map(|finding| &finding.waiting).collect();
    Fact::known([
        ("Run time", story::length(record).filter(|length| !length.is_zero()).map(spoken)),
        ("Resources", some(resources.len())),
        ("Critical path", timing.map(|timing| took(timing.total_ms(&timing.critical_path)))),
        ("Held up", some(waiting.len())),
        ("Exit code", record.exit_code.map(|code| code.to_string())),
    ])
}

/// In a large run no one resource is slow, but a type may be.
fn by_kind(timing: &Timing) -> Option<Table> {
    let mut kinds = BTreeMap::<_, Vec<usize>>::new();
    for (index, span) in timing.spans.iter().enumerate() {
        kinds.entry(Kind::of(&span.vertex).title()).or_default().push(index);
    }
    let mut kinds: Vec<_> =
        kinds.into_iter().map(|(kind, spans)| (timing.total_ms(&spans), kind, spans)).collect();
    kinds.sort_by_key(|(total, ..)| Reverse(*total));
    let all_ms: f64 = kinds.iter().map(|(total, ..)| *total as f64).sum();
    let resources = |spans: &[usize]| {
        let spans = spans.iter().map(|index| &timing.spans[*index]);
        spans.map(|span| (&span.vertex, &span.unit)).collect::<HashSet<_>>().len()
    };
    let row = |(total, kind, spans): &(u64, String, Vec<usize>)| Row {
        name: printable(kind),
        work: format!("×{}", count(resources(spans))),
        start: String::new(),
        took: took(*total),
        remark: "",
        percent: *total as f64 * 100.0 / all_ms.max(1.0),
    };
    let is_large = timing.spans.len() > 40 && kinds.len() > 1;
    is_large.then(|| Table {
        title: "Time by type, added up".into(),
        rows: kinds.iter().take(KINDS).map(row).collect(),
    })
}
