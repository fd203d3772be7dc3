//! What a real run leaves behind and sets off: summary, reports, hooks, annotations, files.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::page::measure;
use crate::support::{Project, Tool, wait_until};

const APPLY: &str = "terraform apply -auto-approve";
const STATE: &str = "../home/.local/state/tfwatch";
const USER_FILE: &str = "../home/.config/tfwatch/config.toml";

/// A resource that is silent until something is written to the FIFO `go`.
const HANG: &str = r#"
variable "password" { default = "" }
resource "terraform_data" "hang" {
  provisioner "local-exec" { command = "mkfifo go; echo using ${var.password}; exec cat go" }
}
resource "terraform_data" "after" { input = terraform_data.hang.id }
"#;

fn json(project: &Project, name: &str) -> Value {
    serde_json::from_str(&project.read(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
}

fn everything_under(path: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(path).into_iter().flatten().map(|entry| entry.unwrap().path());
    entries.flat_map(|entry| everything_under(&entry)).chain([path.to_owned()]).collect()
}

#[test]
fn each_hook_gets_the_record_of_its_moment() {
    let project = Project::new(Tool::TERRAFORM, HANG);
    let hooks =
        "[hooks]\non_warn = ['./keep', 'warn']\non_stall = ['./keep', 'stall']\non_exit = ['./keep', 'exit']";
    project.write(USER_FILE, hooks);
    let keep = "#!/bin/sh\ncat >$1.json; echo $1 >>order; echo noise; [ $1 != exit ] || { echo no route >&2; exit 7; }";
    project.write("../home/.config/tfwatch/keep", keep);
    let run = project.run(&format!("tfwatch --stall 4s -- {APPLY} -var password=hunter2")).assert_code(124);

    assert!(project.read("order").ends_with("warn\nstall\nexit\n"), "{}", project.read("order"));
    for (name, outcome) in [("warn.json", "running"), ("stall.json", "stalled"), ("exit.json", "stalled")] {
        let record = json(&project, name);
        assert_eq!(record["blockers"][0]["vertex"], "terraform_data.hang", "{name}");
        assert_eq!(record["outcome"], outcome, "{name}");
        assert_eq!(record["blockers"][0]["process"]["last_output"], "using ***", "{name}");
        assert!(!project.read(name).contains("hunter2"));
    }
    assert_eq!(json(&project, "exit.json")["exit_code"], 124);
    assert!(!run.stdout.contains("noise") && !run.stderr.contains("noise"));
    assert!(run.stderr.contains("keep failed (exit status: 7): no route"), "{}", run.stderr);
}

#[test]
fn hanging_hooks_do_not_delay_the_interrupt() {
    let project = Project::new(Tool::TERRAFORM, HANG);
    let hook = "['sh', '-c', 'until [ -e release ]; do sleep 0.1; done; echo >>released']";
    project.write("hooks.toml", &format!("[hooks]\non_warn = {hook}\non_stall = {hook}"));
    let run = project.spawn(&format!("tfwatch --config hooks.toml --stall 3s -- {APPLY}"));
    run.wait_for("Full report");
    project.write("release", "");
    run.finish().assert_code(124);
    // Both were still waiting, and within their time limit, when Terraform had gone.
    assert!(project.read("released").lines().count() >= 2);
    project.assert_no_process_left();
}

#[test]
fn a_hostile_key_stays_text_under_github_actions_and_in_every_format() {
    let key = r"<script>x</script> `a` | \u001b[2J\n::warning::b ##[error]c";
    let config = HANG.replace("  provisioner", &format!("  for_each = toset([\"{key}\"])\n  provisioner"));
    let project =
        Project::new(Tool::TERRAFORM, &config.replace("terraform_data.hang.id", "terraform_data.hang"));
    project.write("summary.md", "earlier\n");
    let github = "GITHUB_ACTIONS=true GITHUB_STEP_SUMMARY=summary.md";
    let run = project.run(&format!("{github} tfwatch --stall 3s -- {APPLY} -json")).assert_code(124);

    assert!(run.stdout.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()), "{}", run.stdout);
    let commands: Vec<_> = run.stderr.lines().filter(|line| line.trim_start().starts_with("::")).collect();
    assert_eq!(commands.len(), 1, "{}", run.stderr);
    assert!(commands[0].starts_with("::error title=tfwatch%3A terraform_data.hang["), "{}", commands[0]);
    assert!(commands[0].contains("local_command") && commands[0].contains("%0A"));
    assert!(project.read("summary.md").starts_with("earlier\n\n## terraform apply stalled"));

    let report = |format| project.run(&format!("tfwatch report --format {format}")).assert_code(0).stdout;
    let status = project.run("tfwatch status").assert_code(0).stdout;
    for text in [run.stderr, status, project.read("summary.md"), report("text"), report("json")] {
        assert!(
            text.contains("<script>x</script>") && !text.contains('\x1b') && !text.contains("##["),
            "{text}"
        );
    }
    let page = measure(&report("html"), false);
    let shown = page["blocker"].as_str().unwrap();
    assert_eq!(
        (&page["stuck"], shown),
        (&1.into(), &*format!("terraform_data.hang[\"{}\"]", key.replace("##[", r"##\u005b")))
    );
    // As shown, it is still the resource's address.
    project.run(&format!("terraform untaint '{shown}'")).assert_code(0);
}

#[test]
fn a_rule_beside_the_chdir_beats_the_flag() {
    let project = Project::new(Tool::TERRAFORM, "");
    project.write("stack/main.tf", HANG);
    project.write("stack/tfwatch.toml", "\u{feff}[[rule]]\r\nmatch = '*.hang'\r\nwindow = '3s'\r\n");
    let run =
        project.run("tfwatch --stall 1h -- terraform -chdir=stack apply -auto-approve").assert_code(124);
    for part in [
        "terraform_data.hang: creating, stuck for",
        "local_command",
        "terraform_data.after",
        "tfwatch report ",
    ] {
        assert!(run.stderr.contains(part), "no {part:?} in:\n{}", run.stderr);
    }
}

#[test]
fn a_bad_setting_starts_nothing() {
    let project = Project::new(Tool::TERRAFORM, "");
    for (text, told) in
        [("[stall]\nwindow = '10M'", "\"10m\""), ("[hooks]\non_exit = ['touch', 'ran']", "--config")]
    {
        project.write("tfwatch.toml", text);
        let run = project.run("tfwatch -- touch ran").assert_code(125);
        assert!(run.stderr.contains("tfwatch.toml:2: ") && run.stderr.contains(told), "{}", run.stderr);
        assert!(!project.has("ran") && !project.has(STATE));
    }
}

#[test]
fn a_live_run_is_private_listed_and_never_pruned() {
    let mut project = Project::new(Tool::TERRAFORM, HANG);
    project.env.insert("TMPDIR".into(), project.path("").display().to_string());
    project.write("other/main.tf", "");
    let other_run = || project.run("cd other && tfwatch --keep-logs -- terraform plan").assert_code(0);
    other_run();
    let live = project.spawn(&format!("umask 0; exec tfwatch -- {APPLY}"));
    let status = || project.run("tfwatch status").assert_code(0).stdout;
    wait_until("status shows the hang", || status().contains("terraform_data.hang: creating"));
    assert!(status().contains("interrupting in"), "{}", status());

    for path in everything_under(&project.path(STATE)) {
        let Ok(found) = path.symlink_metadata() else { continue };
        let is_shim = path.parent().is_some_and(|parent| parent.ends_with("bin"));
        let expected = if found.is_dir() || is_shim { 0o700 } else { 0o600 };
        assert!(found.is_symlink() || found.permissions().mode() & 0o777 == expected, "{path:?}: {found:?}");
    }

    let ids: Vec<Value> = serde_json::from_str(&project.run("tfwatch status --json").stdout).unwrap();
    let [live_id, old_id] = [0, 1].map(|index| format!("{STATE}/{}", ids[index]["id"].as_str().unwrap()));
    project.run(&format!("touch -d '100 days ago' {STATE}/*")).assert_code(0);
    other_run();
    wait_until("the old run is pruned", || !project.has(&old_id) && !project.has(&format!("{old_id}.json")));
    assert!(project.has(&live_id) && project.has(&format!("{live_id}.json")));

    project.wait_for_file("go");
    project.run("echo >go");
    assert_eq!(live.finish().assert_code(0).stderr, "");
    wait_until("its raw logs are gone", || !project.has(&live_id));
    let report = project.run("tfwatch report").assert_code(0).stdout;
    let path = report.split_once("Critical path").expect(&report).1;
    assert!(
        path.rfind("terraform_data.hang").expect(&report)
            < path.rfind("terraform_data.after").expect(&report)
    );
}

#[test]
fn a_run_with_no_home_to_write_in_is_still_recorded() {
    let mut project = Project::new(Tool::TERRAFORM, "");
    project.env.insert("TMPDIR".into(), project.path("").display().to_string());
    project.write("file", "");
    for home in ["$PWD/missing", "$PWD/file"] {
        project
            .run(&format!("umask 277; HOME={home} tfwatch -- sh -c 'umask 22; terraform plan'"))
            .assert_code(0);
    }
    let records: Vec<Value> = serde_json::from_str(&project.run("tfwatch status --json").stdout).unwrap();
    assert_eq!(records.iter().filter(|record| record["outcome"] == "succeeded").count(), 2);
    assert!(!project.has("missing"));
}
