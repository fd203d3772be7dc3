//! A terminal relay such as `script -c` suspends itself when its child is frozen, which happens above a
//! Terraform that is called by its full path.

use nix::sys::signal::Signal::{self, SIGINT, SIGTERM};

use super::clean_up::with_script;
use super::twins::{INTERRUPTED_ONCE, saved};
use crate::support::wait_until;

const SCRIPT: &str = "script -qec ./script /dev/null";

#[test]
fn a_relay_that_misses_the_end_of_its_child_does_not_hold_up_the_stop() {
    for (shell, signal) in [("/bin/sh", SIGTERM), ("/bin/sh", SIGINT), ("/bin/bash", SIGTERM)] {
        let apply = with_script("#!/bin/sh\nABSOLUTE apply -auto-approve\ntouch next\n");
        let run = apply.start(&format!("SHELL={shell} tfwatch -- {SCRIPT}"));
        run.signal(signal);
        let code = 128 + signal as i32;
        run.finish().assert_code(code);
        apply.assert_stopped_cleanly("stopped", code, "sigint|sigterm");
    }
}

/// A job of the script fills the relay's terminal, so that Terraform cannot print that it is stopping.
#[track_caller]
fn assert_state_is_saved_behind(relay: &str, signal: Signal) {
    let apply = with_script(
        "#!/bin/sh -e\n(until [ -e started ]; do sleep 0.1; done; while [ -e flood ]; do seq 50000; sleep 0.1; done) &\n\
         ABSOLUTE apply -auto-approve\n",
    );
    apply.write("flood", "");
    let run = apply.start(&format!("tfwatch -- {relay}"));
    run.signal(signal);
    wait_until("state is saved and unlocked", || saved(&apply) == INTERRUPTED_ONCE);
    std::fs::remove_file(apply.path("flood")).unwrap();
    run.finish().assert_code(128 + signal as i32);
}

#[test]
fn a_suspended_relay_does_not_keep_terraform_from_saving() {
    assert_state_is_saved_behind(SCRIPT, SIGINT);
    assert_state_is_saved_behind(&format!("script -qec '{SCRIPT}; exit' /dev/null"), SIGTERM);
}

#[test]
fn a_suspended_sudo_does_not_keep_terraform_from_saving_as_root() {
    assert_state_is_saved_behind("script -qec 'sudo --preserve-env ./script' /dev/null", SIGINT);
}
