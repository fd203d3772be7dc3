//! Each tool's own graph gives the path and the counts. `benches/estimate.rs` measures the accuracy.

use serde_json::json;

use super::{STACK, is_at_gate, pretend_it_was_slow, status_when};
use crate::support::{Project, Tool};

#[test]
fn the_estimate_follows_each_tools_graph() {
    for (tool, option, creates_in_a_row) in
        [(Tool::TERRAFORM, "", 2), (Tool::TOFU, "-parallelism=1", 3), (Tool::TERRAFORM_1_5, "", 2)]
    {
        let project = Project::ready(tool, STACK);
        let apply = format!("tfwatch --stall 1h -- {} apply -auto-approve {option}", tool.1);
        project.run(&format!("touch open; {apply} && rm open")).assert_code(0);
        pretend_it_was_slow(&project);

        let run = project.spawn(&format!("{apply} -var round=1"));
        let live = status_when(&project, "it has an estimate", |it| {
            is_at_gate(it) && it["seconds_expected"].is_u64()
        });
        assert_eq!(
            live["seconds_expected"].as_u64().unwrap().div_ceil(1000),
            creates_in_a_row,
            "{tool:?}: {live}"
        );
        assert_eq!(live["progress"]["work"][0]["usual_ms"], 1_000_000);
        project.write("open", "");
        run.finish().assert_code(0);
        let ended = project.record();
        assert_eq!([&ended["seconds_expected"], &ended["progress"]], [&json!(null); 2]);
    }
}

#[test]
fn another_workspace_has_no_estimate_and_a_notice_has_the_usual_time() {
    let project = Project::ready(Tool::TERRAFORM, STACK);
    let apply = "TFWATCH_WARN_AFTER=3s tfwatch -- terraform apply -auto-approve";
    project.run(&format!("touch open; {apply} && rm open && terraform workspace new other")).assert_code(0);
    pretend_it_was_slow(&project);

    let run = project.spawn(apply);
    run.wait_for("no progress for 6s");
    let live = status_when(&project, "it is at the gate", is_at_gate);
    assert_eq!(live["seconds_expected"], json!(null));
    let counts = json!({ "phase": "apply", "done": 0, "failed": 0, "running": 1, "waiting": 2 });
    assert_eq!(live["progress"]["resources"], counts);
    project.write("open", "");
    assert!(!run.finish().assert_code(0).stderr.contains("usually"));

    let run = project.spawn(&format!("rm open; TF_WORKSPACE=default {apply} -var round=1"));
    run.wait_for("; usually 17m");
    project.write("open", "");
    run.finish().assert_code(0);
}

#[test]
fn a_plan_has_progress() {
    let config = r#"
        terraform {
          required_providers { external = { source = "hashicorp/external" } }
        }
        data "external" "quick" {
          count   = 3
          program = ["echo", "{}"]
        }
        data "external" "gate" {
          program    = ["sh", "-c", "until [ -e open ]; do sleep 0.1; done; echo {}"]
          depends_on = [data.external.quick]
        }
        resource "terraform_data" "after" { input = data.external.gate.id }"#;
    let project = Project::ready(Tool::TERRAFORM, config);
    let run = project.spawn("tfwatch -- terraform plan");
    let live =
        status_when(&project, "it is at the gate", |it| it["blockers"][0]["vertex"] == "data.external.gate");
    let counts = json!({ "phase": "plan", "done": 3, "failed": 0, "running": 1, "waiting": 1 });
    assert_eq!(live["progress"]["resources"], counts);
    project.write("open", "");
    run.finish().assert_code(0);
}
