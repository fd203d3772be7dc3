//! tfwatch's own troubles never interrupt a run, kill it, or put its trace on the screen.

use nix::sys::signal::{Signal, kill};

use super::disk::on_small_disk;
use crate::support::apply::{APPLY, HELD, HeldApply, blockers};
use crate::support::{Finished, Project, Running, Tool, sleep};

const WATCHED: &str = "tfwatch --stall 3s --";

/// Keeps the run silent for two windows, then lets it finish.
#[track_caller]
fn assert_blind_and_harmless(apply: &HeldApply, run: Running) -> Finished {
    run.wait_for("cannot see");
    sleep(6.0);
    apply.release("");
    let run = run.finish().assert_code(0);
    assert_eq!(run.stderr.matches("cannot see").count(), 1, "{}", run.stderr);
    assert!(
        !run.stderr.contains("[TRACE]") && !run.stdout.contains("[TRACE]") && !run.stderr.contains("[INFO]"),
        "{run:?}"
    );
    assert!(run.stdout.contains("Apply complete"));
    assert_eq!((apply.backend.resources().len(), apply.backend.is_locked()), (3, false));
    run
}

#[test]
fn a_disk_that_fills_up() {
    let apply = HeldApply::new();
    let run = apply.start(&on_small_disk(&apply, "size=40m", false, &format!("{WATCHED} {APPLY}")));
    apply.run(&format!("cat /dev/zero > /proc/{}/cwd/filler", apply.pid_of("terraform"))).assert_code(1);
    assert_blind_and_harmless(&apply, run);
}

#[test]
fn a_disk_that_is_full_from_the_start() {
    let apply = HeldApply::new();
    let script = format!("cat /dev/zero > filler; {WATCHED} {APPLY}");
    let run = apply.start(&on_small_disk(&apply, "size=2m", false, &script));
    assert_blind_and_harmless(&apply, run);
}

#[test]
fn a_deleted_run_directory() {
    let apply = HeldApply::new();
    let run = apply.start(&format!("{WATCHED} sh -c '{APPLY} && terraform plan'"));
    apply.run("rm -rf ~/.local/state").assert_code(0);
    assert!(assert_blind_and_harmless(&apply, run).stdout.contains("No changes"));
    assert_eq!(apply.record()["outcome"], "succeeded");
}

#[test]
fn a_trace_that_terraform_cannot_open() {
    // With a log in JSON below DEBUG, the trace is Terraform's ordinary log, and goes to stderr.
    for log in ["", "TF_LOG_CORE=JSON TF_LOG_PATH=own.log"] {
        let apply = HeldApply::new();
        let terraform = Tool::TERRAFORM.path().display().to_string();
        let hidden = format!(
            "unshare --map-root-user --mount sh -c 'mount -t tmpfs none ~/.local && exec {terraform} apply -auto-approve'"
        );
        let run = apply.start(&format!("{log} {WATCHED} {hidden}"));
        assert!(!assert_blind_and_harmless(&apply, run).stderr.contains("@level"));
    }
}

#[test]
fn a_wrapper_that_turns_the_trace_off() {
    let apply = HeldApply::new();
    let run = apply.start(&format!(
        "{WATCHED} env -u TF_TEMP_LOG_PATH {} apply -auto-approve",
        Tool::TERRAFORM.path().display()
    ));
    assert_blind_and_harmless(&apply, run);
}

#[test]
fn a_panic_in_the_parser() {
    let apply = HeldApply::new();
    let run = apply.start(&format!("TFWATCH_TEST_PARSER_PANIC=1 {WATCHED} {APPLY}"));
    assert_blind_and_harmless(&apply, run);
    apply.assert_finished("succeeded");
    let notes = apply.record()["notes"].to_string();
    assert!(notes.contains("a test asked for a panic, at src/supervisor/traces.rs:"), "{notes}");
}

#[test]
fn without_inotify_a_stall_is_still_caught() {
    let apply = HeldApply::new();
    let line = format!(
        "echo 0 > /proc/sys/user/max_inotify_instances && exec env TFWATCH_LOG=debug {WATCHED} {APPLY}"
    );
    let run = apply.run(&format!("unshare --map-root-user sh -c '{line}'")).assert_code(124);
    assert!(run.stderr.contains("no file events"), "{}", run.stderr);
    assert_eq!(blockers(&apply.assert_stopped_cleanly("stalled", 124, "stall")), HELD);
}

#[test]
fn a_machine_that_slept_and_a_clock_that_jumped() {
    let apply = HeldApply::new();
    apply.write("offset", "+0");
    let faked = format!(
        "LD_PRELOAD={} FAKETIME_TIMESTAMP_FILE=$PWD/offset FAKETIME_NO_CACHE=1 FAKETIME_DONT_FAKE_MONOTONIC=1",
        Tool::FAKETIME.path().parent().unwrap().join("../lib/faketime/libfaketime.so.1").display()
    );
    let run = apply.start(&format!("{faked} tfwatch --stall 5s -- env -u LD_PRELOAD {APPLY}"));
    let everything = apply.processes();
    everything.iter().for_each(|(pid, _)| _ = kill(*pid, Signal::SIGSTOP));
    apply.write("offset", "+30d");
    sleep(10.0);
    everything.iter().for_each(|(pid, _)| _ = kill(*pid, Signal::SIGCONT));
    sleep(0.5);
    apply.release("");
    run.finish().assert_code(0);
    apply.assert_finished("succeeded");
    let time =
        |name: &str| apply.record()[name].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second();
    assert!(time("ended_at") - time("started_at") > 29 * 86_400, "the clock did jump");
}

#[test]
fn a_background_child_that_runs_terraform_after_the_run_spills_nothing() {
    let apply = HeldApply::new();
    apply
        .run(
            "tfwatch -- sh -c '(read line < gate; terraform version 2>errors; touch done) >/dev/null 2>&1 &'",
        )
        .assert_code(0);
    sleep(1.0);
    apply.release("");
    apply.wait_for_file("done");
    assert_eq!(apply.read("errors"), "");
}

#[test]
fn a_terraform_that_starts_as_the_run_ends_spills_nothing() {
    let project = Project::new(Tool::TERRAFORM, "");
    for pause in ["0", "0.01", "0.03"] {
        let script = format!("(terraform version 2>errors; touch done) >/dev/null 2>&1 & sleep {pause}");
        project.run(&format!("rm -f done; tfwatch -- sh -c '{script}'")).assert_code(0);
        project.wait_for_file("done");
        assert_eq!(project.read("errors"), "");
    }
}
