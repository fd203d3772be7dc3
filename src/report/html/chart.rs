//! The geometry of the HTML report's timeline. Across is in percent of the run, down in pixels.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;

use super::lanes::{Lane, lanes};
use crate::address::without_registry;
use crate::record::{Outcome, Phase, Record};
use crate::report::story::{self, Story};
use crate::report::timing::{Timing, took};
use crate::text::{between, count, name_of, shortened, spoken};

const LANE_HEIGHT: usize = 24;
/// A unit gets a line below the name of its resource, and so takes no room from it.
const LANE_HEIGHT_WITH_UNIT: usize = 34;
/// Room for the axis, the phases and the count of what is in flight.
const HEAD_HEIGHT: usize = 108;
const LABEL_LENGTH: usize = 54;
const WAITING_LANES: usize = 5;
/// Bars of one kind that are closer than this are drawn as one.
const NARROWEST: f64 = 0.25;
/// The load is drawn in a box of this width and a height of its peak.
const LOAD_STEPS: usize = 360;

pub struct Chart {
    pub height: usize,
    pub ticks: Vec<Mark>,
    pub phases: Vec<Bar>,
    pub load: Load,
    pub rows: Vec<ChartRow>,
    /// From the end of each step of the critical path to the start of the next.
    pub links: Vec<PathLink>,
    pub stall: Option<Bar>,
    /// The interrupt or, without one, the end of a stall.
    pub mark: Option<Mark>,
    pub is_folded: bool,
}

pub struct Mark {
    pub x: f64,
    pub label: String,
}

pub struct Load {
    pub peak: usize,
    pub width: usize,
    pub outline: String,
}

pub struct ChartRow {
    pub y: usize,
    pub label: String,
    pub full_label: String,
    /// The end of its path, or empty.
    pub unit: String,
    pub class: &'static str,
    pub bars: Vec<Bar>,
    pub took: String,
}

pub struct Bar {
    pub x: f64,
    pub width: f64,
    pub class: &'static str,
    pub title: String,
}

pub struct PathLink {
    pub from: (f64, usize),
    pub to: (f64, usize),
}

struct Scale<'a> {
    timing: &'a Timing<'a>,
    record: &'a Record,
    critical: HashSet<usize>,
}

impl Chart {
    pub fn of(record: &Record, story: &Story, timing: &Timing) -> Self {
        let scale = Scale { timing, record, critical: timing.critical_path.iter().copied().collect() };
        let lanes = lanes(timing);
        let mut rows: Vec<_> = lanes.iter().map(|lane| scale.row(lane)).collect();
        rows.extend(scale.waiting_rows(story));
        let has_units = lanes.iter().any(|lane| lane.unit.is_some());
        let lane_height = if has_units { LANE_HEIGHT_WITH_UNIT } else { LANE_HEIGHT };
        for (index, row) in rows.iter_mut().enumerate() {
            row.y = HEAD_HEIGHT + index * lane_height;
        }
        let stall = scale.stall();
        let interrupt = record.stopping_interrupt().or(record.interrupts.first());
        let interrupt = interrupt.and_then(|interrupt| scale.millis(interrupt.at));
        let mark = match (interrupt, &stall) {
            (Some(at), Some(stall)) => Some((scale.x(at), format!("{}, then interrupted", stall.title))),
            (Some(at), None) => Some((scale.x(at), format!("interrupted at {}", took(at)))),
            (None, stall) => stall.as_ref().map(|stall| (stall.x + stall.width, stall.title.clone())),
        };
        Self {
            height: HEAD_HEIGHT + rows.len() * lane_height + LANE_HEIGHT,
            ticks: scale.ticks(),
            phases: scale.phases(),
            load: scale.load(),
            links: scale.links(&lanes, lane_height),
            stall,
            mark: mark.map(|(x, label)| Mark { x, label }),
            is_folded: lanes.iter().any(|lane| lane.vertices > 1),
            rows,
        }
    }

    pub fn shows(&self, class: &str) -> bool {
        self.rows.iter().any(|row| row.class == class)
    }
}

/// Units differ in how their paths end.
fn end_of_path(path: &str) -> String {
    match path.char_indices().rev().nth(LABEL_LENGTH) {
        Some((cut, _)) => format!("…{}", &path[cut..]),
        None => path.to_owned(),
    }
}

impl Scale<'_> {
    fn x(&self, millis: u64) -> f64 {
        (millis as f64 * 100_000.0 / self.timing.end_ms as f64).round().min(100_000.0) / 1000.0
    }

    fn millis(&self, time: Timestamp) -> Option<u64> {
        Some(between(self.record.started_at?, time).as_millis() as u64)
    }

    fn bar(&self, start_ms: u64, end_ms: u64, class: &'static str, title: String) -> Bar {
        let width = self.x(end_ms.saturating_sub(start_ms)).max(NARROWEST);
        Bar { x: self.x(start_ms).min(100.0 - width), width, class, title }
    }

    fn class(&self, index: usize) -> &'static str {
        match self.timing.blocked.get(&index) {
            Some(blocker) if !blocker.busy && self.record.outcome == Outcome::Stalled => "stuck",
            Some(_) => "cut",
            None if self.timing.spans[index].failed => "failed",
            None if self.critical.contains(&index) => "critical",
            None => "plain",
        }
    }

    fn row(&self, lane: &Lane) -> ChartRow {
        let mut bars = Vec::new();
        let is_folded = lane.vertices > 1;
        for class in ["plain", "critical", "cut", "failed", "stuck"] {
            let mut runs: Vec<(u64, u64, Vec<usize>)> = Vec::new();
            for index in lane.spans.iter().copied().filter(|index| self.class(*index) == class) {
                let span = &self.timing.spans[index];
                match runs
                    .last_mut()
                    .filter(|(_, end, _)| self.x(span.start_ms.saturating_sub(*end)) < NARROWEST)
                {
                    Some((_, end, spans)) => {
                        *end = self.timing.end_of(span).max(*end);
                        spans.push(index);
                    }
                    None => runs.push((span.start_ms, self.timing.end_of(span), vec![index])),
                }
            }
            bars.extend(runs.into_iter().map(|(start, end, spans)| {
                let what = match spans[..] {
                    [index] => {
                        let row = self.timing.row(&self.timing.spans[index]);
                        format!("{}: {}{}", row.name, row.work, row.remark)
                    }
                    _ => format!("{}: {} pieces of work", lane.label, count(spans.len())),
                };
                self.bar(start, end, class, format!("{what}, {} from {}", took(end - start), took(start)))
            }));
        }
        let times = if is_folded { format!(" ×{}", count(lane.vertices)) } else { String::new() };
        ChartRow {
            y: 0,
            label: shortened(&without_registry(&lane.label), LABEL_LENGTH - times.chars().count()) + &times,
            full_label: story::in_unit(&lane.label, lane.unit.as_deref()),
            unit: lane.unit.as_deref().map(end_of_path).unwrap_or_default(),
            class: bars.last().map_or("plain", |bar| bar.class),
            took: took(self.timing.covered_ms(&lane.spans)),
            bars,
        }
    }

    /// The nearest vertices that never started because of a blocker.
    fn waiting_rows(&self, story: &Story) -> Vec<ChartRow> {
        let start = self.timing.blocked.keys().map(|index| self.timing.spans[*index].start_ms).min();
        let (Some(start), Some(finding)) = (start, story.findings.first()) else { return Vec::new() };
        let end =
            story::diagnosed_at(self.record).and_then(|at| self.millis(at)).unwrap_or(self.timing.end_ms);
        let row = |name: &String| ChartRow {
            y: 0,
            label: shortened(name, LABEL_LENGTH),
            full_label: name.clone(),
            unit: String::new(),
            class: "waiting",
            bars: vec![self.bar(start, end, "waiting", format!("{name}: waited on {}", finding.names[0]))],
            took: "waited".into(),
        };
        finding.waiting.iter().take(WAITING_LANES).map(row).collect()
    }

    fn links(&self, lanes: &[Lane], lane_height: usize) -> Vec<PathLink> {
        let own_lanes = lanes.iter().enumerate().filter(|(_, lane)| lane.vertices == 1);
        let middles: HashMap<_, _> = own_lanes
            .flat_map(|(row, lane)| {
                lane.spans.iter().map(move |span| (*span, HEAD_HEIGHT + row * lane_height + LANE_HEIGHT / 2))
            })
            .collect();
        let link = |pair: &[usize]| {
            let (before, after) = (&self.timing.spans[pair[0]], &self.timing.spans[pair[1]]);
            Some(PathLink {
                from: (self.x(self.timing.end_of(before)), *middles.get(&pair[0])?),
                to: (self.x(after.start_ms), *middles.get(&pair[1])?),
            })
        };
        let is_shown = |index: &usize| middles.contains_key(index) || self.timing.matters(&[*index]);
        let path: Vec<_> = self.timing.critical_path.iter().copied().filter(is_shown).collect();
        path.windows(2).filter_map(link).collect()
    }

    /// From the last sign of life in a blocker, or the last work to finish, to the diagnosis.
    fn stall(&self) -> Option<Bar> {
        let stalled = (self.record.outcome == Outcome::Stalled).then_some(&self.record.blockers)?;
        let end = self.millis(story::diagnosed_at(self.record)?)?;
        let spans = self
            .timing
            .spans
            .iter()
            .enumerate()
            .filter(|(index, _)| !self.timing.blocked.contains_key(index));
        let finished = spans.filter_map(|(_, span)| span.end_ms).filter(|finish| *finish < end);
        let start = stalled.iter().filter_map(|blocker| self.millis(blocker.since?)).chain(finished).max()?;
        let title = format!("no progress for {}", spoken(Duration::from_millis(end.checked_sub(start)?)));
        Some(self.bar(start, end, "stall", title))
    }

    fn ticks(&self) -> Vec<Mark> {
        let seconds = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14_400, 43_200];
        let mut steps = [10, 20, 50, 100, 200, 500].into_iter().chain(seconds.map(|seconds| seconds * 1000));
        let end = self.timing.end_ms;
        let step = steps.find(|step| end / step < 9).unwrap_or(end / 8);
        let label = |at: u64| match at {
            _ if at == 0 || step >= 1000 => spoken(Duration::from_millis(at)),
            _ => took(at),
        };
        (0..=end / step).map(|index| Mark { x: self.x(index * step), label: label(index * step) }).collect()
    }

    /// The plan and the apply, where one followed the other. Terragrunt's units overlap theirs.
    fn phases(&self) -> Vec<Bar> {
        let extent = |phase: Phase| {
            let spans = self.timing.spans.iter().filter(|span| span.phase == phase);
            let end = spans.clone().map(|span| self.timing.end_of(span)).max()?;
            Some((spans.map(|span| span.start_ms).min()?, end, phase))
        };
        let phases: Vec<_> = [Phase::Plan, Phase::Apply].into_iter().filter_map(extent).collect();
        let in_turn = phases.windows(2).all(|pair| pair[0].1 <= pair[1].0);
        let bar = |(start, end, phase)| {
            self.bar(start, end, "phase", format!("{} {}", name_of(phase), took(end - start)))
        };
        phases.into_iter().filter(|_| in_turn).map(bar).collect()
    }

    /// The most work in flight at once, in each slice of the run.
    fn load(&self) -> Load {
        let lasting = self.timing.spans.iter().filter(|span| self.timing.took_ms(span) > 0);
        let mut changes: Vec<_> =
            lasting.flat_map(|span| [(span.start_ms, 1), (self.timing.end_of(span), -1)]).collect();
        changes.sort_unstable();
        let (mut changes, mut level) = (changes.into_iter().peekable(), 0_usize);
        let (mut outline, mut peak) = ("M0 0".to_owned(), 1);
        for step in 1..=LOAD_STEPS {
            let mut highest = level;
            let until = step as f64 * 100.0 / LOAD_STEPS as f64;
            while let Some((_, change)) = changes.next_if(|(at, _)| self.x(*at) <= until) {
                level = level.saturating_add_signed(change);
                highest = highest.max(level);
            }
            peak = peak.max(highest);
            outline += &format!("V-{highest}H{step}");
        }
        Load { peak, width: LOAD_STEPS, outline: outline + "V0Z" }
    }
}
