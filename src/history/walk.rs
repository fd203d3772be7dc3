//! What is left of one Terraform's plan or apply: how many resources, and how much time.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::History;
use super::schedule::{self, Job, JobState};
use super::times::Activity;
use super::usual::Usual;
use crate::address::{self, Kind};
use crate::record::{Action, Phase, ResourceCounts};
use crate::state::dependencies::{GraphWalk, Visit, WalkNode};
use crate::state::invocation::{DEFAULT_PARALLELISM, Invocation};
use crate::state::terraform::Terraform;
use crate::state::vertex::RunningVertex;
use crate::time::Moment;

/// Work that has run for twice its longest time, and this much more, is beyond what history can tell.
pub const SLACK: Duration = Duration::from_secs(30);

#[derive(Debug, Default)]
pub struct WalkLeft {
    pub time: Duration,
    /// How many of the resources that are left have history, and how many have none.
    pub known: usize,
    pub unknown: usize,
    /// Some work has run far longer than it ever did.
    pub is_late: bool,
}

pub fn left(walk: &GraphWalk, terraform: &Terraform, history: &History, now: Moment) -> WalkLeft {
    let stack = history.stack_of(terraform);
    let running = running_by_node(walk, terraform);
    let mut left = WalkLeft::default();
    let mut jobs = Vec::with_capacity(walk.nodes.len());
    for (index, node) in walk.nodes.iter().enumerate() {
        let running = running.get(&index);
        let state = match node.visit {
            Visit::Done => JobState::Done,
            Visit::Failed | Visit::Skipped => JobState::Never,
            Visit::Started(_) if running.is_some() => JobState::Running,
            Visit::Started(place) if !node.is_expanded => JobState::Queued(place),
            Visit::Started(_) | Visit::NotStarted => JobState::Waiting,
        };
        let mut parts = Vec::new();
        if state < JobState::Done {
            let block = unexpanded_block(node, walk.phase);
            let vertex = block.unwrap_or(address::label(&node.name));
            let activity =
                if block.is_some() { Some(Activity::Plan) } else { activity(node, walk, terraform) };
            let usual = activity.and_then(|activity| history.usual.of_work(stack, vertex, activity));
            if activity.is_some() && is_resource(vertex) {
                left.known += usize::from(usual.is_some());
                left.unknown += usize::from(usual.is_none());
            }
            let age = running.map_or(Duration::ZERO, |running| now.since(running.began));
            left.is_late |=
                usual.is_some_and(|usual| age > usual.longest.saturating_mul(2).saturating_add(SLACK));
            parts = match block.and_then(|block| history.usual.of_instances(stack, block)) {
                Some(instances) => instances.to_vec(),
                None => vec![usual.map_or(Duration::ZERO, |usual| time_left(usual, age))],
            };
        }
        jobs.push(Job { state, needs: &node.needs, parts });
    }
    let parallelism = terraform.invocation.as_ref().map_or(DEFAULT_PARALLELISM, Invocation::parallelism);
    WalkLeft { time: schedule::time_to_finish(&jobs, parallelism), ..left }
}

/// Adds the resource instances of a plan. A block that the plan has not reached counts as many as it last had.
pub fn plan_counts(counts: &mut ResourceCounts, terraform: &Terraform, history: Option<&History>) {
    let Some(walk) = terraform.dependencies.walk.as_ref().filter(|walk| walk.phase == Phase::Plan) else {
        return;
    };
    let running = running_by_node(walk, terraform);
    for (index, node) in walk.nodes.iter().enumerate() {
        let is_instance = !node.is_expanded && is_resource(&node.name);
        match (node.visit, unexpanded_block(node, walk.phase)) {
            (Visit::NotStarted | Visit::Started(_), Some(block)) => {
                let last = history.and_then(|it| it.usual.of_instances(it.stack_of(terraform), block));
                counts.waiting += last.map_or(1, |instances| instances.len() as u32);
            }
            _ if !is_instance => {}
            (Visit::Done, _) => counts.done += 1,
            (Visit::Failed, _) => counts.failed += 1,
            (Visit::Skipped, _) => {}
            _ if running.contains_key(&index) => counts.running += 1,
            _ => counts.waiting += 1,
        }
    }
}

/// Work that is past its usual time is expected to take its longest.
fn time_left(usual: Usual, age: Duration) -> Duration {
    let expected = if age < usual.time { usual.time } else { usual.longest };
    expected.saturating_sub(age)
}

fn running_by_node<'a>(walk: &GraphWalk, terraform: &'a Terraform) -> FxHashMap<usize, &'a RunningVertex> {
    terraform.graph.running.values().filter_map(|it| Some((walk.index_of(it.name())?, it))).collect()
}

fn is_resource(name: &str) -> bool {
    matches!(Kind::of(name), Kind::Resource(_) | Kind::DataSource(_))
}

/// The block of a resource whose instances a plan has yet to list.
fn unexpanded_block(node: &WalkNode, phase: Phase) -> Option<&str> {
    let block = node.name.strip_suffix(" (expand)")?;
    (phase == Phase::Plan && !node.is_expanded && is_resource(block)).then_some(block)
}

/// Absent for a vertex that takes no time to speak of, such as an output or an unchanged resource.
fn activity(node: &WalkNode, walk: &GraphWalk, terraform: &Terraform) -> Option<Activity> {
    let (address, suffix) = address::split(&node.name);
    let action = match Kind::of(&node.name) {
        _ if node.is_expanded || suffix == "(close)" => return None,
        Kind::Core => return None,
        Kind::Provider(_) => None,
        _ if walk.phase == Phase::Plan => None,
        Kind::DataSource(_) => Some(Action::Read),
        Kind::Action(_) => Some(Action::Update),
        Kind::Resource(_) if suffix.starts_with("(destroy") => Some(Action::Delete),
        Kind::Resource(_) => Some(terraform.tally.planned_action(address.as_bytes())?),
    };
    Some(Activity::of(walk.phase, action))
}
