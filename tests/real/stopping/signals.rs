//! However a run is stopped, Terraform gets one interrupt, saves its state and unlocks.

use nix::sys::signal::Signal::{SIGHUP, SIGINT, SIGKILL, SIGTERM};
use nix::sys::signal::{kill, killpg};

use crate::support::apply::{APPLY, HELD, HeldApply, RESOURCES, blockers};
use crate::support::{Running, Tool, sleep, wait_until};

fn supervised() -> (HeldApply, Running) {
    let apply = HeldApply::new();
    let run = apply.start(&format!("tfwatch -- {APPLY}"));
    (apply, run)
}

#[test]
fn a_burst_of_signals_to_the_group_is_one_interrupt() {
    let (apply, run) = supervised();
    for signal in [SIGINT, SIGTERM, SIGINT] {
        killpg(run.pid(), signal).unwrap();
        sleep(0.3);
    }
    run.finish().assert_code(130);
    assert_eq!(blockers(&apply.assert_stopped_cleanly("stopped", 130, "sigint")), HELD);
}

#[test]
fn sigterm_and_a_hangup_without_a_terminal_stop_the_run() {
    for (signal, reason) in [(SIGTERM, "sigterm"), (SIGHUP, "hangup")] {
        let (apply, run) = supervised();
        run.signal(signal);
        run.finish().assert_code(143);
        apply.assert_stopped_cleanly("stopped", 143, reason);
    }
}

#[test]
fn a_hangup_below_nohup_is_ignored() {
    let apply = HeldApply::new();
    let run = apply.start(&format!("nohup tfwatch -- {APPLY}"));
    run.signal(SIGHUP);
    sleep(1.0);
    apply.release("");
    run.finish().assert_code(0);
    apply.assert_finished("succeeded");
}

#[test]
fn a_github_cancel_that_ends_in_a_kill_costs_nothing() {
    let (apply, run) = supervised();
    apply.backend.stored().save_delay = 12.0;
    run.signal(SIGINT);
    sleep(7.5);
    run.signal(SIGTERM);
    apply.backend.stored().save_delay = 1.0;
    sleep(2.5);
    let children = apply.read(&format!("/proc/{0}/task/{0}/children", run.pid()));
    assert_eq!(children, "", "a kill of the tree would reach these");
    killpg(run.pid(), SIGKILL).unwrap();
    apply.assert_stopped_cleanly("stopped", 130, "sigint");
}

#[test]
fn a_timeout_is_one_interrupt() {
    let apply = HeldApply::new();
    apply.run(&format!("tfwatch --timeout 6s -- {APPLY}")).assert_code(124);
    assert_eq!(blockers(&apply.assert_stopped_cleanly("timed_out", 124, "timeout")), HELD);
}

#[test]
fn warn_only_reports_a_stall_and_lets_the_run_finish() {
    let apply = HeldApply::new();
    let run = apply.start(&format!("tfwatch --stall 1s --warn-only -- {APPLY}"));
    run.wait_for("tfwatch: terraform_data.held");
    sleep(3.0);
    apply.release("");
    run.finish().assert_code(0);
    apply.assert_finished("succeeded");
}

#[test]
fn an_interrupt_sent_straight_to_terraform_is_no_stop_of_the_run() {
    let apply = HeldApply::new();
    let run = apply.start(&format!("tfwatch -- sh -c '{APPLY}; exit 7'"));
    kill(apply.pid_of("terraform"), SIGINT).unwrap();
    run.finish().assert_code(7);
    let record = apply.record();
    assert_eq!(
        (&record["outcome"], &record["interrupts"][0]["reason"]),
        (&"failed".into(), &"external".into())
    );
    assert_eq!(blockers(&record), HELD);
    assert_eq!(apply.backend.resources(), ["first", "held (tainted)"]);
}

#[test]
fn an_interrupt_sent_straight_to_terraform_is_counted() {
    let apply = HeldApply::new();
    let run = apply.start(&format!("tfwatch -- sh -c '{APPLY}; touch next'"));
    kill(apply.pid_of("terraform"), SIGINT).unwrap();
    run.wait_for("interrupted from elsewhere");
    run.signal(SIGINT);
    run.finish().assert_code(130);
    assert_eq!(blockers(&apply.assert_stopped_cleanly("stopped", 130, "external")), HELD);
}

#[test]
fn an_interrupt_from_elsewhere_is_not_doubled_while_only_a_slow_save_shows_it() {
    let apply = HeldApply::new();
    apply.backend.stored().save_delay = 4.0;
    let run = apply.start(&format!("tfwatch -- sh -c '{APPLY} >log 2>&1; touch next'"));
    kill(apply.pid_of("terraform"), SIGINT).unwrap();
    run.signal(SIGINT);
    run.finish().assert_code(130);
    assert!(!apply.read("log").contains("Two interrupts"));
    apply.assert_stopped_cleanly("stopped", 130, "external");
}

#[test]
fn a_signal_to_every_process_at_once_is_not_doubled() {
    let (apply, run) = supervised();
    for pid in ["tfwatch", "tfw-keeper", "tfw-supervisor", "terraform"].map(|name| apply.pid_of(name)) {
        kill(pid, SIGTERM).unwrap();
    }
    let code = run.finish().code;
    apply.assert_stopped_cleanly("stopped", code, "external");
}

#[test]
fn killing_the_foreground_group_stops_the_run() {
    let (apply, run) = supervised();
    killpg(run.pid(), SIGKILL).unwrap();
    apply.assert_stopped_cleanly("stopped", 143, "killed");
}

#[test]
fn the_apply_finishes_when_its_reader_goes_away() {
    let apply = HeldApply::new();
    let run = apply.start(&format!("tfwatch -- {APPLY} 2>&1 | head -1; exit ${{PIPESTATUS[0]}}"));
    apply.release("seq 20000");
    run.finish().assert_code(0);
    apply.assert_finished("succeeded");
}

#[test]
fn a_reader_that_stops_reading_is_no_stall_and_an_interrupt_still_completes() {
    let apply = HeldApply::new();
    apply.run("mkfifo unread").assert_code(0);
    let mut run = apply.spawn(&format!("exec tfwatch --stall 3s -- {APPLY} >unread"));
    let reader = std::fs::File::open(apply.path("unread")).unwrap();
    apply.release("seq 30000; sleep 500");
    sleep(8.0);
    assert!(run.is_running() && apply.record()["interrupts"].as_array().unwrap().is_empty());
    run.signal(SIGINT);
    run.finish().assert_code(130);
    assert!(std::io::read_to_string(reader).unwrap().contains("Interrupt received"));
    apply.assert_stopped_cleanly("stopped", 130, "sigint");
}

#[test]
fn the_run_finishes_when_its_supervisor_is_killed() {
    let (apply, run) = supervised();
    kill(apply.pid_of("tfw-supervisor"), SIGKILL).unwrap();
    run.wait_for("cannot see");
    apply.release("seq 30000");
    assert!(run.finish().assert_code(0).stdout.contains("Apply complete"));
    apply.assert_finished("lost");
}

#[test]
fn the_run_finishes_when_no_supervisor_survives() {
    let (apply, mut run) = supervised();
    wait_until("the keeper gives up", || {
        let supervisors = apply.processes().into_iter().filter(|(_, name)| name == "tfw-supervisor");
        supervisors.for_each(|(pid, _)| _ = kill(pid, SIGKILL));
        run.stderr().contains("the supervisor has died")
    });
    assert!(run.is_running());
    apply.release("seq 30000");
    run.finish().assert_code(0);
    assert_eq!((apply.backend.resources().len(), apply.backend.is_locked()), (3, false));
    wait_until("the record reads lost", || apply.record()["outcome"] == "lost");
}

#[test]
fn a_supervisor_killed_while_stopping_causes_no_second_interrupt() {
    let apply = HeldApply::new();
    let run = apply.start(&format!("tfwatch -- bash -c '{APPLY} | tee log; touch next'"));
    run.signal(SIGINT);
    run.wait_for("Interrupt received");
    kill(apply.pid_of("tfw-supervisor"), SIGKILL).unwrap();
    run.signal(SIGINT);
    run.finish().assert_code(130);
    apply.assert_stopped_cleanly("lost", 130, "sigint");
}

#[test]
fn the_run_finishes_when_its_keeper_is_killed() {
    let (apply, run) = supervised();
    kill(apply.pid_of("tfw-keeper"), SIGKILL).unwrap();
    apply.release("seq 30000");
    assert!(run.finish().assert_code(125).stdout.contains("Apply complete"));
    apply.assert_finished("lost");
}

#[test]
fn a_state_write_is_waited_for_past_grace_and_force_after() {
    let apply = HeldApply::new();
    let run = apply.start(&format!("tfwatch --grace 1s --force-after 3s -- {APPLY}"));
    apply.backend.stored().save_delay = 6.0;
    run.signal(SIGTERM);
    run.wait_for("forced: ending the providers");
    apply.backend.stored().save_delay = 1.0;
    assert!(run.finish().assert_code(143).stderr.contains("waiting for terraform"));
    apply.assert_stopped_cleanly("stopped", 143, "sigterm");
}

#[test]
fn of_the_two_processes_of_terraform_0_13_the_inner_is_interrupted() {
    let apply = HeldApply::with(Tool::TERRAFORM_0_13, &RESOURCES.replace("terraform_data", "time_static"));
    let run = apply.start(&format!("tfwatch -- {APPLY}"));
    run.signal(SIGINT);
    run.finish().assert_code(130);
    assert_eq!(blockers(&apply.assert_stopped_cleanly("stopped", 130, "sigint"))[0].0, "time_static.held");
}

#[test]
fn a_step_without_terraform_is_interrupted_once_and_killed_if_it_stalls_again() {
    let apply = HeldApply::new();
    apply.write(
        "step.py",
        "import signal, time\nsignal.signal(2, lambda *_: print('got one', flush=True))\ntime.sleep(500)\n",
    );
    for step in ["python3 step.py", "trap \"\" INT; sleep 500"] {
        let run = apply.run(&format!("tfwatch --stall 2s -- bash -c '{step}; touch next'")).assert_code(124);
        assert_eq!(run.stdout.matches("got one").count(), usize::from(step.contains("python")));
        assert!(run.stderr.contains("outlived its interrupt"), "{run:?}");
        assert_eq!(blockers(&apply.record()), [("", "local_command")]);
        assert!(!apply.has("next"));
        apply.assert_no_process_left();
    }
}
