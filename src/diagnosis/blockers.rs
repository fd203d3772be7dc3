//! Describes what one trace has in flight: each blocker with its cause and its facts.

use super::waiting::Waits;
use crate::address;
use crate::address::Kind;
use crate::calls::{CallStatus, WorkId};
use crate::masking::patterns;
use crate::parse::core_event::Step;
use crate::record::{Api, Blocker, Cause, Phase, Program};
use crate::state::graph::VertexId;
use crate::state::invocation::Purpose;
use crate::state::outside_graph::Stage;
use crate::state::terraform::Terraform;
use crate::state::vertex::{Fate, RunningVertex};
use crate::time::Moment;

/// A blocker, before it has its next steps and times of day.
#[derive(Clone, Debug, Default)]
pub struct InFlight {
    pub blocker: Blocker,
    pub began: Moment,
    pub advanced: Moment,
    pub alive_at: Option<Moment>,
    /// For a change that has begun, what has become of it.
    pub fate: Option<Fate>,
    pub writes_state: bool,
    /// What a prompt asks for, such as `var.region`.
    pub question: Option<String>,
    /// It waits for a known, healthy reason.
    pub is_expected: bool,
    /// More waiting would tell nothing new about its cause.
    pub is_certain: bool,
    /// The id of the object that it works on. Raw: it may be a secret.
    pub remote_id: Option<String>,
}

impl InFlight {
    /// Takes a call as its cause.
    pub fn set_cause(&mut self, call: CallStatus) {
        let blocker = &mut self.blocker;
        (blocker.cause, blocker.api, blocker.detail) =
            (call.cause.unwrap_or_default(), call.api, call.detail);
        self.alive_at = call.alive_at;
    }
}

impl Terraform {
    /// All that is in flight, oldest first.
    pub fn in_flight(&self, now: Moment) -> Vec<InFlight> {
        let mut waits = Waits::of(&self.graph);
        let mut running: Vec<_> = self.graph.running.iter().collect();
        running.sort_unstable_by_key(|(_, running)| (running.began, running.id));
        let mut in_flight = Vec::new();
        for (&id, running) in running {
            let mut work = self.describe_vertex(running, now);
            work.blocker.waiting = waits.waiting_on(id);
            in_flight.push(work);
        }
        let is_in_walk = match self.outside.stage {
            Stage::Core | Stage::Provider => true,
            // Heartbeats after the end of a run are those of another that shares its log.
            Stage::Unlock => self.graph.last_heartbeat > Some(self.outside.began),
            _ => false,
        };
        if is_in_walk && (in_flight.is_empty() || self.graph.phase.is_none()) {
            let cycles = waits.cycles().into_iter().map(|id| (id, Cause::GraphCycle));
            for (id, cause) in cycles
                .chain(waits.unexplained().into_iter().map(|id| (id, Cause::Unknown)))
                .collect::<Vec<_>>()
            {
                in_flight.push(self.describe_awaited(id, cause, &mut waits));
            }
        }
        if self.stage_is_work() && (in_flight.is_empty() || !is_in_walk) {
            in_flight.push(self.describe_outside_graph(now));
        }
        in_flight
    }

    /// One piece of work, without those that wait on it.
    pub fn describe_work(&self, work: WorkId, now: Moment) -> InFlight {
        let running = self.graph.running.values().find(|running| running.id == work);
        running.map_or_else(|| self.describe_outside_graph(now), |running| self.describe_vertex(running, now))
    }

    fn blocker(&self, vertex: Option<&str>, phase: Phase) -> Blocker {
        Blocker {
            vertex: vertex.map(str::to_owned),
            unit: self.origin.unit.clone(),
            phase,
            ..Blocker::default()
        }
    }

    fn describe_vertex(&self, running: &RunningVertex, now: Moment) -> InFlight {
        let mut blocker =
            Blocker { action: running.action, ..self.blocker(Some(running.label()), running.phase) };
        let CallStatus { cause, api, detail, .. } = self.calls.status_at(running.id, now);
        let (kind, command) = (running.kind(), &running.command);
        let program = command
            .leaf
            .clone()
            .map(|leaf| Program { last_output: command.last_output.as_deref().map(patterns::line), ..leaf });
        let last_output = || command.last_output.as_deref().map(patterns::line);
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
                    |program| format!("{what} is running {}", program.title()),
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
        InFlight {
            blocker,
            began: running.began,
            advanced: running.stepped,
            alive_at: self.life_of(running),
            fate: running.cut.then_some(Fate::Unknown),
            remote_id: running.remote_id.clone(),
            ..InFlight::default()
        }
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
        match candidates.iter().find(|program| program.is_stopped()).or(only) {
            Some(&program) if program.is_stopped() => {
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

    fn describe_awaited(&self, id: VertexId, cause: Cause, waits: &mut Waits<'_>) -> InFlight {
        let name = self.graph.name(id);
        let mut blocker = self.blocker(Some(address::label(name)), self.graph.phase.unwrap_or_default());
        blocker.cause = cause;
        blocker.detail = match waits.target(id) {
            Some(next) => format!("waits in a cycle for {}", address::label(self.graph.name(next))),
            None => "others wait for it, and it waits for nothing".into(),
        };
        blocker.waiting = waits.waiting_on(id);
        InFlight { blocker, began: self.advanced, advanced: self.advanced, ..InFlight::default() }
    }

    fn describe_outside_graph(&self, now: Moment) -> InFlight {
        let outside = &self.outside;
        let phase =
            match (self.graph.phase, self.purpose(), self.invocation.as_ref().map(|it| it.subcommand())) {
                (_, Some(Purpose::Install), _) => Phase::Init,
                (Some(phase), ..) if phase != Phase::Init => phase,
                (.., Some("apply" | "destroy")) if outside.is_remote() => Phase::Apply,
                (_, Some(Purpose::Operation), _) => Phase::Plan,
                _ => Phase::Unknown,
            };
        let mut blocker = self.blocker(None, phase);
        let activity = if outside.stage.uses_backend() {
            self.calls.status_at(outside.id(), now)
        } else {
            CallStatus::default()
        };
        let at = outside.url.as_ref().map(|url| format!(" at {url}")).unwrap_or_default();
        let backend = |what: &str| match &*activity.detail {
            detail
                if detail.is_empty()
                    || outside.url.is_some() && activity.cause == Some(Cause::ApiUnanswered) =>
            {
                format!("{what}{at}")
            }
            detail => format!("{what}: {detail}"),
        };
        (blocker.cause, blocker.detail) = match &outside.stage {
            stage if stage.uses_backend() && activity.cause == Some(Cause::Credentials) => {
                (Cause::Credentials, backend("reaching the state backend"))
            }
            Stage::Lock => (Cause::StateLock, format!("waiting for the state lock{at}")),
            Stage::Backend => (Cause::StateBackend, backend("waiting for the state backend")),
            Stage::Write => (Cause::StateBackend, backend("writing state")),
            Stage::Unlock => (Cause::StateBackend, backend("releasing the state lock")),
            Stage::Prompt(question) => (Cause::Prompt, format!("waiting for an answer to \"{question}\"")),
            Stage::Download(what) => {
                let from = outside.url.as_ref().map(|url| format!(" from {url}")).unwrap_or_default();
                (
                    Cause::Download,
                    format!("downloading {}{from}", what.as_deref().unwrap_or("providers or modules")),
                )
            }
            Stage::Remote => (
                Cause::ApiPolling,
                format!(
                    "following a remote run{}",
                    self.remote_run.as_ref().map(|url| format!(" at {url}")).unwrap_or_default()
                ),
            ),
            Stage::Provider if !outside.core_busy && self.last_provider.is_some() => {
                let (process, detail) =
                    self.silent_provider(self.last_provider.as_deref().unwrap_or_default());
                blocker.process = Some(process);
                (Cause::ProviderSilent, detail)
            }
            Stage::Core | Stage::Provider => self.own_work(outside.core_busy),
        };
        blocker.api = activity.api;
        InFlight {
            blocker,
            began: outside.began,
            advanced: if outside.stage == Stage::Lock { outside.began } else { self.advanced },
            alive_at: self.life_of_stage(),
            writes_state: outside.stage == Stage::Write,
            question: if let Stage::Prompt(question) = &outside.stage {
                Some(question.clone())
            } else {
                None
            },
            ..InFlight::default()
        }
    }
}
