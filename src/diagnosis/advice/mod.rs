//! What to do next, for each cause and for each change that an interrupt cut.

pub mod aws;
pub mod commands;

use jiff::Timestamp;

use super::blockers::InFlight;
use crate::address::Kind;
use crate::record::{Action, Advice, Api, Blocker, Cause, Phase, Program};
use crate::state::vertex::Fate;
use crate::text::{printable, spoken, typed};
use commands::Commands;

#[derive(Default)]
struct Steps(Vec<Advice>);

impl Steps {
    fn say(&mut self, sentence: &str) -> &mut Self {
        self.0.push(Advice { sentence: printable(sentence), command: None });
        self
    }

    fn run(&mut self, sentence: &str, command: &str) -> &mut Self {
        self.0.push(Advice { sentence: printable(sentence), command: Some(command.to_owned()) });
        self
    }
}

/// `at` is when the blocker was seen, if that is known.
pub fn for_blocker(work: &InFlight, commands: &Commands, at: Option<Timestamp>) -> Vec<Advice> {
    let (blocker, mut steps) = (&work.blocker, Steps::default());
    let is_provider =
        blocker.vertex.as_deref().is_some_and(|vertex| matches!(Kind::of(vertex), Kind::Provider(_)));
    if is_provider
        && !matches!(
            blocker.cause,
            Cause::GraphCycle | Cause::CoreBusy | Cause::Credentials | Cause::LocalCommand
        )
    {
        steps.say("The provider has not finished with its own configuration: check its credentials, proxy (HTTPS_PROXY) and endpoint.");
    }
    match blocker.cause {
        Cause::StateLock => state_lock(&mut steps, blocker, commands, at),
        Cause::StateBackend => state_backend(&mut steps, work, commands),
        Cause::Prompt => prompt(&mut steps, work),
        Cause::LocalCommand => local_command(&mut steps, blocker),
        Cause::RemoteCommand => remote_command(&mut steps, blocker),
        Cause::ApiThrottled | Cause::ApiFailing | Cause::ApiUnanswered => {
            api(&mut steps, blocker, commands, is_provider)
        }
        Cause::Credentials => credentials(&mut steps, blocker),
        Cause::ApiPolling => polling(&mut steps, blocker, commands),
        Cause::ProviderSilent => provider_silent(&mut steps, blocker, commands),
        Cause::Download => {
            steps.say("Check that this machine reaches the source, through its proxy (HTTPS_PROXY) and with its credentials.");
            steps.run("Then download again:", &commands.line(&["init"]));
        }
        Cause::GraphCycle => {
            steps.run(
                "Remove a reference or a depends_on between the cycle's members. To draw them:",
                &commands.line(&["graph", "-type=plan", "-draw-cycles"]),
            );
        }
        Cause::CoreBusy => {
            steps.say("Terraform was computing, not waiting. If the configuration is simply large, raise busy_window.");
        }
        Cause::Unknown => {
            steps.run("The log does not say why. To repeat the plan one vertex at a time, and keep the whole trace:", &commands.line_below(&["tfwatch", "--keep-logs", "--"], &["plan", "-parallelism=1"]));
        }
    }
    steps.0
}

fn state_lock(steps: &mut Steps, blocker: &Blocker, commands: &Commands, at: Option<Timestamp>) {
    let lock = blocker.lock.clone().unwrap_or_default();
    if let Some(who) = &lock.who {
        let age = at.zip(lock.created).and_then(|(at, created)| at.duration_since(created).try_into().ok());
        let age = age.map(|age| format!(" for {}", spoken(age))).unwrap_or_default();
        steps.say(&format!("{who} has held the lock{age}: find out whether that run is still going."));
    }
    let sentence = match lock.id {
        Some(_) => "To wait a minute for the lock, and then fail:",
        None => "To wait a minute for the lock, and then see its id and holder:",
    };
    steps.run(sentence, &commands.line(&["plan", "-lock-timeout=60s"]));
    let id = lock.id.as_deref().unwrap_or("LOCK_ID");
    steps.run("Only once you are sure that no other run is active:", &commands.line(&["force-unlock", id]));
}

fn state_backend(steps: &mut Steps, work: &InFlight, commands: &Commands) {
    if work.writes_state {
        steps.say("State was being written. Until that ends, this run's changes are recorded nowhere: do not kill Terraform, and do not apply again.");
        steps.run(
            "If the write fails, Terraform leaves errored.tfstate. Once the backend is back:",
            &commands.line(&["state", "push", "errored.tfstate"]),
        );
    }
    let host =
        work.blocker.api.as_ref().and_then(|api| api.host.as_deref()).unwrap_or("the backend's endpoint");
    let sentence = format!(
        "Check that this machine reaches {host} (VPN, proxy, credentials), then try the backend alone:"
    );
    steps.run(
        &sentence,
        &commands.line(if work.blocker.phase == Phase::Init { &["init"] } else { &["state", "list"] }),
    );
}

fn prompt(steps: &mut Steps, work: &InFlight) {
    let blocker = &work.blocker;
    match work.question.as_deref().and_then(|question| question.strip_prefix("var.")) {
        Some(name) => {
            steps.say(&format!("Give the variable a value, with -var '{name}=...' or TF_VAR_{name}."))
        }
        None if blocker.phase == Phase::Init => steps.say(
            "Answer in advance: -force-copy approves a state migration, and TF_WORKSPACE picks a workspace.",
        ),
        None => steps.say("Approve in advance with -auto-approve, or apply a saved plan."),
    };
    steps.say("Add -input=false where nobody can answer, so that a question fails at once.");
}

fn local_command(steps: &mut Steps, blocker: &Blocker) {
    let program = blocker.process.as_ref().filter(|program| program.pid.is_some());
    let program = program.map_or_else(|| "it".to_owned(), Program::title);
    let whose = blocker
        .vertex
        .as_ref()
        .map_or_else(|| "the command".to_owned(), |vertex| format!("the command of {vertex}"));
    steps.say(&format!(
        "Run {whose} directly, to see what {program} waits for: input, a lock or the network."
    ));
    if blocker.vertex.is_some() {
        steps.say(
            "If it is slow and silent by nature, give it a [[rule]] with a longer window in tfwatch.toml.",
        );
    }
}

fn remote_command(steps: &mut Steps, blocker: &Blocker) {
    match blocker.api.as_ref().and_then(|api| api.host.as_deref()).filter(|host| !host.starts_with('-')) {
        Some(host) => {
            let (host, port) = host
                .rsplit_once(':')
                .filter(|(host, _)| !host.contains(':'))
                .map_or((host, None), |(host, port)| (host, Some(port)));
            let port = port.into_iter().flat_map(|port| ["-p", port]);
            steps.run(
                "Connect directly, and run the provisioner's commands there:",
                &typed(["ssh", "-v"].into_iter().chain(port).chain([host])),
            )
        }
        None => steps.say("Connect to the host directly, and run the provisioner's commands there."),
    };
    steps.say("If it cannot be reached, check its address, firewall rules and bastion, and the connection block's timeout.");
}

fn api(steps: &mut Steps, blocker: &Blocker, commands: &Commands, is_provider: bool) {
    let api = blocker.api.clone().unwrap_or_default();
    let call = api.operation.as_deref().unwrap_or("the call");
    let is_change = blocker.action.is_some_and(Action::is_change);
    match (blocker.cause, &api.code) {
        (Cause::ApiThrottled, _) => {
            let subcommand = if is_change { "apply" } else { "plan" };
            steps.run("Make fewer calls at once:", &commands.line(&[subcommand, "-parallelism=1"]))
        }
        (Cause::ApiFailing, Some(code)) => steps.say(&format!(
            "The provider keeps retrying {call}, which fails with {code}: deal with that error first."
        )),
        (Cause::ApiFailing, None) => steps
            .say(&format!("The provider keeps retrying {call}, which fails: check the service's status.")),
        _ => steps.say(&format!(
            "Check that this machine reaches {} (VPN, proxy, firewall).",
            api.host.as_deref().unwrap_or("the API")
        )),
    };
    if !is_provider {
        steps.run(
            "If a plan that skips the refresh is quick, the API is at fault and not the configuration:",
            &commands.line(&["plan", "-refresh=false"]),
        );
        if blocker.cause != Cause::ApiThrottled {
            steps.run("To make one call at a time:", &commands.line(&["plan", "-parallelism=1"]));
        }
    }
    if api.provider.as_deref().is_some_and(|provider| provider.starts_with("aws")) {
        aws(steps, &api);
    }
}

fn aws(steps: &mut Steps, api: &Api) {
    steps
        .say("Look for an open event on the AWS Health dashboard: https://health.aws.amazon.com/health/home");
    let operation = api.operation.as_deref().and_then(|operation| operation.split_once('/'));
    let (Some((_, operation)), Some(code)) = (operation, aws::health_service(api)) else { return };
    let regions = api.region.iter().map(String::as_str).chain(["global"]).collect::<Vec<_>>().join(",");
    let endpoint = aws::health_endpoint(api.region.as_deref());
    let filter = format!("services={code},regions={regions},eventStatusCodes=open,upcoming");
    steps.run(
        "With a support plan that includes the Health API:",
        &typed(["aws", "health", "describe-events", "--region", endpoint, "--filter", &filter]),
    );
    let regional = |words: &[&str]| {
        typed(words.iter().copied().chain(api.region.iter().flat_map(|region| ["--region", region])))
    };
    let usage = format!("Name=Resource,Value={operation}");
    steps.run(
        "If AWS is healthy, find that API's usage metric in CloudWatch:",
        &regional(&["aws", "cloudwatch", "list-metrics", "--namespace", "AWS/Usage", "--dimensions", &usage]),
    );
    let event = format!("AttributeKey=EventName,AttributeValue={operation}");
    steps.run(
        "And see in CloudTrail who else calls it:",
        &regional(&[
            "aws",
            "cloudtrail",
            "lookup-events",
            "--lookup-attributes",
            &event,
            "--max-items",
            "50",
        ]),
    );
}

fn credentials(steps: &mut Steps, blocker: &Blocker) {
    let sentence = "The credentials have expired or are missing. Sign in again";
    match blocker.api.as_ref().and_then(|api| api.provider.as_deref()).unwrap_or_default() {
        "aws" => steps.run(&format!("{sentence}, and check them:"), "aws sts get-caller-identity"),
        "google" | "google-beta" => {
            steps.run(&format!("{sentence}:"), "gcloud auth application-default login")
        }
        "azurerm" => steps.run(&format!("{sentence}:"), "az login"),
        _ => steps.say(&format!("{sentence}.")),
    };
    steps.say("Give a long apply credentials that renew themselves (a profile with SSO or credential_process, an instance or workload identity), not a token in the environment.");
}

fn polling(steps: &mut Steps, blocker: &Blocker, commands: &Commands) {
    let Some(vertex) = blocker.vertex.as_deref() else {
        steps.say("Look at the operation where it runs: it may go on there.");
        return;
    };
    steps.say("Look up the object's status with its cloud. If it is only slow, give it a [[rule]] with a longer busy_window.");
    if matches!(Kind::of(vertex), Kind::Resource(_)) {
        steps.run("To destroy it alone:", &commands.line(&["destroy", &format!("-target={vertex}")]));
        steps.run(
            "Only if it was deleted elsewhere, drop it from state:",
            &commands.line(&["state", "rm", vertex]),
        );
    }
}

fn provider_silent(steps: &mut Steps, blocker: &Blocker, commands: &Commands) {
    if blocker.process.as_ref().is_some_and(Program::is_stopped) {
        steps.say("The provider's process was stopped by a signal or a debugger: find out what stopped it.");
    }
    steps.run(
        "Install the provider afresh, at its newest allowed version:",
        &commands.line(&["init", "-upgrade"]),
    );
    steps.say("If an upgrade brought this on, pin the last good version in required_providers.");
}

/// How to find out, and put right, what state says about a change that was cut.
pub fn for_cut_change(work: &InFlight, vertex: &str, commands: &Commands) -> Vec<Advice> {
    let mut steps = Steps::default();
    let import = commands.line(&["import", vertex, "ID"]);
    let fate = work.fate.unwrap_or(Fate::Unknown);
    match (work.blocker.action, fate) {
        _ if matches!(Kind::of(vertex), Kind::Action(_)) => steps.say("State does not track an action: check whether it took effect."),
        (Some(Action::Create), Fate::Absent) => steps.run("It is not in state, but it may exist. If it does, adopt it by its ID before the next apply:", &import),
        (Some(Action::Create), Fate::Completed) => steps.run("It is in state as complete. If the interrupt left it half done, replace it:", &commands.line(&["apply", &format!("-replace={vertex}")])),
        (Some(Action::Create), _) => {
            let old = if commands.may_be_old { " (an old Terragrunt takes no `run --`)" } else { "" };
            let sentence = if fate == Fate::Tainted {
                format!("It is tainted, so the next apply replaces it. If it is sound, keep it{old}:")
            } else {
                steps.run("See whether state has it:", &commands.line(&["state", "show", vertex]));
                format!("If it is tainted but sound, keep it{old}:")
            };
            steps.run(&sentence, &commands.line(&["untaint", vertex]));
            match fate {
                Fate::Tainted => &mut steps,
                _ => steps.run("If it exists but state lacks it, adopt it by its ID:", &import),
            }
        }
        (Some(Action::Delete), Fate::Absent | Fate::Completed) => {
            steps.run("Terraform dropped it from state, but a provider can report a cut delete as complete. If it still exists, adopt it again by its ID:", &import)
        }
        (Some(Action::Delete), _) => steps
            .run("It may be partly deleted. Check that it is still in state:", &commands.line(&["state", "show", vertex]))
            .run("If it still exists but state lacks it, adopt it again by its ID:", &import),
        _ => steps.run("It may be partly updated. See what is left to do:", &commands.line(&["plan", &format!("-target={vertex}")])),
    };
    steps.0
}
