//! `tfwatch report --aws-health`, through the real aws CLI and a Health API on loopback.

use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde_json::{Value, json};
use tiny_http::{Response, Server};

use crate::support::{Project, Tool};

const DASHBOARD: &str = "https://health.aws.amazon.com/health/home";

fn project(server: &Server) -> Project {
    let mut project = Project::new(Tool::AWS, "");
    project.write("run.json", include_str!("../../fixtures/records/format-1.json"));
    let endpoint = format!("http://{}", server.server_addr());
    let variables =
        [("AWS_ENDPOINT_URL", &*endpoint), ("AWS_ACCESS_KEY_ID", "a"), ("AWS_SECRET_ACCESS_KEY", "b")];
    project.env.extend(variables.map(|(name, value)| (name.into(), value.into())));
    project
}

/// Gives this answer so many times, and returns what was asked.
fn answering(times: usize, status: u16, answer: Value) -> (Project, JoinHandle<Vec<Value>>) {
    let server = Server::http("127.0.0.1:0").unwrap();
    let project = project(&server);
    let serve = move |_| {
        let mut request = server.recv_timeout(Duration::from_secs(180)).unwrap().expect("a request");
        let asked = serde_json::from_reader(request.as_reader()).unwrap();
        request.respond(Response::from_string(answer.to_string()).with_status_code(status)).unwrap();
        asked
    };
    (project, thread::spawn(move || (0..times).map(serve).collect()))
}

fn report(project: &Project, format: &str) -> String {
    project.run(&format!("tfwatch report run.json --aws-health --format {format}")).assert_code(0).stdout
}

#[test]
fn open_events_in_the_blockers_region_reach_every_format() {
    let event = json!({
        "eventTypeCode": "AWS_EC2_API_ISSUE", "service": "EC2", "region": "eu-west-1", "startTime": 1_772_614_200
    });
    let (project, asked) = answering(4, 200, json!({"events": [event]}));
    for format in ["text", "markdown", "html"] {
        let text = report(&project, format).replace('`', "");
        assert!(
            text.contains("AWS_EC2_API_ISSUE (EC2 in eu-west-1, since 2026-03-04 08:50:00 UTC)"),
            "{text}"
        );
        assert!(text.contains(DASHBOARD));
    }
    let record: Value = serde_json::from_str(&report(&project, "json")).unwrap();
    assert_eq!(record["aws_health"]["events"][0]["started_at"], "2026-03-04T08:50:00Z");
    let filter = &asked.join().unwrap()[0]["filter"];
    assert_eq!((&filter["services"], &filter["regions"]), (&Value::Null, &json!(["eu-west-1", "global"])));
}

#[test]
fn every_other_answer_is_told_with_the_dashboard() {
    for (status, answer, told) in [
        (200, json!({"events": []}), "No open event for EC2 or any other service in eu-west-1"),
        (400, json!({"__type": "SubscriptionRequiredException"}), "support plan does not include"),
        (400, json!({"__type": "AccessDeniedException", "message": "no"}), "AccessDeniedException"),
    ] {
        let text = report(&answering(1, status, answer).0, "text");
        assert!(text.contains(told) && text.contains(DASHBOARD), "{text}");
    }
}

#[test]
fn a_silent_or_missing_cli_does_not_cost_the_report() {
    let server = Server::http("127.0.0.1:0").unwrap();
    let project = project(&server);
    let text = report(&project, "text");
    assert!(text.contains("had no answer within") && text.contains(DASHBOARD), "{text}");
    project.assert_no_process_left();

    std::fs::remove_file(project.path("../bin/aws")).unwrap();
    let text = project.run("PATH=../bin tfwatch report run.json --aws-health").assert_code(0).stdout;
    assert!(text.contains("the aws CLI is not on PATH") && text.contains(DASHBOARD), "{text}");
}
