//! Hands each entry of a trace to the graph, the stage outside it, or the calls.

use bstr::ByteSlice;

use super::{Terraform, provider_at};
use crate::address::{self, Kind};
use crate::calls::LogEntry;
use crate::parse::core_event::{CoreEvent, OutsideEvent, Step};
use crate::parse::go_stack::GoStacks;
use crate::parse::log_line::LogLine;
use crate::record::{Action, Phase, Version};
use crate::state::custody::{LockHold, Writing};
use crate::state::invocation::Invocation;
use crate::state::outside_graph::{OutsideGraph, Stage};
use crate::state::vertex::RunningVertex;
use crate::time::Moment;

/// Past this size an entry's body is dropped, and only its keys are kept.
const MAX_BODY: usize = 1 << 20;
/// The most providers whose stacks are kept.
const MAX_DUMPS: usize = 32;

/// An entry that may still get more lines.
#[derive(Debug, Default)]
pub struct Unfinished {
    at: Option<Moment>,
    source: Vec<u8>,
    text: Vec<u8>,
}

impl Terraform {
    /// The first line of an entry, and what it means. Returns the running vertex that it ends, if any.
    pub fn read(&mut self, entry: &LogLine<'_>, event: &CoreEvent<'_>, now: Moment) -> Option<RunningVertex> {
        self.flush();
        self.dependencies.read(entry.text, event, now);
        let is_core = entry.source.is_empty();
        self.is_legible |= is_core && entry.is_trace_level();
        self.is_traced |= self.is_legible;
        let may_be_call = matches!(event, CoreEvent::Other | CoreEvent::Outside(_));
        if is_core && self.ends_wait(event) {
            self.turn_to(if self.outside.is_remote() { Stage::Remote } else { Stage::Core }, now);
        }
        if self.outside.is_seen_waiting
            && is_core
            && matches!(event, CoreEvent::Chatter | CoreEvent::Other)
            && !entry.text.contains_str("://")
        {
            // Whatever this entry means, it is no retry of the request that Terraform was waiting on.
            self.outside.is_seen_waiting = false;
        }
        if !is_core && self.read_stack(entry) {
            return None;
        }
        if let CoreEvent::Finished { vertex, failed } = event {
            return self.finish(vertex, *failed, now);
        }
        self.apply(event, now);
        if may_be_call {
            self.unfinished.at = Some(now);
            entry.source.clone_into(&mut self.unfinished.source);
            entry.text.clone_into(&mut self.unfinished.text);
        }
        None
    }

    /// A further line of the latest entry.
    pub fn read_more(&mut self, line: &[u8]) {
        self.dependencies.read_more(line);
        let text = &mut self.unfinished.text;
        let room = if line.starts_with(b"  | ") { MAX_BODY } else { 2 * MAX_BODY };
        if self.unfinished.at.is_some() && text.len() + line.len() < room {
            text.push(b'\n');
            text.extend_from_slice(line);
        }
    }

    /// Passes on the latest entry, which is now known to be whole.
    pub fn flush(&mut self) {
        if let Some(at) = self.unfinished.at.take() {
            self.calls.read(LogEntry { source: &self.unfinished.source, text: &self.unfinished.text }, at);
        }
    }

    /// Tells whether the entry is a line of a provider's dump of its goroutines.
    fn read_stack(&mut self, entry: &LogLine<'_>) -> bool {
        if GoStacks::starts_dump(entry.text) && self.stacks.len() < MAX_DUMPS {
            self.stacks.entry(entry.source.to_vec()).or_default();
        }
        self.stacks.get_mut(entry.source).map(|stacks| stacks.read(entry.text)).is_some()
    }

    /// Whether this event shows that a wait outside the graph is over. Terraform logs neither the answer
    /// to a prompt nor that a provider has started: it just goes on with its next step.
    fn ends_wait(&self, event: &CoreEvent<'_>) -> bool {
        match self.outside.stage {
            Stage::Prompt(_) => !matches!(event, CoreEvent::Waiting(_) | CoreEvent::Other),
            // A walk is positive evidence that the backend has answered, whatever else Terraform logs of that.
            Stage::Backend | Stage::Lock => {
                matches!(event, CoreEvent::Stepped(..)) && self.purposes.len() <= 1 && !self.has_walked
            }
            Stage::Provider => matches!(event, CoreEvent::Started(_) | CoreEvent::Finished { .. }),
            _ => false,
        }
    }

    fn apply(&mut self, event: &CoreEvent<'_>, now: Moment) {
        match *event {
            CoreEvent::Waiting(ref heartbeat) => {
                self.heartbeats += 1;
                return self.graph.wait(heartbeat, now);
            }
            CoreEvent::Other => return,
            CoreEvent::Chatter if self.outside.stage != Stage::Core || self.graph.has_open_work() => return,
            CoreEvent::Chatter => {}
            CoreEvent::Outside(ref outside) => return self.outside(outside, now),
            CoreEvent::Version { tool, version } => {
                self.tool_version =
                    Some(Version { name: tool.into(), version: version.to_str_lossy().into() });
            }
            CoreEvent::Launched(ref argv) => {
                self.turn_to(Stage::Core, now);
                self.is_mixed |= self.graph.has_open_work();
                self.tally.is_interrupted = false;
                if self.custody.writing == Writing::Over {
                    self.custody.writing = Writing::NotNeeded;
                }
                self.outside = OutsideGraph::new(self.graph.next_work().0, now);
                self.invoke(Invocation::new(argv.clone(), self.origin.variables.clone()));
            }
            CoreEvent::Arguments(ref arguments) => {
                let known = self.invocation.take().unwrap_or_default();
                self.invoke(known.with_arguments(arguments.clone()));
            }
            CoreEvent::Walk(phase) => {
                self.turn_to(Stage::Core, now);
                self.graph.walk(phase);
                self.has_walked |= phase != Phase::Init;
                let writes_what_it_reads = matches!(self.subcommand(), "refresh" | "import");
                if phase == Phase::Apply || (phase == Phase::Plan && writes_what_it_reads) {
                    self.custody.note(Writing::Needed);
                }
            }
            CoreEvent::Started(ref vertex) => self.graph.start(vertex, now),
            CoreEvent::Expanded(ref vertex) => self.graph.expand(vertex, &mut self.calls, now),
            // Up to 0.15 nothing else shows that a vertex has failed.
            CoreEvent::Skipped(ref vertex) => {
                self.has_failed = true;
                self.graph.skip(vertex);
            }
            CoreEvent::Tainted(address) => {
                self.has_failed = true;
                self.tally.end(&address.to_str_lossy(), true);
            }
            CoreEvent::Stepped(ref address, step) => self.step(address, step, now),
            CoreEvent::Finished { .. } | CoreEvent::RemovedFromState(_) => {}
            CoreEvent::PlanListed => self.tally.begin_plan(),
            CoreEvent::Planned { address, action, is_replacement } => {
                self.tally.plan(address, action, 1 + u16::from(is_replacement))
            }
            CoreEvent::Errored { ref vertex, summary } => {
                self.has_failed = true;
                self.printed.note_errored(address::label(&vertex.to_str_lossy()));
                self.tally.note_error(&vertex.to_str_lossy(), &summary.to_str_lossy());
            }
            CoreEvent::Interrupted => self.interrupts += 1,
        }
        self.advanced = now;
    }

    fn step(&mut self, address: &[u8], mut step: Step, now: Moment) {
        self.has_walked = true;
        // Terraform 1.16 does not log that it has looked the change up, and runs its actions next.
        if step == Step::Start
            && self.graph.phase == Some(Phase::Apply)
            && let Some(action) = self.tally.planned_action(address)
        {
            step = Step::Prepare(Some(action));
        }
        if step.is_changing() {
            self.has_changed = true;
            self.custody.note(Writing::Needed);
            if self.is_legible {
                self.tally
                    .begin(address, if let Step::Change(action) = step { action } else { Action::Create });
            }
        }
        match step {
            _ if self.is_legible => self.graph.step(address, step, &mut self.calls, now),
            Step::Change(action) => self.printed.note_change(&address.to_str_lossy(), action, now),
            _ => {}
        }
    }

    fn finish(&mut self, vertex: &[u8], failed: bool, now: Moment) -> Option<RunningVertex> {
        self.has_failed |= failed;
        if vertex == b"root" && self.graph.phase == Some(Phase::Apply) {
            self.graph.has_ended = !self.graph.has_open_work();
        }
        let ended = self.graph.finish(vertex, &mut self.calls, now);
        match &ended {
            Some(running) if running.is_change() => self.tally.end(running.label(), failed),
            _ if failed && self.graph.phase == Some(Phase::Apply) => {
                self.tally.end(address::label(&vertex.to_str_lossy()), true)
            }
            _ => {}
        }
        if let Some(span) = ended.as_ref().and_then(|running| running.span)
            && failed
            && !self.tally.is_interrupted
        {
            self.graph.timeline.mark_failed(span);
        }
        // Nothing logs the end of a save. In a walk it is the last thing that a resource or a data source does.
        if self.outside.stage == Stage::Write
            && matches!(
                Kind::of(&vertex.to_str_lossy()),
                Kind::Resource(_) | Kind::DataSource(_) | Kind::Action(_)
            )
        {
            self.turn_to(Stage::Core, now);
        }
        self.advanced = now;
        ended
    }

    pub(super) fn outside(&mut self, event: &OutsideEvent<'_>, now: Moment) {
        if let OutsideEvent::Plugin(path) = event {
            let Some((name, version)) = provider_at(&path.to_str_lossy()) else { return };
            if let Some(version) = version {
                self.note_version(&format!("provider {name}"), &version);
            }
            self.last_provider = Some(name);
            if self.graph.has_open_work() {
                return;
            }
        }
        if let OutsideEvent::Workspace(name) = event {
            self.workspace = Some(name.to_str_lossy().into());
        }
        let purpose = self.purpose();
        let has_unsaved_changes = self.custody.writing != Writing::NotNeeded;
        let next = self.outside.follow(event, purpose, has_unsaved_changes);
        self.custody.is_local = self.outside.has_local_state();
        self.has_concluded = self.outside.has_concluded();
        if let Some(stage) = next {
            self.turn_to(stage, now);
        }
        match event {
            OutsideEvent::Unlocked => self.custody.lock = LockHold::Released,
            OutsideEvent::LocalWrite if self.custody.is_local => self.custody.note(Writing::Begun),
            OutsideEvent::WriteFailed => self.custody.note(Writing::Failed),
            OutsideEvent::Read
            | OutsideEvent::Lock
            | OutsideEvent::LockRequested
            | OutsideEvent::Request { .. } => self.outside.is_seen_waiting = true,
            _ => self.outside.is_seen_waiting = false,
        }
        // `init` moves from one download to the next by making a request.
        if matches!((event, &self.outside.stage), (OutsideEvent::Request { .. }, Stage::Download(_))) {
            self.advanced = now;
        }
    }

    fn note_version(&mut self, name: &str, version: &str) {
        let version = Version { name: name.to_owned(), version: version.to_owned() };
        if self.versions.len() < 200 && !self.versions.contains(&version) {
            self.versions.push(version);
        }
    }
}
