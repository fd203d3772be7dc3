//! The shim as Terraform's parent: a wrapper's signals are one interrupt, and all else is as without it.

use nix::sys::signal::{Signal, kill};

use super::twins::{INTERRUPTED_ONCE, both, ctrl_c, same, saved};
use crate::support::apply::{APPLY, HeldApply};
use crate::support::backend::Backend;
use crate::support::terminal::Terminal;
use crate::support::{Project, Tool, sleep, wait_until};

/// Makes the `timeout` of this project fire now.
fn fire_timeout(project: &Project) {
    kill(project.pid_of("timeout"), Signal::SIGALRM).unwrap();
}

#[test]
fn a_scripts_own_timeout_on_one_stack_leaves_the_other_to_finish() {
    let (bare, supervised) = both(|prefix| {
        let (apply, healthy) = (HeldApply::new(), Backend::start());
        let waits =
            "provisioner \"local-exec\" { command = \"until [ -e ../timed-out ]; do sleep 0.2; done\" }";
        apply.write(
            "b/main.tf",
            &format!("{}resource \"terraform_data\" \"b\" {{\n{waits}\n}}", healthy.block()),
        );
        apply.write(
            "script",
            &format!(
                "#!/bin/bash\n(cd b; terraform init; {APPLY}) &\ntimeout 1h {APPLY}\necho $? > timed-out\nwait $!\n"
            ),
        );
        let run = apply.start(&format!("{prefix} ./script"));
        wait_until("the other stack is locked", || healthy.is_locked());
        fire_timeout(&apply);
        run.finish().assert_code(0);
        if !prefix.is_empty() {
            let record = apply.record();
            assert_eq!(record["outcome"], "succeeded");
            assert_eq!(record["interrupts"].as_array().unwrap().len(), 1, "{record:#}");
            assert_eq!(saved(&apply), INTERRUPTED_ONCE);
            apply.assert_no_process_left();
        }
        (apply.read("timed-out"), healthy.resources(), healthy.is_locked())
    });
    assert_eq!(supervised, bare);
    assert_eq!(supervised, ("124\n".into(), vec!["b".into()], false));
}

#[test]
fn signals_to_a_wrappers_whole_group_and_a_kill_of_its_child_are_one_interrupt() {
    for (line, code) in [
        (
            "trap : INT TERM; APPLY & read < go; for s in TERM INT TERM; do kill -$s 0; sleep 0.3; done; wait $!",
            1,
        ),
        ("APPLY & read < go; kill 0", 143),
        ("APPLY 2>&1 | cat & read < go; kill 0", 143),
        ("APPLY & read < go; kill -KILL $!; exit 3", 3),
        ("APPLY & read < go; kill -KILL 0", 137),
    ] {
        let (bare, supervised) = both(|prefix| {
            let apply = HeldApply::new();
            apply.run("mkfifo go").assert_code(0);
            let run = apply.start(&format!("{prefix} bash -c '{}'", line.replace("APPLY", APPLY)));
            std::fs::write(apply.path("go"), "\n").unwrap();
            let ended_with = run.finish().code;
            if !prefix.is_empty() {
                apply.assert_stopped_cleanly("failed", code, "external");
            }
            ended_with
        });
        assert_eq!([bare, supervised], [code; 2], "{line}");
    }
}

#[test]
fn a_wrappers_timer_that_fires_during_a_stop_is_no_second_interrupt() {
    let node = "#!/usr/bin/env node\nconst child = require('child_process').spawn(process.argv[2], \
        ['apply', '-auto-approve'], {stdio: 'inherit'});\n\
        const timer = setInterval(() => require('fs').existsSync('fire') && child.kill('SIGINT'), 100);\n\
        child.on('close', () => clearInterval(timer));\n";
    for program in ["terraform".to_owned(), Tool::TERRAFORM.path().display().to_string()] {
        let found = same(|prefix| {
            let apply = HeldApply::new();
            apply.write("wrapper", node);
            let run = apply.start(&format!("{prefix} ./wrapper {program}"));
            ctrl_c(&run);
            wait_until("it saves", || apply.backend.stored().requests.contains(&"POST".into()));
            apply.write("fire", "");
            run.finish().assert_code(130);
            if !prefix.is_empty() {
                apply.assert_stopped_cleanly("stopped", 130, "sigint");
            }
            wait_until("all has ended", || apply.processes().is_empty());
            saved(&apply)
        });
        assert_eq!(found, INTERRUPTED_ONCE, "{program}");
    }
}

#[test]
fn a_frozen_wrapper_still_reads_more_output_than_a_pipe_or_socket_holds() {
    let terraform = Tool::TERRAFORM.path().display().to_string();
    let node = format!(
        "node -e 'require(\"child_process\").spawn(\"{terraform}\", [\"apply\", \"-auto-approve\"]).stdout.pipe(process.stdout)'"
    );
    for command in [node, format!("sh -c 'log=$({terraform} apply -auto-approve)'")] {
        let apply = HeldApply::new();
        apply.backend.stored().save_delay = 4.0;
        let run = apply.start(&format!("tfwatch -- {command}"));
        ctrl_c(&run);
        wait_until("it saves", || apply.backend.stored().requests.contains(&"POST".into()));
        apply.backend.stored().save_delay = 0.0;
        apply.release("seq 3000; sleep 500");
        run.finish().assert_code(130);
        apply.assert_stopped_cleanly("stopped", 130, "sigint");
    }
}

#[test]
fn one_signal_to_every_process_during_a_slow_start_is_one_interrupt() {
    for command in ["APPLY", "sh -c 'APPLY; true'"] {
        let found = same(|prefix| {
            let apply = HeldApply::new();
            apply.run("mkfifo slow.tfvars").assert_code(0);
            let command = command.replace("APPLY", &format!("{APPLY} -var-file=slow.tfvars >log 2>&1"));
            let run = apply.spawn(&format!("exec {prefix} {command}"));
            let variables = std::fs::File::options().write(true).open(apply.path("slow.tfvars")).unwrap();
            apply.processes().into_iter().for_each(|(pid, _)| _ = kill(pid, Signal::SIGINT));
            sleep(4.0);
            drop(variables);
            run.finish();
            wait_until("all has ended", || apply.processes().is_empty());
            let log = apply.read("log");
            (log.contains("Interrupt received"), log.contains("Two interrupts"), apply.backend.is_locked())
        });
        assert_eq!(found, (true, false, false), "{command}");
    }
}

#[test]
fn a_shim_that_was_starting_when_the_script_was_stopped_starts_no_terraform() {
    // The shim reads the variable file before the ledger, and a lease holds it there.
    let lease = "#!/usr/bin/python3\nimport fcntl, os, signal, time\n\
        signal.signal(signal.SIGIO, lambda *_: open('opened', 'w'))\n\
        fcntl.fcntl(os.open('held.tfvars', os.O_RDWR), fcntl.F_SETLEASE, fcntl.F_WRLCK)\nopen('leased', 'w')\n\
        while not os.path.exists('go'): time.sleep(0.05)\n";
    for signal in [Signal::SIGTERM, Signal::SIGINT] {
        let apply = HeldApply::new();
        apply.write("held.tfvars", "");
        apply.write("lease", lease);
        apply.write("script", &format!("#!/bin/bash\n{APPLY} -var-file=held.tfvars | tee log\ntouch next\n"));
        apply.backend.stored().requests.clear();
        let lease = apply.spawn("./lease");
        apply.wait_for_file("leased");
        let run = apply.spawn("tfwatch -- ./script");
        apply.wait_for_file("opened");
        apply.wait_for_file("log");
        run.signal(signal);
        wait_until("the script is told", || apply.processes().iter().all(|(_, name)| name != "tee"));
        apply.write("go", "");
        lease.finish().assert_code(0);
        run.finish().assert_code(128 + signal as i32);
        assert_eq!(apply.backend.stored().requests, [""; 0], "{signal}");
        assert!(!apply.has("next"));
    }
}

#[test]
fn terraform_and_then_the_script_read_the_terminal_also_after_ctrl_z() {
    for command in ["./script", "timeout 1h ./script"] {
        let found = same(|prefix| {
            let apply = HeldApply::with(Tool::TERRAFORM, "resource \"terraform_data\" \"first\" {}");
            apply.backend.stored().save_delay = 0.0;
            apply.write("script", "#!/bin/bash\nterraform apply\nread -p 'Tag? ' tag\necho $tag > tag\n");
            let terminal = Terminal::open(&apply);
            terminal.enter(&format!("{prefix} {command}"));
            terminal.expect("Enter a value:");
            let terraform = apply.pid_of("terraform");
            terminal.send("\x1a");
            terminal.expect("Stopped");
            wait_until("Terraform is stopped", || apply.is_suspended(terraform));
            terminal.enter("fg");
            wait_until("Terraform runs", || !apply.is_suspended(terraform));
            terminal.enter("yes");
            terminal.expect("Tag? ");
            terminal.enter("v1");
            terminal.expect_exit(0);
            (saved(&apply), apply.read("tag"))
        });
        assert_eq!(found, ("first".into(), "v1\n".into()));
    }
}

#[test]
fn a_script_reads_the_terminal_after_killing_a_terraform_that_had_it() {
    let apply = HeldApply::new();
    apply.write("script", "#!/bin/bash\nterraform apply\nread -p 'Tag? ' tag\necho $tag > tag\n");
    let terminal = Terminal::open(&apply);
    terminal.enter("tfwatch -- ./script");
    terminal.expect("Enter a value:");
    wait_until("Terraform has the terminal", || {
        let stat = procfs::process::Process::new(apply.pid_of("terraform").as_raw()).unwrap().stat().unwrap();
        stat.tpgid == stat.pgrp && stat.state == 'S'
    });
    let processes = apply.processes();
    kill(processes.iter().find(|(_, name)| name == "tfw-shim").unwrap().0, Signal::SIGKILL).unwrap();
    terminal.expect("Tag? ");
    wait_until("Terraform has gone", || apply.processes().iter().all(|(_, name)| name != "terraform"));
    terminal.enter("v1");
    terminal.expect_exit(0);
    assert_eq!((saved(&apply), apply.read("tag")), (String::new(), "v1\n".into()));
}

#[test]
fn what_command_v_finds_can_be_resolved_copied_and_linked() {
    let script = r#"#!/bin/bash
set -e
mkdir copied linked
found=$(command -v terraform)
"$(readlink -f "$found")" version
cp "$found" copied/terraform; PATH=$PWD/copied:$PATH terraform version
cp "$found" tf; ./tf version
ln -s "$found" linked/terraform; PATH=$PWD/linked:$PATH terraform version
ln -s "$found" tf-link; ./tf-link version
env -i CHECKPOINT_DISABLE=1 "$found" version -json > /dev/null
terraform no-such-command || echo "code $?"
"#;
    let printed = same(|prefix| {
        let project = Project::new(Tool::TERRAFORM, "");
        project.write("script", script);
        project.run(&format!("{prefix} ./script && ./tf version")).assert_code(0)
    });
    assert_eq!(printed.stdout.matches("Terraform v").count(), 6);
}

#[test]
fn a_terraform_installed_in_the_inode_of_an_earlier_program_is_known_for_one() {
    let found = same(|prefix| {
        let apply = HeldApply::new();
        let terraform = Tool::TERRAFORM.path().display().to_string();
        apply.write(
            "script",
            &format!("#!/bin/bash\nset -e\ncp /bin/sleep tool; ./tool 2.5\ncat {terraform} > tool\n./tool apply -auto-approve\n"),
        );
        let run = apply.start(&format!("{prefix} ./script"));
        ctrl_c(&run);
        run.finish();
        saved(&apply)
    });
    assert_eq!(found, INTERRUPTED_ONCE);
}
