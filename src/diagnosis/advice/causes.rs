//! What to do next about a blocker, for each cause. A step that cannot help it is left out.

use jiff::Timestamp;

use super::commands::Commands;
use super::shell::ShellCommand;
use super::typed::Typed;
use super::{aws, culprits, say};
use crate::address::{self, Kind};
use crate::diagnosis::blockers::InFlight;
use crate::masking;
use crate::process::details::split_port;
use crate::record::{Action, Advice, Api, Blocker, Cause, ConnectionState, Phase, Program};
use crate::state::arguments::Arguments;
use crate::state::graph::Vertex;
use crate::state::terraform::Terraform;
use crate::text::{between, spoken};

/// A blocker, with all else that its next steps depend on.
pub struct Case<'a> {
    pub work: &'a InFlight,
    /// The remote object's id, if it is known and may be shown.
    pub id: Option<&'a str>,
    pub terraform: Option<&'a Terraform>,
    pub commands: &'a Commands,
    /// When the blocker was seen, if that is known.
    pub at: Option<Timestamp>,
}

impl Case<'_> {
    pub fn next_steps(&self) -> Vec<Advice> {
        let mut steps = Vec::from_iter(self.connection());
        match self.blocker().cause {
            Cause::StateLock => steps.extend(self.state_lock()),
            Cause::StateBackend => steps.extend(self.state_backend()),
            Cause::Prompt => steps.extend(self.prompt()),
            Cause::LocalCommand => steps.extend(self.local_command()),
            Cause::RemoteCommand => steps.extend(self.remote_command()),
            Cause::ApiThrottled | Cause::ApiFailing | Cause::ApiUnanswered => steps.extend(self.api()),
            Cause::Credentials => steps.extend(self.credentials()),
            Cause::ApiPolling => steps.extend(self.polling()),
            Cause::ProviderSilent => steps.extend(self.provider_silent()),
            Cause::Download => steps.extend([
                say("Check that this machine reaches the source, through its proxy (HTTPS_PROXY) and with its credentials."),
                self.init().advice("Then download again"),
            ]),
            Cause::GraphCycle => {
                let mut graph = self.commands.other("graph", &[]).with("type", "plan");
                graph.turn_on("draw-cycles");
                let purpose = "Remove a reference or a depends_on between the members of the cycle. To draw them";
                steps.push(self.commands.command(&graph).advice(purpose));
            }
            Cause::CoreBusy => steps.push(say(
                "Terraform was computing, not waiting. If the configuration is simply large, raise busy_window.",
            )),
            Cause::Unknown => steps.extend(self.unknown()),
        }
        steps
    }

    fn blocker(&self) -> &Blocker {
        &self.work.blocker
    }

    fn kind(&self) -> Option<Kind<'_>> {
        self.blocker().vertex.as_deref().map(Kind::of)
    }

    fn is_provider(&self) -> bool {
        matches!(self.kind(), Some(Kind::Provider(_)))
    }

    /// Whether it is the refresh of a managed resource, which `-refresh=false` would skip.
    fn is_refresh(&self) -> bool {
        let blocker = self.blocker();
        matches!(self.kind(), Some(Kind::Resource(_)))
            && blocker.action == Some(Action::Read)
            && blocker.phase != Phase::Apply
    }

    fn host(&self) -> Option<&str> {
        self.blocker().api.as_ref()?.host.as_deref()
    }

    fn connection_state(&self) -> Option<ConnectionState> {
        self.blocker().connection.as_ref().map(|connection| connection.state)
    }

    /// Whether the connection has never opened, so that nothing at its far end can matter.
    fn cannot_connect(&self) -> bool {
        use ConnectionState::{Answered, Unanswered};
        self.connection_state().is_some_and(|state| !matches!(state, Answered | Unanswered))
    }

    /// The user's own `init` if that is what ran.
    fn init(&self) -> ShellCommand {
        let own = self.commands.repeatable().filter(|asked| asked.verb() == "init");
        self.commands.command(&own.unwrap_or_else(|| self.commands.other("init", &[])))
    }

    fn connection(&self) -> Option<Advice> {
        let connection = self.blocker().connection.as_ref()?;
        let peer = connection.peer.as_str();
        let (host, port) = host_and_port(peer)?;
        let probe = || ShellCommand::of(["nc", "-vz", "-w", "5", host].into_iter().chain(port.as_deref()));
        Some(match connection.state {
            ConnectionState::Answered => return None,
            ConnectionState::Unresolved => ShellCommand::of(["getent", "hosts", host])
                .advice(&format!("{host} does not resolve: check its spelling, the region, DNS and the VPN. To try it alone")),
            ConnectionState::Refused => probe().advice(&format!(
                "{peer} refuses connections: check the endpoint, and start the tunnel, proxy or server that should listen there. To try it alone"
            )),
            ConnectionState::Connecting | ConnectionState::Unreachable => probe().advice(&format!(
                "No connection to {peer} opens: check the VPN, routes, firewall rules and proxy (HTTPS_PROXY). To try it alone"
            )),
            ConnectionState::Unanswered => say(&format!(
                "{peer} took a request and has not answered. Look on that server for what it waits on, such as a lock."
            )),
        })
    }

    fn state_lock(&self) -> Vec<Advice> {
        let lock = self.blocker().lock.clone().unwrap_or_default();
        let mut steps = Vec::new();
        if let Some(who) = &lock.who {
            let age = lock.created.zip(self.at).map(|(created, at)| between(created, at));
            let holds = match age.filter(|age| !age.is_zero()) {
                Some(age) => format!("has held the lock for {}", spoken(age)),
                None => "holds the lock".to_owned(),
            };
            steps.push(say(&format!("{who} {holds}: find out whether that run is still going.")));
        }
        let purpose = match lock.id {
            Some(_) => "To see whether the lock comes free within a minute",
            None => "To wait a minute for the lock, and then see its id and holder",
        };
        steps.push(self.commands.command(&self.commands.plan().with("lock-timeout", "60s")).advice(purpose));
        steps.push(match self.terraform.is_some_and(|terraform| terraform.custody.is_local) {
            true => {
                say("This state is a local file, so its lock comes free when the process that holds it ends.")
            }
            false => self.commands.force_unlock(lock.id.as_deref()),
        });
        steps
    }

    fn state_backend(&self) -> Vec<Advice> {
        let mut steps = Vec::new();
        if self.work.writes_state {
            let directory = self.terraform.and_then(|terraform| terraform.origin.directory.as_deref());
            steps.push(say(
                "State was being written. Until that ends, this run's changes are recorded nowhere: do not kill Terraform, and do not apply again.",
            ));
            steps.push(self.commands.push(directory.unwrap_or_default()).advice(
                "If the write fails, Terraform leaves errored.tfstate. Push that once the backend is back",
            ));
        }
        let purpose = match self.connection_state() {
            Some(_) => "Then try the backend alone".to_owned(),
            None => format!(
                "Check that this machine reaches {} (VPN, proxy, credentials), then try the backend alone",
                masking::sentence(self.host().unwrap_or("the backend"))
            ),
        };
        let command = match self.blocker().phase {
            Phase::Init => self.init(),
            _ => self.commands.command(&self.commands.other("state list", &[])),
        };
        steps.push(command.advice(&purpose));
        steps
    }

    fn prompt(&self) -> Vec<Advice> {
        let answer = match self.work.question.as_deref().and_then(|question| question.strip_prefix("var.")) {
            Some(name) => format!("Give the variable a value, with -var '{name}=...' or TF_VAR_{name}."),
            None if self.blocker().phase == Phase::Init => {
                "Run init in a terminal, where you can answer. If it asks for a workspace, TF_WORKSPACE picks one.".into()
            }
            None if self.terraform.is_none() => return vec![say("Run the command in a terminal, where you can answer.")],
            None => "Run it in a terminal, where you can answer. Where nobody can, save a plan with -out, review it, and apply that file.".into(),
        };
        vec![say(&answer), say("Add -input=false where nobody can answer, so that a question fails at once.")]
    }

    fn local_command(&self) -> Vec<Advice> {
        let program = self.blocker().process.as_ref().filter(|program| program.pid.is_some());
        let program = program.map_or("it", |program| program.name.as_str());
        let command = match self.kind() {
            Some(Kind::Resource(_)) => "the provisioner's command",
            Some(_) => "its program",
            None => "that step",
        };
        let mut steps = vec![say(&format!(
            "If it is safe to repeat, run {command} by hand to see what {program} waits for: input, a lock or the network."
        ))];
        if self.blocker().vertex.is_some() {
            steps.push(say("If it is slow and silent by nature, give the resource a [[rule]] with a longer window in tfwatch.toml."));
        }
        steps
    }

    fn remote_command(&self) -> Vec<Advice> {
        let is_winrm = |port: &Option<String>| matches!(port.as_deref(), Some("5985" | "5986"));
        let connect = match self.host().and_then(host_and_port).filter(|(_, port)| !is_winrm(port)) {
            None => say("Connect to the host yourself, and run the provisioner's commands there."),
            Some((host, port)) => {
                let port = port.iter().flat_map(|port| ["-p", port]);
                ShellCommand::of(["ssh", "-v"].into_iter().chain(port).chain([host]))
                    .advice("Connect yourself, with the connection block's user and key, and run the provisioner's commands there")
            }
        };
        vec![
            connect,
            say(
                "If it cannot be reached, check its address, firewall rules and bastion, and the connection block's timeout.",
            ),
        ]
    }

    fn api(&self) -> Vec<Advice> {
        let blocker = self.blocker();
        let api = blocker.api.clone().unwrap_or_default();
        if self.cannot_connect() {
            return self.skip_refresh().into_iter().collect();
        }
        let call = masking::detail(api.operation.as_deref().unwrap_or("a call"));
        let mut steps = Vec::new();
        match (blocker.cause, api.code.as_deref().map(masking::detail)) {
            (Cause::ApiThrottled, _) if self.work.is_expected => {
                steps.push(say("The provider is sleeping until the rate limit allows more calls, and will then go on by itself."));
            }
            (Cause::ApiThrottled, _) if self.is_provider() => {}
            (Cause::ApiThrottled, _) => steps.extend(self.one_at_a_time("To make fewer calls at once")),
            (Cause::ApiFailing, Some(code)) => {
                steps.push(say(&format!(
                    "The provider keeps retrying {call}, which fails with {code}: deal with that error first."
                )));
            }
            (Cause::ApiFailing, None) => {
                steps.push(say(&format!(
                    "The provider keeps retrying {call}, which fails: check the service's status."
                )));
            }
            _ if blocker.connection.is_some() => {}
            _ => steps.push(say(&format!(
                "Check that this machine reaches {} (VPN, proxy, firewall).",
                masking::sentence(self.host().unwrap_or("the API"))
            ))),
        }
        if blocker.cause == Cause::ApiFailing && api.status.is_none_or(|status| status < 500) {
            steps.extend(self.culprits());
        }
        steps.extend(self.provider_configuration());
        steps.extend(self.skip_refresh());
        if blocker.cause != Cause::ApiThrottled && self.owner_is_in_doubt(&api) {
            steps.extend(self.one_at_a_time("To see which resource makes the call"));
        }
        steps.extend(aws::steps(blocker.cause, &api, self.commands));
        steps
    }

    fn owner_is_in_doubt(&self, api: &Api) -> bool {
        self.blocker().vertex.is_none() || !api.shared_with.is_empty()
    }

    fn culprits(&self) -> Vec<Advice> {
        let (Some(kind), Some(action)) = (self.kind(), self.blocker().action) else { return Vec::new() };
        culprits::find(
            kind,
            action,
            self.id,
            self.blocker().api.as_ref().and_then(|api| api.region.as_deref()),
            self.commands,
        )
    }

    fn provider_configuration(&self) -> Option<Advice> {
        self.is_provider().then(|| {
            say("The provider has not finished setting itself up: check its credentials, proxy (HTTPS_PROXY) and endpoint.")
        })
    }

    /// The user's own command with `-parallelism=1`, unless it already had that.
    fn one_at_a_time(&self, purpose: &str) -> Option<Advice> {
        if self.commands.asked.as_ref().is_some_and(|asked| asked.value("parallelism") == Some("1")) {
            return None;
        }
        Some(match self.commands.repeatable().filter(Arguments::walks_resources) {
            Some(asked) => self.commands.again(&asked.with("parallelism", "1")).advice(purpose),
            None => say(&format!("{purpose}, add -parallelism=1 when you run your own command again.")),
        })
    }

    fn skip_refresh(&self) -> Option<Advice> {
        let plan = self.commands.plan();
        (self.is_refresh() && !plan.is_on("refresh-only")).then(|| {
            let command = self.commands.command(&plan.with("refresh", "false"));
            command.advice("If a plan that skips the refresh is quick, the fault is in the API and not in the configuration")
        })
    }

    fn credentials(&self) -> Vec<Advice> {
        let blocker = self.blocker();
        if let Some(plugin) =
            blocker.process.as_ref().filter(|it| !it.name.starts_with("terraform-provider-"))
        {
            return vec![say(&format!(
                "{} may be waiting for someone to sign in. Sign in with it in a terminal first; where nobody can, use a login that asks nothing, such as a workload identity.",
                plugin.name
            ))];
        }
        let sign_in = "The credentials have expired or are missing. Sign in again";
        let provider = blocker.api.as_ref().and_then(|api| api.provider.as_deref());
        let first = match provider.or(self.kind().and_then(Kind::provider)).unwrap_or_default() {
            "aws" => self
                .commands
                .beside(["aws", "sts", "get-caller-identity"])
                .advice(&format!("{sign_in}, and check them")),
            "google" | "google-beta" => {
                ShellCommand::of(["gcloud", "auth", "application-default", "login"]).advice(sign_in)
            }
            "azurerm" | "azapi" | "azuread" => ShellCommand::of(["az", "login"]).advice(sign_in),
            _ => say(&format!("{sign_in}.")),
        };
        vec![
            first,
            say(
                "Give a long run credentials that renew themselves (a profile with SSO or credential_process, an instance or workload identity), not a token in the environment.",
            ),
        ]
    }

    fn polling(&self) -> Vec<Advice> {
        let Some(vertex) = self.blocker().vertex.as_deref() else {
            return vec![say("Look at the operation where it runs: it may go on there.")];
        };
        let mut steps = self.culprits();
        steps.push(say(
            "Look up the object's status with its cloud. If it is only slow, give it a [[rule]] with a longer busy_window in tfwatch.toml.",
        ));
        let is_delete = self.blocker().action == Some(Action::Delete);
        // The address of a deposed object is that of its replacement, which must stay.
        if !(is_delete || self.is_refresh()) || self.has_deposed(vertex) {
            return steps;
        }
        if is_delete {
            steps.extend(self.retry_delete(vertex));
        }
        steps.push(
            self.commands
                .command(&self.commands.other("state rm", &[vertex]))
                .with_caveat("If it does exist, Terraform stops managing it.")
                .advice("Only if the object is already gone, drop it from state"),
        );
        steps
    }

    fn has_deposed(&self, vertex: &str) -> bool {
        let is_deposed = |known: &Vertex| {
            let (address, suffix) = address::split(known.name());
            address == vertex && suffix.contains("deposed")
        };
        self.terraform.is_some_and(|terraform| terraform.graph.vertices.iter().any(is_deposed))
    }

    /// The user's own command, narrowed to a delete that was part of it.
    fn retry_delete(&self, vertex: &str) -> Option<Advice> {
        let asked = self.commands.repeatable().filter(Arguments::walks_resources)?;
        let (subcommand, caveat) = match asked.destroys() {
            true => ("destroy", "It also destroys whatever still depends on it."),
            false => (
                "apply",
                "The plan also has its replacement, if it gets one, and any change that is due to what it depends on.",
            ),
        };
        let command = self.commands.command(&self.commands.other(subcommand, &[]).with("target", vertex));
        Some(command.with_caveat(caveat).advice("To try this delete again before the rest"))
    }

    fn provider_silent(&self) -> Vec<Advice> {
        let blocker = self.blocker();
        if blocker.process.as_ref().is_some_and(Program::is_stopped) {
            return vec![say(
                "The provider's process was stopped by a signal or a debugger: find out what stopped it.",
            )];
        }
        let mut steps = self.culprits();
        steps.extend(self.provider_configuration());
        steps.extend(self.skip_refresh());
        // A provider that is at work on a resource is installed and has started.
        if blocker.vertex.is_none() {
            let mut init = self.commands.other("init", &[]);
            init.turn_on("upgrade");
            let caveat = "It moves every provider and module to its newest allowed version, and rewrites the lock file.";
            let purpose = "If the provider does not start, install it afresh";
            steps.push(self.commands.command(&init).with_caveat(caveat).advice(purpose));
        } else if steps.is_empty() && blocker.connection.is_none() {
            steps.push(say(
                "The provider logs nothing while it waits. Look up the object's status with its service; if it is only slow, declare a longer timeout on the resource, which tfwatch honours, or give it a [[rule]] with a longer window in tfwatch.toml.",
            ));
        }
        if blocker.stack.as_ref().is_some_and(|frames| !frames.is_empty()) {
            steps.push(say("Search the provider's issues for the function that it was in."));
        }
        if blocker.connection.is_none() {
            steps.push(say("If this began with an upgrade of the provider, pin the last good version in required_providers."));
        }
        steps
    }

    fn unknown(&self) -> Vec<Advice> {
        if self.kind() == Some(Kind::Resource("time_sleep")) {
            return vec![say("It sleeps for as long as its configuration says.")];
        }
        let mut steps = self.culprits();
        steps.extend(self.provider_configuration());
        steps.extend(self.skip_refresh());
        if self.blocker().action.is_some_and(Action::is_change) {
            steps.push(say(
                "Look up the object's status with its service: the change may still be going on there.",
            ));
        }
        let is_watched = !matches!(self.commands.typed, Typed::Unknown);
        steps.push(match self.commands.repeatable().filter(Arguments::walks_resources) {
            Some(asked) if is_watched => self
                .commands
                .again(&asked.with("parallelism", "1"))
                .below(&["tfwatch", "--keep-logs", "--"])
                .advice("Nothing shows why. To repeat the run one resource at a time, and keep its whole trace"),
            _ => say("Nothing shows why. To see more, put `tfwatch --keep-logs --` before your command when you run it again."),
        });
        steps
    }
}

/// Parts `host:port` for a command. A host that holds a secret is refused, and so is one that a program
/// would take for an option.
fn host_and_port(peer: &str) -> Option<(&str, Option<String>)> {
    let (host, port) = split_port(peer);
    let is_usable = !host.starts_with('-') && masking::sentence(host) == host;
    is_usable.then(|| (host.trim_matches(['[', ']']), port.map(|port| port.to_string())))
}
