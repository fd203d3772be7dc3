//! Describes what one trace has in flight: each blocker with its cause and its facts.

use super::Moment;
use super::event::Step;
use super::frozen::Fate;
use super::graph::VertexId;
use super::invocation::Purpose;
use super::provider::{Activity, WorkId};
use super::running::Running;
use super::stage::Doing;
use super::trace::Trace;
use super::waits::Waits;
use crate::address::{self, Kind};
use crate::record::{Api, Blocker, Cause, Phase, Program, redact};

/// A blocker, before it has its next steps and times of day.
#[derive(Clone, Debug, Default)]
pub struct Sighting {
    pub blocker: Blocker,
    pub began: Moment,
    pub advanced: Moment,
    pub alive_at: Option<Moment>,
    /// For a change that has begun, what has become of it.
    pub fate: Option<Fate>,
    pub writes_state: bool,
}

impl Sighting {
    /// Takes a call as its cause.
    pub fn take_on(&mut self, call: Activity) {
        let blocker = &mut self.blocker;
        (blocker.cause, blocker.api, blocker.detail) =
            (call.cause.unwrap_or_default(), call.api, call.detail);
        self.alive_at = call.alive_at;
    }
}

impl Trace {
    /// Whether the stage outside the graph is work in its own right just now.
    pub fn stage_is_work(&self) -> bool {
        self.graph.running.is_empty()
            || matches!(self.stage.doing, Doing::Write | Doing::Lock | Doing::Prompt(_))
    }

    /// All that is in flight, oldest first.
    pub fn sight(&self, now: Moment) -> Vec<Sighting> {
        let mut waits = Waits::of(&self.graph);
        let mut running: Vec<_> = self.graph.running.iter().collect();
        running.sort_unstable_by_key(|(_, running)| (running.began, running.id));
        let mut sightings = Vec::new();
        for (&id, running) in running {
            let mut sighting = self.sight_vertex(running, now);
            sighting.blocker.waiting = waits.waiting_on(id);
            sightings.push(sighting);
        }
        let is_in_walk = match self.stage.doing {
            Doing::Core | Doing::Provider => true,
            // Heartbeats after the end of a run are those of another that shares its log.
            Doing::Unlock => self.graph.last_heartbeat > Some(self.stage.began),
            _ => false,
        };
        if is_in_walk && (sightings.is_empty() || self.graph.phase.is_none()) {
            let cycles = waits.cycles().into_iter().map(|id| (id, Cause::GraphCycle));
            for (id, cause) in cycles
                .chain(waits.unexplained().into_iter().map(|id| (id, Cause::Unknown)))
                .collect::<Vec<_>>()
            {
                sightings.push(self.sight_awaited(id, cause, &mut waits));
            }
        }
        if self.stage_is_work() && (sightings.is_empty() || !is_in_walk) {
            sightings.push(self.sight_stage(now));
        }
        sightings
    }

    /// One piece of work, without those that wait on it.
    pub fn sight_work(&self, work: WorkId, now: Moment) -> Sighting {
        let running = self.graph.running.values().find(|running| running.id == work);
        running.map_or_else(|| self.sight_stage(now), |running| self.sight_vertex(running, now))
    }

    /// The latest sign of life of a running vertex.
    pub fn life_of(&self, running: &Running) -> Option<Moment> {
        running.alive_at.max(self.calls.alive_at(running.id))
    }

    /// The latest sign of life outside the graph. Asking for a lock again is none.
    pub fn life_of_stage(&self) -> Option<Moment> {
        match self.stage.doing {
            Doing::Lock | Doing::Prompt(_) => None,
            ref doing if doing.uses_backend() => {
                self.stage.alive_at.max(self.calls.alive_at(self.stage.id()))
            }
            _ => self.stage.alive_at,
        }
    }

    /// The processes that may serve a type of provider: `google-beta` serves `google_*`.
    pub fn providers_of<'a>(&'a self, provider: &'a str) -> impl Iterator<Item = &'a Program> {
        self.providers
            .iter()
            .filter(move |(name, _)| name.split('-').next() == Some(provider))
            .map(|(_, program)| program)
    }

    fn blocker(&self, vertex: Option<&str>, phase: Phase) -> Blocker {
        Blocker {
            vertex: vertex.map(str::to_owned),
            unit: self.origin.unit.clone(),
            phase,
            ..Blocker::default()
        }
    }

    fn sight_vertex(&self, running: &Running, now: Moment) -> Sighting {
        let mut blocker =
            Blocker { action: running.action, ..self.blocker(Some(running.label()), running.phase) };
        let Activity { cause, api, detail, .. } = self.calls.activity_at(running.id, now);
        let (kind, command) = (running.kind(), &running.command);
        let program = command
            .leaf
            .clone()
            .map(|leaf| Program { last_output: command.last_output.as_deref().map(redact::line), ..leaf });
        let last_output = || command.last_output.as_deref().map(redact::line);
        let unseen =
            |name: &str| Program { name: name.to_owned(), last_output: last_output(), ..Program::default() };
        let is_local =
            running.step == Step::Provision { remote: false } || kind == Kind::DataSource("external");
        (blocker.cause, blocker.detail) = match cause {
            _ if running.step == (Step::Provision { remote: true }) => {
                blocker.process = Some(unseen(command.host.as_deref().unwrap_or("remote-exec")));
                blocker.api =
                    api.or_else(|| Some(Api { host: Some(command.host.clone()?), ..Api::default() }));
                let host = command.host.as_deref().unwrap_or("a remote host");
                (
                    Cause::RemoteCommand,
                    if detail.is_empty() { format!("a provisioner is waiting on {host}") } else { detail },
                )
            }
            _ if is_local || (program.is_some() && matches!(cause, None | Some(Cause::ProviderSilent))) => {
                let what = if matches!(running.step, Step::Provision { .. }) {
                    "local-exec"
                } else {
                    "the external program"
                };
                let detail = program.as_ref().map_or_else(
                    || format!("{what} is running"),
                    |program| format!("{what} is running {}", named(program)),
                );
                blocker.process = program.or_else(|| command.last_output.is_some().then(|| unseen(what)));
                (Cause::LocalCommand, detail)
            }
            Some(cause) if cause != Cause::ProviderSilent && !self.provider_is_stopped(kind) => {
                blocker.api = api;
                (cause, detail)
            }
            _ if running.is_sleep() && !self.provider_is_stopped(kind) => {
                (Cause::Unknown, "sleeping, as configured".into())
            }
            _ => match kind.provider() {
                Some(provider) if !running.core_busy => {
                    let (process, detail) = self.silent_provider(provider);
                    blocker.process = Some(process);
                    (Cause::ProviderSilent, detail)
                }
                _ => self.own_work(running.core_busy),
            },
        };
        Sighting {
            blocker,
            began: running.began,
            advanced: running.stepped,
            alive_at: self.life_of(running),
            fate: running.cut.then_some(Fate::Unknown),
            writes_state: false,
        }
    }

    pub fn provider_is_stopped(&self, kind: Kind<'_>) -> bool {
        kind.provider().is_some_and(|provider| self.providers_of(provider).any(is_stopped))
    }

    fn silent_provider(&self, provider: &str) -> (Program, String) {
        let candidates: Vec<_> = self.providers_of(provider).collect();
        let version =
            self.versions.iter().find(|version| version.name.strip_prefix("provider ") == Some(provider));
        let title = format!(
            "provider {provider}{}",
            version.map(|known| format!(" {}", known.version)).unwrap_or_default()
        );
        // Each alias has a process of its own, and nothing says which is whose.
        let only = candidates.first().filter(|_| candidates.len() == 1);
        match candidates.iter().find(|program| is_stopped(program)).or(only) {
            Some(&program) if is_stopped(program) => {
                (program.clone(), format!("{title} is stopped by a signal"))
            }
            found => {
                let unseen =
                    || Program { name: format!("terraform-provider-{provider}"), ..Program::default() };
                (found.map_or_else(unseen, |&program| program.clone()), format!("{title} has not answered"))
            }
        }
    }

    fn own_work(&self, is_busy: bool) -> (Cause, String) {
        let tool = self.tool();
        match is_busy {
            true => (Cause::CoreBusy, format!("{tool} itself is using the CPU")),
            false => (Cause::Unknown, format!("{tool} has logged nothing further")),
        }
    }

    fn sight_awaited(&self, id: VertexId, cause: Cause, waits: &mut Waits<'_>) -> Sighting {
        let name = self.graph.name(id);
        let mut blocker = self.blocker(Some(address::label(name)), self.graph.phase.unwrap_or_default());
        blocker.cause = cause;
        blocker.detail = match waits.target(id) {
            Some(next) => format!("waits in a cycle for {}", address::label(self.graph.name(next))),
            None => "others wait for it, and it waits for nothing".into(),
        };
        blocker.waiting = waits.waiting_on(id);
        Sighting { blocker, began: self.advanced, advanced: self.advanced, ..Sighting::default() }
    }

    fn sight_stage(&self, now: Moment) -> Sighting {
        let stage = &self.stage;
        let phase =
            match (self.graph.phase, self.purpose(), self.invocation.as_ref().map(|it| it.subcommand())) {
                (_, Some(Purpose::Install), _) => Phase::Init,
                (Some(phase), ..) if phase != Phase::Init => phase,
                (.., Some("apply" | "destroy")) if stage.remote => Phase::Apply,
                (_, Some(Purpose::Operation), _) => Phase::Plan,
                _ => Phase::Unknown,
            };
        let mut blocker = self.blocker(None, phase);
        let activity = if stage.doing.uses_backend() {
            self.calls.activity_at(stage.id(), now)
        } else {
            Activity::default()
        };
        let at = stage.url.as_ref().map(|url| format!(" at {url}")).unwrap_or_default();
        let backend = |what: &str| match &*activity.detail {
            detail
                if detail.is_empty()
                    || stage.url.is_some() && activity.cause == Some(Cause::ApiUnanswered) =>
            {
                format!("{what}{at}")
            }
            detail => format!("{what}: {detail}"),
        };
        (blocker.cause, blocker.detail) = match &stage.doing {
            doing if doing.uses_backend() && activity.cause == Some(Cause::Credentials) => {
                (Cause::Credentials, backend("reaching the state backend"))
            }
            Doing::Lock => (Cause::StateLock, format!("waiting for the state lock{at}")),
            Doing::Backend => (Cause::StateBackend, backend("waiting for the state backend")),
            Doing::Write => (Cause::StateBackend, backend("writing state")),
            Doing::Unlock => (Cause::StateBackend, backend("releasing the state lock")),
            Doing::Prompt(question) => (Cause::Prompt, format!("waiting for an answer to \"{question}\"")),
            Doing::Download(what) => {
                let from = stage.url.as_ref().map(|url| format!(" from {url}")).unwrap_or_default();
                (
                    Cause::Download,
                    format!("downloading {}{from}", what.as_deref().unwrap_or("providers or modules")),
                )
            }
            Doing::Remote => (
                Cause::ApiPolling,
                format!(
                    "following a remote run{}",
                    self.remote_run.as_ref().map(|url| format!(" at {url}")).unwrap_or_default()
                ),
            ),
            Doing::Provider if !stage.core_busy && self.last_provider.is_some() => {
                let (process, detail) =
                    self.silent_provider(self.last_provider.as_deref().unwrap_or_default());
                blocker.process = Some(process);
                (Cause::ProviderSilent, detail)
            }
            Doing::Core | Doing::Provider => self.own_work(stage.core_busy),
        };
        blocker.api = activity.api;
        Sighting {
            blocker,
            began: stage.began,
            advanced: if stage.doing == Doing::Lock { stage.began } else { self.advanced },
            alive_at: self.life_of_stage(),
            writes_state: stage.doing == Doing::Write,
            ..Sighting::default()
        }
    }
}

fn is_stopped(program: &Program) -> bool {
    program.state.as_deref() == Some("stopped")
}

/// `sleep (pid 4242)`
pub fn named(program: &Program) -> String {
    program.pid.map_or_else(|| program.name.clone(), |pid| format!("{} (pid {pid})", program.name))
}
