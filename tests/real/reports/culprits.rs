//! Runs every printed `aws` command with the real CLI, against an endpoint on loopback.

use std::thread;
use std::time::Duration;

use tfwatch::diagnosis::advice::Case;
use tfwatch::diagnosis::advice::commands::{Commands, TypedCommand};
use tfwatch::diagnosis::blockers::InFlight;
use tfwatch::record::{Action, Api, Blocker, Cause};
use tiny_http::{Response, Server};

use crate::support::{Project, Tool};

/// The CLI checks each option, filter and query before it sends a request, so any request is a pass.
#[test]
fn the_aws_cli_accepts_every_command_and_none_changes_anything() {
    let (operation, region) = (Some("EC2/DeleteSecurityGroup".into()), Some("eu-west-1".into()));
    let api = Api { operation, region, provider: Some("aws".into()), ..Api::default() };
    let commands = Commands::new(&TypedCommand::default(), None, None);
    let mut lines = Vec::new();
    for (name, action, cause) in [
        ("vpc", Action::Create, Cause::ApiThrottled),
        ("security_group", Action::Delete, Cause::ApiPolling),
        ("subnet", Action::Delete, Cause::ApiPolling),
        ("vpc", Action::Delete, Cause::ApiPolling),
        ("internet_gateway", Action::Delete, Cause::ApiPolling),
        ("ebs_volume", Action::Delete, Cause::ApiPolling),
        ("lb_target_group", Action::Delete, Cause::ApiPolling),
        ("acm_certificate", Action::Delete, Cause::ApiPolling),
        ("eks_cluster", Action::Delete, Cause::ApiPolling),
        ("acm_certificate_validation", Action::Create, Cause::ApiPolling),
        ("autoscaling_group", Action::Create, Cause::ApiPolling),
    ] {
        let (vertex, api) = (Some(format!("aws_{name}.it")), Some(api.clone()));
        let blocker = Blocker { vertex, action: Some(action), cause, api, ..Blocker::default() };
        let work = InFlight { blocker, ..InFlight::default() };
        let id = Some("arn:aws:service:eu-west-1:123456789012:kind/name");
        let steps = Case { work: &work, id, terraform: None, commands: &commands, at: None }.next_steps();
        lines.extend(
            steps.into_iter().filter_map(|step| step.command).filter(|line| line.starts_with("aws ")),
        );
    }
    assert_eq!(lines.len(), 15, "{lines:#?}");

    let server = Server::http("127.0.0.1:0").unwrap();
    let mut project = Project::new(Tool::AWS, "");
    let endpoint = format!("http://{}", server.server_addr());
    let variables =
        [("AWS_ENDPOINT_URL", &*endpoint), ("AWS_ACCESS_KEY_ID", "a"), ("AWS_SECRET_ACCESS_KEY", "b")];
    project.env.extend(variables.map(|(name, value)| (name.into(), value.into())));
    let requests = lines.len();
    thread::spawn(move || {
        for _ in 0..requests {
            let Ok(Some(request)) = server.recv_timeout(Duration::from_secs(180)) else { return };
            request.respond(Response::from_string("<Error/>").with_status_code(403)).unwrap();
        }
    });
    for line in lines {
        let stderr = project.run(&line).stderr;
        let called = stderr.split_once("when calling the ").map_or("", |(_, rest)| rest);
        assert!(
            ["Describe", "List", "Lookup"].iter().any(|verb| called.starts_with(verb)),
            "{line}\n{stderr}"
        );
    }
}
