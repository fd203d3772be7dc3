//! Changes that show no life for longer than their window, inside limits that they declare.

use serde_json::json;

use crate::support::backend::Backend;
use crate::support::cloud::{Cloud, Fault};
use crate::support::stall::Stall;
use crate::support::{Project, Tool, wait_until};

const WINDOW: u64 = 5;
const NETWORK: &str = r#"variable "minutes" {}
    resource "google_compute_network" "main" {
      name = "throttled"
      timeouts { create = "${var.minutes}m" }
    }"#;

/// Only changes get the short window, so that a provider which is slow to start is never the stall.
fn with_short_change_window(project: Project) -> Project {
    project.write("tfwatch.toml", &format!("[stall]\nchange_window = \"{WINDOW}s\"\n"));
    project
}

/// Lets the fault last three windows and until a notice has given the limit. Then the run must succeed.
fn outlasts_its_window(cloud: &Cloud, project: &Project, fault: Fault, arguments: &str, limit: &str) {
    let mut run = project.spawn(&format!("tfwatch -- {} {arguments}", project.tool.1));
    let notice = format!("its declared timeout {limit}");
    wait_until("three windows pass", || {
        cloud.lasted(fault).as_secs() >= 3 * WINDOW && run.stderr().contains(&notice) || !run.is_running()
    });
    cloud.heal(fault);

    let notices = run.finish().assert_code(0).stderr;
    assert!(notices.contains(&notice), "{notices}");
    assert_eq!(project.record()["interrupts"], json!([]));
}

#[test]
fn a_delete_keeps_the_limit_that_only_remote_state_has() {
    let (cloud, backend) = (Cloud::start(), Backend::start());
    let project =
        with_short_change_window(cloud.connect(Project::ready(Tool::TERRAFORM, &backend.block()), &["aws"]));
    let attributes = json!({ "id": "sg-needed", "name": "needed", "timeouts": { "delete": "40m" } });
    let instance = json!({ "schema_version": 1, "attributes": attributes });
    backend.stored().state = Some(super::state(&[("aws_security_group", "needed", instance)]));
    backend.stored().requests.clear();
    cloud.add("needed");

    outlasts_its_window(&cloud, &project, Fault::Needed, "apply -auto-approve", "is 40m");

    assert!(!cloud.has("needed") && !backend.is_locked());
    assert_eq!(backend.stored().requests.iter().filter(|request| *request == "LOCK").count(), 1);
}

#[test]
fn a_create_keeps_the_limit_that_a_module_is_given_under_tofu() {
    let cloud = Cloud::start();
    let root = r#"variable "networks" { type = map(number) }
        module "network" {
          source   = "./network"
          for_each = var.networks
          minutes  = each.value
        }"#;
    let project = with_short_change_window(cloud.project(Tool::TOFU, &["google"], root));
    let source = r#"terraform {
          required_providers { google = { source = "registry.terraform.io/hashicorp/google" } }
        }"#;
    project.write("network/main.tf", &format!("{source}\n{NETWORK}"));
    project.write("prod.tfvars", "networks = { a = 25 }");
    project.run("tofu get").assert_code(0);

    outlasts_its_window(
        &cloud,
        &project,
        Fault::Throttled,
        "apply -auto-approve -var-file prod.tfvars",
        "is 25m",
    );
}

#[test]
fn a_tofu_file_counts_when_tofu_is_installed_as_terraform() {
    let cloud = Cloud::start();
    let mut project = with_short_change_window(cloud.project(Tool::TOFU, &["google"], ""));
    project.write("network.tofu", NETWORK);
    project.run(r#"mkdir tools && ln -s "$(command -v tofu)" tools/terraform"#).assert_code(0);
    project.tool.1 = "tools/terraform";

    outlasts_its_window(&cloud, &project, Fault::Throttled, "apply -auto-approve -var minutes=45", "is 45m");
}

#[test]
fn a_create_keeps_the_limit_in_its_saved_plan() {
    let cloud = Cloud::start();
    let project = with_short_change_window(cloud.project(Tool::TERRAFORM, &["google"], NETWORK));
    project.run("terraform plan -out saved -var minutes=35 && rm main.tf").assert_code(0);

    outlasts_its_window(&cloud, &project, Fault::Throttled, "apply saved", "is 35m");
}

#[test]
fn a_limit_that_comes_through_a_pipe_gets_the_benefit_of_the_doubt() {
    let cloud = Cloud::start();
    let project = with_short_change_window(cloud.project(Tool::TERRAFORM, &["google"], NETWORK));

    let arguments = "apply -auto-approve -var-file=<(echo minutes=20)";
    outlasts_its_window(&cloud, &project, Fault::Throttled, arguments, "cannot be worked out");
}

#[test]
fn a_change_is_stalled_if_a_rule_shortens_its_limit_or_it_declares_none() {
    let cloud = Cloud::start();
    let plain = r#"resource "google_compute_network" "plain" { name = "silent" }"#;
    let config = format!("{}\n{plain}", NETWORK.replace("throttled", "also-silent"));
    let project = with_short_change_window(cloud.project(Tool::TERRAFORM, &["google"], &config));
    let rule = format!("[[rule]]\nmatch = \"*.main\"\nwindow = \"{WINDOW}s\"\n");
    project.write("tfwatch.toml", &(project.read("tfwatch.toml") + &rule));

    let line = "tfwatch --grace 1s --force-after 2s -- terraform apply -auto-approve -var minutes=60";
    let stall = Stall::of(&project, project.run(line));

    assert_eq!(stall.record["blockers"].as_array().unwrap().len(), 2);
}
