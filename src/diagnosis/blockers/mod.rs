//! Describes what one trace has in flight: each blocker with its cause and its facts.

pub mod peers;

use super::scripts::held_open;
use super::waiting::Waits;
use crate::address;
use crate::address::Kind;
use crate::calls::{CallStatus, WorkId};
use crate::masking;
use crate::parse::core_event::Step;
use crate::record::{Api, Blocker, Cause, Connection, ConnectionState, Phase, Program};
use crate::state::graph::VertexId;
use crate::state::invocation::Purpose;
use crate::state::outside_graph::Stage;
use crate::state::terraform::Terraform;
use crate::state::vertex::{Fate, Observed, RunningVertex};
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
        self.blocker.cause = call.cause.unwrap_or_default();
        self.blocker.api = call.api;
        self.blocker.detail = call.detail;
        self.blocker.connection = call.connection;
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
        if let Some(running) = self.graph.running.values().find(|running| running.id == work) {
            return self.describe_vertex(running, now);
        }
        if self.outside.stage == Stage::Core && self.graph.last_heartbeat > Some(self.advanced) {
            let mut waits = Waits::of(&self.graph);
            if let Some(&member) = waits.cycles().first() {
                return self.describe_awaited(member, Cause::GraphCycle, &mut waits);
            }
        }
        self.describe_outside_graph(now)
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
        let call = self.calls.status_at(running.id, now);
        let (kind, observed) = (running.kind(), &running.observed);
        let is_frozen = self.provider_is_stopped(kind);
        let has_logged_cause = call.cause.is_some_and(|cause| cause != Cause::ProviderSilent);
        let is_local =
            running.step == Step::Provision { remote: false } || kind == Kind::DataSource("external");
        let plugin = match &observed.credential_plugin {
            None if call.asks_sign_in => running.command.leaf.as_ref(),
            plugin => plugin.as_ref(),
        };
        // In a saved log nothing shows whether the plugin still runs.
        let asks_unseen = call.asks_sign_in && self.providers.is_empty() && !has_logged_cause;
        let (mut is_expected, mut is_certain) = (false, false);

        if running.step == (Step::Provision { remote: true }) {
            describe_remote_command(&mut blocker, running, call);
        } else if (plugin.is_some() || asks_unseen) && !call.is_expected {
            let waiter = format!("provider {}", kind.provider().unwrap_or_default());
            describe_sign_in(&mut blocker, &waiter, plugin);
            is_certain = true;
        } else if is_local || (running.command.leaf.is_some() && !has_logged_cause) {
            describe_local_command(&mut blocker, running);
            is_certain = running.command.is_leftover;
        } else if has_logged_cause && !is_frozen {
            (is_expected, is_certain) = (call.is_expected, call.is_certain);
            describe_call(&mut blocker, call, observed);
        } else if running.is_sleep() && !is_frozen {
            blocker.detail = "it is a time_sleep, which waits for as long as it is configured to".into();
        } else if let Some(provider) = kind.provider().filter(|_| !running.core_busy) {
            self.describe_silent_provider(&mut blocker, provider, observed);
            is_expected = blocker.cause == Cause::ApiPolling;
            if !is_frozen && !call.detail.is_empty() {
                blocker.detail += &format!("; {}", call.detail);
            }
        } else {
            self.describe_own_work(&mut blocker, running.core_busy, observed);
        }
        let is_certain = is_certain || blocker.connection.as_ref().is_some_and(Connection::has_failed);
        InFlight {
            blocker,
            began: running.began,
            advanced: running.stepped,
            alive_at: self.life_of(running),
            is_expected,
            is_certain,
            fate: running.cut.then_some(Fate::Unknown),
            remote_id: running.remote_id.clone(),
            ..InFlight::default()
        }
    }

    fn describe_silent_provider(&self, blocker: &mut Blocker, provider: &str, observed: &Observed) {
        let candidates: Vec<_> = self.providers_of(provider).collect();
        let version =
            self.versions.iter().find(|version| version.name.strip_prefix("provider ") == Some(provider));
        let title = format!(
            "provider {provider}{}",
            version.map(|known| format!(" {}", known.version)).unwrap_or_default()
        );
        if let Some(&stopped) = candidates.iter().find(|program| program.is_stopped()) {
            blocker.cause = Cause::ProviderSilent;
            blocker.detail = format!("{title} is stopped by a signal");
            blocker.process = Some(stopped.clone());
            return;
        }
        // Each alias has a process of its own, and nothing says which is whose.
        blocker.process = Some(match candidates[..] {
            [only] => only.clone(),
            _ => Program { name: format!("terraform-provider-{provider}"), ..Program::default() },
        });
        peers::describe_silent_provider(blocker, &title, observed);
    }

    fn describe_own_work(&self, blocker: &mut Blocker, is_busy: bool, observed: &Observed) {
        let tool = self.tool();
        if is_busy {
            blocker.cause = Cause::CoreBusy;
            blocker.detail = format!("{tool} itself is using the CPU");
        } else {
            blocker.detail = format!("{tool} has logged nothing further");
            peers::add_connection(blocker, observed.connection.as_ref());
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
        let is_certain = cause == Cause::GraphCycle;
        InFlight { blocker, began: self.advanced, advanced: self.advanced, is_certain, ..InFlight::default() }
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
            Stage::Core | Stage::Provider => Default::default(),
        };
        blocker.api = activity.api;
        blocker.connection = activity.connection;
        let observed = &outside.observed;
        match (&outside.stage, &self.last_provider) {
            _ if observed.credential_plugin.is_some() => {
                describe_sign_in(&mut blocker, "the state backend", observed.credential_plugin.as_ref());
            }
            (Stage::Provider, Some(provider)) if !outside.core_busy => {
                self.describe_silent_provider(&mut blocker, provider, &Observed::default());
            }
            (Stage::Core | Stage::Provider, _) => {
                self.describe_own_work(&mut blocker, outside.core_busy, observed)
            }
            (Stage::Prompt(_) | Stage::Remote, _) => {}
            _ if blocker.connection.is_none() => {
                peers::add_connection(&mut blocker, observed.connection.as_ref())
            }
            _ => {}
        }
        let is_certain = activity.is_certain
            || matches!(blocker.cause, Cause::StateLock | Cause::Prompt | Cause::Credentials)
            || blocker.connection.as_ref().is_some_and(Connection::has_failed);
        InFlight {
            blocker,
            began: outside.began,
            advanced: if outside.stage == Stage::Lock { outside.began } else { self.advanced },
            alive_at: self.life_of_stage(),
            is_certain,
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

/// A cause that the provider's log gives, with the connection that bears it out.
fn describe_call(blocker: &mut Blocker, call: CallStatus, observed: &Observed) {
    blocker.cause = call.cause.unwrap_or_default();
    blocker.detail = call.detail;
    blocker.api = call.api;
    blocker.connection = call.connection;
    if let Some(connection) = &mut blocker.connection {
        peers::name_peer(connection, blocker.api.as_ref());
    }
    let is_answered = |it: &&Connection| it.state == ConnectionState::Answered;
    let has_answers =
        blocker.cause == Cause::ApiPolling || blocker.api.as_ref().is_some_and(|it| it.status.is_some());
    if blocker.connection.is_none() && !call.is_expected {
        peers::add_connection(
            blocker,
            observed.connection.as_ref().filter(|it| is_answered(it) == has_answers),
        );
    }
}

fn describe_sign_in(blocker: &mut Blocker, waiter: &str, plugin: Option<&Program>) {
    let title = plugin.map_or_else(|| "a plugin".to_owned(), Program::title);
    blocker.cause = Cause::Credentials;
    blocker.detail =
        format!("{waiter} is waiting for credentials from {title}, which may want someone to sign in");
    blocker.process = plugin.cloned();
}

fn describe_local_command(blocker: &mut Blocker, running: &RunningVertex) {
    let command = &running.command;
    let what =
        if matches!(running.step, Step::Provision { .. }) { "local-exec" } else { "the external program" };
    blocker.cause = Cause::LocalCommand;
    blocker.detail = match &command.leaf {
        Some(leaf) if command.is_leftover => held_open(what, &leaf.title()),
        Some(leaf) => format!("{what} is running {}", leaf.title()),
        None => format!("{what} is running"),
    };
    if command.leaf.is_some() || command.last_output.is_some() {
        let program =
            command.leaf.clone().unwrap_or_else(|| Program { name: what.into(), ..Program::default() });
        blocker.process =
            Some(Program { last_output: command.last_output.as_deref().map(masking::line), ..program });
    }
    peers::add_connection(blocker, running.observed.connection.as_ref());
}

fn describe_remote_command(blocker: &mut Blocker, running: &RunningVertex, call: CallStatus) {
    let host = running.command.host.as_deref();
    blocker.cause = Cause::RemoteCommand;
    blocker.detail = call.detail;
    if blocker.detail.is_empty() {
        blocker.detail = format!("a provisioner is waiting on {}", host.unwrap_or("a remote host"));
    }
    blocker.api = call.api.or_else(|| Some(Api { host: Some(host?.to_owned()), ..Api::default() }));
    blocker.connection = call.connection;
    blocker.process = Some(Program {
        name: host.unwrap_or("remote-exec").to_owned(),
        last_output: running.command.last_output.as_deref().map(masking::line),
        ..Program::default()
    });
}
