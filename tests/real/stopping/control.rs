//! `status`, `attach`, `extend` and `stop` on runs in the foreground.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;

use serde_json::Value;

use crate::support::apply::{APPLY, HELD, HeldApply, blockers};
use crate::support::terminal::Terminal;
use crate::support::{sleep, wait_until};

fn status(apply: &HeldApply) -> Value {
    serde_json::from_str::<Value>(&apply.run("tfwatch status --json").assert_code(0).stdout).unwrap()[0]
        .clone()
}

#[test]
fn status_shows_what_is_in_flight_and_stop_is_the_one_interrupt() {
    let apply = HeldApply::new();
    let run = apply.start(&format!("tfwatch -- {APPLY}"));
    wait_until("status names the vertex", || blockers(&status(&apply)) == HELD);
    assert!((1700..=1800).contains(&status(&apply)["seconds_left"].as_u64().unwrap()));
    assert!(apply.run("tfwatch status").stdout.contains("terraform_data.held"));
    let answer = apply.run("tfwatch stop").assert_code(0).stdout;
    assert!(answer.contains("one interrupt") && answer.contains("tfwatch wait "), "{answer}");
    assert!(apply.run("tfwatch stop").assert_code(0).stdout.contains("already interrupted"));
    assert!(apply.run("tfwatch extend 1h").assert_code(125).stderr.contains("already been interrupted"));
    run.finish().assert_code(130);
    apply.assert_stopped_cleanly("stopped", 130, "stop");
    assert!(apply.run("tfwatch stop").assert_code(125).stderr.contains("no live run"));
}

#[test]
fn extend_puts_off_both_the_stall_and_the_timeout() {
    let apply = HeldApply::new();
    let run = apply.start(&format!("tfwatch --stall 4s --timeout 8s -- {APPLY}"));
    apply.run("tfwatch extend 10M").assert_code(125);
    apply.run("tfwatch extend 1h").assert_code(0);
    sleep(9.0);
    assert!(status(&apply)["seconds_left"].as_u64().unwrap() > 3500);
    apply.release("");
    run.finish().assert_code(0);
    apply.assert_finished("succeeded");
}

#[test]
fn stop_never_guesses_between_two_runs() {
    let apply = HeldApply::new();
    let runs = [(); 2].map(|()| apply.spawn("tfwatch -- sleep 500"));
    wait_until("both are live", || {
        apply.run("tfwatch status --json").stdout.matches("\"running\"").count() == 2
    });
    assert!(apply.run("tfwatch stop").assert_code(125).stderr.contains("name one"));
    let newest = status(&apply)["id"].as_str().unwrap().to_owned();
    apply.run(&format!("tfwatch stop {newest} && tfwatch attach {newest}"));
    wait_until("one is left", || apply.run("tfwatch stop --force").code == 0);
    runs.into_iter().for_each(|run| _ = run.finish().assert_code(130));
}

#[test]
fn ctrl_c_in_attach_is_the_one_interrupt() {
    let apply = HeldApply::new();
    let run = apply.start(&format!("tfwatch -- {APPLY}"));
    let terminal = Terminal::open(&apply);
    let modes = terminal.modes();
    terminal.enter("tfwatch attach");
    terminal.expect("terraform_data.first: Creation complete");
    terminal.send("\x03");
    terminal.expect("Interrupt received");
    terminal.send("\x03");
    terminal.expect_exit(130);
    assert_eq!(terminal.modes(), modes);
    run.finish().assert_code(130);
    apply.assert_stopped_cleanly("stopped", 130, "sigint");
}

#[test]
fn slow_dead_and_garbled_clients_do_not_touch_the_run() {
    let apply = HeldApply::new();
    let run = apply.start(&format!("tfwatch -- {APPLY}"));
    wait_until("it has a record", || !status(&apply).is_null());
    let directory = apply.path("../home/.local/state/tfwatch").join(status(&apply)["id"].as_str().unwrap());
    let mode = |name| directory.join(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(""), mode("control"), mode("trace.log")], [0o700, 0o600, 0o600]);
    let connect = |bytes: &[u8]| {
        let mut client = UnixStream::connect(directory.join("control")).unwrap();
        let _ = client.write_all(bytes);
        client
    };
    let mut clients: Vec<_> = (0..100).map(|_| connect(b"")).collect();
    clients.extend(
        [&b"\"Attach\"\n"[..], b"{\"Stop\":", b"\xff\x00 stop\n", &[b'x'; 1 << 20], b"\"Suspend\"\n"]
            .map(connect),
    );
    drop(connect(b"\"Attach\"\n"));
    apply.run("tfwatch extend never").assert_code(0);
    apply.release("seq 30000");
    assert!(run.finish().assert_code(0).stdout.contains("30000"));
    apply.assert_finished("succeeded");
}
