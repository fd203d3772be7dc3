//! tfwatch as a container's first process, whose exit kills all the others.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::apply::{APPLY, HeldApply};

#[test]
fn as_root_stopping_a_container_saves_state_before_its_first_process_exits() {
    let apply = HeldApply::new();
    let container =
        apply.start(&format!("exec unshare --pid --fork --mount-proc tfwatch --report run.json -- {APPLY}"));
    let first = apply.read(&format!("/proc/{0}/task/{0}/children", container.pid()));
    kill(Pid::from_raw(first.trim().parse().unwrap()), Signal::SIGTERM).unwrap();
    container.finish().assert_code(143);
    apply.assert_saved_as_interrupted();
    assert!(apply.read("run.json").contains(r#""outcome": "stopped""#));
}
