//! What a stop waits for, and what its record then says.

use nix::sys::signal::{Signal, kill};

use super::twins::{INTERRUPTED_ONCE, same, saved};
use crate::support::apply::{APPLY, HeldApply};
use crate::support::backend::Backend;
use crate::support::{Project, Tool, sleep, wait_until};

fn wait_for_request(backend: &Backend, method: &str) {
    wait_until(&format!("it sends {method}"), || backend.stored().requests.iter().any(|it| it == method));
}

#[test]
fn sigterm_during_a_slow_write_of_local_state_saves_it() {
    let config = r#"
terraform {
  encryption {
    method "external" "slow" {
      encrypt_command = ["./crypt", "encrypt"]
      decrypt_command = ["./crypt"]
    }
    state { method = method.external.slow }
  }
}
variable "text" { default = "old" }
resource "terraform_data" "first" {}
output "text" { value = var.text }
"#;
    let crypt = r#"#!/bin/sh
echo '{"magic":"OpenTofu-External-Encryption-Method","version":1}'
payload=$(sed 's/.*"payload":\("[^"]*"\).*/\1/')
if [ -n "$1" ] && [ -e slow ] && [ ! -s terraform.tfstate ]; then touch writing; sleep 4; fi
echo "{\"payload\":$payload}"
"#;
    let found = same(|prefix| {
        let project = Project::new(Tool::TOFU, config);
        project.write("crypt", crypt);
        project.run("tofu init && tofu apply -auto-approve && touch slow").assert_code(0);
        let run = project.spawn(&format!("exec {prefix} tofu apply -auto-approve -var text=new"));
        project.wait_for_file("writing");
        run.signal(Signal::SIGTERM);
        run.finish();
        project.run("tofu state list && tofu output -raw text").assert_code(0).stdout
    });
    assert_eq!(found, "terraform_data.first\nnew");
}

#[test]
fn sigterm_during_a_long_read_of_remote_state_leaves_no_lock() {
    let is_locked = same(|prefix| {
        let (backend, other) = (Backend::start(), Backend::start());
        let read = format!(
            "data \"terraform_remote_state\" \"other\" {{\n backend = \"http\"\n config = {{ address = \"http://{}/\" }}\n}}",
            other.address()
        );
        let project = Project::ready(Tool::TERRAFORM, &(backend.block() + &read));
        other.stored().answer_delay = 15.0;
        let run = project.spawn(&format!("exec {prefix} terraform plan"));
        wait_for_request(&other, "GET");
        other.stored().answer_delay = 0.0;
        run.signal(Signal::SIGTERM);
        run.finish();
        backend.is_locked()
    });
    assert!(!is_locked);
}

#[test]
fn a_terraform_that_is_killed_after_its_whole_grace_leaves_the_way_to_unlock() {
    let backend = Backend::start();
    let project = Project::ready(Tool::TERRAFORM, &backend.block());
    backend.stored().answer_delay = 2.0;
    let mut run = project.spawn("tfwatch --grace 5s -- terraform plan");
    wait_for_request(&backend, "LOCK");
    backend.stored().silent = vec!["GET"];
    wait_until("it reads with the lock held", || {
        backend.stored().requests.ends_with(&["LOCK".into(), "GET".into()])
    });
    run.signal(Signal::SIGTERM);
    sleep(3.0);
    assert!(run.is_running());
    assert!(run.finish().assert_code(143).stderr.contains("force-unlock"));
    assert_eq!(project.record()["state"]["lock"], "held");
}

#[test]
fn a_change_that_ignores_the_interrupt_is_diagnosed_before_the_end_and_its_provider_quits() {
    let apply =
        HeldApply::with(Tool::TERRAFORM, "resource \"time_sleep\" \"held\" { create_duration = \"1h\" }");
    apply.backend.stored().save_delay = 0.0;
    let run = apply.spawn(&format!("tfwatch --keep-logs -- {APPLY}"));
    run.wait_for("time_sleep.held: Creating");
    sleep(1.0);
    kill(apply.pid_of("terraform-provi"), Signal::SIGSTOP).unwrap();
    run.signal(Signal::SIGINT);
    run.wait_for("--force-after");
    assert!(run.stderr().contains("Full report") && run.stderr().contains("time_sleep.held"));
    apply.run("tfwatch stop --force").assert_code(0);
    run.finish().assert_code(130);
    let record = apply.record();
    let logs: String =
        record["logs"].as_array().unwrap().iter().map(|log| apply.read(log.as_str().unwrap())).collect();
    assert!(logs.contains("SIGQUIT: quit"));
    assert!(!apply.backend.is_locked());
    apply.assert_no_process_left();
}

#[test]
fn a_command_that_finishes_its_work_after_the_interrupt_has_succeeded() {
    let push = "terraform state push -force empty.tfstate";
    for command in [push.to_owned(), format!("bash -c 'exec {push}'")] {
        let code = same(|prefix| {
            let apply = HeldApply::new();
            apply.write("empty.tfstate", r#"{"version": 4, "serial": 1, "lineage": "a", "resources": []}"#);
            let run = apply.spawn(&format!("exec {prefix} {command}"));
            wait_for_request(&apply.backend, "POST");
            run.signal(Signal::SIGINT);
            let code = run.finish().code;
            if !prefix.is_empty() {
                assert_eq!(apply.record()["outcome"], "succeeded");
            }
            code
        });
        assert_eq!(code, 0);
    }
}

#[test]
fn without_proc_a_stop_is_one_real_interrupt() {
    let hidden = |line: &str| {
        format!("exec unshare --map-root-user --mount sh -c 'mount -t tmpfs none /proc && exec {line}'")
    };
    let apply = HeldApply::new();
    let run = apply.start(&hidden(&format!("tfwatch --stall 1s -- {APPLY}")));
    run.wait_for("cannot see");
    sleep(3.0);
    run.signal(Signal::SIGINT);
    run.wait_for("Interrupt received");
    run.signal(Signal::SIGINT);
    run.finish().assert_code(130);
    apply.assert_stopped_cleanly("stopped", 130, "sigint");

    let apply = HeldApply::new();
    let run = apply.run(&hidden(&format!("tfwatch --timeout 10s -- {APPLY}"))).assert_code(124);
    assert!(run.stdout.contains("Interrupt received"), "{run:?}");
    assert_eq!(saved(&apply), INTERRUPTED_ONCE);
}

#[test]
fn a_step_that_ignores_the_interrupt_and_finishes_has_succeeded() {
    let project = Project::new(Tool::TERRAFORM, "");
    let run =
        project.spawn("tfwatch -- bash -c 'trap \"\" INT; echo begun; until [ -e go ]; do sleep 0.1; done'");
    run.wait_for("begun");
    run.signal(Signal::SIGINT);
    wait_until("it is interrupted", || project.record()["interrupts"][0].is_object());
    project.write("go", "");
    run.finish().assert_code(0);
    assert_eq!(project.record()["outcome"], "succeeded");
}

#[test]
fn the_record_has_the_place_of_a_panic() {
    let project = Project::new(Tool::TERRAFORM, "");
    project.run("TFWATCH_TEST_PARSER_PANIC=1 tfwatch -- terraform plan").assert_code(0);
    let notes = project.record()["notes"].to_string();
    assert!(notes.contains("tfwatch panicked: a test asked") && notes.contains(".rs:"), "{notes}");
}

#[test]
fn a_replacement_supervisor_remembers_extend() {
    let apply = HeldApply::new();
    let run = apply.start(&format!("tfwatch --timeout 10s -- {APPLY}"));
    let answer = apply.run("tfwatch extend 1h").assert_code(0).stdout;
    assert!(answer.contains("the interrupt comes in 1h") && answer.contains("UTC"), "{answer}");
    kill(apply.pid_of("tfw-supervisor"), Signal::SIGKILL).unwrap();
    run.wait_for("cannot see");
    sleep(11.0);
    apply.release("");
    run.finish().assert_code(0);
    apply.assert_finished("lost");
}
