//! On a disk that is nearly full, whatever works without the prefix works with it.

use crate::support::apply::{APPLY, HELD, HeldApply, blockers};
use crate::support::{Finished, Project, Tool};

/// A line that runs a script in a directory on a small disk, which also holds `HOME` and `TMPDIR`.
/// `/dev/shm` is a new, roomy disk if `has_other_disk`, and otherwise a part of the small one.
pub fn on_small_disk(project: &Project, options: &str, has_other_disk: bool, script: &str) -> String {
    let other = if has_other_disk { "mount -t tmpfs -o size=1g none" } else { "mount --bind disk/shm" };
    let setup = format!(
        "mkdir -p disk && mount -t tmpfs -o {options} none disk && mkdir disk/home disk/work disk/shm && {other} /dev/shm \
         && export HOME=$PWD/disk/home TMPDIR=$PWD/disk && cp -r main.tf .terraform* disk/work 2>/dev/null; cd disk/work || exit 99"
    );
    project.write("on-disk", &format!("#!/bin/bash\n{setup}\n{script}\n"));
    "unshare --map-root-user --mount ./on-disk".into()
}

/// Runs the script with `$P` empty and with `$P` the prefix. Their stdout and exit code must be the same.
#[track_caller]
fn compare(project: &Project, options: &str, has_other_disk: bool, script: &str) -> [Finished; 2] {
    let line = on_small_disk(project, options, has_other_disk, script);
    let [bare, supervised] = ["", "tfwatch --"].map(|prefix| project.run(&format!("P='{prefix}' {line}")));
    assert_eq!(
        (supervised.code, &supervised.stdout),
        (bare.code, &bare.stdout),
        "{script}: {}",
        supervised.stderr
    );
    [bare, supervised]
}

const MANY: &str = r#"resource "terraform_data" "many" {
  count = 400
  input = "value ${count.index}"
}"#;

#[test]
fn state_is_saved_with_3_mb_free() {
    let project = Project::new(Tool::TERRAFORM, MANY);
    let script = format!("$P {APPLY} >/dev/null && terraform state list | wc -l");
    for has_other_disk in [true, false] {
        let [bare, supervised] = compare(&project, "size=3m", has_other_disk, &script);
        assert_eq!(bare.stdout, "400\n");
        assert_eq!(supervised.stderr.contains("cannot see"), !has_other_disk, "{}", supervised.stderr);
    }
}

#[test]
fn state_is_saved_with_few_inodes_free() {
    let project = Project::new(Tool::TERRAFORM, r#"resource "terraform_data" "one" {}"#);
    let script = format!("$P sh -c '{APPLY} && {APPLY}' >/dev/null && terraform state list");
    for has_other_disk in [true, false] {
        let [bare, _] = compare(&project, "size=1g,nr_inodes=12", has_other_disk, &script);
        assert_eq!(bare.stdout, "terraform_data.one\n");
    }
}

#[test]
fn a_disk_that_fills_up_gets_all_of_the_trace_back() {
    let late = r#"resource "terraform_data" "late" {
      count      = 100
      depends_on = [terraform_data.held]
    }"#;
    let apply = HeldApply::with(Tool::TERRAFORM, &format!("{}{late}", crate::support::apply::RESOURCES));
    apply.backend.stored().save_delay = 0.0;
    let script = format!(
        "TF_LOG=INFO TF_LOG_PATH=$HERE/own.log tfwatch -- sh -c '{APPLY} && df --output=used . >$HERE/used'"
    );
    let run = apply.start(&on_small_disk(&apply, "size=40m", false, &script));
    apply
        .run(&format!("head -c 37M /dev/zero >/proc/{}/cwd/filler", apply.pid_of("terraform")))
        .assert_code(0);
    run.wait_for("nearly full");
    apply.release("");
    run.finish().assert_code(0);
    assert_eq!(apply.backend.resources().len(), 103);
    // The rest of the apply logs several megabytes.
    let kilobytes: u32 = apply.read("used").split_whitespace().last().unwrap().parse().unwrap();
    assert!(kilobytes < 37 * 1024 + 300, "{kilobytes} KB are used");
    assert!(apply.read("own.log").contains("Terraform version") && !apply.read("own.log").contains('\0'));
}

#[test]
fn a_stall_is_caught_on_a_disk_that_is_short_of_room() {
    let apply = HeldApply::new();
    let script = format!("tfwatch --stall 3s --report $HERE/run.json -- {APPLY}");
    apply.run(&on_small_disk(&apply, "size=40m", false, &script)).assert_code(124);
    assert_eq!(blockers(&serde_json::from_str(&apply.read("run.json")).unwrap()), HELD);
}

#[test]
fn a_command_whose_stdout_is_full_gets_the_error_itself() {
    let project = Project::ready(Tool::TERRAFORM, r#"output "text" { value = "hello" }"#);
    project.run(APPLY).assert_code(0);
    for (script, code) in [
        ("$P head -c 5M /dev/zero >out", 1),
        ("$P sh -c 'terraform output -state=$OLDPWD/terraform.tfstate -json | cat' >/dev/full", 1),
        ("$P terraform version >/dev/full", 0),
        ("$P sh -c 'echo fits; echo too >&2' >>out 2>&1; cat out", 0),
    ] {
        let [bare, supervised] = compare(&project, "size=3m", true, script);
        assert_eq!((bare.code, &supervised.stderr), (code, &bare.stderr), "{script}");
    }
}

#[test]
fn output_to_a_nearly_full_disk_is_still_a_sign_of_life() {
    let project = Project::new(Tool::TERRAFORM, "");
    let script = "tfwatch --stall 1s --report /dev/stderr -- sh -c 'echo last words; exec sleep 500' >out";
    let run = project.run(&on_small_disk(&project, "size=3m", true, script)).assert_code(124);
    assert!(run.stderr.contains(r#""last_output": "last words""#), "{}", run.stderr);
}

#[test]
fn a_live_trace_takes_at_most_16_mb_once_read_and_none_once_its_terraform_has_ended() {
    let project = Project::new(Tool::TERRAFORM, "");
    let line =
        "2027-01-02T00:18:31.382Z [DEBUG] provider.terraform-provider-x: ".to_owned() + &"x".repeat(2000);
    project.write(
        "grow",
        &format!(
            "#!/bin/bash\nfor _ in 1 2 3; do terraform version; done\nyes '{line}' | head -c 60M >>$TF_TEMP_LOG_PATH\n\
             cd $(dirname $TF_TEMP_LOG_PATH)\n\
             until [ $(du -k trace.log | cut -f1) -le 16400 -a \"$(echo trace*)\" = trace.log ]; do sleep 0.2; done\n"
        ),
    );
    project.run("tfwatch -- ./grow").assert_code(0);
}

#[test]
fn output_that_a_disk_refuses_later_fails_the_run() {
    let project = Project::new(Tool::TERRAFORM, "");
    let fill = "mount -o remount,size=1m $TMPDIR; head -c 2M /dev/zero";
    let [bare, supervised] =
        compare(&project, "size=1g", true, &format!("XDG_STATE_HOME=/dev/shm $P sh -c '{fill}' >out"));
    assert_eq!(bare.code, 1);
    assert!([bare, supervised].iter().all(|run| run.stderr.contains("No space left on device")));
}
