//! Google, azurerm, Kubernetes, the `http` provider and SSH against faults on loopback.

use nix::sys::signal::{Signal, kill};
use serde_json::json;

use crate::support::backend::Backend;
use crate::support::cloud::{Cloud, Fault, SECRET};
use crate::support::stall::{Stall, limit_resources};
use crate::support::{Project, Tool, sleep, wait_until};

const WINDOW: u64 = 6;
const APPLY: &str = "tfwatch --grace 2s -- terraform apply -auto-approve";
const NETWORK: &str = "google_compute_network.main";

fn limited(project: Project) -> Project {
    limit_resources(&project, &format!("window = \"{WINDOW}s\""));
    project
}

fn network(name: &str) -> String {
    format!("resource \"google_compute_network\" \"main\" {{ name = \"{name}\" }}")
}

pub fn public_ip(name: &str) -> String {
    format!(
        r#"resource "azurerm_public_ip" "main" {{
             name                = "{name}"
             location            = "westeurope"
             resource_group_name = "demo"
             allocation_method   = "Static"
           }}"#
    )
}

/// With `-json` Terraform's own errors, which quote the secrets, go to stdout: stderr is tfwatch's alone.
fn stuck_reads_get_their_causes(tool: Tool, prefix: &str) {
    let cloud = Cloud::start();
    let config = format!(
        r#"variable "token" {{}}
           data "google_compute_network" "main" {{ name = "throttled" }}
           data "kubernetes_config_map_v1" "main" {{
             for_each = toset(["fine", "silent"])
             metadata {{ name = each.key }}
           }}
           data "http" "main" {{
             url             = "http://me:${{var.token}}@{}/web/failing/${{var.token}}?token=${{var.token}}"
             method          = "POST"
             request_body    = var.token
             request_headers = {{ Authorization = var.token }}
             retry {{ attempts = 100 }}
           }}"#,
        cloud.address
    );
    let project = limited(cloud.project(tool, &["google", "kubernetes", "http"], &config));

    let line = format!("{prefix} tfwatch --grace 2s -- {} plan -json -var token={SECRET}", tool.1);
    let stall = Stall::of(&project, project.run(&line));

    let (google, http) = ("data.google_compute_network.main", "data.http.main");
    let kubernetes = r#"data.kubernetes_config_map_v1.main["silent"]"#;
    stall.assert_blockers(&[
        (google, "api_throttled"),
        (kubernetes, "api_unanswered"),
        (http, "api_failing"),
    ]);
    stall.assert_api(google, json!({ "provider": "google", "status": 429, "code": "rateLimitExceeded" }));
    stall.assert_api(http, json!({ "operation": "POST /web/...", "status": 500, "host": cloud.address }));
    assert!(!stall.finished.stderr.contains(SECRET), "{}", stall.finished.stderr);

    let mut logs = stall.record["logs"].as_array().unwrap().iter().map(|log| log.as_str().unwrap());
    let trace = logs.find(|log| project.read(log).contains("starting visit")).unwrap();
    assert!(project.read(trace).contains(SECRET));
    for format in ["text", "json", "markdown", "html"] {
        let explained =
            project.run(&format!("tfwatch explain {trace} --format {format}")).assert_code(0).stdout;
        assert!(explained.contains(google) && !explained.contains(SECRET), "{explained}");
    }
}

#[test]
fn stuck_reads_get_their_causes_and_show_no_secret() {
    stuck_reads_get_their_causes(Tool::TERRAFORM, "");
}

#[test]
fn stuck_reads_get_their_causes_under_tofu() {
    stuck_reads_get_their_causes(Tool::TOFU, "");
}

#[test]
fn stuck_reads_get_their_causes_in_a_json_trace() {
    stuck_reads_get_their_causes(Tool::TERRAFORM, "TF_LOG=JSON TF_LOG_PATH=own.log");
}

#[test]
fn with_the_users_own_tf_log_the_calls_of_google_and_kubernetes_are_named() {
    let cloud = Cloud::start();
    let config = r#"data "google_compute_network" "main" { name = "throttled" }
        data "kubernetes_config_map_v1" "main" {
          for_each = toset(["fine", "silent"])
          metadata { name = each.key }
        }"#;
    let project = limited(cloud.project(Tool::TERRAFORM, &["google", "kubernetes"], config));

    let line = "TF_LOG=DEBUG TF_LOG_PATH=own.log tfwatch --grace 2s -- terraform plan -json";
    let stall = Stall::of(&project, project.run(line));

    let (google, kubernetes) =
        ("data.google_compute_network.main", r#"data.kubernetes_config_map_v1.main["silent"]"#);
    stall.assert_blockers(&[(google, "api_throttled"), (kubernetes, "api_unanswered")]);
    let operation = "GET /compute/v1/projects/demo/global/networks/throttled";
    stall.assert_api(google, json!({ "operation": operation, "status": 429, "code": "rateLimitExceeded" }));
    stall.assert_api(kubernetes, json!({ "operation": "GET /api/v1/namespaces/default/configmaps/silent" }));
}

#[test]
fn a_throttled_azurerm_call_is_named_with_its_subscription() {
    let cloud = Cloud::start();
    let config =
        "data \"azurerm_public_ip\" \"main\" {\n name = \"throttled\"\n resource_group_name = \"demo\"\n}";
    let project = limited(cloud.project(Tool::TERRAFORM, &["azurerm"], config));

    let stall = Stall::of(&project, project.run("tfwatch --grace 2s -- terraform plan"));

    let vertex = "data.azurerm_public_ip.main";
    let operation =
        "GET /subscriptions/*/resourceGroups/demo/providers/Microsoft.Network/publicIPAddresses/throttled";
    stall.assert_blockers(&[(vertex, "api_throttled")]);
    stall.assert_api(
        vertex,
        json!({ "operation": operation, "account": "00000000-0000-0000-0000-000000000001" }),
    );
}

fn slow_create_is_left_alone(provider: &str, config: &str) {
    let cloud = Cloud::start();
    let project = limited(cloud.project(Tool::TERRAFORM, &[provider], config));

    let mut run = project.spawn(APPLY);
    wait_until("the create is throttled", || cloud.count(Fault::Throttled) >= 2 || !run.is_running());
    cloud.heal(Fault::Throttled);
    wait_until("three windows pass", || {
        cloud.lasted(Fault::Pending).as_secs() >= 3 * WINDOW || !run.is_running()
    });
    cloud.heal(Fault::Pending);

    run.finish().assert_code(0);
    assert!(cloud.has("throttled-pending"));
    assert_eq!(project.record()["interrupts"], json!([]));
}

#[test]
fn a_slow_google_create_is_left_alone_after_throttling_that_clears() {
    slow_create_is_left_alone("google", &network("throttled-pending"));
}

#[test]
fn a_slow_azurerm_create_is_left_alone_after_throttling_that_clears() {
    slow_create_is_left_alone("azurerm", &public_ip("throttled-pending"));
}

/// A Google create that is throttled, with its state in `backend`.
fn throttled_create(cloud: &Cloud, backend: &Backend) -> Project {
    let project = cloud.connect(Project::ready(Tool::TERRAFORM, &backend.block()), &["google"]);
    project.write("network.tf", &network("throttled"));
    limited(project)
}

#[test]
fn a_create_that_ignores_the_interrupt_and_finishes_later_is_saved() {
    let (cloud, backend) = (Cloud::start(), Backend::start());
    let project = throttled_create(&cloud, &backend);

    let mut run = project.spawn(APPLY);
    run.wait_for("Interrupt received");
    sleep(4.0);
    assert!(run.is_running(), "a change was cut after the grace period");
    cloud.heal(Fault::Throttled);

    Stall::of(&project, run.finish()).assert_blockers(&[(NETWORK, "api_throttled")]);
    assert_eq!(backend.resources(), ["main"]);
    assert!(!backend.is_locked());
}

#[test]
fn a_create_that_is_throttled_for_ever_is_ended_only_by_force() {
    let (cloud, backend) = (Cloud::start(), Backend::start());
    let project = throttled_create(&cloud, &backend);

    let run = project.spawn("tfwatch --grace 1s --force-after 8s -- terraform apply -auto-approve");
    let stall = Stall::of(&project, run.finish());

    let time = |value: &serde_json::Value| value.as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    let waited = time(&stall.record["ended_at"]).duration_since(time(&stall.record["interrupts"][0]["at"]));
    assert!(waited.as_secs() >= 7, "{waited}");
    stall.assert_blockers(&[(NETWORK, "api_throttled")]);
    assert_eq!(stall.record["unconfirmed"][0]["vertex"], NETWORK);
    assert!(!backend.is_locked());
}

#[test]
fn a_frozen_provider_is_silent() {
    let cloud = Cloud::start();
    let config = format!(
        r#"resource "terraform_data" "start" {{}}
           data "http" "before" {{
             url        = "http://{0}/web/fine"
             depends_on = [terraform_data.start]
           }}
           resource "terraform_data" "gate" {{
             depends_on = [data.http.before]
             provisioner "local-exec" {{ command = "touch waiting; until [ -e go ]; do echo .; sleep 0.1; done" }}
           }}
           data "http" "main" {{
             url        = "http://{0}/web/fine"
             depends_on = [terraform_data.gate]
           }}"#,
        cloud.address
    );
    let project = limited(cloud.project(Tool::TERRAFORM, &["http"], &config));

    let run = project.spawn(APPLY);
    project.wait_for_file("waiting");
    kill(project.pid_of("terraform-prov"), Signal::SIGSTOP).unwrap();
    project.write("go", "");

    Stall::of(&project, run.finish()).assert_blockers(&[("data.http.main", "provider_silent")]);
}

#[test]
fn ssh_to_a_host_that_never_answers_is_a_remote_command() {
    let cloud = Cloud::start();
    let config = format!(
        r#"resource "terraform_data" "main" {{
             provisioner "remote-exec" {{
               inline = ["echo {SECRET}"]
               connection {{
                 host     = "127.0.0.1"
                 port     = {}
                 password = "{SECRET}"
               }}
             }}
           }}"#,
        cloud.address.port()
    );
    let project = limited(cloud.project(Tool::TERRAFORM, &[], &config));

    let stall = Stall::of(&project, project.run(APPLY));

    stall.assert_blockers(&[("terraform_data.main", "remote_command")]);
    stall.assert_api("terraform_data.main", json!({ "host": cloud.address }));
}
