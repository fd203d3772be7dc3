//! The record's word on state, the lock and the changes, checked against the backend itself.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::apply::{APPLY, HeldApply};
use crate::support::backend::Backend;
use crate::support::{Project, Tool};

const FAILING: &str = r#"
resource "terraform_data" "good" { count = 2 }
resource "terraform_data" "bad" {
  depends_on = [terraform_data.good]
  provisioner "local-exec" { command = "exit 3" }
}
resource "terraform_data" "never" { depends_on = [terraform_data.bad] }
"#;
const ONE: &str = "resource \"terraform_data\" \"a\" {}\n";

fn changes(planned: u32, done: u32, failed: u32, cut: u32, not_started: u32) -> Value {
    json!({"planned": planned, "done": done, "failed": failed, "cut": cut, "not_started": not_started})
}

#[test]
fn a_failed_apply_names_the_resource_and_counts_the_rest() {
    for (tool, is_remote, redirect) in [
        (Tool::TERRAFORM, true, ""),
        (Tool::TOFU, true, " >/dev/null 2>&1"),
        (Tool::TERRAFORM_1_5, false, ""),
    ] {
        let backend = Backend::start();
        let project =
            Project::ready(tool, &(if is_remote { backend.block() } else { String::new() } + FAILING));
        project.run(&format!("tfwatch -- sh -c '{} apply -auto-approve{redirect}'", tool.1)).assert_code(1);
        let record = project.record();
        assert_eq!(record["state"], json!({"saved": true, "lock": "released"}), "{tool:?}");
        assert_eq!(record["changes"], changes(4, 2, 1, 0, 1), "{tool:?}");
        let error =
            json!({"vertex": "terraform_data.bad", "unit": null, "summary": "local-exec provisioner error"});
        assert_eq!(record["errors"], json!([error]), "{tool:?}");
        let spans = record["timeline"].as_array().unwrap().iter();
        let failed: Vec<_> =
            spans.filter(|span| span["failed"] == true).map(|span| &span["vertex"]).collect();
        assert_eq!(failed, ["terraform_data.bad"]);
        assert!(record["resume"].as_str().unwrap().ends_with(&format!("\n{} apply", tool.1)), "{record:#}");
        assert!(!backend.is_locked());
    }
}

#[test]
fn a_stopped_apply_counts_what_was_cut_also_while_it_runs() {
    let apply = HeldApply::new();
    let run = apply.start(&format!("tfwatch -- {APPLY}"));
    crate::support::wait_until("the record is current", || {
        apply.record()["changes"] == changes(3, 1, 0, 0, 1)
    });
    assert_eq!(apply.record()["state"], Value::Null);
    run.signal(Signal::SIGINT);
    run.finish().assert_code(130);
    let record = apply.record();
    assert_eq!(record["state"], json!({"saved": true, "lock": "released"}));
    assert_eq!((&record["changes"], &record["errors"]), (&changes(3, 1, 0, 1, 1), &json!([])));
    apply.assert_saved_as_interrupted();
}

#[test]
fn what_the_backend_refused_is_not_called_done() {
    for (refused, state) in [
        ("POST", json!({"saved": false, "lock": "released"})),
        ("UNLOCK", json!({"saved": true, "lock": "held"})),
    ] {
        let backend = Backend::start();
        let project = Project::ready(Tool::TERRAFORM, &(backend.block() + ONE));
        backend.stored().refused = vec![refused];
        project.run(&format!("tfwatch -- {APPLY}")).assert_code(1);
        let record = project.record();
        assert_eq!(record["state"], state, "{refused}");
        assert_eq!(record["unlock"].as_array().unwrap().len(), usize::from(backend.is_locked()));
    }
}

#[test]
fn a_lock_that_was_never_taken_is_none() {
    let backend = Backend::start();
    let project = Project::ready(Tool::TERRAFORM, &(backend.block() + ONE));
    project.run(&format!("tfwatch -- {APPLY} -lock=false")).assert_code(0);
    assert_eq!(project.record()["state"], json!({"saved": true, "lock": "none"}));
    backend.stored().lock = Some(r#"{"ID": "theirs", "Who": "ci@runner"}"#.into());
    project.run(&format!("tfwatch -- {APPLY}")).assert_code(1);
    let record = project.record();
    assert_eq!((&record["state"]["lock"], &record["unlock"]), (&json!("none"), &json!([])));
}

#[test]
fn a_replacement_is_one_change_and_a_plan_with_changes_is_no_failure() {
    let project = Project::ready(Tool::TERRAFORM, ONE);
    for flag in ["-detailed-exitcode", "--detailed-exitcode=true"] {
        project.run(&format!("tfwatch -- terraform plan {flag}")).assert_code(2);
        let record = project.record();
        assert_eq!((&record["outcome"], &record["changes"]), (&json!("succeeded"), &changes(1, 0, 0, 0, 1)));
    }
    project.run(APPLY).assert_code(0);
    project.run(&format!("tfwatch -- {APPLY} -replace=terraform_data.a")).assert_code(0);
    let record = project.record();
    assert_eq!((&record["changes"], &record["resume"]), (&changes(1, 1, 0, 0, 0), &Value::Null));
}

#[test]
fn each_unit_has_its_outcome_also_one_that_never_started() {
    for (terragrunt, all) in [
        (Tool::TERRAGRUNT, "run --all --non-interactive apply"),
        (Tool::TERRAGRUNT_0_67, "run-all apply --terragrunt-non-interactive"),
    ] {
        let project = Project::new(Tool::TERRAFORM, "");
        project.link("terragrunt", terragrunt.path());
        for (unit, after, config) in [("a", "", ONE), ("b", "\"../a\"", FAILING), ("c", "\"../b\"", ONE)] {
            project
                .write(&format!("{unit}/terragrunt.hcl"), &format!("dependencies {{ paths = [{after}] }}"));
            project.write(&format!("{unit}/main.tf"), config);
        }
        project.run(&format!("tfwatch -- terragrunt {all}")).assert_code(1);
        let record = project.record();
        let outcome = |unit: &Value| {
            format!("{} {}", unit["unit"].as_str().unwrap().rsplit('/').next().unwrap(), unit["outcome"])
        };
        let outcomes: Vec<_> = record["units"].as_array().unwrap().iter().map(outcome).collect();
        assert_eq!(outcomes, [r#"a "succeeded""#, r#"b "failed""#, r#"c "not_started""#], "{record:#}");
        assert_eq!(record["units"][1]["changes"], changes(4, 2, 1, 0, 1));
        assert_eq!(record["changes"]["done"], 3);
        assert!(record["errors"][0]["unit"].as_str().unwrap().ends_with("/b"));
    }
}

#[test]
fn a_provider_that_had_to_be_ended_leaves_its_own_function_and_line() {
    let server = Backend::start();
    server.stored().silent = vec!["GET"];
    let config = format!("data \"http\" \"slow\" {{ url = \"http://{}/\" }}\n", server.address());
    let project = Project::ready(Tool::TERRAFORM, &config);
    let run = project.spawn("tfwatch --grace 1s -- terraform apply -auto-approve");
    crate::support::wait_until("the request is out", || !server.stored().requests.is_empty());
    run.signal(Signal::SIGINT);
    run.finish().assert_code(130);
    let record = project.record();
    let mut frames = record["blockers"][0]["stack"].as_array().expect("a stack").iter();
    let own = frames.find(|frame| frame["function"].as_str().unwrap().contains("httpDataSource).Read"));
    assert!(own.unwrap()["location"].as_str().unwrap().starts_with("provider/data_source_http.go:"));
}
