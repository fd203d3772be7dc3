//! Without a terminal, a run with the prefix gives the same bytes and exit code as one without.

use crate::support::{Finished, Project, Tool};

const CONFIG: &str = r#"
variable "name" { default = "world" }
output "text" { value = "hello ${var.name}\nsecond line, no newline" }
"#;

/// Runs the line with `$P` empty and with `$P` the prefix, each from the same state.
#[track_caller]
fn compare(project: &Project, line: &str) -> Finished {
    let run = |prefix| project.run(&format!("rm -f *.tfstate* *.log; set -o pipefail; P='{prefix}'; {line}"));
    let bare = run("");
    assert_eq!(run("tfwatch --"), bare, "{line}");
    bare
}

#[test]
fn output_and_exit_codes_are_the_same() {
    for tool in [Tool::TERRAFORM, Tool::TOFU] {
        let project = Project::ready(tool, CONFIG);
        project.write("sub/main.tf", "output \"here\" { value = \"below\" }");
        for (line, code, expected) in [
            ("TF apply -auto-approve >/dev/null; $P TF output -raw text", 0, "world\nsecond line"),
            ("TF apply -auto-approve >/dev/null; $P TF show -json", 0, "\"format_version\""),
            ("$P TF plan -detailed-exitcode", 2, "Changes to Outputs"),
            ("$P TF apply -auto-approve -json | sed 's/\"@timestamp\":\"[^\"]*\"//'", 0, "change_summary"),
            ("$P TF plan -var nope=1 2>errors; echo \"code $?\"; cat errors", 0, "undeclared variable"),
            ("$P TF plan -var nope=1 2>&1", 1, "undeclared variable"),
            ("echo yes | $P TF apply", 0, "Apply complete"),
            ("$P TF apply </dev/null", 1, "Enter a value"),
            ("echo 'upper(var.name)' | $P TF console", 0, "\"WORLD\"\n"),
            ("$P TF plan -var-file=<(echo 'name = \"piped\"')", 0, "hello piped"),
            ("$P TF -chdir=sub plan", 0, "below"),
            ("$P sh -c 'TF version; TF plan'", 0, "Changes to Outputs"),
            ("echo before > both; $P TF version >> both; cat both", 0, "before\n"),
        ] {
            let bare = compare(&project, &line.replace("TF", tool.1)).assert_code(code);
            assert!(bare.stdout.contains(expected), "{line}: {bare:?}");
        }
    }
}

#[test]
fn any_command_sees_the_world_it_would_see_alone() {
    let project = Project::new(Tool::TERRAFORM, "");
    for (line, code) in [
        ("$P sh -c 'echo out; echo err >&2; exit 3'", 3),
        ("$P sh -c 'for i in 1 2 3 4 5; do echo $i; echo e$i >&2; done' 2>&1", 0),
        ("$P sh -c 'echo > /dev/tty' 2>&1", 2),
        ("$P env | grep -v -E '^(PATH|_|TF_LOG[A-Z_]*|TF_TEMP_LOG_PATH)=' | sort", 0),
        ("$P ls /proc/self/fd 7</dev/null", 0),
        ("umask 027; $P sh -c 'umask; pwd; grep SigBlk /proc/self/status'", 0),
        ("$P head -c 30000000 /dev/zero | cksum", 0),
        ("$P printf '\\377\\000\\r\\n%s' \"$(printf '\\376')\" | od -c", 0),
        ("$P sh -c '(sleep 1; echo from the background) &' | cat", 0),
        ("x=$($P sh -c 'sleep 500 >/dev/null & echo kept'); echo $x", 0),
        ("$P sh -c 'echo closed stdin' <&-", 0),
    ] {
        compare(&project, line).assert_code(code);
    }
    assert_eq!(project.processes().iter().filter(|(_, name)| name == "sleep").count(), 2);
    project.run("tfwatch -- sh -c 'kill -USR1 $$'").assert_code(138);
}

#[test]
fn a_command_that_cannot_run_exits_as_in_a_shell() {
    let project = Project::new(Tool::TERRAFORM, "");
    assert!(
        project
            .run("tfwatch -- terrafrom plan")
            .assert_code(127)
            .stderr
            .contains("terrafrom: command not found")
    );
    project.run("tfwatch -- ./main.tf").assert_code(126);
    assert!(project.run("tfwatch terraform plan").assert_code(125).stderr.contains("after two dashes"));
    project.run("tfwatch --report /proc/nowhere/run.json -- touch ran").assert_code(125);
    assert!(!project.has("ran"));
    assert_eq!(project.run("find ~ -type f").stdout, "");
}

#[test]
fn a_missing_or_read_only_home_does_not_stop_a_run() {
    let project = Project::ready(Tool::TERRAFORM, CONFIG);
    for home in ["unset HOME", "HOME=/nonexistent/../proc/none", "HOME=/proc/sys"] {
        compare(&project, &format!("mkdir -p tmp; export TMPDIR=$PWD/tmp; {home}; $P terraform plan"))
            .assert_code(0);
    }
    let stalled = project.run("export TMPDIR=$PWD/tmp HOME=/proc/sys; tfwatch --stall 1s -- sleep 500");
    stalled.assert_code(124);
}

#[test]
fn a_healthy_run_leaves_a_record_only_if_it_walked_a_graph() {
    let project = Project::ready(Tool::TERRAFORM, CONFIG);
    project.run("tfwatch -- terraform version && tfwatch -- terraform fmt").assert_code(0);
    assert_eq!(project.run("find ~/.local/state -type f").stdout, "");
    let printed = project.run("tfwatch --report /dev/stdout -- terraform plan").assert_code(0).stdout;
    assert!(printed.contains("Changes to Outputs") && printed.ends_with("}\n"), "{printed}");
    assert_eq!(project.record()["outcome"], "succeeded");
    assert_eq!(project.run("find ~/.local/state -type f").stdout.lines().count(), 1);
}

#[test]
fn users_get_the_log_that_they_asked_for() {
    let project = Project::ready(Tool::TERRAFORM, "resource \"random_id\" \"a\" { byte_length = 4 }");
    // Times, pids and the order of lines differ from run to run; the kinds of line do not.
    let kinds = r#"grep -o -E '^[0-9T:.Z+-]+ \[[A-Z]+\] +(provider[.:])?|"@level":"[a-z]+"' | sed 's/^[^["]*//' | sort -u"#;
    for (line, present, absent) in [
        ("TF_LOG=INFO $P terraform plan 2>&1 >/dev/null", "[INFO]", "[DEBUG]"),
        (
            "TF_LOG=debug TF_LOG_PATH=my.log $P terraform plan 2>&1; cat my.log",
            "[DEBUG] provider.",
            "[TRACE]",
        ),
        ("TF_LOG=TRACE TF_LOG_PATH=/dev/stdout $P terraform plan", "[TRACE] provider.", "none"),
        ("TF_LOG_CORE=DEBUG $P terraform plan 2>&1", "[DEBUG]", "provider"),
        ("TF_LOG_PROVIDER=TRACE $P terraform plan 2>&1", "[TRACE] provider.", "[TRACE] \n"),
        ("TF_LOG=JSON $P terraform plan 2>&1", "\"@level\":\"trace\"", "[TRACE]"),
        ("$P sh -c 'TF_LOG=DEBUG terraform plan 2>in.log'; cat in.log", "[DEBUG]", "[TRACE]"),
        ("TF_LOG=INFO TF_LOG_PATH=../work/my.log $P sh -c 'terraform plan'; cat my.log", "[INFO]", "[DEBUG]"),
        ("$P sh -c 'TF_LOG=DEBUG TF_LOG_PATH=in.log terraform plan'; cat in.log", "[DEBUG]", "[TRACE]"),
    ] {
        let bare = compare(&project, &format!("({line}) | {kinds}")).assert_code(0).stdout;
        assert!(bare.contains(present) && !bare.contains(absent), "{line}: {bare}");
    }
    let untimed = "sed 's/^[^ ]* //' my.log | grep -v 'CLI args'";
    compare(
        &project,
        &format!("echo 'x kept' > my.log; TF_LOG=INFO TF_LOG_PATH=my.log $P terraform version; {untimed}"),
    );
    compare(&project, "TF_LOG_PATH=my.log $P terraform plan; wc -c my.log").assert_code(0);
}

#[test]
fn a_state_directory_whose_name_is_not_text_is_passed_over() {
    let project = Project::ready(Tool::TERRAFORM, r#"resource "terraform_data" "a" {}"#);
    let line = r"XDG_STATE_HOME=$PWD/$'st\xff' tfwatch --keep-logs --report run.json -- terraform apply -auto-approve";
    project.run(line).assert_code(0);
    let record: serde_json::Value = serde_json::from_str(&project.read("run.json")).unwrap();
    assert_eq!((&record["outcome"], &record["changes"]["done"]), (&"succeeded".into(), &1.into()));
}
