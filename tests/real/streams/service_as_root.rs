//! Runs as services of a real `systemd --user`.

use nix::sys::signal::{Signal, kill};
use serde_json::Value;

use crate::support::apply::{APPLY, HELD, HeldApply, blockers};
use crate::support::systemd::UserManager;
use crate::support::terminal::Terminal;
use crate::support::{Finished, sleep, wait_until};

const TEMPLATE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/systemd/tfwatch@.service");

struct Service {
    apply: HeldApply,
    manager: UserManager,
    unit: String,
}

impl Service {
    fn start(arguments: &str) -> Self {
        let mut service =
            Self { apply: HeldApply::new(), manager: UserManager::start(), unit: String::new() };
        service.apply.project.env.insert("AWS_SECRET_ACCESS_KEY".into(), "planted-key".into());
        // /proc shows the environment that a service began with, and the tests find processes by it.
        service.run("systemctl --user import-environment TEST_PROJECT").assert_code(0);
        let started = service.run(&format!("tfwatch start {arguments}")).assert_code(0);
        assert!(started.stderr.contains("loginctl enable-linger"), "{started:?}");
        service.unit = format!("tfwatch-{}", started.stdout.trim());
        service
    }

    fn held(options: &str) -> Self {
        let service = Self::start(&format!("{options} -- {APPLY}"));
        service.apply.wait_for_file("started");
        service
    }

    fn run(&self, command: &str) -> Finished {
        self.apply.run(&format!("{} {command}", self.manager.enter))
    }

    fn systemctl(&self, verb: &str) -> String {
        self.run(&format!("systemctl --user {verb} '{}'", self.unit)).stdout
    }

    fn wait_until_ended(&self) {
        wait_until("the unit has ended", || {
            matches!(self.systemctl("is-active").trim(), "inactive" | "failed")
        });
    }
}

#[test]
fn a_stall_is_recorded_and_nothing_restarts() {
    let service = Service::held("--stall 3s");
    service.wait_until_ended();
    let record = service.apply.assert_stopped_cleanly("stalled", 124, "stall");
    assert_eq!(blockers(&record), HELD);
    assert_eq!(record["service"], format!("{}.service", service.unit));
}

#[test]
fn a_plan_is_approved_through_attach() {
    let service = Service::start("--stall 2s -- terraform apply");
    wait_until("it shows the prompt", || service.apply.record()["blockers"][0]["cause"] == "prompt");
    sleep(5.0);
    service.run("tfwatch extend never").assert_code(0);
    let terminal = Terminal::open(&service.apply);
    terminal.enter("tfwatch attach");
    terminal.expect("Enter a value:");
    terminal.enter("yes");
    service.apply.wait_for_file("started");
    terminal.send("\x1d");
    assert!(terminal.expect_exit(0).contains("detached"));
    service.apply.release("");
    service.apply.assert_finished("succeeded");
    let logs = service.apply.record()["logs"].clone();
    assert!(
        logs[1].is_null() && service.apply.read(logs[0].as_str().unwrap()).contains("Apply complete"),
        "{logs}"
    );
}

#[test]
fn an_extended_run_finishes_and_systemd_learns_no_secret() {
    let service = Service::start(&format!("--stall 4s -- env PASSWORD=planted-word {APPLY}"));
    service.apply.wait_for_file("started");
    service.run("tfwatch extend 1h").assert_code(0);
    wait_until("systemd shows the vertex", || service.systemctl("status").contains("terraform_data.held"));
    let known = service.systemctl("show") + &service.systemctl("cat") + &service.systemctl("status");
    assert!(known.contains("KillMode=mixed") && !known.contains("planted"), "{known}");
    assert_eq!(service.run("grep -rs planted /run/xdg").stdout, "");
    sleep(6.0);
    service.apply.release("echo $AWS_SECRET_ACCESS_KEY $PASSWORD $NOTIFY_SOCKET > seen");
    service.apply.assert_finished("succeeded");
    assert_eq!(service.apply.read("seen"), "planted-key planted-word\n");
}

#[test]
fn systemctl_stop_is_one_interrupt_and_waits_for_the_state() {
    let service = Service::held("");
    service.systemctl("stop");
    service.apply.assert_saved_as_interrupted();
    service.apply.assert_stopped_cleanly("stopped", 143, "sigterm");
}

#[test]
fn killing_one_of_its_processes_still_saves_and_unlocks() {
    for (victim, outcome) in [("tfw-supervisor", "lost"), ("tfwatch", "stopped")] {
        let service = Service::held("");
        kill(service.apply.pid_of(victim), Signal::SIGKILL).unwrap();
        service.wait_until_ended();
        service.apply.assert_stopped_cleanly(outcome, 143, "killed");
    }
}

#[test]
fn killing_all_of_its_processes_still_saves_and_unlocks() {
    let service = Service::held("");
    let victims = ["tfw-keeper", "tfw-supervisor", "tfwatch"].map(|name| service.apply.pid_of(name));
    for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
        victims.iter().for_each(|pid| _ = kill(*pid, signal));
    }
    service.wait_until_ended();
    service.apply.assert_saved_as_interrupted();
    assert_eq!(service.apply.record()["outcome"], "lost");
}

#[test]
fn the_template_verifies_and_runs_a_drift_check() {
    let mut service = Service { apply: HeldApply::new(), manager: UserManager::start(), unit: String::new() };
    let verified = service.run(&format!("systemd-analyze --user --man=no verify {TEMPLATE}")).assert_code(0);
    assert!(!verified.stderr.contains("tfwatch@"), "{verified:?}");
    service.manager.install_unit("tfwatch@.service", &service.apply.read(TEMPLATE));
    let environment: String =
        service.apply.env.iter().map(|(name, value)| format!("Environment={name}={value}\n")).collect();
    service.manager.install_unit("tfwatch@.service.d/test.conf", &format!("[Service]\n{environment}"));
    // A hyphen and a space are escaped in the instance's name.
    let config = "variable \"word\" {}\noutput \"word\" { value = var.word }";
    service.apply.write("my-infra 2/main.tf", config);
    let instance = service.run("systemd-escape --path \"$PWD/my-infra 2\"").stdout.trim().to_owned();
    service.manager.write_config(&format!("tfwatch/{instance}.env"), "TF_VAR_word=given\n");
    service.unit = format!("tfwatch@{instance}.service");
    service.systemctl("start");
    service.wait_until_ended();
    assert!(service.systemctl("show").contains("ExecMainStatus=2"));
    let record = service.apply.run("cd my-infra* && tfwatch report --format json").assert_code(0).stdout;
    assert_eq!(serde_json::from_str::<Value>(&record).unwrap()["service"], service.unit);
}

#[test]
fn a_burst_of_output_is_kept_whole() {
    let service = Service::start("-- seq 1000000");
    service.wait_until_ended();
    let kept = service.apply.run("tfwatch logs | head -1000000 | cmp - <(seq 1000000)");
    kept.assert_code(0);
}

#[test]
fn a_systemd_before_243_is_given_no_oom_policy() {
    let service = Service { apply: HeldApply::new(), manager: UserManager::start(), unit: String::new() };
    let old = "#!/bin/sh\ncase $* in\n--version) echo 'systemd 239 (239-78.el8)' ;;\n\
        *OOMPolicy*) echo 'Unknown assignment: OOMPolicy=continue' >&2; exit 1 ;;\n*) exec /usr/bin/systemd-run \"$@\" ;;\nesac\n";
    service.apply.write("../bin/systemd-run", old);
    service.run("tfwatch start -- touch ran").assert_code(0);
    service.apply.wait_for_file("ran");
}

#[test]
fn an_apply_holds_off_a_shutdown_until_it_has_ended() {
    let service = Service::start("-- sh -c 'read line < gate; terraform apply -auto-approve'");
    service.manager.start_logind();
    let inhibitors = || service.run("systemd-inhibit --list").assert_code(0).stdout;
    assert!(!inhibitors().contains("tfwatch"));
    service.apply.release("");
    service.apply.wait_for_file("started");
    wait_until("it holds an inhibitor", || inhibitors().contains("tfwatch"));
    assert!(inhibitors().contains("shutdown") && inhibitors().contains("block"));
    service.apply.release("");
    service.apply.assert_finished("succeeded");
    wait_until("it has let go", || !inhibitors().contains("tfwatch"));
}

#[test]
fn without_a_user_manager_nothing_is_started() {
    let apply = HeldApply::new();
    let refused = apply.run("XDG_RUNTIME_DIR=$PWD tfwatch start -- touch next").assert_code(125);
    assert!(refused.stderr.contains("nothing was started") && refused.stdout.is_empty(), "{refused:?}");
    apply.run("tfwatch start -- terrafrom").assert_code(127);
    assert_eq!(apply.run("find ~/.local/state/tfwatch -mindepth 1; ls next .tmp*").stdout, "");
}
