//! A trial under `--warn-only` becomes settings that let the same run finish.

use crate::support::{Project, Tool};

#[test]
fn a_change_that_was_cut_teaches_neither_a_time_nor_a_rule() {
    let project = Project::ready(Tool::TERRAFORM, super::STACK);
    project.run("tfwatch --stall 4s -- terraform apply -auto-approve").assert_code(124);
    let history: serde_json::Value =
        serde_json::from_str(&project.run("tfwatch history --json").stdout).unwrap();
    assert_eq!(history["stalls"][0]["interrupted"], true);
    assert!(history["slowest"].as_array().unwrap().iter().all(|it| it["action"] != "create"), "{history}");
    assert!(!project.run("tfwatch history --rules").assert_code(0).stdout.contains("[[rule]]"));
}

#[test]
fn rules_from_a_run_that_would_have_been_cut_let_it_finish() {
    let config = r#"
        resource "terraform_data" "slow" {
          for_each = toset(["a", "b"])
          provisioner "local-exec" { command = "sleep 8" }
        }"#;
    let project = Project::ready(Tool::TERRAFORM, config);
    let apply = "--stall 4s -- terraform apply -auto-approve";
    let trial = project.spawn(&format!("tfwatch --warn-only --report trial.json {apply}"));
    trial.wait_for("stalled: ");
    let status = project.run("tfwatch status").assert_code(0).stdout;
    assert!(!status.contains("interrupting"), "{status}");
    trial.finish().assert_code(0);

    let history = project.run("tfwatch history").assert_code(0).stdout;
    let stall = history.lines().find(|line| line.contains("local_command"));
    assert!(stall.is_some_and(|line| line.ends_with(" no")), "{history}");
    project.run("tfwatch history --rules trial.json > tfwatch.toml").assert_code(0);
    let rules = project.read("tfwatch.toml");
    assert_eq!(rules.matches("match = \"terraform_data.slow[*]\"").count(), 1, "{rules}");

    project.run(&format!("rm terraform.tfstate; tfwatch {apply}")).assert_code(0);
    assert_eq!(project.record()["stalls"], serde_json::json!([]));
}
