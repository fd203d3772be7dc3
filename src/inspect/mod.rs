//! Looks more closely at a run whose work is slow: at what its processes hold open, and at why an
//! endpoint cannot be reached. A run that advances costs none of this.

mod probe;

use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use rustc_hash::FxHashMap;

use crate::failure::OrLog;
use crate::live::{Endpoint, LiveRun, Look};
use crate::os::{DetailReader, thread_cpu_time};
use crate::process::details::{HookOrigin, ProcessDetails};
use crate::process::{Identity, Process, ProcessTree, Role};
use crate::record::Connection;
use crate::time::Moment;

/// Reading details takes at most one part in this many of a core, however large the machine or the run.
const COST_SHARE: u32 = 100;

pub struct Inspector {
    reader: DetailReader,
    /// As last read. They stand in while the next reading is not yet due.
    details: FxHashMap<Identity, ProcessDetails>,
    next_reading: Moment,
    has_read_terminals: bool,
    probes: Sender<(String, Option<Connection>)>,
    probed: Receiver<(String, Option<Connection>)>,
}

impl Default for Inspector {
    fn default() -> Self {
        let (probes, probed) = mpsc::channel();
        let (reader, details, next_reading) = Default::default();
        Self { reader, details, next_reading, has_read_terminals: false, probes, probed }
    }
}

impl Inspector {
    /// Shows a sample to the run, with the details that it wants.
    pub fn observe(&mut self, run: &mut LiveRun, tree: &mut ProcessTree, now: Moment) {
        let look = run.wanted_look(now);
        if look == Look::Counters {
            self.details.clear();
        } else if now >= self.next_reading || (look == Look::Terminals && !self.has_read_terminals) {
            let before = thread_cpu_time();
            self.read(tree, look);
            let cost = thread_cpu_time().saturating_sub(before);
            self.next_reading = Moment(now.0 + cost * COST_SHARE);
        }
        self.has_read_terminals = look == Look::Terminals;
        for process in &mut tree.members {
            process.details = self.details.get(&process.id).cloned().map(Box::new);
        }
        for (host, found) in self.probed.try_iter() {
            run.probed(host, found);
        }
        run.observe(tree, now);
        for endpoint in run.take_endpoints_to_probe() {
            self.start_probe(endpoint, tree);
        }
    }

    fn read(&mut self, tree: &ProcessTree, look: Look) {
        let all = self.reader.read(&tree.members, look == Look::Terminals);
        let with_variables = |(process, mut details): (&Process, ProcessDetails)| {
            if process.role == Role::Other {
                details.is_exec_plugin = process.id.variable("KUBERNETES_EXEC_INFO").is_some();
                details.hook = hook_origin(process.id);
            }
            (process.id, details)
        };
        self.details = tree.members.iter().zip(all).map(with_variables).collect();
    }

    /// A look-up can take many seconds, so it has a thread of its own.
    fn start_probe(&self, endpoint: Endpoint, tree: &ProcessTree) {
        let Some(caller) = tree.members.iter().find(|it| it.id.pid == endpoint.caller).map(|it| it.id) else {
            return;
        };
        let results = self.probes.clone();
        let probe = move || {
            let variable = |name: &str| caller.variable(name)?.into_string().ok();
            let found = probe::first_hop(&endpoint.host, variable).and_then(|peer| probe::connect(&peer));
            tracing::debug!(state = ?found.as_ref().map(|it| it.state), "tried an endpoint that keeps failing");
            results.send((endpoint.host, found)).or_log("report on an endpoint");
        };
        thread::Builder::new().spawn(probe).or_log("start a look-up");
    }
}

fn hook_origin(process: Identity) -> Option<HookOrigin> {
    let name = process.variable("TG_CTX_HOOK_NAME")?.into_string().ok()?;
    Some(HookOrigin { name, directory: process.directory().map(|path| path.to_string_lossy().into()) })
}
