//! The command starts with SIGHUP ignored, but `timeout` and Node give their children the default back.
//! The end of the run's own terminal must harm nothing below them.

use nix::sys::signal::{Signal, kill};

use super::clean_up::with_script;
use super::twins::same;
use crate::support::terminal::Terminal;
use crate::support::{sleep, wait_until};

const TIMEOUT: &str = "timeout --foreground 1h ./script";
const NODE: &str = r#"node -e 'child_process.execFileSync("./script", {stdio: "inherit"})'"#;

#[test]
fn a_daemon_outlives_a_run_on_a_terminal() {
    for (command, is_stopped) in [(TIMEOUT, false), (NODE, false), ("timeout 1h ./script", true)] {
        let is_alive = same(|prefix| {
            let apply = with_script("#!/bin/sh -e\ndaemon 600 >&- 2>&- &\nAPPLY\n");
            apply.link("daemon", "/bin/sleep");
            let terminal = Terminal::open(&apply);
            terminal.enter(&format!("{prefix} {command}; echo the''-end"));
            apply.wait_for_file("started");
            let daemon = apply.pid_of("daemon");
            if is_stopped {
                terminal.send("\x03");
                terminal.expect(">$ ");
            } else {
                apply.release("");
                terminal.expect("the-end");
            }
            wait_until("tfwatch has gone", || apply.processes().iter().all(|it| !it.1.starts_with("tfw")));
            // A hangup is sent just after its cause has left the list.
            sleep(0.5);
            apply.processes().iter().any(|(pid, _)| *pid == daemon)
        });
        assert!(is_alive, "{command}");
    }
}

#[test]
fn a_terraform_that_has_the_terminal_outlives_the_keeper() {
    for command in [TIMEOUT, NODE] {
        let apply = with_script("#!/bin/sh\nterraform apply\n");
        let terminal = Terminal::open(&apply);
        terminal.enter(&format!("tfwatch -- {command}"));
        terminal.expect("Enter a value:");
        terminal.enter("yes");
        apply.wait_for_file("started");
        kill(apply.pid_of("tfw-keeper"), Signal::SIGKILL).unwrap();
        sleep(0.5);
        assert!(apply.processes().iter().any(|(_, name)| name == "terraform"), "{command}");
        apply.release("");
        apply.final_record();
        assert_eq!((apply.backend.resources().len(), apply.backend.is_locked()), (3, false), "{command}");
    }
}

#[test]
fn state_is_saved_when_the_keepers_death_ends_the_script() {
    for command in [TIMEOUT, NODE] {
        let apply = with_script("#!/bin/sh\nAPPLY\ntouch next\n");
        let terminal = Terminal::open(&apply);
        terminal.enter(&format!("tfwatch -- {command}"));
        apply.wait_for_file("started");
        kill(apply.pid_of("tfw-keeper"), Signal::SIGKILL).unwrap();
        terminal.expect_exit(125);
        apply.assert_saved_as_interrupted();
    }
}
