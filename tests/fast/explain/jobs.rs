//! `explain` on the whole log of a CI job. The jobs are invented, in the forms that each system writes.

use serde_json::json;

use super::{each_line, explain, gist};

const TERRAFORM: &str = "\x1b[0m\x1b[1mInitializing the backend...\x1b[0m
\x1b[0m\x1b[1m\x1b[32mTerraform has been successfully initialized!\x1b[0m
COMMAND
\x1b[1mPlan:\x1b[0m 3 to add, 0 to change, 0 to destroy.
\x1b[0m\x1b[1ma.done: Creating...\x1b[0m\x1b[0m
\x1b[0m\x1b[1ma.hung: Creating...\x1b[0m\x1b[0m
\x1b[0m\x1b[1ma.done: Creation complete after 1s [id=1]\x1b[0m
\x1b[0m\x1b[1ma.hung: Still creating... [59m10s elapsed]\x1b[0m\x1b[0m
";

/// A system, its prefix, what it prints first, its mark before a command, and how it ends a job.
const SYSTEMS: [(&str, &str, &str, &str, &str); 9] = [
    (
        "GitHub Actions",
        "2031-05-06T07:08:09.1234567Z ",
        "Current runner version: '2.330.0'\n##[group]Run terraform init\n##[endgroup]",
        "##[group]Run ",
        "##[error]The operation was canceled.\nPost job cleanup.\nTerminate orphan process: pid (1) (terraform)",
    ),
    (
        "gh run view",
        "deploy\tApply\t2031-05-06T07:08:09.1234567Z ",
        "##[group]Run actions/checkout@v4",
        "[command]/home/runner/work/_temp/x/",
        "##[error]The action 'Apply' has timed out after 60 minutes.",
    ),
    ("GitHub in a browser", "", "Run terraform init", "Run ", "Error: The operation was canceled."),
    (
        "GitLab",
        "",
        "\x1b[0KRunning with gitlab-runner 18.0.0\x1b[0;m\nsection_start:1:step_script\r\x1b[0KExecuting",
        "\x1b[32;1m$ ",
        "section_end:2:step_script\r\x1b[0K\x1b[31;1mERROR: Job failed: execution took longer than 1h0m0s seconds",
    ),
    (
        "GitLab with times",
        "2031-05-06T07:08:09.123456Z 01O ",
        "Running with gitlab-runner 18.0.0",
        "$ ",
        "WARNING: script canceled externally (UI, API)\nERROR: Job failed: canceled",
    ),
    (
        "Jenkins",
        "[2031-05-06T07:08:09.123Z] ",
        "Started by user admin\n[Pipeline] sh",
        "\x1b[8mha:////4NotesOfJenkins=\x1b[0m+ ",
        "Sending interrupt signal to process\nAborted by admin\nFinished: ABORTED",
    ),
    (
        "Jenkins in a browser",
        "07:08:09  ",
        "+ terraform init",
        "+ ",
        "Cancelling nested steps due to timeout",
    ),
    (
        "Azure DevOps",
        "2031-05-06T07:08:09.1234567Z ",
        "##[section]Starting: Terraform",
        "[command]/opt/hostedtoolcache/terraform/1.9.0/x64/",
        "##[error]The Operation will be canceled. The next steps may not contain expected logs.",
    ),
    ("Terratest", "TestDb 2031-05-06T07:08:09Z logger.go:66: ", "=== RUN TestDb", "$ ", "Aborted by x"),
];

#[test]
fn each_systems_log_shows_what_the_end_of_the_job_cut() {
    for (system, prefix, start, mark, end) in SYSTEMS {
        let work =
            TERRAFORM.replace("COMMAND", &format!("{mark}terraform apply -auto-approve -target=a.hung"));
        let in_job = |text: String| each_line(&text, |_, line| format!("{prefix}{line}"));
        assert_eq!(gist(in_job(format!("{start}\n{work}"))), "stalled a.hung:unknown", "{system}");
        let record = explain(in_job(format!("{start}\n{work}{end}")));
        assert_eq!(record["outcome"], "stopped", "{system}: {record}");
        assert_eq!(record["unconfirmed"][0]["vertex"], "a.hung", "{system}");
        assert_eq!(record["state"], json!({"saved": null, "lock": null}), "{system}");
        let changes = json!({"planned": 3, "done": 1, "failed": 0, "cut": 1, "not_started": 1});
        assert_eq!(record["changes"], changes, "{system}");
        assert!(
            record["resume"].as_str().unwrap().ends_with("\nterraform apply -target=a.hung"),
            "{system}: {record}"
        );
    }
}

#[test]
fn colours_that_lost_their_escape_character_are_no_text() {
    for shown in ["", "\u{fffd}", "←", "^["] {
        let record = explain(TERRAFORM.replace('\x1b', shown));
        assert_eq!(record["blockers"][0]["detail"], "creating for 59m10s", "{shown}: {record}");
    }
}

#[test]
fn the_end_of_a_job_says_nothing_of_a_terraform_that_had_ended() {
    let complete = "Apply complete! Resources: 3 added, 0 changed, 0 destroyed.\n";
    for end in ["##[error]The operation was canceled.", "ERROR: Job failed: exit code 1"] {
        assert_eq!(gist(format!("{TERRAFORM}{complete}{end}")), "succeeded");
    }
    let plan = "Plan: 1 to add, 0 to change, 0 to destroy.\n";
    assert_eq!(gist(format!("{plan}##[error]Terraform exited with code 2.")), "succeeded");
    assert_eq!(gist(format!("{TERRAFORM}ERROR: Job failed: exit code 137")), "failed a.hung:unknown");
}

#[test]
fn a_steps_first_command_is_not_taken_for_a_later_one() {
    let record =
        explain(TERRAFORM.replace("COMMAND", "##[group]Run terraform plan -out=p") + "Finished: ABORTED");
    assert_eq!((&record["command"], &record["resume"]), (&json!([]), &json!(null)));
}
