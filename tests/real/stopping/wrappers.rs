//! Whatever wraps Terraform, a stall is one interrupt, names the right vertex, and is the end of it.

use nix::sys::signal::{Signal, killpg};

use crate::support::apply::{APPLY, HELD, HeldApply, RESOURCES, blockers};
use crate::support::backend::Backend;
use crate::support::{Project, Tool};

/// Stalls below this command, and then is stopped below it by a CI system's signal to the group.
#[track_caller]
fn check(command: &str, set_up: impl Fn(&Project)) {
    let apply = HeldApply::new();
    set_up(&apply);
    apply.run(&format!("tfwatch --stall 3s -- {command}")).assert_code(124);
    assert_eq!(blockers(&apply.assert_stopped_cleanly("stalled", 124, "stall")), HELD);

    std::fs::remove_file(apply.path("started")).unwrap();
    apply.backend.stored().state = None;
    let run = apply.start(&format!("tfwatch -- {command}"));
    killpg(run.pid(), Signal::SIGTERM).unwrap();
    run.finish().assert_code(143);
    apply.assert_stopped_cleanly("stopped", 143, "sigterm");
}

fn check_script(text: &str) {
    check("./script", |project| project.write("script", &text.replace("APPLY", APPLY)));
}

#[test]
fn sh_c() {
    check(&format!("sh -c '{APPLY}; touch next'"), |_| {});
}

#[test]
fn a_script_with_tee_and_a_trap() {
    check_script("#!/bin/bash\ntrap 'echo trapped; exit 1' TERM INT\nAPPLY 2>&1 | tee log\ntouch next\n");
}

#[test]
fn make() {
    check("make -k one two", |project| {
        project.write("Makefile", &format!("one:\n\t-{APPLY}\n\ttouch next\ntwo:\n\ttouch next\n"))
    });
}

#[test]
fn a_retry_loop() {
    check_script("#!/bin/sh\nuntil APPLY; do touch next; done\n");
}

#[test]
fn a_wrapper_that_forwards_signals() {
    check_script(
        "#!/bin/bash\nAPPLY &\ntrap 'kill -INT $!' INT TERM\nwait $! || wait $! || exit\ntouch next\n",
    );
}

#[test]
fn python_capturing_more_than_a_pipe_holds() {
    check_script(
        "#!/usr/bin/python3\nimport fcntl, os, subprocess, threading\nr, w = os.pipe()\nfcntl.fcntl(w, 1031, 4096)\n\
         threading.Thread(target=open(r).read, daemon=True).start()\n\
         subprocess.run('APPLY -json'.split(), stdout=w, stderr=subprocess.PIPE)\nopen('next', 'w')\n",
    );
}

#[test]
fn the_layout_of_setup_terraform() {
    let wrapper = "#!/usr/bin/env node\nconst child = require('child_process').spawn(__dirname + '/terraform-bin', process.argv.slice(2));\n\
        child.stdout.pipe(process.stdout); child.stderr.pipe(process.stderr);\nchild.on('close', code => process.exitCode = code);\n";
    for command in [APPLY.to_owned(), format!("bash -c '{APPLY}; touch next'")] {
        check(&command, |project| {
            project.link("terraform-bin", Tool::TERRAFORM.path());
            project.write("../bin/terraform", wrapper);
        });
    }
}

#[test]
fn a_version_managers_shim_that_looks_for_the_next_terraform() {
    let shim = "#!/bin/bash\necho ran >> shim-runs\nPATH=$PATH:$HERE/versions\n\
        for found in $(type -ap terraform); do [ \"$found\" -ef \"$0\" ] || exec \"$found\" \"$@\"; done\n";
    for command in [APPLY.to_owned(), format!("sh -c '{APPLY}; touch next'")] {
        check(&command, |project| {
            project
                .run(&format!("mkdir versions; ln -s {} versions", Tool::TERRAFORM.path().display()))
                .assert_code(0);
            project.write("../bin/terraform", shim);
            project.run("tfwatch -- sh -c 'terraform version'").assert_code(0);
            assert_eq!(project.read("shim-runs"), "ran\n");
        });
    }
}

#[test]
fn an_absolute_path_that_passes_the_shim_by() {
    check_script(&format!(
        "#!/bin/sh\nwhile :; do {} apply -auto-approve; touch next; done\n",
        Tool::TERRAFORM.path().display()
    ));
}

#[test]
fn tfwatch_under_tfwatch() {
    check_script("#!/bin/sh\ntfwatch --stall 1s -- APPLY\ntouch next\n");
}

#[test]
fn a_wrapper_that_serves_the_backend_is_left_running_until_state_is_saved() {
    let apply = HeldApply::new();
    let address = apply.backend.block().split('"').nth(3).unwrap().to_owned();
    apply.write("main.tf", &format!("terraform {{\n backend \"http\" {{}}\n}}\n{RESOURCES}"));
    apply.write("proxy", &format!(
        r#"#!/usr/bin/python3
import os, socket, subprocess, threading, urllib.parse
def pipe(a, b):
    while data := a.recv(65536): b.sendall(data)
def serve():
    while True:
        near, far = server.accept()[0], socket.create_connection(("127.0.0.1", urllib.parse.urlparse("{address}").port))
        for ends in [(near, far), (far, near)]: threading.Thread(target=pipe, args=ends, daemon=True).start()
server = socket.create_server(("127.0.0.1", 0))
threading.Thread(target=serve, daemon=True).start()
for name in ["", "LOCK_", "UNLOCK_"]: os.environ[f"TF_HTTP_{{name}}ADDRESS"] = f"http://127.0.0.1:{{server.getsockname()[1]}}/"
subprocess.run("terraform init -reconfigure && {APPLY}; touch next", shell=True)
"#));
    apply.run("tfwatch --stall 3s -- ./proxy").assert_code(124);
    apply.assert_stopped_cleanly("stalled", 124, "stall");
}

#[test]
fn terraform_inside_a_provisioner_goes_first_and_is_waited_for() {
    let inner = HeldApply::new();
    let outer = Backend::start();
    let provisioner = format!("provisioner \"local-exec\" {{ command = \"cd ..; {APPLY}; touch next\" }}");
    inner.write(
        "outer/main.tf",
        &format!("{}resource \"terraform_data\" \"outer\" {{\n{provisioner}\n}}", outer.block()),
    );
    inner.run("terraform -chdir=outer init").assert_code(0);
    inner.run("tfwatch --stall 3s -- terraform -chdir=outer apply -auto-approve").assert_code(124);
    inner.assert_saved_as_interrupted();
    assert_eq!((outer.resources(), outer.is_locked()), (vec!["outer (tainted)".to_owned()], false));
    let record = inner.record();
    assert_eq!(record["interrupts"].as_array().unwrap().len(), 2, "{record:#}");
    assert!(blockers(&record).contains(&HELD[0]), "{record:#}");
}

#[test]
fn terraform_test_is_left_to_clean_up() {
    let resources = r#"
resource "terraform_data" "first" {
  provisioner "local-exec" {
    when    = destroy
    command = "sleep 5; touch $HERE/cleaned"
  }
}
variable "hang" { default = false }
resource "terraform_data" "held" {
  count = var.hang ? 1 : 0
  provisioner "local-exec" { command = "sleep 500" }
}"#;
    let apply = HeldApply::with(Tool::TERRAFORM, resources);
    apply.write("main.tftest.hcl", "run \"one\" {}\nrun \"two\" {\n variables {\n hang = true\n }\n}\n");
    // An interrupt lets the present run block finish, so only force ends this one.
    let run = apply.run("tfwatch --stall 3s --grace 1s --force-after 4s -- terraform test").assert_code(124);
    assert!(apply.has("cleaned") && !run.stderr.contains("Two interrupts"), "{run:?}");
    let record = apply.record();
    assert_eq!(blockers(&record), [("terraform_data.held[0]", "local_command")]);
    assert_eq!(record["interrupts"].as_array().unwrap().len(), 1);
    apply.assert_no_process_left();
}
