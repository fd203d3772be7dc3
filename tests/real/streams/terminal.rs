//! On a terminal, a run with the prefix looks and behaves like one without.

use nix::sys::signal::{Signal, kill};

use crate::support::apply::{APPLY, HeldApply};
use crate::support::terminal::Terminal;
use crate::support::{Project, Tool, sleep, wait_until};

const CONFIG: &str = "output \"text\" { value = \"hello\" }";

/// Plays the same session with `$P` empty and with `$P` the prefix. What it returns must be the
/// same, and the terminal's modes must be as they were.
#[track_caller]
fn compare(project: &Project, session: impl Fn(&Terminal) -> String) -> String {
    let [bare, supervised] = ["", "tfwatch --stall 2s --"].map(|prefix| {
        let terminal = Terminal::open(project);
        terminal.enter(&format!("rm -f *.tfstate* go; P='{prefix}'"));
        terminal.expect_exit(0);
        let modes = terminal.modes();
        let shown = session(&terminal);
        assert_eq!(terminal.modes(), modes);
        shown
    });
    assert_eq!(supervised, bare);
    bare
}

#[test]
fn colours_and_the_approval_prompt_are_the_same_and_a_person_may_take_their_time() {
    let project = Project::ready(Tool::TERRAFORM, CONFIG);
    for line in ["$P terraform apply", "$P sh -c 'terraform apply'", "$P terraform apply 2>&1 | cat"] {
        let shown = compare(&project, |terminal| {
            terminal.enter(line);
            let plan = terminal.expect("Enter a value:");
            sleep(4.5);
            terminal.send("yx\x7fes");
            let answer = terminal.expect("es");
            terminal.enter("");
            plan + &answer + &terminal.expect_exit(0)
        });
        assert!(shown.contains("\x1b[32m") && shown.contains("Apply complete"), "{shown}");
    }
}

#[test]
fn a_sensitive_prompt_does_not_echo() {
    let project = Project::ready(Tool::TERRAFORM, "variable \"password\" { sensitive = true }");
    for line in ["$P terraform plan", "$P terraform plan | cat"] {
        let shown = compare(&project, |terminal| {
            terminal.enter(line);
            let prompt = terminal.expect("Enter a value:");
            sleep(0.7);
            terminal.enter("hunter2");
            prompt + &terminal.expect_exit(0)
        });
        assert!(!shown.contains("hunter2") && shown.contains("No changes"), "{shown}");
    }
}

#[test]
fn a_person_typing_an_mfa_code_is_left_alone() {
    let config = r#"resource "terraform_data" "login" {
      provisioner "local-exec" { command = "./ask" }
    }"#;
    let project = Project::ready(Tool::TERRAFORM, config);
    // The second waits in select rather than in read.
    for read in ["read", "read -t 600"] {
        project.write(
            "ask",
            &format!("#!/bin/bash\n{read} -p 'MFA code: ' code </dev/tty 2>/dev/tty\n[ $code = 123456 ]\n"),
        );
        let terminal = Terminal::open(&project);
        terminal.enter(&format!("rm -f *.tfstate; tfwatch --stall 1s -- {APPLY} </dev/null >out"));
        terminal.expect("MFA code: ");
        sleep(4.0);
        terminal.enter("123456");
        assert!(!terminal.expect_exit(0).contains("tfwatch"));
    }
}

#[test]
fn a_prompt_on_a_pipe_is_a_stall_even_on_a_terminal() {
    let project = Project::ready(Tool::TERRAFORM, "variable \"region\" {}");
    let terminal = Terminal::open(&project);
    terminal.enter("mkfifo silent; tfwatch --stall 2s -- terraform plan <>silent");
    terminal.expect_exit(124);
    assert_eq!(project.record()["blockers"][0]["cause"], "prompt");
}

#[test]
fn only_the_streams_that_are_terminals_stay_terminals() {
    let project = Project::ready(Tool::TERRAFORM, CONFIG);
    project.write("which", "#!/bin/sh\nfor fd in 0 1 2; do [ -t $fd ] && echo $fd >>ttys; done; true\n");
    let shown = compare(&project, |terminal| {
        terminal
            .enter("rm -f ttys; $P ./which; $P ./which >/dev/null; echo | $P ./which 2>/dev/null; cat ttys");
        let streams = terminal.expect_exit(0);
        terminal.enter("echo yes | $P terraform apply >/dev/null; $P terraform output -raw text | od -c");
        streams + &terminal.expect_exit(0)
    });
    assert!(shown.contains("0\r\n1\r\n2\r\n0\r\n2\r\n1\r\n<0>"), "{shown:?}");
}

#[test]
fn the_size_follows_the_terminal() {
    let project = Project::new(Tool::TERRAFORM, "");
    let shown = compare(&project, |terminal| {
        terminal.enter("$P sh -c 'trap \"stty size; exit\" WINCH; stty size; while :; do sleep 0.1; done'");
        let before = terminal.expect("30 100\r\n");
        terminal.resize(40, 70);
        before + &terminal.expect_exit(0)
    });
    assert!(shown.contains("40 70"));
}

#[test]
fn ctrl_z_stops_the_command_and_the_clock_until_fg() {
    let project = Project::ready(Tool::TERRAFORM, CONFIG);
    compare(&project, |terminal| {
        let modes = terminal.modes();
        terminal.enter("$P terraform apply");
        terminal.expect("Enter a value:");
        terminal.send("\x1a");
        terminal.expect_exit(148);
        assert_eq!(terminal.modes(), modes);
        let terraform = project.pid_of("terraform");
        wait_until("terraform is stopped", || project.is_suspended(terraform));
        sleep(4.0);
        terminal.enter("fg");
        wait_until("terraform runs", || !project.is_suspended(terraform));
        terminal.enter("yes");
        terminal.expect("Apply complete");
        terminal.expect_exit(0)
    });
}

#[test]
fn a_background_job_runs_and_stops_only_to_read() {
    let project = Project::ready(Tool::TERRAFORM, CONFIG);
    compare(&project, |terminal| {
        terminal.enter("$P terraform plan & wait $!");
        assert!(terminal.expect_exit(0).contains("Changes to Outputs"));
        terminal.enter("$P terraform apply & wait $!");
        terminal.expect_exit(149);
        let terraform = project.pid_of("terraform");
        wait_until("terraform is stopped", || project.is_suspended(terraform));
        terminal.enter("fg");
        wait_until("terraform runs", || !project.is_suspended(terraform));
        terminal.enter("yes");
        terminal.expect("Apply complete");
        terminal.expect_exit(0)
    });
}

#[test]
fn a_pager_keeps_its_keys() {
    let project = Project::ready(Tool::TERRAFORM, "output \"lines\" { value = range(200) }");
    project.write("slow", "#!/bin/sh\nterraform plan -no-color; until [ -e go ]; do echo; sleep 0.2; done\n");
    compare(&project, |terminal| {
        terminal.enter("$P ./slow | less");
        terminal.expect("Changes to Outputs");
        terminal.send(" ");
        terminal.expect("+ 40,");
        project.write("go", "");
        terminal.send("q");
        terminal.expect_exit(0);
        String::new()
    });
}

#[test]
fn ctrl_c_in_the_console_only_clears_the_line() {
    let project = Project::ready(Tool::TERRAFORM, CONFIG);
    compare(&project, |terminal| {
        terminal.enter("$P terraform console");
        terminal.expect("> ");
        terminal.send("oops");
        terminal.expect("oops");
        terminal.send("\x03");
        terminal.expect("^C");
        sleep(0.5);
        terminal.enter("6 * 7");
        terminal.expect("42");
        terminal.enter("exit");
        terminal.expect_exit(0);
        String::new()
    });
}

#[test]
fn ctrl_c_three_times_is_one_interrupt() {
    let apply = HeldApply::new();
    let terminal = Terminal::open(&apply);
    let modes = terminal.modes();
    terminal.enter(&format!("tfwatch -- {APPLY}"));
    apply.wait_for_file("started");
    for _ in 0..3 {
        terminal.send("\x03");
        sleep(0.4);
    }
    let shown = terminal.expect_exit(130);
    assert_eq!(shown.matches("tfwatch: already").count(), 2, "{shown}");
    assert_eq!(terminal.modes(), modes);
    apply.assert_stopped_cleanly("stopped", 130, "sigint");
}

#[test]
fn a_stall_and_a_ctrl_c_together_are_one_interrupt() {
    let apply = HeldApply::new();
    let terminal = Terminal::open(&apply);
    let modes = terminal.modes();
    terminal.enter(&format!("tfwatch --stall 3s -- {APPLY}"));
    terminal.expect("sending one interrupt");
    terminal.send("\x03");
    terminal.expect_exit(124);
    assert_eq!(terminal.modes(), modes);
    apply.assert_stopped_cleanly("stalled", 124, "stall");
}

#[test]
fn killing_the_foreground_stops_the_run_and_restores_the_terminal() {
    let apply = HeldApply::new();
    // Unlike bash, dash does not repair the terminal after a killed job.
    let terminal = Terminal::with(&apply, &["/bin/dash", "-i"]);
    let modes = terminal.modes();
    terminal.enter(&format!("tfwatch -- {APPLY}"));
    apply.wait_for_file("started");
    assert_ne!(terminal.modes(), modes);
    kill(apply.pid_of("tfwatch"), Signal::SIGKILL).unwrap();
    apply.assert_stopped_cleanly("stopped", 143, "killed");
    assert_eq!(terminal.modes(), modes);
}

#[test]
fn an_apply_outlives_its_terminal_and_is_still_watched() {
    let (finishing, hanging) = (HeldApply::new(), HeldApply::new());
    for (apply, window) in [(&finishing, "10m"), (&hanging, "6s")] {
        let terminal = Terminal::open(apply);
        terminal.enter(&format!("tfwatch --stall {window} -- {APPLY}"));
        apply.wait_for_file("started");
    }
    let watcher = finishing.spawn("tfwatch attach");
    watcher.wait_for("the terminal has closed");
    finishing.release("echo still here");
    assert!(watcher.finish().assert_code(0).stdout.contains("Apply complete"));
    finishing.assert_finished("succeeded");
    hanging.assert_stopped_cleanly("stalled", 124, "stall");
}

#[test]
fn a_plan_stops_with_its_terminal_and_what_was_typed_does_not_approve_it() {
    let apply = HeldApply::new();
    let terminal = Terminal::open(&apply);
    terminal.enter("tfwatch -- terraform apply");
    terminal.expect("Enter a value:");
    terminal.send("yes");
    terminal.expect("yes");
    drop(terminal);
    let record = apply.final_record();
    assert_eq!(
        (&record["outcome"], &record["interrupts"][0]["reason"]),
        (&"stopped".into(), &"hangup".into())
    );
    assert!(apply.backend.resources().is_empty() && !apply.backend.is_locked());
    apply.assert_no_process_left();
}

#[test]
fn ctrl_backslash_goes_one_step_at_a_time_and_says_what_each_loses() {
    let apply = HeldApply::new();
    let terminal = Terminal::open(&apply);
    terminal.enter(&format!("tfwatch --grace 1s -- {APPLY}"));
    apply.wait_for_file("started");
    apply.backend.stored().silent.push("POST");
    terminal.send("\x1c");
    terminal.expect("ends its providers");
    terminal.send("\x1c");
    terminal.expect("forced: ending the providers");
    sleep(3.0);
    apply.pid_of("terraform");
    terminal.send("\x1c");
    terminal.expect("State that is not yet saved is lost, and the lock stays held");
    terminal.expect_exit(130);
    assert_eq!(apply.record()["interrupts"].as_array().unwrap().len(), 1);
}

#[test]
fn the_summary_reaches_the_terminal_when_ctrl_c_has_ended_tee() {
    let apply = HeldApply::new();
    let terminal = Terminal::open(&apply);
    terminal.enter(&format!("tfwatch -- {APPLY} 2>&1 | tee log"));
    apply.wait_for_file("started");
    terminal.expect("Executing:");
    terminal.send("\x03");
    let shown = terminal.expect(">$ ");
    assert!(shown.contains("terraform_data.held") && shown.contains("tfwatch report"), "{shown}");
    apply.assert_stopped_cleanly("stopped", 130, "sigint");
}

#[test]
fn gpg_gets_its_passphrase_on_the_terminal_that_gpg_tty_names() {
    let project = Project::new(Tool::TERRAFORM, "");
    let encrypt = "gpg --batch --pinentry-mode loopback --passphrase 'correct horse' --s2k-count 65536 -c -o secret.gpg";
    project.run(&format!("echo decrypted text | {encrypt}")).assert_code(0);
    // The second tells the agent of the real terminal, as a setting in a file does.
    for options in ["", "--ttyname $(tty)"] {
        compare(&project, |terminal| {
            terminal.enter(&format!(
                "export GPG_TTY=$(tty); ${{P/2s/1m}} gpg {options} -q --no-symkey-cache -d secret.gpg"
            ));
            terminal.expect("Passphrase:");
            for key in "correct horse\r".chars() {
                sleep(0.05);
                terminal.send(&key.to_string());
            }
            let shown = terminal.expect_exit(0);
            assert!(shown.contains("decrypted text") && !shown.contains("horse"), "{shown}");
            String::new()
        });
    }
}
