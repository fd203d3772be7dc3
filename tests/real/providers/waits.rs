//! Waits that a provider's log explains: they are left alone, or stalled with the fact that matters.

use serde_json::json;

use crate::support::cloud::{Cloud, Fault, INVOCATION};
use crate::support::stall::{Stall, limit_resources};
use crate::support::{Project, Tool, wait_until};

/// Shorter than the 10 s that the SDK's waiter backs off to.
const WAITER_WINDOW: u64 = 6;

#[test]
fn a_gke_node_pool_behind_another_operation_is_left_alone_with_the_reason() {
    let cloud = Cloud::start();
    let config = r#"resource "google_container_node_pool" "main" {
        name     = "queued"
        cluster  = "main"
        location = "europe-west1"
    }"#;
    let project = cloud.project(Tool::TERRAFORM, &["google"], config);
    let reason = ("google_container_node_pool.main", "another operation is running on the cluster");
    wait_in_turn(&cloud, &project, WAITER_WINDOW, &[reason]);
    assert!(cloud.has("queued"));
}

/// Lets the fault last three windows, and until each resource is busy for its reason. Then the run must succeed.
fn wait_in_turn(cloud: &Cloud, project: &Project, window: u64, reasons: &[(&str, &str)]) {
    limit_resources(project, &format!("window = \"{window}s\""));
    let mut run = project.spawn("tfwatch -- terraform apply -auto-approve -refresh=false");
    wait_until("three windows pass", || {
        cloud.lasted(Fault::Queued).as_secs() >= 3 * window || !run.is_running()
    });
    for (vertex, reason) in reasons {
        let tells = |line: &str| line.starts_with(&format!("tfwatch: {vertex}")) && line.contains(reason);
        wait_until(reason, || run.stderr().lines().any(tells) || !run.is_running());
        assert!(run.stderr().lines().any(tells), "{vertex}");
    }
    cloud.heal(Fault::Queued);
    run.finish().assert_code(0);
    assert_eq!(project.record()["interrupts"], json!([]));
}

#[test]
fn aws_deletes_that_wait_their_turn_are_left_alone_with_the_reason() {
    let cloud = Cloud::start();
    let project = cloud.project(Tool::TERRAFORM, &["aws"], "");
    let held = |kind, version: u8, id| {
        let attributes = json!({ "id": id, "function_name": id });
        (kind, "old", json!({ "schema_version": version, "attributes": attributes }))
    };
    let objects = [
        held("aws_rds_cluster_instance", 0, "queued"),
        held("aws_lambda_function", 0, "queued"),
        held("aws_cloudfront_distribution", 1, "queued"),
        held("aws_security_group", 1, "sg-queued"),
    ];
    project.write("terraform.tfstate", &super::state(&objects));
    let reasons = [
        ("aws_rds_cluster_instance.old", "the database is in the middle of another operation"),
        ("aws_lambda_function.old", "CloudFront has yet to delete the function's replicas"),
        ("aws_cloudfront_distribution.old", "CloudFront is still deploying"),
        ("aws_security_group.old", "Lambda has yet to release its network interfaces"),
    ];
    wait_in_turn(&cloud, &project, 15, &reasons);
}

#[test]
fn a_cloud_sql_database_behind_another_operation_is_left_alone_with_the_reason() {
    let cloud = Cloud::start();
    let config = "resource \"google_sql_database\" \"app\" {\n name = \"queued\"\n instance = \"main\"\n}";
    let project = cloud.project(Tool::TERRAFORM, &["google"], config);
    wait_in_turn(
        &cloud,
        &project,
        WAITER_WINDOW,
        &[("google_sql_database.app", "another operation is in progress")],
    );
}

#[test]
fn an_azure_create_behind_another_operation_is_left_alone_with_the_reason() {
    let cloud = Cloud::start();
    let project = cloud.project(Tool::TERRAFORM, &["azurerm"], &super::various::public_ip("queued"));
    wait_in_turn(&cloud, &project, 4, &[("azurerm_public_ip.main", "another operation is in progress")]);
}

#[test]
fn a_lambda_invocation_is_waited_for_beyond_the_window_of_a_read() {
    let cloud = Cloud::start();
    let config = "data \"aws_lambda_invocation\" \"job\" {\n function_name = \"job\"\n input = \"{}\"\n}";
    let project = cloud.project(Tool::TERRAFORM, &["aws"], config);
    // No rule, which would replace the limit. The provider's own start gets one.
    let window = INVOCATION.as_secs() / 3;
    let settings =
        format!("[stall]\nwindow = \"{window}s\"\n[[rule]]\nmatch = \"provider*\"\nwindow = \"5m\"\n");
    project.write("tfwatch.toml", &settings);
    let notices = project.run("tfwatch -- terraform plan").assert_code(0).stderr;
    assert!(notices.contains("data.aws_lambda_invocation.job") && notices.contains("15m"), "{notices}");
}

#[test]
fn githubs_announced_sleep_is_left_alone_with_the_time_of_the_reset() {
    let cloud = Cloud::start();
    let project = cloud.project(
        Tool::TERRAFORM,
        &["github"],
        r#"data "github_user" "main" { username = "throttled" }"#,
    );
    limit_resources(&project, "window = \"5s\"");

    let mut run = project.spawn("tfwatch -- terraform plan");
    wait_until("the limit is met", || cloud.count(Fault::Throttled) > 0 || !run.is_running());
    cloud.heal(Fault::Throttled);

    let notices = run.finish().assert_code(0).stderr;
    assert!(notices.contains("data.github_user.main: GitHub's rate limit resets in "), "{notices}");
    assert_eq!(project.record()["interrupts"], json!([]));
}

#[test]
fn a_namespace_that_stays_terminating_is_stalled_with_its_state() {
    let cloud = Cloud::start();
    let project = cloud.project(Tool::TERRAFORM, &["kubernetes"], "");
    let instance = json!({ "attributes": { "id": "pending", "metadata": [{ "name": "pending" }] } });
    project.write("terraform.tfstate", &super::state(&[("kubernetes_namespace_v1", "old", instance)]));
    limit_resources(&project, &format!("window = \"{WAITER_WINDOW}s\"\nbusy_window = \"4s\""));

    let line = "tfwatch --grace 1s --force-after 2s -- terraform apply -auto-approve";
    let stall = Stall::of(&project, project.run(line));

    let vertex = "kubernetes_namespace_v1.old";
    stall.assert_blockers(&[(vertex, "api_polling")]);
    let detail = stall.blocker(vertex)["detail"].as_str().unwrap();
    assert!(detail.contains("last state Terminating"), "{detail}");
}
