//! The state of one trace: its records go to the graph, the stage outside it, and the calls.

use bstr::ByteSlice;
use rustc_hash::FxHashMap;

use super::event::{Event, Outside, Step};
use super::frozen::{Fate, Frozen};
use super::graph::Graph;
use super::head::Head;
use super::invocation::{Invocation, Purpose};
use super::output::{Remark, Said};
use super::provider::{Calls, Entry, Owner, Task};
use super::running::fingerprint;
use super::stage::{Doing, Stage};
use super::{Moment, Origin, waits};
use crate::address::Kind;
use crate::record::{Action, Cause, Lock, Phase, Program, Version};

/// Past this size a record's body is dropped, and only its keys are kept.
const MAX_BODY: usize = 1 << 20;

/// A change in a log that names no vertices.
#[derive(Clone, Copy, Debug)]
pub struct Change {
    pub action: Action,
    pub began: Moment,
    pub cause: Cause,
}

pub type Unended = FxHashMap<String, Change>;

/// A record that may yet get more lines.
#[derive(Debug, Default)]
struct Unfinished {
    at: Option<Moment>,
    source: Vec<u8>,
    text: Vec<u8>,
}

#[derive(Debug, Default)]
pub struct Trace {
    pub origin: Origin,
    /// That of the latest Terraform to start.
    pub invocation: Option<Invocation>,
    /// Every Terraform since the trace was last idle, since several may share it.
    pub purposes: Vec<Purpose>,
    pub tool_version: Option<Version>,
    /// Those of its providers.
    pub versions: Vec<Version>,
    pub graph: Graph,
    pub stage: Stage,
    pub calls: Calls,
    /// The providers' processes at the latest sample, each with its type.
    pub providers: Vec<(String, Program)>,
    /// The type of the provider that started last.
    pub last_provider: Option<String>,
    pub advanced: Moment,
    pub heartbeats: u64,
    /// Core logs at TRACE, so vertices can be followed.
    pub is_legible: bool,
    pub has_walked: bool,
    /// A change has begun since the trace was last idle.
    pub has_changed: bool,
    pub has_failed: bool,
    /// Below TRACE: the changes that have begun, and that output has not shown to have ended.
    pub unended: Unended,
    pub interrupts: usize,
    /// What was in flight at the interrupt.
    pub frozen: Option<Frozen>,
    pub lock: Option<Lock>,
    pub remote_run: Option<String>,
    unfinished: Unfinished,
}

impl Trace {
    pub fn new(origin: Origin) -> Self {
        Self { origin, ..Self::default() }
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

    /// The first line of a record, and what it means.
    pub fn read(&mut self, head: &Head<'_>, event: &Event<'_>, now: Moment) {
        self.flush();
        let is_core = head.source.is_empty();
        self.is_legible |= is_core && head.is_trace_level;
        let for_calls = matches!(event, Event::Other | Event::Outside(_));
        if is_core && self.ends_pause(event) {
            self.turn_to(if self.stage.remote { Doing::Remote } else { Doing::Core }, now);
        }
        self.apply(event, now);
        if for_calls {
            self.unfinished.at = Some(now);
            head.source.clone_into(&mut self.unfinished.source);
            head.text.clone_into(&mut self.unfinished.text);
        }
    }

    /// A further line of the latest record.
    pub fn read_more(&mut self, line: &[u8]) {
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
            self.calls.read(Entry { source: &self.unfinished.source, text: &self.unfinished.text }, at);
        }
    }

    /// Brings all that is known up to date, when the trace has been read to its end.
    pub fn settle(&mut self, now: Moment) {
        let parallelism = self.invocation.as_ref().map(Invocation::parallelism);
        self.graph.settle(parallelism, &mut self.calls, now);
    }

    /// No Terraform writes to it any more, so nothing in it is in flight.
    pub fn go_idle(&mut self) {
        self.graph.abandon();
        self.purposes.clear();
        (self.stage, self.calls, self.providers) = Default::default();
        (self.has_changed, self.is_legible) = (false, false);
    }

    /// Returns whether the line was about something in this trace.
    pub fn hear(&mut self, said: &Said, now: Moment) -> bool {
        match said {
            Said::About(address, remark) => return self.hear_about(address, remark, now),
            // The `state` commands log nothing of their lock, and few backends log an unlock.
            Said::AcquiringLock if self.purpose() == Some(Purpose::Edit) && !self.stage.locked => {
                self.outside(&Outside::Lock, now);
            }
            Said::ReleasingLock if self.stage.locked && !self.graph.has_open_work() => {
                self.outside(&Outside::Unlock, now);
            }
            Said::LockHeld(lock) => self.lock = Some(lock.clone()),
            Said::RemoteRun(url) => self.remote_run = Some(url.clone()),
            Said::Error => self.has_failed = true,
            _ => return false,
        }
        true
    }

    pub fn turn_to(&mut self, doing: Doing, now: Moment) {
        if doing == self.stage.doing {
            return;
        }
        if self.stage.doing.uses_backend() {
            self.calls.end(self.stage.id());
        }
        let stage = &mut self.stage;
        (stage.order, stage.began, stage.alive_at, self.advanced) =
            (self.graph.next_work().0, now, None, now);
        if doing.uses_backend() {
            self.calls.begin(stage.id(), Owner { vertex: "", task: Task::Backend }, now);
        }
        stage.doing = doing;
    }

    /// Nothing logs the answer to a prompt, or the start of a provider: core just goes on.
    fn ends_pause(&self, event: &Event<'_>) -> bool {
        match self.stage.doing {
            Doing::Prompt(_) => !matches!(event, Event::Waiting(_) | Event::Other),
            Doing::Provider => matches!(event, Event::Started(_) | Event::Finished { .. }),
            _ => false,
        }
    }

    fn apply(&mut self, event: &Event<'_>, now: Moment) {
        match *event {
            Event::Waiting(ref heartbeat) => {
                self.heartbeats += 1;
                return self.graph.wait(heartbeat, now);
            }
            Event::Other => return,
            Event::Chatter if self.stage.doing != Doing::Core || self.graph.has_open_work() => return,
            Event::Chatter => {}
            Event::Outside(ref outside) => return self.outside(outside, now),
            Event::Version { tool, version } => {
                self.tool_version =
                    Some(Version { name: tool.into(), version: version.to_str_lossy().into() });
            }
            Event::Launched(ref argv) => {
                self.turn_to(Doing::Core, now);
                self.stage = Stage { order: self.graph.next_work().0, began: now, ..Stage::default() };
                self.invocation = Some(Invocation { argv: argv.clone(), arguments: Vec::new() });
            }
            Event::Arguments(ref arguments) => {
                let invocation = self.invocation.get_or_insert_default();
                invocation.arguments.clone_from(arguments);
                if !self.purposes.contains(&invocation.purpose()) {
                    self.purposes.push(invocation.purpose());
                }
            }
            Event::Walk(phase) => {
                self.turn_to(Doing::Core, now);
                self.graph.walk(phase);
                self.has_walked |= phase != Phase::Init;
            }
            Event::Started(ref vertex) => self.graph.start(vertex, now),
            Event::Expanded(ref vertex) => self.graph.expand(vertex, &mut self.calls, now),
            Event::Finished { ref vertex, failed } => self.finish(vertex, failed, now),
            Event::Skipped(ref vertex) => {
                self.graph.skip(vertex);
                if let (Some(frozen), Some(address)) =
                    (&mut self.frozen, vertex.to_str().ok().and_then(waits::listed_as))
                {
                    frozen.skip(address);
                }
            }
            Event::Stepped(ref address, step) => self.step(address, step, now),
            Event::Tainted(address) => self.learn(address, Fate::Tainted),
            Event::RemovedFromState(address) => self.learn(address, Fate::Absent),
            Event::Interrupted => {
                self.interrupts += 1;
                self.freeze(now);
            }
        }
        self.advanced = now;
    }

    fn step(&mut self, address: &[u8], step: Step, now: Moment) {
        self.has_changed |= matches!(step, Step::Change(_) | Step::Provision { .. });
        match step {
            _ if self.is_legible => self.graph.step(address, step, &mut self.calls, now),
            Step::Change(action) => self.note_change(&address.to_str_lossy(), action, now),
            _ => {}
        }
    }

    fn finish(&mut self, vertex: &[u8], failed: bool, now: Moment) {
        self.has_failed |= failed;
        if vertex == b"root" && self.graph.phase == Some(Phase::Apply) {
            self.graph.has_ended = !self.graph.has_open_work();
        }
        if let Some(running) = self.graph.finish(vertex, &mut self.calls, now).filter(|running| running.cut) {
            self.learn(running.label().as_bytes(), if failed { Fate::Failed } else { Fate::Completed });
        }
        // Nothing logs the end of a save. In a walk it is the last thing that a resource or a data source does.
        if self.stage.doing == Doing::Write
            && matches!(
                Kind::of(&vertex.to_str_lossy()),
                Kind::Resource(_) | Kind::DataSource(_) | Kind::Action(_)
            )
        {
            self.turn_to(Doing::Core, now);
        }
    }

    fn learn(&mut self, address: &[u8], fate: Fate) {
        if let Some(frozen) = &mut self.frozen {
            frozen.learn(address, fate);
        }
    }

    fn outside(&mut self, event: &Outside<'_>, now: Moment) {
        if let Outside::Plugin(path) = event {
            let Some((name, version)) = provider_at(&path.to_str_lossy()) else { return };
            if let Some(version) = version {
                self.note_version(&format!("provider {name}"), &version);
            }
            self.last_provider = Some(name);
            if self.graph.has_open_work() {
                return;
            }
        }
        let purpose = self.purpose();
        if let Some(doing) = self.stage.follow(event, purpose) {
            self.turn_to(doing, now);
        }
        // `init` moves from one download to the next by making a request.
        if matches!((event, &self.stage.doing), (Outside::Request { .. }, Doing::Download(_))) {
            self.advanced = now;
        }
    }

    fn hear_about(&mut self, address: &str, remark: &Remark, now: Moment) -> bool {
        match (remark, self.unended.get_mut(address)) {
            (Remark::Ended, _) => {
                self.unended.remove(address);
                return true;
            }
            (&Remark::Began { action: Some(action), .. }, _) if !self.is_legible => {
                self.note_change(address, action, now)
            }
            (Remark::Executing(_), Some(change)) => change.cause = Cause::LocalCommand,
            (Remark::Connecting(_), Some(change)) => change.cause = Cause::RemoteCommand,
            _ => {}
        }
        let Some(running) = self.graph.running_at(address.as_bytes()) else { return false };
        let command = &mut running.command;
        match remark {
            Remark::Began { id: Some(id), .. } => self.calls.identify(running.id, id),
            Remark::Began { .. } | Remark::Ended => {}
            // The trace has yet to show the provisioner.
            _ if !matches!(running.step, Step::Provision { .. }) => return false,
            Remark::Executing(line) => (command.announced, command.heard) = (fingerprint(line), true),
            Remark::Connecting(host) => {
                (command.host, command.heard) = (command.host.take().or(host.clone()), true)
            }
            Remark::Printed(text) => {
                (running.alive_at, command.heard) = (running.alive_at.max(Some(now)), true);
                if !text.trim().is_empty() {
                    command.last_output = Some(text.clone());
                }
            }
        }
        true
    }

    fn note_change(&mut self, address: &str, action: Action, began: Moment) {
        if self.unended.len() < super::MAX_VERTICES {
            self.unended.insert(address.to_owned(), Change { action, began, cause: Cause::Unknown });
        }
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
