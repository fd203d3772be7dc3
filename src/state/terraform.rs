//! The state of one trace: its records go to the graph, the stage outside it, and the calls.

use std::collections::BTreeMap;

use bstr::ByteSlice;

use super::Origin;
use super::custody::{Custody, LockHold, Writing};
use super::dependencies::Dependencies;
use super::graph::Graph;
use super::invocation::{Invocation, Purpose};
use super::outside_graph::{OutsideGraph, Stage};
use super::printed::Printed;
use super::tally::Tally;
use super::vertex::{RunningVertex, comparable_command};
use crate::address::{self, Kind, provider_type};
use crate::calls::{Calls, LogEntry, Owner, Task};
use crate::parse::core_event::{CoreEvent, OutsideEvent, Step};
use crate::parse::go_stack::GoStacks;
use crate::parse::log_line::LogLine;
use crate::parse::output_event::{OutputEvent, WorkEvent};
use crate::process::Process;
use crate::record::{Action, Lock, Phase, Program, Version};
use crate::time::Moment;

/// Past this size a record's body is dropped, and only its keys are kept.
const MAX_BODY: usize = 1 << 20;
const MAX_DUMPS: usize = 32;

/// A record that may yet get more lines.
#[derive(Debug, Default)]
struct Unfinished {
    at: Option<Moment>,
    source: Vec<u8>,
    text: Vec<u8>,
}

#[derive(Debug, Default)]
pub struct Terraform {
    pub origin: Origin,
    /// That of the latest Terraform to start.
    pub invocation: Option<Invocation>,
    /// Every Terraform since the trace was last idle, since several may share it.
    pub purposes: Vec<Purpose>,
    pub tool_version: Option<Version>,
    /// Those of its providers.
    pub versions: Vec<Version>,
    pub graph: Graph,
    pub dependencies: Dependencies,
    pub outside: OutsideGraph,
    pub calls: Calls,
    /// The providers' processes at the latest sample, each with its type.
    pub providers: Vec<(String, Program)>,
    /// The type of the provider that started last.
    pub last_provider: Option<String>,
    pub advanced: Moment,
    pub heartbeats: u64,
    /// Core logs at TRACE, so vertices can be followed.
    pub is_legible: bool,
    /// The same, but it stays set once the Terraform has gone.
    pub is_traced: bool,
    /// The latest Terraform began the last steps of its operation.
    pub has_concluded: bool,
    pub has_walked: bool,
    /// A change has begun since the trace was last idle.
    pub has_changed: bool,
    pub has_failed: bool,
    pub printed: Printed,
    pub tally: Tally,
    pub custody: Custody,
    /// What each provider printed when it was ended with SIGQUIT, by its logger's name.
    pub stacks: BTreeMap<Vec<u8>, GoStacks>,
    pub interrupts: usize,
    /// tfwatch has killed it.
    pub was_killed: bool,

    pub lock: Option<Lock>,
    pub remote_run: Option<String>,
    pub workspace: Option<String>,
    unfinished: Unfinished,
}

impl Terraform {
    pub fn new(origin: Origin) -> Self {
        let mut terraform = Self { origin, ..Self::default() };
        if !terraform.origin.argv.is_empty() {
            terraform
                .invoke(Invocation::new(terraform.origin.argv.clone(), terraform.origin.variables.clone()));
        }
        terraform
    }

    /// Takes the command line from the only process that writes the trace, whatever the trace says of it.
    pub fn learn_from(&mut self, process: &Process) {
        let is_known = |known: &Invocation| known.argv.get(1..) == process.argv.get(1..);
        match &mut self.invocation {
            Some(known) if is_known(known) && known.variables == process.variables => {}
            // The Terraform that logged last has started since the sample, or has already gone.
            Some(known) if !is_known(known) => return,
            _ => self.invoke(Invocation::new(process.argv.clone(), process.variables.clone())),
        }
        // Those that came before it have gone.
        self.purposes = self.purpose().into_iter().collect();
    }

    fn invoke(&mut self, invocation: Invocation) {
        if !self.purposes.contains(&invocation.purpose()) {
            self.purposes.push(invocation.purpose());
        }
        self.invocation = Some(invocation);
    }

    pub fn tool(&self) -> &str {
        self.tool_version.as_ref().map_or("terraform", |tool| &tool.name)
    }

    pub fn purpose(&self) -> Option<Purpose> {
        self.invocation
            .as_ref()
            .filter(|invocation| !invocation.arguments.is_empty())
            .map(Invocation::purpose)
    }

    /// Whether the stage outside the graph is work in its own right just now.
    pub fn stage_is_work(&self) -> bool {
        self.graph.running.is_empty()
            || matches!(self.outside.stage, Stage::Write | Stage::Lock | Stage::Prompt(_))
    }

    /// The processes that may serve a type of provider: `google-beta` serves `google_*`.
    pub fn providers_of<'a>(&'a self, provider: &'a str) -> impl Iterator<Item = &'a Program> {
        self.providers
            .iter()
            .filter(move |(name, _)| provider_type(name.as_str()) == provider)
            .map(|(_, program)| program)
    }

    pub fn provider_is_stopped(&self, kind: Kind<'_>) -> bool {
        kind.provider().is_some_and(|provider| self.providers_of(provider).any(Program::is_stopped))
    }

    /// The first line of a record, and what it means. Returns the running vertex that it ends, if any.
    pub fn read(&mut self, entry: &LogLine<'_>, event: &CoreEvent<'_>, now: Moment) -> Option<RunningVertex> {
        self.flush();
        self.dependencies.read(entry.text, event, now);
        let is_core = entry.source.is_empty();
        self.is_legible |= is_core && entry.is_trace_level();
        self.is_traced |= self.is_legible;
        let for_calls = matches!(event, CoreEvent::Other | CoreEvent::Outside(_));
        if is_core && self.ends_pause(event) {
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
        if for_calls {
            self.unfinished.at = Some(now);
            entry.source.clone_into(&mut self.unfinished.source);
            entry.text.clone_into(&mut self.unfinished.text);
        }
        None
    }

    /// A further line of the latest record.
    pub fn read_more(&mut self, line: &[u8]) {
        self.dependencies.read_more(line);
        let text = &mut self.unfinished.text;
        let room = if line.starts_with(b"  | ") { MAX_BODY } else { 2 * MAX_BODY };
        if self.unfinished.at.is_some() && text.len() + line.len() < room {
            text.push(b'\n');
            text.extend_from_slice(line);
        }
    }

    /// The latest record is whole.
    pub fn flush(&mut self) {
        if let Some(at) = self.unfinished.at.take() {
            self.calls.read(LogEntry { source: &self.unfinished.source, text: &self.unfinished.text }, at);
        }
    }

    /// Brings all that is known up to date, when the trace has been read to its end.
    pub fn settle(&mut self, now: Moment) {
        let parallelism = self.invocation.as_ref().map(Invocation::parallelism);
        self.graph.settle(parallelism, &mut self.calls, now);
        self.calls.pass_time(now);
        // In an apply, a resource's vertex that has logged nothing is changing it all the same.
        for running in self.graph.running.values_mut() {
            if running.phase == Phase::Apply
                && running.action.is_none()
                && let Some(action) = self.tally.planned_action(running.label().as_bytes())
            {
                running.step_to(Step::Prepare(Some(action)), &mut self.calls, running.stepped);
            }
        }
    }

    /// No Terraform writes to it any more, so nothing in it is in flight.
    pub fn go_idle(&mut self) {
        self.graph.abandon();
        self.purposes.clear();
        (self.outside, self.calls, self.providers) = Default::default();
        (self.has_changed, self.is_legible) = (false, false);
    }

    /// Returns whether the line was about something in this trace.
    pub fn read_output(&mut self, event: &OutputEvent, now: Moment) -> bool {
        self.printed.read(event, now);
        match event {
            OutputEvent::About(address, event) => return self.read_output_about(address, event, now),
            // The `state` commands log nothing of their lock, and few backends log an unlock.
            OutputEvent::AcquiringLock
                if self.purpose() == Some(Purpose::Edit) && !self.outside.has_asked_for_lock() =>
            {
                // What looked like a write was the request for the lock, made with the same method.
                if self.outside.stage == Stage::Write && self.outside.is_seen_waiting {
                    self.custody.note(Writing::NotNeeded);
                }
                self.outside(&OutsideEvent::Lock, now);
            }
            OutputEvent::ReleasingLock if !self.graph.has_open_work() => {
                self.outside(&OutsideEvent::Unlock, now);
            }
            OutputEvent::LockHeld(lock) => self.lock = Some(lock.clone()),
            OutputEvent::RemoteRun(url) => self.remote_run = Some(url.clone()),
            OutputEvent::Error(_) => self.has_failed = true,
            _ => return false,
        }
        true
    }

    pub fn turn_to(&mut self, stage: Stage, now: Moment) {
        if stage == self.outside.stage {
            return;
        }
        self.custody.turn(&self.outside.stage, &stage, self.outside.may_use_lock());
        if self.outside.stage.uses_backend() {
            self.calls.end(self.outside.id());
        }
        let outside = &mut self.outside;
        (outside.order, outside.began, outside.alive_at, self.advanced) =
            (self.graph.next_work().0, now, None, now);
        if stage.uses_backend() {
            self.calls.begin(outside.id(), Owner { vertex: "", task: Task::Backend }, now);
        }
        outside.stage = stage;
    }

    /// Tells whether the entry is a line of a provider's dump of its goroutines.
    fn read_stack(&mut self, entry: &LogLine<'_>) -> bool {
        if GoStacks::starts_dump(entry.text) && self.stacks.len() < MAX_DUMPS {
            self.stacks.entry(entry.source.to_vec()).or_default();
        }
        self.stacks.get_mut(entry.source).map(|stacks| stacks.read(entry.text)).is_some()
    }

    /// Nothing logs the answer to a prompt, or the start of a provider: core just goes on.
    fn ends_pause(&self, event: &CoreEvent<'_>) -> bool {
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
                self.tally.is_interrupted = false;
                if self.custody.writing == Writing::Over {
                    self.custody.writing = Writing::NotNeeded;
                }
                self.outside = OutsideGraph::new(self.graph.next_work().0, now);
                self.invoke(Invocation::new(argv.clone(), self.origin.variables.clone()));
            }
            CoreEvent::Arguments(ref arguments) => {
                let known = self.invocation.take().unwrap_or_default();
                self.invoke(Invocation { arguments: arguments.clone(), ..known });
            }
            CoreEvent::Walk(phase) => {
                self.turn_to(Stage::Core, now);
                self.graph.walk(phase);
                self.has_walked |= phase != Phase::Init;
                let writes_what_it_reads = self
                    .invocation
                    .as_ref()
                    .is_some_and(|it| matches!(it.subcommand(), "refresh" | "import"));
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

    fn outside(&mut self, event: &OutsideEvent<'_>, now: Moment) {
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
        let has_news = self.custody.writing != Writing::NotNeeded;
        let next = self.outside.follow(event, purpose, has_news);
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

    fn read_output_about(&mut self, address: &str, event: &WorkEvent, now: Moment) -> bool {
        let Some(running) = self.graph.running_at(address.as_bytes()) else { return false };
        let command = &mut running.command;
        match event {
            WorkEvent::Began { id: Some(id), .. } | WorkEvent::Refreshing { id: Some(id) } => {
                self.calls.identify(running.id, id);
                running.remote_id = Some(id.to_string());
            }
            // The trace has yet to show the provisioner.
            _ if !matches!(running.step, Step::Provision { .. }) => return false,
            WorkEvent::Executing(line) => {
                (command.announced, command.heard) = (comparable_command(line), true)
            }
            WorkEvent::Connecting(host) => {
                (command.host, command.heard) = (command.host.take().or(host.clone()), true)
            }
            WorkEvent::Printed { text, .. } => {
                (running.alive_at, command.heard) = (running.alive_at.max(Some(now)), true);
                if !text.trim().is_empty() {
                    command.last_output = Some(text.to_string());
                }
            }
            _ => {}
        }
        true
    }

    fn note_version(&mut self, name: &str, version: &str) {
        let version = Version { name: name.to_owned(), version: version.to_owned() };
        if self.versions.len() < 200 && !self.versions.contains(&version) {
            self.versions.push(version);
        }
    }
}

/// The type and version in `.../aws/6.46.0/linux_amd64/terraform-provider-aws_v6.46.0_x5`.
pub fn provider_at(path: &str) -> Option<(String, Option<String>)> {
    let mut parts = path.trim_matches('"').rsplit(['/', '\\']);
    let mut file = parts.next()?.strip_prefix("terraform-provider-")?.trim_end_matches(".exe").split('_');
    let name = file.next()?.to_owned();
    let version = [file.next(), parts.nth(1)].into_iter().flatten().map(|text| text.trim_start_matches('v'));
    let version = version.into_iter().find(|text| text.starts_with(|first: char| first.is_ascii_digit()));
    Some((name, version.map(str::to_owned)))
}
