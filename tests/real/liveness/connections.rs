//! Providers and backends that log little or nothing, judged by their connections.

use serde_json::{Value, json};

use super::servers::{self, ClosedPort, Cluster, Postgres};
use crate::support::cloud::server::{self, Reply};
use crate::support::stall::{Stall, limit_resources};
use crate::support::{Project, Tool, sleep};

/// These providers ignore the interrupt inside a change.
const APPLY: &str = "tfwatch --grace 1s --force-after 1s -- terraform apply -auto-approve";
const PLAN: &str = "tfwatch --grace 1s -- terraform plan";
const RELEASE: &str = "helm_release.web";

/// A name with an empty label, which fails before any query is made.
const UNRESOLVABLE: &str = "no..such.invalid";

/// A project with Helm's, PostgreSQL's or Vault's provider, whose resources have these limits.
fn project(config: &str, limits: &str) -> Project {
    let project = Project::new(Tool::TERRAFORM, config);
    project.write(
        "../terraformrc",
        &project.read("../terraformrc").replace("/providers/", "/waiting-providers/"),
    );
    project.run("terraform init").assert_code(0);
    limit_resources(&project, limits);
    project
}

fn helm(cluster: &Cluster, limits: &str) -> Project {
    let config = format!(
        r#"provider "helm" {{
             helm_driver = "memory"
             kubernetes  = {{ host = "http://{}" }}
           }}
           resource "helm_release" "web" {{
             name                       = "web"
             chart                      = "./chart"
             timeout                    = 600
             disable_openapi_validation = true
           }}"#,
        cluster.address
    );
    let project = project(&config, limits);
    project.write("chart/Chart.yaml", "apiVersion: v2\nname: web\nversion: 1.0.0\n");
    project.write("chart/templates/pod.yaml", "apiVersion: v1\nkind: Pod\nmetadata:\n  name: web\n");
    project
}

fn connection(peer: impl ToString, state: &str) -> Value {
    json!({"peer": peer.to_string(), "state": state})
}

/// The rule overrides Helm's own timeout, so only its polls keep it alive.
#[test]
fn helm_waits_three_windows_for_a_pod() {
    for keeps_connections in [true, false] {
        let cluster = Cluster::start(keeps_connections);
        let project = helm(&cluster, "window = \"6s\"");
        let run = project.spawn(APPLY);
        run.wait_for("is polling");
        sleep(15.0);
        cluster.make_pod_ready();
        let notices = run.finish().assert_code(0).stderr;
        assert!(notices.contains("leaving it alone while it shows life"), "{notices}");
        assert!(!keeps_connections || notices.contains(&cluster.address.to_string()), "{notices}");
    }
}

#[test]
fn helms_pod_is_never_ready() {
    let cluster = Cluster::start(true);
    let project = helm(&cluster, "window = \"6s\"\nbusy_window = \"8s\"");
    let stall = Stall::of(&project, project.run(APPLY));
    stall.assert_blockers(&[(RELEASE, "api_polling")]);
    assert_eq!(stall.blocker(RELEASE)["connection"], connection(cluster.address, "answered"));
    assert!(stall.finished.stderr.contains("past its busy_window"), "{}", stall.finished.stderr);
}

#[test]
fn helms_own_timeout_outlasts_both_windows() {
    let cluster = Cluster::start(true);
    let project = helm(&cluster, "");
    project.write("tfwatch.toml", "[stall]\nchange_window = \"4s\"\nbusy_window = \"4s\"\n[[rule]]\nmatch = \"provider*\"\nbusy_window = \"5m\"\n");
    let run = project.spawn(APPLY);
    run.wait_for("its declared timeout is 10m");
    sleep(12.0);
    cluster.make_pod_ready();
    run.finish().assert_code(0);
}

#[test]
fn the_postgresql_provider_waits_on_a_lock() {
    let postgres = Postgres::start();
    let mut session = postgres.hold("lock table pg_authid in share mode");
    let config = format!(
        r#"provider "postgresql" {{
             host    = "127.0.0.1"
             port    = {}
             sslmode = "disable"
           }}
           resource "postgresql_role" "app" {{ name = "app" }}"#,
        postgres.port
    );
    let project = project(&config, "window = \"5s\"");
    let stall = Stall::of(&project, project.run(APPLY));
    stall.assert_blockers(&[("postgresql_role.app", "api_unanswered")]);
    let peer = format!("127.0.0.1:{}", postgres.port);
    assert_eq!(stall.blocker("postgresql_role.app")["connection"], connection(peer, "unanswered"));
    session.wait().unwrap();
}

#[test]
fn vaults_failing_retries_are_no_polls() {
    let (address, _) = server::start(|_, request| {
        Some(match request.method.as_str() {
            "GET" => Reply::json(200, json!({ "version": "1.17.0", "data": { "id": "token" } })),
            _ => Reply::json(503, json!({ "errors": ["Vault is sealed"] })),
        })
    });
    let config = format!(
        "provider \"vault\" {{\n address = \"http://{address}\"\n token = \"token\"\n skip_child_token = true\n \
         max_retries = 99\n}}\nresource \"vault_policy\" \"app\" {{\n name = \"app\"\n policy = \"none\"\n}}"
    );
    let project = project(&config, "window = \"10s\"");
    let stall = Stall::of(&project, project.run(APPLY));
    stall.assert_blockers(&[("vault_policy.app", "api_failing")]);
    stall.assert_api("vault_policy.app", json!({ "status": 503, "host": address.to_string() }));
}

#[test]
fn the_pg_backend_meets_a_silent_server() {
    for tool in [Tool::TERRAFORM, Tool::TOFU] {
        let server = servers::silent();
        let backend =
            format!("terraform {{\n backend \"pg\" {{ conn_str = \"postgres://u@{server}/db\" }}\n}}");
        let project = Project::new(tool, &backend);
        let stall =
            Stall::of(&project, project.run(&format!("tfwatch --stall 4s --grace 1s -- {} init", tool.1)));
        stall.assert_blockers(&[("", "state_backend")]);
        assert_eq!(stall.blocker("")["connection"], connection(server, "unanswered"));
    }
}

/// With the default window, so that only a certain cause gets a notice before the test gives up.
#[track_caller]
fn assert_told_early(project: &Project, command: &str, words: &str) -> Value {
    let run = project.spawn(&format!("TFWATCH_WARN_AFTER=5m tfwatch --grace 1s -- {command}"));
    run.wait_for(words);
    project.run("tfwatch stop");
    run.finish();
    project.record()["blockers"][0].clone()
}

fn retrying(url: &str) -> Project {
    let retry = "retry {\n attempts = 999\n min_delay_ms = 500\n max_delay_ms = 500\n }";
    Project::ready(Tool::TERRAFORM, &format!("data \"http\" \"health\" {{\n url = \"{url}\"\n {retry}\n}}"))
}

#[test]
fn a_refused_connection_is_told_from_a_name_that_does_not_resolve() {
    let port = ClosedPort::new();
    let unresolvable = format!("{UNRESOLVABLE}:8443");
    for (peer, state) in [(port.address().to_string(), "refused"), (unresolvable, "unresolved")] {
        let project = retrying(&format!("https://{peer}/"));
        limit_resources(&project, "window = \"4s\"");
        let stall = Stall::of(&project, project.run(PLAN));
        assert_eq!(stall.blocker("data.http.health")["connection"], connection(peer, state));
    }
}

fn s3_backend(endpoint: &str) -> Project {
    let mut project = Project::new(
        Tool::TERRAFORM,
        &format!(
            r#"terraform {{
                 backend "s3" {{
                   bucket                      = "b"
                   key                         = "k"
                   region                      = "eu-west-1"
                   max_retries                 = 99
                   use_path_style              = true
                   skip_credentials_validation = true
                   skip_requesting_account_id  = true
                   endpoints                   = {{ s3 = "{endpoint}" }}
                 }}
               }}"#
        ),
    );
    project.env.insert("AWS_PROFILE".into(), "work".into());
    project
        .write("../home/.aws/config", "[profile work]\naws_access_key_id = a\naws_secret_access_key = b\n");
    project
}

/// The AWS SDK logs no reason for a connection that fails.
#[test]
fn an_endpoint_is_tried_once_through_its_proxy() {
    let port = ClosedPort::new();
    let mut project = s3_backend(&format!("https://{UNRESOLVABLE}"));
    project.env.insert("HTTPS_PROXY".into(), format!("http://{}", port.address()));
    let blocker = assert_told_early(&project, "terraform init", "is refused");
    assert_eq!(blocker["connection"], connection(port.address(), "refused"));
}

const SIGN_IN: &str =
    "#!/bin/sh\necho 'Open the sign-in page and enter the code' >&2\nwhile :; do sleep 1; done\n";

#[test]
fn a_credential_process_that_waits_for_a_sign_in_is_named() {
    let port = ClosedPort::new();
    let project = s3_backend(&format!("http://{}", port.address()));
    project.write("../bin/sso-login", SIGN_IN);
    project.write("../home/.aws/config", "[profile work]\ncredential_process = sso-login --profile work\n");
    let blocker = assert_told_early(&project, "terraform init", "waiting for credentials from sso-login");
    assert_eq!(blocker["cause"], "credentials");
}

#[test]
fn an_exec_plugin_that_waits_for_a_sign_in_is_named() {
    let port = ClosedPort::new();
    let config = format!(
        r#"provider "kubernetes" {{
             host     = "https://{}"
             insecure = true
             exec {{
               api_version = "client.authentication.k8s.io/v1beta1"
               command     = "kubelogin"
             }}
           }}
           data "kubernetes_config_map_v1" "main" {{
             metadata {{ name = "main" }}
           }}"#,
        port.address()
    );
    let project = Project::ready(Tool::TERRAFORM, &config);
    project.write("../bin/kubelogin", SIGN_IN);
    let blocker = assert_told_early(&project, "terraform plan", "waiting for credentials from kubelogin");
    assert_eq!(
        (&blocker["vertex"], &blocker["cause"]),
        (&json!("data.kubernetes_config_map_v1.main"), &json!("credentials"))
    );
}
