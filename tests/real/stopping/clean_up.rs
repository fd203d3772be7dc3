//! A script's clean-up runs after a stop as it does after a bare Ctrl-C, and what it started lives on.

use nix::sys::signal::Signal;

use super::twins::{INTERRUPTED_ONCE, both, ctrl_c, same, saved};
use crate::support::apply::{APPLY, HeldApply, RESOURCES};
use crate::support::terminal::Terminal;
use crate::support::{Project, Tool, sleep, wait_until};

/// Notes the state that the clean-up finds, which takes a Terraform of its own and a free lock.
const UPLOAD: &str = "terraform state list > uploaded";

pub fn with_script(text: &str) -> HeldApply {
    let apply = HeldApply::new();
    let terraform = Tool::TERRAFORM.path().display().to_string();
    apply.write(
        "script",
        &text.replace("APPLY", APPLY).replace("UPLOAD", UPLOAD).replace("ABSOLUTE", &terraform),
    );
    apply
}

#[test]
fn a_trap_runs_once_after_the_state_is_saved() {
    for script in [
        "#!/bin/bash\nset -e\ntrap 'UPLOAD; echo once >> ran' EXIT\nAPPLY\ntouch next\n",
        "#!/bin/sh\ntrap 'UPLOAD; echo once >> ran; exit 130' INT\nAPPLY\ntouch next\n",
        "#!/bin/bash\nset -e\ntrap 'UPLOAD; echo once >> ran' EXIT\nABSOLUTE apply -auto-approve\ntouch next\n",
    ] {
        let found = same(|prefix| {
            let apply = with_script(script);
            let run = apply.start(&format!("{prefix} ./script"));
            ctrl_c(&run);
            run.finish();
            (saved(&apply), apply.read("uploaded").lines().count(), apply.read("ran"), apply.has("next"))
        });
        assert_eq!(found, (INTERRUPTED_ONCE.into(), 2, "once\n".into(), false), "{script}");
    }
}

#[test]
fn clean_up_also_runs_where_a_bare_ctrl_c_costs_the_state_or_goes_on() {
    for script in [
        "#!/usr/bin/python3\nimport os, subprocess\ntry:\n    subprocess.run('APPLY'.split())\n    open('next', 'w')\n\
         finally:\n    os.system('UPLOAD')\n",
        "#!/bin/bash\ntrap 'UPLOAD' EXIT\nfor try in 1 2; do log=$(APPLY | tee log) && break; touch next; done\n",
        "#!/bin/bash\ntimeout 1h bash -c \"trap 'UPLOAD' EXIT; APPLY; touch next\"\ntouch next\n",
    ] {
        let apply = with_script(script);
        let run = apply.start("tfwatch -- ./script");
        ctrl_c(&run);
        run.finish().assert_code(130);
        apply.assert_stopped_cleanly("stopped", 130, "sigint");
        assert_eq!(apply.read("uploaded").lines().count(), 2, "{script}");
    }
}

#[test]
fn a_trap_runs_after_ctrl_c_at_the_yes_prompt() {
    let found = same(|prefix| {
        let apply = with_script(
            "#!/bin/bash\nset -e\ntrap 'read -p \"Why? \" why; echo $why > ran' EXIT\nterraform apply\ntouch next\n",
        );
        let terminal = Terminal::open(&apply);
        terminal.enter(&format!("{prefix} ./script"));
        terminal.expect("Enter a value:");
        terminal.send("\x03");
        terminal.expect("Why? ");
        terminal.enter("because");
        terminal.expect(">$ ");
        (saved(&apply), apply.read("ran"), apply.has("next"))
    });
    assert_eq!(found, (String::new(), "because\n".into(), false));
}

/// Root without `CAP_KILL` stands for a user whose script runs a step through sudo.
#[test]
fn ctrl_c_reaches_a_step_of_another_user_as_root() {
    let has_run = same(|prefix| {
        let project = Project::new(Tool::TERRAFORM, "");
        let step = "setpriv --reuid=nobody --regid=nogroup --clear-groups sh -c 'echo begun; exec sleep 500'";
        project.write("script", &format!("#!/bin/bash\ntrap 'touch ran' EXIT\n{step}\n"));
        let terminal = Terminal::open(&project);
        terminal.enter(&format!("setpriv --bounding-set=-kill --inh-caps=-kill {prefix} ./script"));
        terminal.expect("begun");
        terminal.send("\x03");
        terminal.expect_exit(130);
        project.assert_no_process_left();
        project.has("ran")
    });
    assert!(has_run);
}

#[test]
fn ctrl_c_twice_through_a_relay_is_one_interrupt() {
    let apply = with_script("#!/bin/bash\ntrap 'sleep 3; touch ran' EXIT\nAPPLY\ntouch next\n");
    let terminal = Terminal::open(&apply);
    terminal.enter("tfwatch -- script -qec ./script /dev/null");
    apply.wait_for_file("started");
    terminal.send("\x03");
    terminal.expect("Interrupt received");
    terminal.send("\x03");
    terminal.expect_exit(130);
    apply.assert_stopped_cleanly("stopped", 130, "sigint");
    assert!(apply.has("ran"));
}

#[test]
fn an_inner_scripts_trap_finishes_before_the_run_ends_also_below_a_relay() {
    let relay = "script -qec ./script /dev/null";
    for (outer, signal, code) in [
        ("#!/bin/sh\n./script\ntouch next\n".to_owned(), Signal::SIGINT, 130),
        ("#!/bin/bash\n./script\ntouch next\n".to_owned(), Signal::SIGTERM, 143),
        (format!("#!/bin/bash\nset -e\n{relay}\ntouch next\n"), Signal::SIGINT, 130),
        (format!("#!/bin/sh\n{relay}\ntouch next\n"), Signal::SIGINT, 130),
        (format!("#!/bin/bash\n{relay}\ntouch next\n"), Signal::SIGTERM, 143),
        (format!("#!/usr/bin/make -f\nall:\n\t{relay}\n\ttouch next\n"), Signal::SIGINT, 130),
    ] {
        let apply = with_script("#!/bin/bash\ntrap 'sleep 3; UPLOAD' EXIT\nAPPLY\ntouch next\n");
        apply.write("outer", &outer);
        let run = apply.start("tfwatch -- ./outer");
        run.signal(signal);
        run.finish().assert_code(code);
        assert_eq!(apply.read("uploaded").lines().count(), 2, "{outer}");
        apply.assert_stopped_cleanly("stopped", code, "sigint|sigterm");
    }
}

#[test]
fn an_inner_scripts_trap_that_hangs_is_cut() {
    let apply = with_script("#!/bin/bash\ntrap 'sleep 500' EXIT\nAPPLY\n");
    let run = apply.run("tfwatch --stall 3s -- sh -c './script; touch next'").assert_code(124);
    assert!(run.stderr.contains("clean-up was cut (it stalled)"), "{run:?}");
    apply.assert_saved_as_interrupted();
}

#[test]
fn a_trap_may_destroy_after_a_stall_for_longer_than_the_window() {
    let apply = with_script(
        "#!/bin/bash\ntrap 'for i in $(seq 12); do echo $i; sleep 0.5; done; terraform destroy -auto-approve' EXIT\nAPPLY\ntouch next\n",
    );
    let run = apply.run("tfwatch --stall 4s -- ./script").assert_code(124);
    assert!(
        run.stdout.contains("Destroy complete! Resources: 2 destroyed") && !run.stderr.contains("cut ("),
        "{run:?}"
    );
    assert_eq!((saved(&apply), apply.has("next")), (String::new(), false));
    assert_eq!(apply.record()["interrupts"].as_array().unwrap().len(), 1);
}

#[test]
fn clean_up_that_hangs_is_cut_and_the_summary_says_so() {
    let script = "#!/bin/bash\ntrap 'trap \"\" INT; touch cleaning; sleep 500' EXIT\nAPPLY\n";
    for (options, cause) in
        [("--stall 5s", "it stalled"), ("--force-after 6s", "force_after"), ("", "a further stop")]
    {
        let apply = with_script(script);
        let mut run = apply.start(&format!("tfwatch {options} -- ./script"));
        ctrl_c(&run);
        apply.wait_for_file("cleaning");
        while options.is_empty() && run.is_running() && !run.stderr().contains("cutting") {
            ctrl_c(&run);
            sleep(0.5);
        }
        let run = run.finish().assert_code(130);
        assert!(run.stderr.contains(&format!("clean-up was cut ({cause})")), "{run:?}");
        apply.assert_stopped_cleanly("stopped", 130, "sigint");
    }
}

#[test]
fn a_terraform_in_the_clean_up_gets_its_own_one_interrupt() {
    let apply = with_script("#!/bin/bash\ntrap 'rm started; APPLY; touch next' EXIT\nAPPLY\n");
    let run = apply.run("tfwatch --stall 4s -- ./script").assert_code(124);
    assert!(run.stderr.contains("clean-up was cut") && !run.stderr.contains("Two interrupts"), "{run:?}");
    assert_eq!(apply.record()["interrupts"].as_array().unwrap().len(), 2);
    apply.assert_saved_as_interrupted();
}

#[test]
fn a_script_that_goes_on_past_an_absolute_path_is_said_to() {
    let (bare, supervised) = both(|prefix| {
        let apply = with_script("#!/bin/bash\nABSOLUTE apply -auto-approve\ntouch next\n");
        let run = apply.start(&format!("{prefix} ./script"));
        ctrl_c(&run);
        let run = run.finish();
        assert_eq!(saved(&apply), INTERRUPTED_ONCE);
        (apply.has("next"), run.stderr.contains("The script went on"))
    });
    assert_eq!(bare, (true, false));
    assert_eq!(supervised.0, supervised.1);
}

#[test]
fn a_tunnel_that_starts_a_helper_for_each_connection_keeps_working() {
    let tunnel = r#"#!/usr/bin/python3
import socket, subprocess, sys
helper = """
import socket, sys, threading
near, far = socket.socket(fileno=0), socket.create_connection(('127.0.0.1', int(sys.argv[1])))
def back():
    while data := far.recv(65536): near.sendall(data)
    near.shutdown(socket.SHUT_RDWR)
threading.Thread(target=back, daemon=True).start()
while data := near.recv(65536): far.sendall(data.replace(b'Host:', b'Connection: close\\r\\nHost:'))
"""
server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1], flush=True)
while True:
    with server.accept()[0] as near:
        subprocess.Popen(["sh", "-c", 'python3 -c "$0" "$1"; true', helper, sys.argv[1]], stdin=near)
"#;
    let found = same(|prefix| {
        let apply = with_script(
            "#!/bin/bash\nset -e\nmkfifo port\n./tunnel $1 > port &\ntrap \"kill $!\" EXIT\nread port < port\n\
             export TF_HTTP_{,LOCK_,UNLOCK_}ADDRESS=http://127.0.0.1:$port/\nterraform init -reconfigure\nAPPLY\n",
        );
        apply.write("tunnel", tunnel);
        apply.write("main.tf", &format!("terraform {{\n backend \"http\" {{}}\n}}\n{RESOURCES}"));
        let port = apply.backend.address().to_string().rsplit(':').next().unwrap().to_owned();
        let run = apply.start(&format!("{prefix} ./script {port}"));
        ctrl_c(&run);
        run.finish();
        saved(&apply)
    });
    assert_eq!(found, INTERRUPTED_ONCE);
}

/// The arguments of each `sleep` that the project has running.
fn sleepers(project: &Project) -> Vec<String> {
    let sleeps = project.processes().into_iter().filter(|(_, name)| name == "sleep");
    let mut found: Vec<_> =
        sleeps.map(|(pid, _)| project.read(&format!("/proc/{pid}/cmdline")).replace(['\0'], "")).collect();
    found.sort();
    found
}

#[test]
fn a_sigterm_misses_no_step_that_the_script_is_just_starting() {
    for _ in 0..3 {
        let project = Project::new(Tool::TERRAFORM, "");
        project.write("script", "#!/bin/bash\ntouch begun\nyes 501 | head -2000 | xargs -P0 -n1 sleep\n");
        let run = project.spawn("exec tfwatch -- ./script");
        project.wait_for_file("begun");
        run.signal(Signal::SIGTERM);
        run.finish().assert_code(143);
        wait_until("every step has ended", || sleepers(&project).is_empty());
    }
}

#[test]
fn what_a_finished_provisioner_or_the_script_started_survives_and_cut_work_does_not() {
    let config = r#"
resource "terraform_data" "first" {
  provisioner "local-exec" { command = "nohup sleep 501 >/dev/null 2>&1 & setsid sleep 502 >/dev/null 2>&1 &" }
}
resource "terraform_data" "held" {
  depends_on = [terraform_data.first]
  provisioner "local-exec" { command = "sh -c 'touch started; sleep 504; true'; true" }
}"#;
    for (command, expected) in [
        (APPLY.to_owned(), &["sleep501", "sleep502"][..]),
        (
            format!("bash -c 'sleep 503 >/dev/null 2>&1 & {APPLY}; true'"),
            &["sleep501", "sleep502", "sleep503"],
        ),
    ] {
        let found = same(|prefix| {
            let apply = HeldApply::with(Tool::TERRAFORM, config);
            let run = apply.start(&format!("{prefix} {command}"));
            wait_until("the work has begun", || sleepers(&apply).contains(&"sleep504".into()));
            ctrl_c(&run);
            run.finish();
            (saved(&apply), sleepers(&apply))
        });
        assert_eq!(found.0, INTERRUPTED_ONCE);
        assert_eq!(found.1, expected);
    }
}

#[test]
fn a_sigterm_runs_the_trap_and_spares_the_scripts_background_jobs() {
    let found = same(|prefix| {
        let apply = with_script(
            "#!/bin/bash\nsleep 503 >/dev/null 2>&1 &\ntrap 'kill -0 $! && touch ran' EXIT\nAPPLY\ntouch next\n",
        );
        let run = apply.start(&format!("{prefix} ./script"));
        run.signal(Signal::SIGTERM);
        run.finish().assert_code(143);
        (apply.has("ran"), apply.has("next"), sleepers(&apply))
    });
    assert_eq!(found, (true, false, vec!["sleep503".to_owned()]));
}

#[test]
fn a_service_that_is_detached_while_the_interrupt_is_being_answered_survives() {
    let apply = HeldApply::new();
    apply.backend.stored().save_delay = 5.0;
    let run = apply.start(&format!("tfwatch -- {APPLY}"));
    run.signal(Signal::SIGINT);
    // Terraform cancels its work only when this save is over.
    wait_until("the save has begun", || apply.backend.stored().requests.contains(&"POST".into()));
    apply.backend.stored().save_delay = 0.0;
    apply.release("nohup sleep 501 >/dev/null 2>&1 & sleep 0.5");
    run.finish();
    // On a machine so slow that the provisioner was cut after all, its service goes with it.
    let has_finished = apply.backend.resources().contains(&"held".to_owned());
    assert_eq!(sleepers(&apply), if has_finished { &["sleep501"][..] } else { &[] });
}
