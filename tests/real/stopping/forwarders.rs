//! A wrapper that passes the stop's signal on does not cut the clean-up of the script below it.

use nix::sys::signal::Signal::{self, SIGINT, SIGTERM};

use super::clean_up::with_script;
use crate::support::apply::HeldApply;
use crate::support::terminal::Terminal;

/// Runs its arguments and passes signals on, as late as a busy machine may let it: to the child's
/// whole group if `OWN_SESSION` is set.
const FORWARD: &str = "#!/usr/bin/python3
import os, signal, subprocess, sys, time
is_apart = 'OWN_SESSION' in os.environ
child = subprocess.Popen(sys.argv[1:], start_new_session=is_apart)
def forward(number, _):
    until = time.monotonic() + 0.2
    while time.monotonic() < until:
        pass
    os.kill(-child.pid if is_apart else child.pid, number)
signal.signal(signal.SIGINT, forward)
signal.signal(signal.SIGTERM, forward)
sys.exit(child.wait() and 1)
";

fn with_wrapper(outer: &str, terraform: &str) -> HeldApply {
    let apply = with_script(&format!(
        "#!/bin/bash\nset -e\ntrap 'sleep 2.5 && UPLOAD' EXIT\n{terraform} apply -auto-approve\ntouch next\n"
    ));
    apply.write("forward", FORWARD);
    apply.write("outer", &format!("#!/bin/bash\nset -e\n{outer}\ntouch next\n"));
    apply
}

#[track_caller]
fn assert_trap_finishes(outer: &str, terraform: &str, signal: Signal) {
    let apply = with_wrapper(outer, terraform);
    let run = apply.start("tfwatch -- ./outer");
    run.signal(signal);
    let code = 128 + signal as i32;
    let run = run.finish().assert_code(code);
    assert_eq!(apply.read("uploaded").lines().count(), 2, "{outer}, {terraform}, {signal}: {run:?}");
    apply.assert_stopped_cleanly("stopped", code, "sigint|sigterm");
}

#[test]
fn a_signal_that_is_passed_on_late_spares_the_trap() {
    assert_trap_finishes("./forward ./script", "terraform", SIGTERM);
    assert_trap_finishes("OWN_SESSION=1 ./forward ./script", "terraform", SIGINT);
    assert_trap_finishes("OWN_SESSION=1 ./forward ./script", "ABSOLUTE", SIGINT);
    assert_trap_finishes("timeout 1h ./forward ./script", "terraform", SIGTERM);
}

#[test]
fn a_stop_does_not_start_the_timer_of_timeout() {
    assert_trap_finishes("timeout --kill-after 1 1h ./script", "terraform", SIGINT);
    assert_trap_finishes("timeout --kill-after 1 1h ./script", "ABSOLUTE", SIGTERM);
}

#[test]
fn a_script_between_two_timeouts_does_not_go_on() {
    assert_trap_finishes("timeout 1h bash -c 'timeout 30m ./script; touch next'", "terraform", SIGINT);
}

#[test]
fn su_and_sudo_neither_cut_the_trap_nor_stay_suspended_as_root() {
    assert_trap_finishes("su --preserve-environment -c \"PATH=$PATH ./script\"", "terraform", SIGTERM);
    assert_trap_finishes("sudo --preserve-env env PATH=$PATH ./script", "terraform", SIGTERM);
    assert_trap_finishes("sudo --preserve-env env PATH=$PATH ./script", "ABSOLUTE", SIGINT);
}

#[test]
fn ctrl_c_at_a_terminal_spares_the_trap_below_timeout_and_sudo_as_root() {
    for outer in ["exec timeout --kill-after 1 1h ./script", "sudo --preserve-env env PATH=$PATH ./script"] {
        let apply = with_wrapper(outer, "terraform");
        let terminal = Terminal::open(&apply);
        terminal.enter("tfwatch -- ./outer");
        apply.wait_for_file("started");
        terminal.send("\x03");
        terminal.expect_exit(130);
        assert_eq!(apply.read("uploaded").lines().count(), 2, "{outer}");
        apply.assert_stopped_cleanly("stopped", 130, "sigint");
    }
}
