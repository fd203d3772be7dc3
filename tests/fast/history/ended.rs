//! `wait`, `logs` and `attach`, on runs of plain commands.

use std::os::unix::fs::FileExt;

use tfwatch::record::{Outcome, Record};

use super::{STATE, past_run, store};
use crate::sandbox::{Sandbox, assert_holds};

/// Starts a run that prints `first`, and runs `then` once the file `go` exists.
fn held(options: &str, then: &str) -> String {
    format!(
        "tfwatch {options} -- sh -c 'echo first; until [ -e go ]; do sleep 0.05; done; {then}' >/dev/null 2>&1 &
         until tfwatch logs 2>/dev/null | grep -q first; do sleep 0.05; done"
    )
}

#[test]
fn wait_logs_and_attach_follow_a_run_to_its_end_and_answer_the_same_after_it() {
    let sandbox = Sandbox::new();
    let answer = sandbox.stdout(&format!(
        "{}
         tfwatch wait 2>wait.err & waiter=$!
         tfwatch logs --follow >followed &
         tfwatch attach </dev/null >attached & attached=$!
         tfwatch status --watch >watched &
         until grep -q first followed && grep -q first attached && [ -s watched ]; do sleep 0.05; done
         kill -0 $waiter && touch go
         wait $waiter; echo $?; wait $attached; echo $?; wait
         tfwatch wait; echo $?; tfwatch attach; echo $?; tfwatch logs",
        held("--keep-logs", "echo last; exit 7")
    ));
    let output = sandbox.stdout("cat followed");
    assert!(output.starts_with("first\nlast\n"), "{output}");
    assert_eq!(answer, format!("7\n7\n7\n{output}7\n{output}"));
    assert_eq!(sandbox.stdout("grep -c -e ^first -e ^last attached"), "2\n");
    assert_holds(&sandbox.stdout("cat wait.err"), &["failed", "exit code 7"]);
    assert_holds(&sandbox.stdout("cat watched"), &["failed", "Full report"]);
}

#[test]
fn a_run_that_takes_its_record_away_has_succeeded() {
    let sandbox = Sandbox::new();
    let line = "tfwatch wait & waiter=$!
                until ls -l /proc/$waiter/fd | grep -q /live; do sleep 0.05; done; sleep 0.2; touch go; wait $waiter";
    let answer = sandbox.run(&format!("{}\n{line}", held("", "true")));
    assert_eq!(answer.code, 0, "{answer:?}");
    assert_holds(&answer.stderr, &["succeeded"]);
}

#[test]
fn what_is_not_known_or_not_kept_is_said() {
    let sandbox = Sandbox::new();
    assert_holds(&sandbox.refusal("tfwatch wait"), &["no run was started in this directory"]);
    store(&sandbox, Record { outcome: Outcome::Failed, exit_code: Some(1), ..past_run(1, vec![]) });
    assert_holds(&sandbox.refusal("tfwatch logs"), &["no output was kept", "--keep-logs"]);
    let attached = sandbox.run("tfwatch attach");
    assert_eq!(attached.code, 1);
    assert_holds(&attached.stderr, &["no output was kept", "exit code 1"]);
    store(&sandbox, Record { outcome: Outcome::Running, exit_code: None, ..past_run(2, vec![]) });
    assert_holds(&sandbox.refusal("tfwatch wait"), &["run00002 lost its supervisor"]);
    assert_eq!(sandbox.run("tfwatch wait run00001").code, 1);
}

#[test]
fn the_freed_middle_of_a_long_output_is_left_out() {
    let sandbox = Sandbox::new();
    store(&sandbox, past_run(1, vec![]));
    let (path, start) = (format!("{STATE}/run00001/output.log"), "x".repeat(64 << 10));
    sandbox.write(&path, &start);
    let file = std::fs::File::options().write(true).open(sandbox.path(&path)).unwrap();
    file.write_all_at(b"cut\nthe \0 end\n", 1_000_000).unwrap();
    let logs = sandbox.run("tfwatch logs");
    assert_eq!(logs.stdout, start + "cut\nthe \0 end\n");
    assert_holds(&logs.stderr, &["the middle of the output was not kept"]);
    assert_eq!(sandbox.stdout("tfwatch attach"), "the \0 end\n");
}
