//! When a run is stalled, and when it is left alone.

use std::time::Duration;

use tfwatch::live::Attention;
use tfwatch::process::Role;
use tfwatch::settings::Settings;
use tfwatch::time::{Limit, Moment};

use super::scene::{Act, Scene, TERRAFORM, process, seconds, settings, spend};

const LOCK: &str = "[TRACE] backend/local: requesting state lock for workspace \"default\"";
const PROMPT: &str = "[DEBUG] command: asking for input: \"var.x\"";
const WRITE: &str =
    "[DEBUG] states/remote: state read serial is: 1; serial is: 1\n[DEBUG] POST http://b/s?ID=1";
const INSTALL: &str = "[TRACE] providercache.Dir.InstallPackage: installing example.com/a/b v1.0.0 from x";
const PROVIDER: &str = "terraform-provider-acme_v1.0.0";

#[test]
fn only_signs_of_life_restart_the_clock() {
    let command: Act = |s| s.provision("a.b", 200, "sh -c work");
    let provider: Act = |s| s.create("acme_db.x").spawn(300, PROVIDER, Role::Provider);
    let ssh: Act =
        |s| s.create("a.b").log("[TRACE] applyProvisioners: provisioning a.b with \"remote-exec\"");
    let cases: &[(&str, &str, Act, Act, Option<u64>)] = &[
        ("a silent read", "plan", |s| s.refresh("a.b"), |s| s, Some(60)),
        ("a silent change", "apply", |s| s.create("a.b"), |s| s, Some(180)),
        ("a read beside a change", "apply", |s| s.refresh("a.r").create("a.b"), |s| s, Some(180)),
        ("graph heartbeats", "plan", |s| s.refresh("a.b"), |s| s.waits("root", "a.b"), Some(60)),
        (
            "terminal heartbeats",
            "apply",
            command,
            |s| s.print("a.b: Still creating... [10s elapsed]\n"),
            Some(180),
        ),
        (
            "JSON heartbeats",
            "apply",
            command,
            |s| s.print("{\"@level\":\"info\",\"@message\":\"a.b: Still creating... [10s elapsed]\"}\n"),
            Some(180),
        ),
        (
            "a nested Terraform's heartbeats",
            "apply",
            command,
            |s| s.print("a.b (local-exec): c.d: Still creating... [10s elapsed]\n"),
            Some(180),
        ),
        (
            "what 5,000 waiting vertices cost",
            "plan",
            |s| s.refresh("a.b"),
            |s| spend((0..1000).fold(s, |s, _| s.waits("c.d", "a.b")), TERRAFORM, 150, 0, 80_000),
            Some(60),
        ),
        (
            "a quiet resource beside working ones",
            "apply",
            |s| s.create("a.b"),
            |s| s.create("a.c").finish("a.c"),
            None,
        ),
        (
            "a command that prints",
            "apply",
            command,
            |s| s.print("\x1b[1ma.b (local-exec):\x1b[0m tick\r\n"),
            None,
        ),
        (
            "a command that prints under Terragrunt",
            "apply",
            command,
            |s| s.print("12:00:00.000 STDOUT [u] tofu: a.b (local-exec): tick\n"),
            None,
        ),
        ("a command that prints out of sight", "apply", command, |s| spend(s, 200, 0, 0, 2), None),
        ("a command that computes", "apply", command, |s| spend(s, 200, 150, 0, 0), None),
        ("a command that reads", "apply", command, |s| spend(s, 200, 0, 1 << 20, 0), None),
        ("a loop around sleep", "apply", command, |s| spend(s, 200, 10, 4000, 0), Some(180)),
        (
            "an idle runtime",
            "apply",
            |s| s.provision("a.b", 200, "kubectl wait"),
            |s| spend(s, 200, 10, 28, 16),
            Some(180),
        ),
        ("a remote command that prints", "apply", ssh, |s| s.print("a.b (remote-exec): unpacking\n"), None),
        (
            "attempts to connect",
            "apply",
            ssh,
            |s| {
                s.print("a.b (remote-exec): Connecting to remote host via SSH...\na.b (remote-exec):   Host: h\na.b (remote-exec):   User: u\n")
            },
            Some(180),
        ),
        ("a provider that computes", "apply", provider, |s| spend(s, 300, 500, 0, 0), None),
        ("a provider that uploads", "apply", provider, |s| spend(s, 300, 0, 0, 1 << 20), None),
        (
            "a provider that logs",
            "apply",
            provider,
            |s| s.log("[INFO]  provider.terraform-provider-acme_v1.0.0: still at it"),
            None,
        ),
        (
            "core that computes",
            "plan",
            |s| s.walk("Plan").start("a.b (expand)"),
            |s| spend(s, TERRAFORM, 900, 0, 0),
            None,
        ),
        ("time_sleep", "apply", |s| s.create("time_sleep.t"), |s| s, None),
        ("a lock wait", "plan", |s| s.log(LOCK), |s| s.log("[DEBUG] LOCK http://b/s"), Some(60)),
        (
            "a wait for a local lock",
            "plan",
            |s| s.log(LOCK),
            |s| {
                s.log("[TRACE] statemgr.Filesystem: preparing to manage state\n[TRACE] statemgr.Filesystem: locking s")
            },
            Some(60),
        ),
        ("a lock wait with a timeout", "plan -lock-timeout 2.5m", |s| s.log(LOCK), |s| s, Some(210)),
        ("a prompt that nobody can see", "plan", |s| s.log(PROMPT), |s| s, Some(60)),
        ("a state write", "apply", |s| s.log(WRITE), |s| s, None),
        (
            "a hang after a save",
            "apply",
            |s| s.create("a.b").create("a.c").log(WRITE).finish("a.c"),
            |s| s,
            Some(180),
        ),
        ("a download that grows", "init", |s| s.log(INSTALL), |s| spend(s, TERRAFORM, 0, 500, 500), None),
        ("a download that does not", "init", |s| s.log(INSTALL), |s| spend(s, TERRAFORM, 0, 8, 8), Some(60)),
        (
            "a clone that grows",
            "init",
            |s| s.log("[DEBUG] Module installer: begin m").spawn(200, "git clone", Role::Other),
            |s| spend(s, 200, 0, 0, 900),
            None,
        ),
        ("a remote run", "apply", |s| s.log("[INFO]  cloud: starting Apply operation"), |s| s, None),
        (
            "a remote run approved out of sight",
            "apply",
            |s| s.log("[INFO]  cloud: starting Apply operation").log(PROMPT),
            |s| s,
            None,
        ),
        (
            "a remote run's question",
            "apply",
            |s| s.log("[INFO]  cloud: starting Apply operation").log(PROMPT).print("  Enter a value: "),
            |s| s,
            Some(180),
        ),
    ];
    for (what, arguments, begin, each, stalls_at) in cases {
        let mut scene = Scene::new(&format!("terraform {arguments}"));
        begin(&mut scene).play(stalls_at.map_or(600, |second| second + 5), |scene| _ = each(scene));
        assert_eq!(scene.stalled_at(), *stalls_at, "{what}");
        if let Some(second) = stalls_at {
            assert_eq!(scene.stalls.len(), 1, "{what}");
            assert!(scene.notices.first().is_some_and(|(at, _)| at < second), "{what}: no notice came first");
        }
    }
}

#[test]
fn busy_work_counts_until_its_busy_window() {
    let mut scene =
        Scene::with(Settings { busy_window: Some(seconds(2000)), ..settings() }, "terraform apply");
    scene.provision("a.b", 200, "make").play(2200, |scene| _ = spend(scene, 200, 0, 0, 50));
    assert_eq!(scene.stalled_at(), Some(2180));
    assert!(scene.notices[0].0 == 1800 && scene.notices[0].1.contains("busy for 30m"), "{:?}", scene.notices);
    assert!(scene.stalls[0].1.contains("past its busy_window"), "{:?}", scene.stalls);
}

#[test]
fn notices_come_at_growing_intervals() {
    let mut scene = Scene::with(Settings::default(), "terraform apply");
    scene.provision("a.b", 200, "sleep 9999").idle(1800);
    let times: Vec<_> = scene.notices.iter().map(|(second, _)| *second).collect();
    assert_eq!(times, [120, 240, 480, 960]);
    assert_eq!(
        scene.notices[0].1,
        "a.b: local-exec is running sleep (pid 200), no progress for 2m; interrupting in 28m \
         (for more time: tfwatch extend RUN 30m)"
    );
    assert_eq!(scene.stalled_at(), Some(1800));
}

#[test]
fn a_stuck_sibling_gets_a_notice_that_promises_no_interrupt() {
    let mut scene = Scene::new("terraform apply");
    scene.create("a.stuck").create("time_sleep.t").idle(30);
    assert!(
        matches!(&scene.notices[..], [(20, notice)] if notice.starts_with("a.stuck: ") && notice.contains("while other work goes on"))
    );
}

#[test]
fn warn_only_never_speaks_of_interrupting() {
    let mut scene = Scene::with(Settings { warn_only: true, ..settings() }, "terraform plan");
    scene.refresh("a.b").idle(100).finish("a.b").refresh("a.c").idle(100);
    assert_eq!(scene.stalls.iter().map(|(second, _)| *second).collect::<Vec<_>>(), [60, 160]);
    assert!(
        scene
            .notices
            .iter()
            .chain(&scene.stalls)
            .all(|(_, line)| line.ends_with("not interrupting (--warn-only)"))
    );
}

#[test]
fn extending_adds_to_the_deadline() {
    for (by, stalls_at) in [(seconds(100), Some(260)), (Limit::Never, None)] {
        let mut scene = Scene::new("terraform plan");
        let now = scene.refresh("a.b").idle(30).now();
        scene.watch.extend(by, now);
        scene.watch.extend(seconds(100), now);
        assert_eq!(scene.idle(500).stalled_at(), stalls_at);
    }
}

#[test]
fn a_chosen_window_holds_within_the_lock_timeout() {
    let mut scene =
        Scene::with(Settings { window_chosen: true, ..settings() }, "terraform plan -lock-timeout=1h");
    assert_eq!(scene.log(LOCK).idle(70).stalled_at(), Some(60));
}

#[test]
fn outside_terraform_any_activity_is_life() {
    let cases: [(Act, _); 3] =
        [(|s| s, Some(181)), (|s| s.print("."), None), (|s| spend(s, 1, 0, 0, 10), None)];
    for (each, stalls_at) in cases {
        let mut scene = Scene::script(settings(), "./deploy");
        scene.processes.members.push(process(1, 0, "docker run", Role::Other));
        assert_eq!(scene.play(400, |scene| _ = each(scene)).stalled_at(), stalls_at);
        assert_eq!(scene.blockers(), ["- LocalCommand"]);
    }
}

#[test]
fn a_hook_and_a_unit_do_not_cost_each_other() {
    let cases: [(Act, _); 3] =
        [(|s| s, Some(181)), (|s| s.create("a.c").finish("a.c"), None), (|s| spend(s, 50, 0, 0, 10), None)];
    for (each, stalls_at) in cases {
        let mut scene = Scene::script(settings(), "terragrunt run --all apply");
        scene.processes.members =
            vec![process(1, 0, "terragrunt", Role::Terragrunt), process(50, 1, "hook", Role::Other)];
        scene.unit(TERRAFORM, "/work/db").create("a.b");
        assert_eq!(scene.play(400, |scene| _ = each(scene)).stalled_at(), stalls_at);
    }
}

#[test]
fn what_cannot_be_seen_is_said_once_and_never_stalls() {
    let cases: [Act; 3] = [
        |s| {
            s.launch(TERRAFORM, 1, "terraform apply").process(TERRAFORM).trace = None;
            s
        },
        |s| {
            s.launch(TERRAFORM, 1, "terraform version").idle(1);
            let held = s.processes.members.pop().unwrap();
            s.idle(3).processes.members.push(held);
            s.log("[INFO]  Terraform version: 1.15.5")
        },
        |s| {
            (0..=tfwatch::state::MAX_VERTICES)
                .fold(s.launch(TERRAFORM, 1, "terraform plan"), |s, index| s.start(&format!("a.b{index}")))
        },
    ];
    for begin in cases {
        let mut scene = Scene::script(settings(), "./deploy");
        assert_eq!(begin(&mut scene).idle(400).stalled_at(), None);
        assert!(
            matches!(&scene.notices[..], [(_, notice)] if notice.starts_with("cannot see")),
            "{:?}",
            scene.notices
        );
    }
}

#[test]
fn an_overlong_line_is_told_and_passed_over() {
    let mut scene = Scene::new("terraform plan");
    scene.log(&format!("[DEBUG] {}", "x".repeat(tfwatch::parse::MAX_LINE))).refresh("a.b").idle(60);
    assert!(scene.notices[0].1.starts_with("cannot see past"));
    assert_eq!(scene.stalled_at(), Some(60));
}

#[test]
fn a_save_in_the_middle_of_a_walk_ends_with_the_vertex_that_made_it() {
    for (vertex, stalled_at) in
        [("data.a.b", Some(180)), ("a.forgotten (forget)", Some(180)), ("output.o", None)]
    {
        let mut scene = Scene::new("terraform apply");
        scene
            .create("a.hung")
            .start(vertex)
            .log("[DEBUG] states/remote: state read serial is: 1; serial is: 1");
        assert_eq!(scene.finish(vertex).idle(999).stalled_at(), stalled_at, "{vertex}");
    }
}

#[test]
fn a_late_tick_does_not_put_off_the_later_notices() {
    let mut scene = Scene::new("terraform apply");
    scene.create("a.b").idle(1);
    let ticks = (1..400).map(|tick| Moment(Duration::from_millis(1_000 + 410 * tick)));
    let notices: Vec<_> = ticks.flat_map(|now| scene.watch.tick(Attention::NotNeeded, now).notices).collect();
    assert_eq!(notices.len(), 4, "{notices:?}");
    for (notice, waited) in notices.iter().zip(["20s", "40s", "1m 20s", "2m 40s"]) {
        assert!(notice.contains(&format!("no progress for {waited};")), "{notice}");
    }
}
