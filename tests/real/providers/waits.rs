//! Waits that a provider's log explains: they are left alone, or stalled with the fact that matters.

use serde_json::json;

use crate::support::cloud::{Cloud, Fault};
use crate::support::stall::{Stall, limit_resources};
use crate::support::{Tool, wait_until};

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
    limit_resources(&project, &format!("window = \"{WAITER_WINDOW}s\""));

    let mut run = project.spawn("tfwatch -- terraform apply -auto-approve");
    wait_until("three windows pass", || {
        cloud.lasted(Fault::Queued).as_secs() >= 3 * WAITER_WINDOW || !run.is_running()
    });
    cloud.heal(Fault::Queued);

    let notices = run.finish().assert_code(0).stderr;
    assert!(notices.contains("another operation is running on the cluster"), "{notices}");
    assert!(cloud.has("queued"));
    assert_eq!(project.record()["interrupts"], json!([]));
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
