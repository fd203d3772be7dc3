//! One live run: traces, output and process samples in, verdicts out.

mod endpoints;
mod output;
mod progress;
mod prompt;
mod record;
mod trace;
mod traces;
mod verdict;
mod works;

use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::activity::scripts::Scripts;
use crate::activity::usage::Usage;
use crate::diagnosis::advice::commands::TypedCommand;
use crate::diagnosis::at_interrupt;
use crate::diagnosis::blockers::InFlight;
use crate::process::{ProcessTree, TraceId};
use crate::record::{Connection, Phase, Stall};
use crate::settings::Settings;
use crate::state::outside_graph::Stage;
use crate::state::terraform::Terraform;
use crate::state::{KillRisk, Origin};
use crate::time::Moment;
use crate::watchdog::notice::Wording;
use crate::watchdog::{Urgency, Watchdog, WorkClock, WorkKey};
use endpoints::Endpoints;
use output::OutputReader;
use progress::Experience;
use prompt::Prompt;
use trace::LiveTrace;
use traces::TraceList;

pub use endpoints::Endpoint;
pub use verdict::Verdict;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    /// Also both streams, when they are the same file or terminal.
    Stdout,
    Stderr,
}

/// How closely the next sample should look at the processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Look {
    /// All work has advanced lately.
    Counters,
    /// Also at their connections and pipes.
    Descriptors,
    /// Also at their terminals.
    Terminals,
}

/// Whether the run may be waiting for a person.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Attention {
    #[default]
    NotNeeded,
    /// Something seems to read the terminal, and someone is at it.
    Prompt,
    /// Something seems to read a terminal that one has to attach to.
    DetachedPrompt,
    /// Ctrl-Z, or output blocked by a slow reader.
    Held,
}

pub struct LiveRun {
    settings: Settings,
    launch: TypedCommand,
    wording: Wording,
    traces: TraceList,
    output: OutputReader,
    scripts: Scripts,
    usage: Usage,
    watchdog: Watchdog,
    /// The latest sample had a Terraform that writes none of our traces.
    has_unlogged_terraform: bool,
    blind_since: Option<Moment>,
    /// The notices that are given once a run, and those of them that are still due.
    told: FxHashSet<String>,
    untold: Vec<String>,
    /// Why the clock stands still.
    pause: Option<&'static str>,
    /// The work whose notices come early.
    urgencies: FxHashMap<WorkKey, Urgency>,
    /// Those of the work in flight, at the latest tick.
    clocks: Vec<WorkClock>,
    experience: Experience,
    stalls: Vec<(Moment, Stall)>,
    prompt: Prompt,
    endpoints: Endpoints,
    /// For each resource of a Terraform that is out of sight, its elapsed time at its latest notice.
    told_of_unseen: FxHashMap<String, Duration>,
    has_begun_changes: bool,
    /// Until the interrupt if nothing moves, be it for a stall or for the timeout.
    time_left: Option<Duration>,
    /// The moment of the interrupt, and what ran outside Terraform then.
    interrupt: Option<(Moment, Vec<InFlight>)>,
}

impl LiveRun {
    /// `command` is the supervised command line, raw. Notices name `run_id` in their `extend` hint.
    pub fn new(settings: Settings, command: &[String], run_id: &str) -> Self {
        Self {
            wording: Wording { run_id: run_id.to_owned(), warn_only: settings.warn_only, is_in_ci: false },
            settings,
            traces: TraceList::default(),
            launch: TypedCommand { command: command.to_vec(), ..TypedCommand::default() },
            output: OutputReader::new(),
            scripts: Scripts::default(),
            usage: Usage::default(),
            watchdog: Watchdog::default(),
            has_unlogged_terraform: false,
            blind_since: None,
            told: FxHashSet::default(),
            untold: Vec::new(),
            pause: None,
            urgencies: FxHashMap::default(),
            clocks: Vec::new(),
            experience: Experience::default(),
            stalls: Vec::new(),
            prompt: Prompt::default(),
            endpoints: Endpoints::default(),
            told_of_unseen: FxHashMap::default(),
            has_begun_changes: false,
            time_left: None,
            interrupt: None,
        }
    }

    /// Leaves the `extend` hint out of notices.
    pub fn in_ci(mut self, is_in_ci: bool) -> Self {
        self.wording.is_in_ci = is_in_ci;
        self
    }

    /// tfwatch's own environment, as far as it shapes the commands that advice repeats.
    pub fn with_variables(mut self, variables: std::collections::BTreeMap<String, String>) -> Self {
        self.launch.variables = variables;
        self
    }

    /// These streams go to a file, so a question on them gets a notice.
    pub fn with_unseen_streams(mut self, streams: Vec<Stream>) -> Self {
        self.prompt.unseen_streams = streams;
        self
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn add_trace(&mut self, origin: Origin) -> TraceId {
        self.traces.add(origin)
    }

    /// Gives one trace's work the windows of its own directory or unit. Each notice is given once a run.
    pub fn use_settings(&mut self, id: TraceId, settings: Settings, notices: Vec<String>) {
        self.traces.wake(id).settings = Some(Box::new(settings));
        notices.into_iter().for_each(|notice| self.tell_once(notice));
    }

    /// The next bytes of a trace, split anywhere.
    pub fn read_trace(&mut self, id: TraceId, bytes: &[u8], now: Moment) {
        let trace = self.traces.wake(id);
        trace.read(bytes, now);
        self.has_begun_changes |= trace.terraform.has_changed;
        if trace.is_held() {
            self.scripts.terraform_started();
        }
    }

    /// The next bytes of the command's output, split anywhere. Bulk output may have gaps.
    pub fn read_output(&mut self, stream: Stream, bytes: &[u8], now: Moment) {
        self.output.read(stream, bytes, &mut self.traces.active, &mut self.scripts.last_output, now);
        self.prompt.lines[stream as usize].read(bytes);
        self.scripts.output.read(bytes, now);
        if !bytes.is_empty() && self.traces.held().next().is_none() {
            self.scripts.printed(now);
        }
    }

    /// Called about once a second, after the traces have been read to their end.
    pub fn observe(&mut self, processes: &ProcessTree, now: Moment) {
        self.settle(now);
        self.usage.measure(processes, now);
        for id in processes.terraforms().filter_map(|it| it.trace) {
            self.traces.wake(id);
        }
        for trace in &mut self.traces.active {
            let holders: Vec<_> = processes.terraforms().filter(|it| it.trace == Some(trace.id)).collect();
            trace.observe(&holders, processes, &self.usage, now);
            if let Some(writer) = holders.first() {
                self.endpoints.explain(&mut trace.terraform, writer, now);
            }
        }
        self.has_unlogged_terraform = processes.terraforms().any(|it| it.trace.is_none());
        self.scripts.observe(processes, &self.usage, now);
        self.launch.under_terragrunt |= self.scripts.saw_terragrunt;
        self.traces.set_idle_aside(now);
        self.find_asker(processes, now);
        self.find_urgent_work(now);
        self.tell_of_unseen_work(now);
    }

    /// The endpoints that calls keep failing to reach, each given once.
    pub fn take_endpoints_to_probe(&mut self) -> Vec<Endpoint> {
        std::mem::take(&mut self.endpoints.untried)
    }

    /// What is wrong with such an endpoint, if anything is.
    pub fn probed(&mut self, host: String, found: Option<Connection>) {
        self.endpoints.found.insert(host, found);
    }

    /// Fixes the blockers and the cut changes as they are now. Later bytes only add facts.
    pub fn interrupted(&mut self, now: Moment) {
        if self.interrupt.is_none() {
            self.settle(now);
            for trace in self.traces.active.iter_mut().filter(|trace| trace.is_held()) {
                at_interrupt::take(&mut trace.at_interrupt, &mut trace.terraform, now);
            }
            self.interrupt = Some((now, self.outside_terraform()));
        }
    }

    /// A stop has reached the script. Its clean-up is new work, with a whole window.
    pub fn begin_clean_up(&mut self, now: Moment) {
        self.watchdog = Watchdog::default();
        self.watchdog.restart(now);
        self.scripts.begin_again(now);
    }

    /// Whether this trace's Terraform would show an interrupt at once.
    pub fn answers_at_once(&self, id: TraceId) -> bool {
        let Terraform { graph, outside, .. } = &self.traces[id.0].terraform;
        let walks = matches!(graph.phase, Some(Phase::Plan | Phase::Apply)) && !graph.running.is_empty();
        walks || matches!(outside.stage, Stage::Prompt(_))
    }

    /// tfwatch has killed the Terraform that writes this trace.
    pub fn killed(&mut self, id: TraceId) {
        self.traces[id.0].terraform.was_killed = true;
    }

    /// How many interrupts this trace shows Terraform to have received.
    pub fn interrupts_in_trace(&self, id: TraceId) -> usize {
        self.traces[id.0].terraform.interrupts
    }

    /// Whether some Terraform has printed that it received an interrupt.
    pub fn interrupt_in_output(&self) -> bool {
        self.output.interrupted
    }

    pub fn writes_state(&self, id: TraceId) -> bool {
        self.traces[id.0].terraform.outside.stage == Stage::Write
    }

    pub fn kill_risk(&self, id: TraceId) -> KillRisk {
        let trace = &self.traces[id.0];
        KillRisk::of(&trace.terraform, trace.holders > 1)
    }

    /// Whether an apply has begun to change things.
    pub fn has_begun_changes(&self) -> bool {
        self.has_begun_changes
            || self.traces.held().any(|it| it.terraform.outside.is_remote() && it.terraform.applies())
    }

    pub fn has_walked_graph(&self) -> bool {
        self.traces.has_walk()
    }

    fn terraforms(&self) -> impl DoubleEndedIterator<Item = &Terraform> {
        self.traces.iter().map(|trace| &trace.terraform)
    }

    fn settle(&mut self, now: Moment) {
        let traces = &mut self.traces.active;
        traces.iter_mut().filter(|trace| trace.is_live).for_each(|trace| trace.terraform.settle(now));
        self.output.settle(traces, now);
        traces.iter_mut().for_each(LiveTrace::flush);
    }

    /// What runs outside every Terraform, and a question that no Terraform has logged.
    fn outside_terraform(&self) -> Vec<InFlight> {
        let is_logged =
            self.traces.held().any(|trace| matches!(trace.terraform.outside.stage, Stage::Prompt(_)));
        if !is_logged && let Some(prompt) = self.prompt.in_flight() {
            return vec![prompt];
        }
        self.scripts.running.iter().map(|script| self.scripts.in_flight(script)).collect()
    }
}
