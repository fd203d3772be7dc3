//! Commands that repeat themselves, run beside Terraform, leave children behind or cannot be seen.

use std::time::Duration;

use tfwatch::live::Look;
use tfwatch::process::Role;
use tfwatch::process::details::HookOrigin;
use tfwatch::record::Cause;
use tfwatch::settings::Settings;
use tfwatch::state::Origin;

use super::scene::{Act, Scene, TERRAFORM, process, seconds, settings, spend};

fn say<'a>(scene: &'a mut Scene, line: &str) -> &'a mut Scene {
    scene.print(&format!("a.b (local-exec): {line}\n"))
}

/// A word that differs from every other second's in more than its numbers.
fn word(scene: &Scene) -> String {
    scene.second.to_string().bytes().map(|digit| char::from(digit - b'0' + b'a')).collect()
}

#[test]
fn a_command_that_only_repeats_itself_gets_four_windows() {
    let cases: &[(&str, Act, Option<u64>, Option<&str>)] = &[
        ("a retry loop", |s| say(s, "waiting"), Some(721), Some("only repeating the same lines")),
        (
            "one with times, whose attempts take CPU",
            |s| {
                s.process(200).reaped += 1;
                let line = format!("12:{:02}:{:02} no answer", s.second / 60, s.second % 60);
                spend(say(s, &line), 200, 400, 1 << 20, 30)
            },
            Some(721),
            Some("only repeating the same lines"),
        ),
        (
            "one that counts",
            |s| say(s, &format!("attempt {}", s.second)),
            None,
            Some("only numbers have changed"),
        ),
        ("real progress", |s| say(say(s, &word(s)), "done"), None, None),
        ("a ticker beside real work", |s| spend(say(s, "working"), 200, 900, 0, 0), None, None),
    ];
    for (what, each, stalls_at, told) in cases {
        let mut scene = Scene::new("terraform apply");
        scene.provision("a.b", 200, "sh wait-for-db.sh").play(1790, |scene| _ = each(scene));
        assert_eq!(scene.stalled_at(), *stalls_at, "{what}");
        match (scene.notices.first(), told) {
            (Some((at, notice)), Some(told)) => {
                assert!(*at == 21 && notice.contains(told), "{what}: {at} {notice}");
                assert_eq!(notice.contains("interrupting in 12m"), stalls_at.is_some(), "{notice}");
            }
            (notice, told) => assert_eq!((notice, told), (None, &None), "{what}"),
        }
    }
}

#[test]
fn a_script_that_only_repeats_itself_stalls_too() {
    let mut scene = Scene::script(settings(), "./deploy");
    scene.add(1, 0, "bash ./deploy").add(2, 1, "bash ./wait-for-db.sh").add(3, 2, "sleep 3");
    scene.play(800, |scene| scene.print("waiting\n").processes.members[2].id.pid += 1);
    assert_eq!(scene.stalled_at(), Some(721));
    assert!(scene.stalls[0].1.starts_with("stalled: wait-for-db.sh (sleep, pid"), "{:?}", scene.stalls);
}

#[test]
fn a_command_of_another_user_gives_no_evidence_of_a_stall() {
    let mut scene = Scene::new("terraform apply");
    scene.provision("a.b", 200, "sudo curl").add(201, 200, "curl").process(201).is_hidden = true;
    assert_eq!(scene.idle(900).stalled_at(), None);
    assert!(
        scene.notices[0].1.contains("curl (pid 201), out of sight as another user"),
        "{:?}",
        scene.notices
    );
}

#[test]
fn healthy_work_beside_a_hung_terraform_is_life_for_the_run() {
    const JOB: i32 = 50;
    fn piped(scene: &mut Scene, unread: u64) -> &mut Scene {
        scene.details(JOB).input_pipe = Some(9);
        scene.details(TERRAFORM).output_pipes = vec![9];
        scene.details(TERRAFORM).unread_output = unread;
        scene
    }
    let cases: &[(&str, Act, Option<u64>)] = &[
        ("a job that computes", |s| spend(s, JOB, 500, 0, 0), None),
        ("a job that prints", |s| spend(s.print(&format!("migrated {}\n", word(s))), JOB, 0, 0, 12), None),
        ("a job that writes to a file", |s| spend(s, JOB, 0, 0, 12), None),
        ("a reader that drains", |s| piped(s, 65_000 - s.second), None),
        ("an idle job", |s| s, Some(60)),
        ("a reader that is stuck", |s| piped(s, 65_000), Some(60)),
        ("tee", |s| spend(piped(s, 0), JOB, 0, 200, 400), Some(60)),
        ("a spinner", |s| spend(s.print(&format!("\rplanning {}s", s.second)), JOB, 0, 0, 12), Some(183)),
        ("a ticker", |s| spend(s.print("still running\n"), JOB, 0, 0, 14), Some(721)),
        (
            "tail -f on Terraform's output",
            |s| spend(s.print("a.b: Still reading... [10s elapsed]\n"), JOB, 0, 40, 44),
            Some(60),
        ),
        (
            "a tunnel",
            |s| {
                s.details(JOB).listens = true;
                spend(s, JOB, 0, 900, 800)
            },
            Some(60),
        ),
        (
            "a daemon that has detached",
            |s| {
                s.process(JOB).parent = 0;
                spend(s, JOB, 500, 0, 0)
            },
            Some(60),
        ),
    ];
    for (what, each, stalls_at) in cases {
        let mut scene = Scene::script(settings(), "make -j2");
        scene.add(1, 0, "make -j2").add(JOB, 1, "job").launch(TERRAFORM, 1, "terraform plan").refresh("a.b");
        scene.details(1);
        assert_eq!(scene.play(900, |scene| _ = each(scene)).stalled_at(), *stalls_at, "{what}");
        assert_eq!(scene.blockers(), ["a.b ProviderSilent"], "{what}");
    }
}

#[test]
fn a_leftover_that_holds_a_commands_output_open_is_named() {
    let mut scene = Scene::new("terraform apply");
    scene.provision("a.b", 200, "sh").processes.members.pop();
    scene.add(201, 0, "redis-server").details(201).output_pipes = vec![9];
    scene.details(TERRAFORM).other_read_pipes = vec![9];
    let (at, notice) = &scene.idle(30).notices[0];
    assert!(
        *at <= 20 && notice.starts_with("a.b: local-exec has exited, but redis-server (pid 201)"),
        "{notice}"
    );
}

#[test]
fn each_hook_has_its_unit_its_name_and_its_own_last_line() {
    let mut scene = Scene::script(settings(), "terragrunt run --all apply");
    scene.processes.members.push(process(1, 0, "terragrunt", Role::Terragrunt));
    for (pid, unit, line) in [(50, "db", "waiting for a lock\n"), (51, "app", "pulling\n")] {
        let directory = Some(format!("/work/{unit}/.terragrunt-cache/x/y"));
        scene.add(pid, 1, "psql").details(pid).hook =
            Some(HookOrigin { name: format!("{unit}_hook"), directory });
        scene.process(pid).age = Duration::from_secs(1);
        spend(scene.print(line), pid, 0, 0, line.len() as u64);
    }
    let record = scene.print("12:00:00.000 STDOUT [other] terraform: Apply complete!\n").idle(5).record();
    let facts = |index: usize| {
        let blocker = &record.blockers[index];
        format!("{:?} {} {:?}", blocker.unit, blocker.detail, blocker.process.as_ref().unwrap().last_output)
    };
    assert_eq!(
        facts(0),
        r#"Some("/work/db") the hook "db_hook" is running psql (pid 50) Some("waiting for a lock")"#
    );
    assert_eq!(facts(1), r#"Some("/work/app") the hook "app_hook" is running psql (pid 51) Some("pulling")"#);
}

#[test]
fn a_credential_plugin_is_named_for_all_that_wait_and_its_polls_are_no_life() {
    let mut scene = Scene::new("terraform plan");
    scene.refresh("aws_vpc.a").refresh("aws_vpc.b").spawn(
        300,
        "terraform-provider-aws_v6.0.0",
        Role::Provider,
    );
    scene.add(301, 300, "sh -c login").add(302, 301, "aws-vault exec").add(303, 302, "sleep 1");
    assert_eq!(scene.play(70, |scene| _ = spend(scene, 302, 0, 500, 300)).stalled_at(), Some(60));
    assert_eq!(scene.blockers(), ["aws_vpc.a Credentials", "aws_vpc.b Credentials"]);
    assert!(scene.notices[0].0 == 10 && scene.notices[0].1.contains("aws-vault (sleep, pid 303)"));
}

#[test]
fn certain_causes_are_told_within_twenty_seconds() {
    let cases: &[(Act, Act, &str)] = &[
        (
            |s| s.log("[TRACE] backend/local: requesting state lock for workspace \"default\""),
            |s| s,
            "state lock",
        ),
        (|s| s.log("[DEBUG] command: asking for input: \"var.x\""), |s| s, "an answer to \"var.x\""),
        (|s| s.walk("Plan"), |s| s.waits("a.x", "a.y").waits("a.y", "a.x"), "waits in a cycle"),
    ];
    for (begin, each, words) in cases {
        let mut scene = Scene::with(Settings::default(), "terraform plan -lock-timeout=1h");
        begin(&mut scene).play(300, |scene| _ = each(scene));
        let times: Vec<_> = scene.notices.iter().map(|(second, _)| *second).collect();
        assert_eq!(times, [10, 120, 240], "{words}");
        assert!(scene.notices[0].1.contains(words), "{:?}", scene.notices);
    }
}

#[test]
fn core_busy_survives_the_samples_around_the_interrupt() {
    let mut scene = Scene::new("terraform plan");
    scene.walk("Plan").start("local.big (expand)").play(9, |scene| _ = spend(scene, TERRAFORM, 900, 0, 0));
    scene.watch.observe(&scene.processes, scene.now());
    assert_eq!(scene.interrupt().record().blockers[0].cause, Cause::CoreBusy);
}

#[test]
fn a_resource_out_of_sight_gets_notices_past_its_window_and_no_interrupt() {
    let mut scene = Scene::script(settings(), "docker run terraform apply");
    scene.add(1, 0, "docker run").play(900, |scene| {
        let (minutes, seconds) = (scene.second / 60, scene.second % 60);
        if seconds % 10 == 0 {
            scene.print(&format!("a.b: Still creating... [{minutes:02}m{seconds:02}s elapsed]\n"));
        }
    });
    let times: Vec<_> = scene.notices.iter().map(|(second, _)| *second).collect();
    assert_eq!((times, scene.stalled_at()), (vec![180, 360, 720], None));
    assert!(scene.notices[0].1.starts_with("a.b: still creating after 3m, which is past its window of 3m"));
}

#[test]
fn descriptors_are_read_only_while_work_is_slow() {
    let mut scene = Scene::new("terraform apply");
    let now = scene.create("a.b").idle(1).now();
    assert_eq!(scene.watch.wanted_look(now), Look::Counters);
    let now = scene.idle(1).now();
    assert_eq!(scene.watch.wanted_look(now), Look::Descriptors);
}

#[test]
fn each_window_that_runs_out_is_recorded_with_one_time_left() {
    for warn_only in [true, false] {
        let mut scene =
            Scene::with(Settings { warn_only, timeout: seconds(500), ..settings() }, "terraform plan");
        let (left, words) = if warn_only { (480, "in 8m, at the run's timeout") } else { (40, "in 40s") };
        assert_eq!(scene.refresh("a.b").idle(20).record().seconds_left, Some(left));
        assert!(scene.notices[0].1.contains(words), "{:?}", scene.notices);
        let stalls = scene.idle(50).record().stalls;
        let [stall] = &stalls[..] else { panic!("{stalls:?}") };
        assert_eq!((stall.vertex.as_deref(), stall.interrupted), (Some("a.b"), !warn_only));
        assert_eq!(stall.at.to_string(), "2027-01-02T00:01:00Z");
    }
}

#[test]
fn a_trace_that_was_set_aside_is_followed_again_when_it_is_written() {
    let mut scene = Scene::script(settings(), "./deploy");
    for _ in 0..100 {
        scene.watch.add_trace(Origin::default());
    }
    scene.add(1, 0, "deploy").idle(10).launch(TERRAFORM, 1, "terraform plan").refresh("a.b");
    assert_eq!(scene.idle(70).stalled_at(), Some(70));
}

#[test]
fn a_clean_up_has_a_whole_window() {
    let mut scene = Scene::script(settings(), "./deploy");
    let now = scene.add(1, 0, "deploy").idle(190).interrupt().now();
    scene.watch.begin_clean_up(now);
    assert_eq!(scene.idle(200).stalls.iter().map(|(second, _)| *second).collect::<Vec<_>>(), [181, 370]);
}
