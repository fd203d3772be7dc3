//! Explaining what the real tools print and log.

use nix::sys::signal::{Signal, killpg};
use serde_json::{Value, json};

use crate::support::{Project, Tool};

/// One resource that works, one whose provisioner runs `$STEP`, and one that waits for that.
fn config(tool: Tool) -> String {
    let kind = if tool == Tool::TERRAFORM_0_13 { "time_static" } else { "terraform_data" };
    format!(
        "resource \"{kind}\" \"first\" {{}}\n\
         resource \"{kind}\" \"work\" {{\n depends_on = [{kind}.first]\n \
         provisioner \"local-exec\" {{ command = \"eval $STEP\" }}\n}}\n\
         resource \"{kind}\" \"last\" {{ depends_on = [{kind}.work] }}\n"
    )
}

/// The record of what a command printed and logged, from no state.
fn explained(project: &Project, line: &str) -> Value {
    project.run(&format!("rm -f terraform.tfstate; {line} >log 2>&1"));
    explain(project)
}

fn explain(project: &Project) -> Value {
    serde_json::from_str(&project.run("tfwatch explain --format json log").assert_code(0).stdout).unwrap()
}

/// With `-auto-approve`, 0.13 does not print its plan.
fn not_started(tool: Tool) -> Value {
    if tool == Tool::TERRAFORM_0_13 { Value::Null } else { json!(1) }
}

fn is_work(vertex: &Value) -> bool {
    vertex.as_str().is_some_and(|vertex| vertex.ends_with(".work"))
}

#[test]
fn the_output_of_every_version_names_the_error_and_counts_the_changes() {
    for tool in [Tool::TERRAFORM, Tool::TERRAFORM_1_5, Tool::TERRAFORM_0_13, Tool::TOFU] {
        let project = Project::ready(tool, &config(tool));
        let forms =
            if tool == Tool::TERRAFORM_0_13 { &["", "-no-color"][..] } else { &["", "-no-color", "-json"] };
        for form in forms {
            let record = explained(
                &project,
                &format!("STEP='echo Error: x; false' {} apply -auto-approve {form}", tool.1),
            );
            let context = format!("{tool:?} {form}: {record}\n{}", project.read("log"));
            assert_eq!(record["outcome"], "failed", "{context}");
            assert_eq!(record["errors"].as_array().unwrap().len(), 1, "{context}");
            assert_eq!(record["state"]["saved"], true, "{context}");
            assert_eq!(record["changes"]["failed"], 1, "{context}");
            assert_eq!(
                (&record["changes"]["done"], &record["changes"]["not_started"]),
                (&json!(1), &not_started(tool)),
                "{context}"
            );
            // 0.13 does not say whose provisioner failed.
            assert!(is_work(&record["errors"][0]["vertex"]) || tool == Tool::TERRAFORM_0_13, "{context}");
        }
        let record = explained(&project, &format!("STEP=true {} apply -auto-approve", tool.1));
        assert_eq!(
            (&record["outcome"], &record["changes"]["done"]),
            (&json!("succeeded"), &json!(3)),
            "{tool:?}"
        );
    }
}

#[test]
fn no_level_of_log_is_given_an_outcome_that_the_run_did_not_have() {
    for tool in [Tool::TERRAFORM, Tool::TERRAFORM_0_13] {
        let project = Project::ready(tool, &config(tool));
        for (level, step, arguments, outcome) in [
            ("TRACE", "true", "apply -auto-approve", "succeeded"),
            ("TRACE", "false", "apply -auto-approve", "failed"),
            ("TRACE", "true", "plan", "succeeded"),
            ("TRACE", "true", "plan -target=//", "lost"),
            ("TRACE", "true", "apply </dev/null", "lost"),
            ("TRACE", "true", "init", "lost"),
            ("DEBUG", "true", "apply -auto-approve", "lost"),
            ("DEBUG", "false", "apply -auto-approve", "failed"),
            ("INFO", "false", "apply -auto-approve", "failed"),
        ] {
            project.run(&format!("rm -f log terraform.tfstate; STEP={step} TF_LOG={level} TF_LOG_PATH=log terraform {arguments}"));
            let record = explain(&project);
            assert_eq!(
                (&record["outcome"], &record["blockers"]),
                (&json!(outcome), &json!([])),
                "{tool:?} {level} {step} {arguments}: {record}"
            );
        }
    }
}

#[test]
fn output_up_to_a_hang_and_past_an_interrupt_names_the_resource() {
    for (tool, form) in [(Tool::TERRAFORM, ""), (Tool::TOFU, "-json"), (Tool::TERRAFORM_0_13, "")] {
        let project = Project::ready(tool, &config(tool));
        let step = "STEP='touch began; exec sleep 600'";
        let run = project.spawn(&format!("{step} exec {} apply -auto-approve {form} >log 2>&1", tool.1));
        project.wait_for_file("began");
        let record = explain(&project);
        assert_eq!(
            (&record["outcome"], &record["blockers"][0]["cause"]),
            (&json!("stalled"), &json!("local_command")),
            "{record}"
        );
        // 0.13 runs as two processes, and its inner one takes the interrupt.
        match tool {
            Tool::TERRAFORM_0_13 => killpg(run.pid(), Signal::SIGINT).unwrap(),
            _ => run.signal(Signal::SIGINT),
        }
        run.finish();
        let record = explain(&project);
        let context = format!("{tool:?}: {record}\n{}", project.read("log"));
        assert!(record["outcome"] == "stopped" && is_work(&record["unconfirmed"][0]["vertex"]), "{context}");
        assert_eq!(
            (&record["changes"]["done"], &record["changes"]["not_started"]),
            (&json!(1), &not_started(tool)),
            "{context}"
        );
    }
}

#[test]
fn terragrunts_output_gives_each_unit_its_outcome() {
    for (terragrunt, arguments) in [
        (Tool::TERRAGRUNT, "run --all --non-interactive apply"),
        (Tool::TERRAGRUNT_0_67, "run-all apply --terragrunt-non-interactive"),
    ] {
        let project = Project::new(Tool::TERRAFORM, "");
        project.link("terragrunt", terragrunt.path());
        for (unit, after, config) in [
            ("net", "", "resource \"terraform_data\" \"net\" {}".to_owned()),
            ("db", "\"../net\"", config(Tool::TERRAFORM)),
            ("app", "\"../db\"", "resource \"terraform_data\" \"app\" {}".to_owned()),
        ] {
            project
                .write(&format!("{unit}/terragrunt.hcl"), &format!("dependencies {{ paths = [{after}] }}\n"));
            project.write(&format!("{unit}/main.tf"), &config);
        }
        let record = explained(&project, &format!("STEP=false terragrunt {arguments}"));
        let units = record["units"].as_array().unwrap().iter();
        let units: Vec<_> = units.map(|unit| json!([unit["unit"], unit["outcome"]])).collect();
        assert_eq!(
            json!(units),
            json!([["db", "failed"], ["net", "succeeded"], ["app", "not_started"]]),
            "{record}"
        );
        let error =
            json!({"vertex": "terraform_data.work", "unit": "db", "summary": "local-exec provisioner error"});
        assert_eq!(record["errors"], json!([error]));
    }
}
