//! `explain` on what Terraform and Terragrunt print.

use serde_json::json;

use super::{explain, gist};
use crate::sandbox::Sandbox;

const HANG: &str = "a.b: Creating...\na.b: Still creating... [47m10s elapsed]\n";
const PLAN: &str = "Plan: 2 to add, 0 to change, 0 to destroy.\n";
const INITIALIZED: &str = "Initializing the backend...\n\nTerraform has been successfully initialized!\n";
const COMPLETE: &str = "Apply complete! Resources: 1 added, 0 changed, 0 destroyed.\n";
const INTERRUPT: &str = "^CInterrupt received.\nPlease wait for Terraform to exit or data loss may occur.\n";

#[test]
fn each_ending_gets_its_outcome_and_blockers() {
    let lock = "Acquiring state lock. This may take a few moments...\n";
    let approval = "Do you want to perform these actions?\n  Only 'yes' will be accepted to approve.\n\n";
    let ssh = "a.b (remote-exec): Connecting to remote host via SSH...\na.b (remote-exec):   Host: h\n";
    let cases: &[(&[&str], &str)] = &[
        (&[HANG], "stalled a.b:unknown"),
        (&["a.b: Still destroying... (ID: x, 5m0s elapsed)\n"], "stalled a.b:unknown"),
        (&["data.a.b: Still reading... [1h2m0s elapsed]\n"], "stalled data.a.b:unknown"),
        (&["m.n[\"x: y\"]: Still modifying... [id=a, b, 02m00s elapsed]\n"], "stalled m.n[\"x: y\"]:unknown"),
        (&[HANG, ssh], "stalled a.b:remote_command"),
        (&[HANG, "a.b (local-exec): c.d: Still creating... [9m0s elapsed]\n"], "stalled a.b:unknown"),
        (
            &[HANG, "a.b (local-exec): ", COMPLETE, "a.b (local-exec): Error: x\n"],
            "stalled a.b:local_command",
        ),
        (&["c.d: Creating...\n", HANG], "stalled a.b:unknown"),
        (&["a.b: Creating...\n"], "lost"),
        (&["a.b: Refreshing state... [id=x]\n"], "lost"),
        (&[HANG, "a.b: Creation complete after 48m [id=x]\n"], "lost"),
        (&[HANG, "a.b: Creation complete after 48m [id=x]\n", COMPLETE], "succeeded"),
        (&[HANG, "\nError: timeout\n"], "failed"),
        (&[HANG, "╷\n│ Warning: old\n│ \n│ Error: quoted\n╵\n"], "stalled a.b:unknown"),
        (&[HANG, INTERRUPT], "stopped a.b:unknown"),
        (
            &[HANG, INTERRUPT, "Apply complete! Resources: 0 added, 0 changed, 0 destroyed.\n"],
            "stopped a.b:unknown",
        ),
        (&[PLAN], "succeeded"),
        (&[PLAN, "Releasing state lock. This may take a few moments...\n"], "succeeded"),
        (&["$ terraform apply -auto-approve\n", PLAN], "lost"),
        (&[PLAN, approval], "stalled -:prompt"),
        (&[PLAN, approval, "  Enter a value: "], "stalled -:prompt"),
        (&[PLAN, approval, "  Enter a value: no\n\nApply cancelled.\n"], "failed"),
        (&[PLAN, approval, "  Enter a value: ", HANG], "stalled a.b:unknown"),
        (&[lock, "var.region\n  Where to.\n\n  Enter a value: "], "stalled -:prompt"),
        (&[lock], "stalled -:state_lock"),
        (&[lock, INTERRUPT], "stopped -:state_lock"),
        (&[lock, "a.b: Refreshing state... [id=x]\n"], "lost"),
        (&["Initializing the backend...\n"], "stalled -:state_backend"),
        (&["Initializing the backend...\nbucket\n  The name of the bucket.\n"], "stalled -:prompt"),
        (&["- Installing hashicorp/aws v6.0.0...\n"], "stalled -:download"),
        (&["- Installing hashicorp/aws v6.0.0...\n- Installed hashicorp/aws v6.0.0 (signed)\n"], "lost"),
        (&["Waiting for 2 run(s) to finish before being queued...\n"], "stalled -:api_polling"),
        (&[INITIALIZED], "succeeded"),
        (&[INITIALIZED, "\nError: Inconsistent dependency lock file\n"], "failed"),
        (&[COMPLETE, "\nError releasing the state lock!\n"], "failed"),
        (&[COMPLETE, "$ npm test\nError: no tests\n"], "succeeded"),
        (&[HANG, "\nError: timeout\n", "a.b: Refreshing state...\n", PLAN, COMPLETE], "succeeded"),
        (&[HANG, "$ terraform output\n"], "stalled a.b:unknown"),
        (&["Error: Unsupported argument\n\n  on main.tf line 3, in module \"m\":\n"], "failed"),
    ];
    for (pieces, expected) in cases {
        assert_eq!(gist(pieces.concat()), *expected, "{}", pieces.concat());
    }
}

#[test]
fn work_that_has_fallen_silent_is_named_in_a_note() {
    let record = explain(format!("c.d: Creating...\n{HANG}"));
    assert!(record["notes"].to_string().contains("stops mentioning c.d"), "{record}");
    assert!(record["notes"].to_string().contains("A trace would add"), "{record}");
}

#[test]
fn a_replacement_is_one_change_and_an_error_names_its_resource() {
    let record = explain(
        "  # a.b must be replaced\nPlan: 3 to add, 0 to change, 1 to destroy.\n\
         a.b: Destroying... [id=old]\na.b: Destruction complete after 1s\na.b: Creating...\n\
         a.b: Creation complete after 1s [id=new]\nmodule.m.c.d[0]: Creating...\n\n\
         Error: quota\n\n  on m/main.tf line 1, in resource \"c\" \"d\":\n",
    );
    assert_eq!(record["changes"], json!({"planned": 3, "done": 1, "failed": 1, "cut": 0, "not_started": 1}));
    assert_eq!(record["errors"], json!([{"vertex": "module.m.c.d[0]", "unit": null, "summary": "quota"}]));
}

#[test]
fn state_and_lock_are_told_only_from_whole_errors() {
    let state = |errors: &str| explain(format!("{HANG}╷\n│ Error: timeout\n╵\n{errors}"))["state"].take();
    assert_eq!(state(""), json!({"saved": true, "lock": "released"}));
    assert_eq!(state("╷\n│ Error: Failed to save state\n╵\n")["saved"], false);
    assert_eq!(state("╷\n│ Error: Error releasing the state lock\n╵\n")["lock"], "held");
    assert_eq!(state("╷\n│ Error: another\n"), json!({"saved": null, "lock": null}));
    let twice =
        explain([HANG, INTERRUPT, "Two interrupts received.\n\nError: operation canceled\n"].concat());
    assert_eq!(twice["state"], json!({"saved": null, "lock": null}));
}

#[test]
fn a_shortened_id_is_not_offered_for_import() {
    let id = |shown: &str| {
        explain(format!("a.b: Still destroying... [id={shown}, 5m0s elapsed]\n{INTERRUPT}"))["unconfirmed"][0]
            ["id"]
            .take()
    };
    assert_eq!((id("sg-1"), id("/subscriptions/1...Groups/rg")), (json!("sg-1"), json!(null)));
}

#[test]
fn secrets_in_output_stay_out() {
    let record = explain(format!(
        "+ terraform apply -var pw=hunter2hunter2\n{HANG}a.b (local-exec): using hunter2hunter2\n{INTERRUPT}"
    ));
    assert_eq!(record["blockers"][0]["cause"], "local_command");
    assert!(!record.to_string().contains("hunter2"), "{record}");
}

#[test]
fn a_unit_is_called_not_started_only_where_the_log_would_show_its_start() {
    let units = |lines: &[&str]| {
        let record = explain(["10:00:00.000 INFO   - Unit net\n- Unit app\n\n", &lines.concat()].concat());
        let units = record["units"].as_array().unwrap().iter();
        let mut units: Vec<_> =
            units.map(|it| format!("{}={}", it["unit"], it["outcome"]).replace('"', "")).collect();
        units.sort();
        format!("{} {}", record["outcome"].as_str().unwrap(), units.join(" "))
    };
    let done = &format!("10:00:01.000 STDOUT [net] tofu: {COMPLETE}");
    let failed = "10:00:01.000 ERROR  [net] tofu invocation failed in ./net\n";
    let skipped =
        "10:00:02.000 ERROR  1 error occurred:\n\n* Unit '/x/app' did not run due to a failure in '/x/net'\n";
    assert_eq!(units(&[done]), "lost app=not_started net=succeeded");
    assert_eq!(units(&[failed, done]), "lost app=not_started net=succeeded");
    assert_eq!(units(&[failed]), "failed app=null net=failed");
    assert_eq!(units(&[failed, skipped]), "failed app=not_started net=failed");
    assert_eq!(units(&[HANG]), "stalled app=null net=null");
}

#[test]
fn terragrunts_other_forms_name_the_unit() {
    let tree = "10:00:00.000 INFO   The following units will be run, starting with dependencies:\n.\n╰── net\n    ╰── app\n";
    let record =
        explain(format!("{tree}10:00:01.000 STDOUT [net] tofu: a.b: Still creating... [5m0s elapsed]\n"));
    assert_eq!(
        (&record["units"][1]["unit"], &record["units"][1]["outcome"]),
        (&json!("app"), &json!("not_started"))
    );
    let record = explain("[/live/db] a.b: Still creating... [5m0s elapsed]\n");
    assert_eq!(record["blockers"][0]["unit"], "/live/db");
    assert_eq!(
        gist("Are you sure you want to run 'terragrunt apply' in each unit? (y/n) "),
        "stalled -:prompt"
    );
}

#[test]
fn json_output_shows_which_refresh_has_not_ended() {
    let line = |message: &str| {
        format!("{{\"@level\":\"info\",\"@message\":\"{message}\",\"@module\":\"tofu.ui\"}}\n")
    };
    let log = [
        "a.b: Refreshing state... [id=1]",
        "c.d: Refreshing state... [id=2]",
        "a.b: Refresh complete [id=1]",
    ];
    assert_eq!(gist(log.map(line).concat()), "stalled c.d:unknown");
    assert_eq!(
        gist(log.map(|message| format!("{{\n  \"@message\": \"{message}\",\n}}\n")).concat()),
        "stalled c.d:unknown"
    );
}

#[test]
fn a_gzipped_log_is_read_also_in_parts_or_cut_short() {
    let sandbox = Sandbox::new();
    sandbox.write("work/log", HANG);
    let answer = |line: &str| sandbox.run(&format!("{line} | tfwatch explain --format json -")).stdout;
    assert!(answer("cat log").contains("creating for 47m10s"));
    assert_eq!(answer("gzip <log"), answer("cat log"));
    assert_eq!(answer("(head -1 log | gzip; tail -1 log | gzip)"), answer("cat log"));
    let cut = answer("gzip <log | head -c -8");
    assert!(cut.contains("creating for 47m10s") && cut.contains("gzip file is cut short"), "{cut}");
}

#[test]
fn a_change_that_ends_after_the_interrupt_counts_only_as_cut() {
    let endings = [
        "Error: local-exec provisioner error\n  with a.b,\n",
        "a.b: Creation complete after 48m [id=x]\nError: execution halted\n",
    ];
    for (ending, prefix) in
        endings.into_iter().flat_map(|it| [(it, ""), (it, "10:00:00.000 STDOUT [db] tofu: ")])
    {
        let log: String = [PLAN, HANG, INTERRUPT, ending]
            .concat()
            .lines()
            .map(|line| format!("{prefix}{line}\n"))
            .collect();
        let record = explain(log.as_bytes());
        let counts = json!({ "planned": 2, "done": 0, "failed": 0, "cut": 1, "not_started": 1 });
        assert_eq!(record["changes"], counts, "{log}");
        assert!(prefix.is_empty() || record["units"][0]["changes"] == counts, "{record}");
    }
}
