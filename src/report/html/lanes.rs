//! Shares a timeline's spans out over a screenful of lanes, however many there are.
//!
//! A small run has a lane for each vertex. In a large one the vertices that decided its length keep
//! theirs, and the rest are folded: by resource, then by type, then into one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use crate::address::{Kind, any_instance};
use crate::record::{Action, Span};
use crate::report::timing::Timing;
use crate::text::printable;

const UNFOLDED: usize = 40;
/// Of each kind: blockers, failures, steps of the critical path, and the slowest.
const NOTABLE: usize = 8;
const FOLDED: usize = 16;

pub struct Lane {
    pub label: String,
    pub unit: Option<String>,
    pub vertices: usize,
    /// Indices of spans, by start.
    pub spans: Vec<usize>,
}

/// The lanes, by when their first change began, or else their first work.
pub fn lanes(timing: &Timing) -> Vec<Lane> {
    let all = 0..timing.spans.len();
    let mut lanes = group(timing, all.clone(), |span| span.vertex.clone());
    if lanes.len() > UNFOLDED {
        let is_visible = |index: &usize| timing.took_ms(&timing.spans[*index]) >= timing.end_ms / 50;
        let notable: HashSet<_> = [
            timing.longest(timing.blocked.keys().copied(), NOTABLE),
            timing.longest(all.clone().filter(|index| timing.spans[*index].failed), NOTABLE),
            timing.longest(timing.critical_path.iter().copied().filter(is_visible), NOTABLE),
            timing.longest(all.filter(is_visible), NOTABLE),
        ]
        .concat()
        .into_iter()
        .collect();
        let rest: Vec<_> =
            lanes.extract_if(.., |lane| !lane.spans.iter().any(|index| notable.contains(index))).collect();
        lanes.extend(fold(timing, rest.into_iter().flat_map(|lane| lane.spans).collect()));
    }
    for lane in lanes.iter_mut().filter(|lane| lane.vertices == 1) {
        lane.spans.retain(|index| timing.matters(&[*index]));
    }
    lanes.retain(|lane| timing.matters(&lane.spans));
    lanes.sort_by_cached_key(|lane| {
        let spans = lane.spans.iter().map(|index| &timing.spans[*index]);
        let first_change = spans.clone().find(|span| span.action.is_some_and(Action::is_change));
        first_change.or(spans.clone().next()).map(|span| span.start_ms)
    });
    lanes
}

fn fold(timing: &Timing, spans: Vec<usize>) -> Vec<Lane> {
    let mut lanes = group(timing, spans.iter().copied(), |span| any_instance(&span.vertex));
    if lanes.len() > FOLDED {
        lanes = group(timing, spans, |span| format!("{}.*", Kind::of(&span.vertex).title()));
    }
    if lanes.len() > FOLDED {
        lanes.sort_by_cached_key(|lane| Reverse(timing.total_ms(&lane.spans)));
        let mut others = Lane { label: "all others".into(), unit: None, vertices: 0, spans: Vec::new() };
        for lane in lanes.drain(FOLDED - 1..) {
            others.vertices += lane.vertices;
            others.spans.extend(lane.spans);
        }
        others.spans.sort_by_key(|index| timing.spans[*index].start_ms);
        lanes.push(others);
    }
    lanes
}

/// One lane for each label in each unit. A lane of one vertex has that vertex's own name.
fn group(
    timing: &Timing,
    spans: impl IntoIterator<Item = usize>,
    label: impl Fn(&Span) -> String,
) -> Vec<Lane> {
    let mut groups = BTreeMap::<_, Vec<usize>>::new();
    for index in spans {
        let span = &timing.spans[index];
        groups.entry((label(span), span.unit.as_deref())).or_default().push(index);
    }
    let lane = |((label, unit), mut spans): ((String, Option<&str>), Vec<usize>)| {
        spans.sort_by_key(|index| timing.spans[*index].start_ms);
        let vertices = spans.iter().map(|index| &timing.spans[*index].vertex).collect::<HashSet<_>>().len();
        let label = printable(if vertices == 1 { &timing.spans[spans[0]].vertex } else { &label });
        Lane { label, unit: unit.map(printable), vertices, spans }
    };
    groups.into_iter().map(lane).collect()
}
