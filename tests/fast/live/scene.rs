//! A run played to a `LiveRun` second by second, with invented times and processes.

use std::time::Duration;

use jiff::Timestamp;
use tfwatch::live::{Attention, LiveRun, Stream};
use tfwatch::process::details::ProcessDetails;
use tfwatch::process::{Identity, Process, ProcessTree, Role, TraceId};
use tfwatch::record::Record;
use tfwatch::settings::Settings;
use tfwatch::state::Origin;
use tfwatch::time::{Limit, Moment};

pub const SHARED: TraceId = TraceId(0);
pub const TERRAFORM: i32 = 100;

pub fn seconds(count: u64) -> Limit {
    Limit::After(Duration::from_secs(count))
}

/// 60 s for a read, 180 s for a change, and a first notice at 20 s.
pub fn settings() -> Settings {
    Settings {
        window: seconds(60),
        change_window: seconds(180),
        warn_after: seconds(20),
        ..Settings::default()
    }
}

pub fn process(pid: i32, parent: i32, line: &str, role: Role) -> Process {
    Process {
        id: Identity { pid, started: 0 },
        parent,
        argv: line.split(' ').map(str::to_owned).collect(),
        role,

        ..Process::default()
    }
}

pub type Act = fn(&mut Scene) -> &mut Scene;

/// Adds to a process's counters.
pub fn spend(scene: &mut Scene, pid: i32, millis: u64, read: u64, written: u64) -> &mut Scene {
    let process = scene.process(pid);
    process.cpu += Duration::from_millis(millis);
    process.read += read;
    process.written += written;
    scene
}

pub struct Scene {
    pub watch: LiveRun,
    pub processes: ProcessTree,
    pub attention: Attention,
    /// The trace that `log` writes to.
    pub trace: TraceId,
    pub second: u64,
    pub notices: Vec<(u64, String)>,
    pub stalls: Vec<(u64, String)>,
}

impl Scene {
    /// A command that has not started a Terraform.
    pub fn script(settings: Settings, command: &str) -> Self {
        let words: Vec<_> = command.split(' ').map(str::to_owned).collect();
        let mut watch = LiveRun::new(settings, &words, "RUN");
        let trace = watch.add_trace(Origin::default());
        let (processes, attention) = Default::default();
        Self { watch, processes, attention, trace, second: 0, notices: Vec::new(), stalls: Vec::new() }
    }

    pub fn new(command: &str) -> Self {
        Self::with(settings(), command)
    }

    pub fn with(settings: Settings, command: &str) -> Self {
        let mut scene = Self::script(settings, command);
        scene.launch(TERRAFORM, 1, command);
        scene
    }

    pub fn launch(&mut self, pid: i32, parent: i32, command: &str) -> &mut Self {
        let process = process(pid, parent, command, Role::Terraform);
        let tool = if command.starts_with("tofu") { "OpenTofu" } else { "Terraform" };
        let list =
            |words: &[String]| format!("[]string{{{}}}", format!("{words:?}").trim_matches(['[', ']']));
        let arguments: Vec<_> =
            process.argv[1..].iter().filter(|word| !word.starts_with("-chdir")).cloned().collect();
        self.log(&format!("[INFO]  {tool} version: 1.15.5\n[INFO]  CLI args: {}", list(&process.argv)));
        self.log(&format!(
            "[TRACE] Stdout is not a terminal\n[INFO]  CLI command args: {}",
            list(&arguments)
        ));
        self.processes.members.push(Process { trace: Some(self.trace), ..process });
        self
    }

    /// Starts a Terraform with a trace of its own, as Terragrunt's unit.
    pub fn unit(&mut self, pid: i32, unit: &str) -> &mut Self {
        self.trace = self.watch.add_trace(Origin {
            directory: Some(unit.into()),
            unit: Some(unit.into()),
            ..Origin::default()
        });
        self.launch(pid, 1, "terraform apply")
    }

    pub fn now(&self) -> Moment {
        Moment(Duration::from_secs(self.second))
    }

    pub fn log(&mut self, lines: &str) -> &mut Self {
        for line in lines.lines() {
            let line = format!("2027-01-02T00:00:00.000Z {line}\n");
            self.watch.read_trace(self.trace, line.as_bytes(), self.now());
        }
        self
    }

    pub fn print(&mut self, text: &str) -> &mut Self {
        self.watch.read_output(Stream::Stdout, text.as_bytes(), self.now());
        self
    }

    pub fn walk(&mut self, name: &str) -> &mut Self {
        self.log(&format!("[DEBUG] Starting graph walk: walk{name}"))
    }

    pub fn start(&mut self, vertex: &str) -> &mut Self {
        self.log(&format!("[TRACE] vertex {vertex:?}: starting visit (*terraform.Node)"))
    }

    pub fn finish(&mut self, vertex: &str) -> &mut Self {
        self.log(&format!("[TRACE] vertex {vertex:?}: visit complete"))
    }

    pub fn waits(&mut self, vertex: &str, on: &str) -> &mut Self {
        self.log(&format!("[TRACE] dag/walk: vertex {vertex:?} is waiting for {on:?}"))
    }

    pub fn refresh(&mut self, address: &str) -> &mut Self {
        self.walk("Plan")
            .start(address)
            .log(&format!("[TRACE] NodeAbstractResourceInstance.refresh for {address}"))
    }

    pub fn create(&mut self, address: &str) -> &mut Self {
        self.walk("Apply")
            .start(address)
            .log(&format!("[DEBUG] {address}: applying the planned Create change"))
    }

    /// A `local-exec` whose process has this pid.
    pub fn provision(&mut self, address: &str, pid: i32, command: &str) -> &mut Self {
        self.create(address)
            .log(&format!("[TRACE] applyProvisioners: provisioning {address} with \"local-exec\""));
        self.spawn(pid, command, Role::Other)
    }

    /// A child of the newest Terraform.
    pub fn spawn(&mut self, pid: i32, command: &str, role: Role) -> &mut Self {
        let parent = self.processes.terraforms().last().unwrap().id.pid;
        self.processes.members.push(process(pid, parent, command, role));
        self
    }

    pub fn process(&mut self, pid: i32) -> &mut Process {
        self.processes.members.iter_mut().find(|process| process.id.pid == pid).unwrap()
    }

    pub fn add(&mut self, pid: i32, parent: i32, command: &str) -> &mut Self {
        self.processes.members.push(process(pid, parent, command, Role::Other));
        self
    }

    /// What a process holds open. Once one has details, all have.
    pub fn details(&mut self, pid: i32) -> &mut ProcessDetails {
        self.processes.members.iter_mut().for_each(|process| _ = process.details.get_or_insert_default());
        self.process(pid).details.as_mut().unwrap()
    }

    /// Plays this many seconds, doing `each` at the start of each.
    pub fn play(&mut self, count: u64, mut each: impl FnMut(&mut Self)) -> &mut Self {
        for _ in 0..count {
            self.second += 1;
            self.processes.members.iter_mut().for_each(|process| process.age += Duration::from_secs(1));
            each(self);
            self.watch.observe(&self.processes, self.now());
            let verdict = self.watch.tick(self.attention, self.now());
            self.notices.extend(verdict.notices.into_iter().map(|notice| (self.second, notice)));
            self.stalls.extend(verdict.stalled.map(|line| (self.second, line)));
        }
        self
    }

    pub fn idle(&mut self, count: u64) -> &mut Self {
        self.play(count, |_| {})
    }

    pub fn stalled_at(&self) -> Option<u64> {
        self.stalls.first().map(|(second, _)| *second)
    }

    pub fn record(&self) -> Record {
        let mut record = Record { directory: Some("/work".into()), ..Record::default() };
        let wall = "2027-01-02T00:00:00Z".parse::<Timestamp>().unwrap() + self.now().0;
        self.watch.diagnose(&mut record, self.now(), wall);
        record
    }

    pub fn interrupt(&mut self) -> &mut Self {
        self.watch.interrupted(self.now());
        self
    }

    pub fn blockers(&self) -> Vec<String> {
        let named = |blocker: tfwatch::record::Blocker| {
            format!("{} {:?}", blocker.vertex.as_deref().unwrap_or("-"), blocker.cause)
        };
        self.record().blockers.into_iter().map(named).collect()
    }
}
