//! The webhook, spans over OTLP, and the origin that they carry.

use std::net::TcpListener;
use std::sync::mpsc::channel;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value::StringValue;
use opentelemetry_proto::tonic::trace::v1::Span;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use prost::Message;
use serde_json::{Value, json};

use super::receiver::Receiver;
use super::{HANG, HANG_RULE};
use crate::support::cloud::server::{self, Reply};
use crate::support::{Project, Tool};

const APPLY: &str = "tfwatch -- terraform apply -auto-approve";
const PLAN: &str = "tfwatch -- terraform plan";
/// The secret part of a webhook's URL.
const TOKEN: &str = "/services/T0/hush-hush";

fn hanging() -> Project {
    let project = Project::new(Tool::TERRAFORM, HANG);
    project.write("tfwatch.toml", HANG_RULE);
    project
}

pub fn attribute<'a>(attributes: &'a [KeyValue], key: &str) -> Option<&'a str> {
    match attributes.iter().find(|it| it.key == key)?.value.as_ref()?.value.as_ref()? {
        StringValue(text) => Some(text),
        _ => None,
    }
}

pub fn decode(body: &[u8]) -> (Vec<KeyValue>, Vec<Span>) {
    let sent = ExportTraceServiceRequest::decode(body).unwrap().resource_spans.remove(0);
    (sent.resource.unwrap().attributes, sent.scope_spans.into_iter().flat_map(|it| it.spans).collect())
}

#[test]
fn a_stall_is_posted_twice_with_its_origin_and_no_secret() {
    let receiver = Receiver::start();
    let url = receiver.url() + TOKEN;
    let project = hanging();
    project.write(
        "main.tf",
        &("variable \"password\" {}".to_owned() + &HANG.replace("sleep", "cat url; sleep")),
    );
    project.write("url", &format!("posting to {url}\n"));
    project.write("../company.toml", &format!("[alerts]\nwebhook = '{url}'"));
    project.run("terraform workspace new prod").assert_code(0);
    let commit = "git init -q && git -c user.name=a -c user.email=a@b commit -qm a --allow-empty && git rev-parse HEAD";
    let commit = project.run(commit).assert_code(0).stdout;
    let variables =
        "TFWATCH_LOG=trace TFWATCH_CONFIG=../company.toml GITLAB_USER_LOGIN=ann CI_JOB_URL=https://ci.test/7";
    let finished = project.run(&format!("{variables} {APPLY} -var password=swordfish")).assert_code(124);

    let received = receiver.take();
    assert_eq!(received.iter().map(|it| it.url.as_str()).collect::<Vec<_>>(), [TOKEN, TOKEN]);
    let posts: Vec<Value> = received.iter().map(|it| serde_json::from_slice(&it.body).unwrap()).collect();
    let host = project.run("uname -n").stdout;
    let origin = json!({"user": "ann", "host": host.trim(), "workspace": "prod", "commit": commit.trim(), "ci_url": "https://ci.test/7"});
    let record = project.record();
    assert_eq!(record["origin"], origin);
    for (post, event, outcome) in [(&posts[0], "stuck", "running"), (&posts[1], "ended", "stalled")] {
        assert_eq!(
            (&post["event"], &post["outcome"], &post["origin"]),
            (&json!(event), &json!(outcome), &origin)
        );
        let text = post["text"].as_str().unwrap();
        let parts = ["terraform_data.hang", "local_command", "by `ann`", "https://ci.test/7"];
        assert!(parts.iter().all(|part| text.contains(part)), "{text}");
    }
    // Terraform's own error, in its box, repeats what the provisioner printed.
    let own_lines: Vec<_> = finished.stderr.lines().filter(|line| !line.contains('│')).collect();
    let shown = format!("{posts:?}{record}{own_lines:?}");
    assert!(!shown.contains("hush") && !shown.contains("swordfish"), "{shown}");
}

#[test]
fn the_commit_is_found_in_packed_refs_and_worktrees() {
    let project = hanging();
    let set_up = "git init -q && git add . && git -c user.name=a -c user.email=a@b commit -qm a && \
        git worktree add -q ../other && git pack-refs --all && git rev-parse HEAD";
    let commit = project.run(set_up).assert_code(0).stdout;
    for place in ["cd .", "cd ../other", "git checkout -q --detach"] {
        let record =
            project.run(&format!("{place} && tfwatch --report /dev/stdout -- true")).assert_code(0).stdout;
        assert_eq!(
            serde_json::from_str::<Value>(&record).unwrap()["origin"]["commit"],
            commit.trim(),
            "{place}"
        );
    }
}

#[test]
fn a_healthy_run_posts_nothing_and_spans_are_sent_only_if_asked_for() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let project = hanging();
    for variables in [
        format!("TFWATCH_WEBHOOK={url}"),
        "TFWATCH_OTLP=1 OTEL_SDK_DISABLED=true".into(),
        format!("TFWATCH_OTLP=1 TRACEPARENT=00-{}-{}-00", "1".repeat(32), "2".repeat(16)),
    ] {
        project.run(&format!("OTEL_EXPORTER_OTLP_ENDPOINT={url} {variables} {PLAN}")).assert_code(0);
        assert!(listener.accept().is_err(), "{variables}");
    }
}

#[test]
fn a_dead_receiver_costs_one_line() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let refusing = Receiver::answering(|url| (403, url.into()));
    let (untrusted, _) = server::start(|_, _| Some(Reply::json(200, json!({}))));
    let project = hanging();
    for (url, why) in [
        (format!("http://{}", silent.local_addr().unwrap()), "it did not answer in time"),
        (refusing.url(), "it answered 403 Forbidden"),
        (format!("https://{untrusted}"), "TLS failed"),
        ("no such thing".into(), "URL"),
    ] {
        let variables = format!(
            "TFWATCH_WEBHOOK='{url}{TOKEN}' TFWATCH_OTLP=1 OTEL_EXPORTER_OTLP_ENDPOINT='{url}{TOKEN}'"
        );
        let stderr = project
            .run(&format!("{variables} OTEL_EXPORTER_OTLP_TIMEOUT=4000 {APPLY}"))
            .assert_code(124)
            .stderr;
        let lines = |start: &str| stderr.lines().filter(|line| line.starts_with(start)).collect::<Vec<_>>();
        let posts = lines("tfwatch: cannot post to the webhook: ");
        assert!(posts.len() == 1 && posts[0].contains(why), "{stderr}");
        assert_eq!(lines("tfwatch: cannot send spans: ").len(), 1, "{stderr}");
        assert!(!stderr.contains("hush"), "{stderr}");
    }
}

#[test]
fn alerts_use_the_proxy_and_the_systems_certificates() {
    let (sender, paths) = channel();
    let (address, certificate) = server::start(move |_, request| {
        sender.send(request.path.clone()).unwrap();
        Some(Reply::json(200, json!({})))
    });
    let proxy = Receiver::start();
    let project = hanging();
    project.write("roots.pem", &certificate);
    let variables = format!(
        "SSL_CERT_FILE=roots.pem TFWATCH_WEBHOOK=https://{address}{TOKEN} HTTP_PROXY={0} HTTPS_PROXY={0} \
        TFWATCH_OTLP=1 OTEL_EXPORTER_OTLP_ENDPOINT=http://collector.invalid OTEL_EXPORTER_OTLP_PROTOCOL=http/json",
        proxy.url()
    );
    project.run(&format!("{variables} {APPLY}")).assert_code(124);
    assert_eq!(paths.try_iter().collect::<Vec<_>>(), [TOKEN, TOKEN]);
    let [request] = &proxy.take()[..] else { panic!("the proxy should have had one request") };
    assert_eq!(request.url, "http://collector.invalid/v1/traces");
    serde_json::from_slice::<ExportTraceServiceRequest>(&request.body).unwrap();
}

#[test]
fn spans_join_the_callers_trace_and_give_the_cause() {
    let receiver = Receiver::start();
    let project = hanging();
    project.write("more.tf", "resource \"terraform_data\" \"quick\" {}");
    let variables = format!(
        "TFWATCH_OTLP=true OTEL_EXPORTER_OTLP_ENDPOINT={} OTEL_EXPORTER_OTLP_HEADERS=x-key=a%20b \
        OTEL_RESOURCE_ATTRIBUTES=team=infra TRACEPARENT=00-{}-{}-01",
        receiver.url(),
        "1".repeat(32),
        "2".repeat(16)
    );
    project.run(&format!("{variables} {APPLY}")).assert_code(124);
    let [request] = &receiver.take()[..] else { panic!("there should have been one export") };
    assert_eq!((request.url.as_str(), request.headers["x-key"].as_str()), ("/v1/traces", "a b"));
    let (resource, spans) = decode(&request.body);
    assert_eq!(
        [attribute(&resource, "service.name"), attribute(&resource, "team")],
        [Some("tfwatch"), Some("infra")]
    );
    assert_eq!(spans.len(), 1 + project.record()["timeline"].as_array().unwrap().len());
    assert!(
        spans.iter().all(|it| it.trace_id == [0x11; 16] && it.start_time_unix_nano <= it.end_time_unix_nano)
    );

    let run = spans.iter().find(|span| span.name == "terraform apply").unwrap();
    assert_eq!(run.parent_span_id, [0x22; 8]);
    assert_eq!(attribute(&run.attributes, "tfwatch.outcome"), Some("stalled"));
    for (vertex, cause, status) in [
        ("terraform_data.hang", Some("local_command"), StatusCode::Error),
        ("terraform_data.quick", None, StatusCode::Unset),
    ] {
        let is_apply = |span: &&Span| attribute(&span.attributes, "tfwatch.phase") == Some("apply");
        let span = spans.iter().filter(is_apply).find(|span| span.name == vertex).unwrap();
        assert_eq!(span.parent_span_id, run.span_id);
        assert_eq!(
            (attribute(&span.attributes, "tfwatch.cause"), span.status.clone().unwrap().code()),
            (cause, status)
        );
    }
}
