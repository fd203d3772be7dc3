//! Scripts as people write them: parallel jobs, pipelines, retry loops, hooks, relays and prompts.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::thread;

use super::servers::ClosedPort;
use super::stalls::provisioned;
use crate::support::apply::APPLY;
use crate::support::stall::Stall;
use crate::support::terminal::Terminal;
use crate::support::{Project, Tool, sleep};

const PREFIX: &str = "tfwatch --stall 3s --grace 1s --";

/// Runs a line without and with the prefix, at the same time, and returns the notices of the second.
#[track_caller]
fn finishes_as_it_does_bare(make: impl Fn() -> Project, prefix: &str, line: &str, result: &str) -> String {
    let (bare, watched) = (make(), make());
    let runs = (bare.spawn(line), watched.spawn(&format!("{prefix} {line}")));
    runs.0.finish().assert_code(0);
    let notices = runs.1.finish().assert_code(0).stderr;
    assert!(bare.has(result) && watched.read(result) == bare.read(result), "{notices}");
    notices
}

/// Its plan hangs until the file `released` exists.
fn parallel_jobs(migration: &str) -> Project {
    let plan = r#"data "external" "slow" {
      program = ["sh", "-c", "until [ -e released ]; do sleep 1; done; echo {}"]
    }"#;
    let project = Project::ready(Tool::TERRAFORM, plan);
    let jobs =
        format!("all: plan migrate\nplan:\n\tterraform plan | tee plan.log\nmigrate:\n\t{migration}\n");
    project.write("Makefile", &jobs);
    project
}

const PRINTS: &str = "for table in a b c d e f g h i j k l m n o p; do echo $$table; sleep 0.5; done";

#[test]
fn a_busy_migration_beside_a_hung_plan_is_not_cut() {
    let in_a_file = format!("({PRINTS}) > migration.log");
    for migration in [PRINTS, &in_a_file] {
        let project = || parallel_jobs(&format!("{migration}; touch released"));
        let notices = finishes_as_it_does_bare(project, PREFIX, "make -j2", "released");
        assert!(notices.contains("while other work goes on"), "{notices}");
    }
}

#[test]
fn the_hung_plan_stalls_once_the_migration_has_ended() {
    let project = parallel_jobs(&format!("{PRINTS}; touch migrated"));
    Stall::of(&project, project.run(&format!("{PREFIX} make -j2")))
        .assert_blockers(&[("data.external.slow", "local_command")]);
    assert!(project.has("migrated"));
}

#[test]
fn a_slow_loop_over_terraforms_output_is_not_cut() {
    let project = || {
        // Long keys, so that the list is larger than a pipe and Terraform has to wait for the loop.
        let config = r#"resource "terraform_data" "a" {
          for_each = toset([for n in range(90) : format("%01000d", n)])
        }"#;
        let project = Project::new(Tool::TERRAFORM, config);
        project.run(APPLY).assert_code(0);
        project.write(
            "each",
            "#!/bin/bash\nterraform state list | while read -r it; do sleep 0.25; done\ntouch done\n",
        );
        project
    };
    finishes_as_it_does_bare(project, PREFIX, "./each", "done");
}

/// Without these capabilities root, like any other user, cannot read another user's counters.
#[test]
fn a_download_by_another_user_is_not_cut_as_root() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let download = format!("sudo -u nobody curl -s http://{}/ > fetched", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            thread::spawn(move || {
                assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
                stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 18\r\n\r\n").unwrap();
                for _ in 0..18 {
                    sleep(0.5);
                    stream.write_all(b".").unwrap();
                }
            });
        }
    });
    let project = || Project::new(Tool::TERRAFORM, &provisioned("a", "", &download));
    let prefix = format!("setpriv --bounding-set -sys_ptrace,-kill {PREFIX}");
    let notices = finishes_as_it_does_bare(project, &prefix, APPLY, "fetched");
    assert!(notices.contains("curl (pid") && notices.contains("as another user"), "{notices}");
}

#[test]
fn a_retry_loop_stalls_and_its_script_is_named() {
    let port = ClosedPort::new();
    let project = Project::new(Tool::TERRAFORM, &provisioned("db", "", "./wait-for-db.sh"));
    let retry =
        format!("until curl http://{}/; do echo \"$(date) waiting\"; sleep 0.5; done", port.address());
    project.write("wait-for-db.sh", &format!("#!/bin/sh\n{retry}\n"));
    for command in [APPLY, "./wait-for-db.sh"] {
        let stalled = project.run(&format!("tfwatch --stall 2s -- {command}")).assert_code(124).stderr;
        let line = stalled.lines().find(|line| line.starts_with("tfwatch: stalled")).unwrap();
        assert!(
            line.contains("wait-for-db.sh (") && line.contains("only repeating the same lines"),
            "{line}"
        );
    }
}

#[test]
fn real_progress_for_ten_windows_is_left_alone() {
    let steps = "for n in $(seq 80); do echo \"step $n of 80\"; sleep 0.25; done; touch done";
    let project = || Project::new(Tool::TERRAFORM, &provisioned("a", "", steps));
    let notices = finishes_as_it_does_bare(project, "tfwatch --stall 2s --", APPLY, "done");
    assert!(notices.contains("only numbers have changed"), "{notices}");
}

/// Terraform prints the same line in place of each of the command's.
#[test]
fn progress_that_terraform_suppresses_is_no_repetition() {
    let steps = "for n in $(seq 40); do echo $n ${sensitive(1)}; sleep 0.25; done; touch done";
    let project = || Project::new(Tool::TERRAFORM, &provisioned("a", "", steps));
    assert_eq!(finishes_as_it_does_bare(project, "tfwatch --stall 2s --", APPLY, "done"), "");
}

#[test]
fn a_child_that_holds_a_finished_provisioners_output_open_is_named() {
    let project = Project::new(Tool::TERRAFORM, &provisioned("a", "", "sleep 600 &"));
    let notices = project.run(&format!("{PREFIX} {APPLY}")).assert_code(124).stderr;
    assert!(notices.contains("terraform_data.a: local-exec has exited, but sleep (pid"), "{notices}");
}

#[test]
fn a_terragrunt_hook_has_its_unit_its_name_and_its_own_last_line() {
    for (terragrunt, all) in
        [(Tool::TERRAGRUNT, "run --all --non-interactive"), (Tool::TERRAGRUNT_0_67, "run-all")]
    {
        let project = Project::new(Tool::TERRAFORM, "");
        project.link("terragrunt", terragrunt.path());
        for (unit, command) in
            [("db", "echo waiting for a lock; sleep 600"), ("app", "sleep 600 &"), ("web", "true")]
        {
            let hook = format!("commands = [\"plan\"]\nexecute = [\"sh\", \"-c\", \"{command}\"]");
            project.write(
                &format!("live/{unit}/terragrunt.hcl"),
                &format!("terraform {{\nbefore_hook \"start_{unit}\" {{\n{hook}\n}}\n}}\n"),
            );
            project.write(&format!("live/{unit}/main.tf"), "");
        }
        project
            .run(&format!("cd live; tfwatch --stall 3s --report ../record.json -- terragrunt {all} plan"))
            .assert_code(124);
        let record: serde_json::Value = serde_json::from_str(&project.read("record.json")).unwrap();
        let blockers = record["blockers"].as_array().unwrap();
        let of = |unit: &str| {
            let found =
                blockers.iter().find(|it| it["unit"].as_str().is_some_and(|path| path.ends_with(unit)));
            found.unwrap_or_else(|| panic!("{blockers:#?}"))
        };
        let detail = |unit| of(unit)["detail"].as_str().unwrap();
        assert!(detail("/db").starts_with("the hook \"start_db\" is running sleep"), "{blockers:#?}");
        assert_eq!(of("/db")["process"]["last_output"], "waiting for a lock");
        assert!(
            detail("/app").starts_with("the hook \"start_app\" has exited, but sleep (pid"),
            "{blockers:#?}"
        );
    }
}

/// Each wrapper, with `$APPLY` in it, must let a hang stall and a real question wait.
fn a_wrapper_is_no_prompt(wrapper: &str) {
    let project = Project::new(Tool::TERRAFORM, &provisioned("a", "", "./step"));
    let apply = format!("{} apply -auto-approve", Tool::TERRAFORM.path().display());
    project.write("deploy", &format!("#!/bin/bash\n{}\n", wrapper.replace("$APPLY", &apply)));
    let terminal = Terminal::open(&project);

    project
        .write("step", "#!/bin/bash\nread -p 'MFA code: ' code </dev/tty 2>/dev/tty\n[ $code = 123456 ]\n");
    for prefix in ["", PREFIX] {
        terminal.enter(&format!("{prefix} ./deploy; rm *.tfstate"));
        terminal.expect("MFA code: ");
        sleep(if prefix.is_empty() { 0.0 } else { 5.0 });
        terminal.enter("123456");
        assert!(!terminal.expect_exit(0).contains("stalled"));
    }

    project.write("step", "#!/bin/sh\nsleep 600\n");
    terminal.enter(&format!("{PREFIX} ./deploy"));
    terminal.expect_exit(124);
    assert_eq!(project.record()["blockers"][0]["vertex"], "terraform_data.a");
}

#[test]
fn an_unfinished_line_is_no_prompt() {
    a_wrapper_is_no_prompt("printf 'Applying: '; $APPLY > log");
}

#[test]
fn script_is_no_prompt() {
    a_wrapper_is_no_prompt("script -qec '$APPLY' /dev/null");
}

#[test]
fn sudo_is_no_prompt_as_root() {
    a_wrapper_is_no_prompt("sudo -E $APPLY");
}

#[test]
fn ssh_asking_for_a_passphrase_behind_a_spinner_is_named() {
    let project = Project::new(Tool::TERRAFORM, &provisioned("a", "", "ssh-keygen -y -f key > public"));
    project.run("ssh-keygen -q -t ed25519 -N 'open sesame' -f key").assert_code(0);
    let spinner = "while kill -0 $! 2>/dev/null; do for frame in - + x; do printf '\\r%s applying' $frame; sleep 0.1; done; done";
    project.write("deploy", &format!("#!/bin/bash\n{APPLY} > log &\n{spinner}\nwait $!\n"));
    let terminal = Terminal::open(&project);
    terminal.enter(&format!("{PREFIX} ./deploy"));
    terminal.expect("tfwatch: ssh-keygen (pid");
    terminal.expect("its question may be hidden");
    sleep(4.0);
    terminal.enter("open sesame");
    terminal.expect_exit(0);
    assert!(project.read("public").starts_with("ssh-ed25519"));
}

#[test]
fn a_question_that_went_to_a_file_gets_a_notice() {
    let project = Project::new(Tool::TERRAFORM, &provisioned("a", "", "touch done"));
    let terminal = Terminal::open(&project);
    terminal.enter(&format!("{PREFIX} terraform apply > log"));
    terminal.expect("its question may be hidden");
    terminal.enter("yes");
    terminal.expect_exit(0);
    assert!(project.has("done"));
}
