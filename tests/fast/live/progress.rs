//! The estimate, a plan's progress and the record's silences, with invented times.

use std::time::Duration;

use tfwatch::history::History;
use tfwatch::record::{Action, Phase, Record, Span};
use tfwatch::settings::Settings;

use super::scene::{Scene, settings};
use crate::history::{created, past_run};

/// Logs a graph, each vertex with those that it waits for, and starts its walk.
fn walk(scene: &mut Scene, phase: &str, graph: &[(&str, &[&str])]) {
    let mut dump = String::new();
    for (vertex, needs) in graph {
        dump += &format!("{vertex} - *terraform.Node\n");
        dump.extend(needs.iter().map(|need| format!("  {need} - *terraform.Node\n")));
    }
    if phase == "Apply" {
        scene.log("[TRACE] DiffTransformer starting");
        for (vertex, _) in graph.iter().filter(|(vertex, _)| !vertex.contains(' ')) {
            scene.log(&format!("[TRACE] DiffTransformer: found Create change for {vertex}"));
        }
    }
    scene.log("[TRACE] Completed graph transform:");
    scene.watch.read_trace(scene.trace, dump.as_bytes(), scene.now());
    scene.walk(phase);
}

fn create(scene: &mut Scene, address: &str) {
    scene.start(address).log(&format!("[DEBUG] {address}: applying the planned Create change"));
}

fn refresh(scene: &mut Scene, address: &str) {
    scene.start(address).log(&format!("[TRACE] NodeAbstractResourceInstance.refresh for {address}"));
}

fn patient(command: &str) -> Scene {
    Scene::with(Settings::default(), command)
}

/// `timelines` are newest first.
fn remember(scene: &mut Scene, timelines: Vec<Vec<Span>>) {
    let earlier: Vec<_> = timelines.into_iter().map(|timeline| past_run(0, timeline)).collect();
    scene.watch.learn(History::for_run(&past_run(1, vec![]), &earlier));
}

fn expected_after(scene: &mut Scene, seconds: u64) -> Option<u64> {
    scene.idle(seconds).record().seconds_expected
}

/// `net.a`, then three branches, then `app.z`.
fn diamond(command: &str) -> Scene {
    let mut scene = patient(command);
    let net: &[_] = &["net.a"];
    let graph = [
        ("net.a", &[][..]),
        ("db.b[0]", net),
        ("db.b[1]", net),
        ("vm.c", net),
        ("app.z", &["db.b[0]", "db.b[1]", "vm.c"]),
    ];
    walk(&mut scene, "Apply", &graph);
    create(&mut scene, "net.a");
    scene
}

fn diamond_times(net: u64) -> Vec<Span> {
    let times = [("net.a", net), ("db.b[0]", 100), ("db.b[1]", 100), ("vm.c", 60), ("app.z", 5)];
    times.map(|(vertex, length)| created(vertex, 0, length)).into()
}

#[test]
fn the_estimate_is_the_longest_path_left_at_the_runs_parallelism() {
    for (option, expected) in [("", 115), (" -parallelism=2", 175), (" -parallelism=1", 275)] {
        let mut scene = diamond(&format!("terraform apply{option}"));
        assert_eq!(expected_after(&mut scene, 10), None, "there is no history yet");
        remember(&mut scene, [20, 90, 18].map(diamond_times).into());
        assert_eq!(scene.record().seconds_expected, Some(expected));
    }
}

#[test]
fn a_new_resource_takes_the_time_of_its_block_or_else_of_its_type() {
    let known = |spans: &[(&str, u64)]| {
        let mut scene = diamond("terraform apply -parallelism=1");
        remember(
            &mut scene,
            vec![spans.iter().map(|(vertex, length)| created(vertex, 0, *length)).collect()],
        );
        let record = scene.idle(1).record();
        (record.seconds_expected, record.progress.unwrap().estimate_is_partial)
    };
    let most = [("net.a", 1), ("db.b[0]", 100), ("db.other", 7), ("vm.x", 10), ("vm.y", 30)];
    assert_eq!(known(&[&most[..], &[("app.z", 5)]].concat()), (Some(225), false));
    assert_eq!(known(&most), (Some(220), true));
    assert_eq!(known(&[("unrelated.x", 100)]), (None, false));
}

#[test]
fn other_actions_and_other_directories_tell_nothing() {
    for change in [
        |span| Span { action: Some(Action::Delete), ..span },
        |span| Span { phase: Phase::Plan, ..span },
        |span| Span { directory: Some("/work/staging".into()), ..span },
    ] {
        let mut scene = diamond("terraform apply");
        remember(&mut scene, vec![diamond_times(20).into_iter().map(change).collect()]);
        assert_eq!(expected_after(&mut scene, 1), None);
    }
}

#[test]
fn late_work_is_expected_to_take_its_longest_time_and_then_nobody_knows() {
    let mut scene = diamond("terraform apply");
    remember(&mut scene, [20, 90, 18].map(diamond_times).into());
    assert_eq!(
        [30, 70, 120].map(|seconds| expected_after(&mut scene, seconds)),
        [Some(165), Some(105), None]
    );
}

#[test]
fn what_follows_a_failure_is_not_waited_for() {
    let mut scene = diamond("terraform apply");
    remember(&mut scene, vec![diamond_times(20)]);
    scene.finish("net.a");
    ["db.b[0]", "db.b[1]", "vm.c"].into_iter().for_each(|address| create(&mut scene, address));
    scene.log("[TRACE] vertex \"vm.c\": visit complete, with errors");
    assert_eq!(expected_after(&mut scene, 40), Some(60));
    let counts = scene.record().progress.unwrap().resources.unwrap();
    assert_eq!([counts.done, counts.failed, counts.running, counts.waiting], [1, 1, 2, 1]);
}

#[test]
fn a_plan_counts_its_resources_and_an_apply_has_no_estimate_until_it_knows_its_changes() {
    for (command, for_run, for_plan) in [("plan", Some(26), None), ("apply", None, Some(26))] {
        let mut scene = patient(&format!("terraform {command} -parallelism=2"));
        walk(&mut scene, "Plan", &[("a.a (expand)", &[]), ("b.b (expand)", &["a.a (expand)"])]);
        scene.start("a.a (expand)").log("[TRACE] vertex \"a.a (expand)\": entering dynamic subgraph");
        ["a.a[0]", "a.a[1]"].into_iter().for_each(|address| refresh(&mut scene, address));
        let counts = |record: Record| {
            let counts = record.progress.unwrap().resources.unwrap();
            (counts.phase, counts.done, counts.running, counts.waiting)
        };
        assert_eq!(counts(scene.finish("a.a[0]").idle(4).record()), (Phase::Plan, 1, 1, 1));

        let read = |vertex| Span { phase: Phase::Plan, action: Some(Action::Read), ..created(vertex, 0, 10) };
        remember(&mut scene, vec![["a.a[0]", "a.a[1]", "b.b[0]", "b.b[1]", "b.b[2]"].map(read).into()]);
        let record = scene.record();
        assert_eq!(record.seconds_expected, for_run);
        assert_eq!(record.progress.as_ref().unwrap().seconds_planning, for_plan);
        assert_eq!(counts(record), (Phase::Plan, 1, 1, 3));
    }
}

#[test]
fn units_that_have_not_started_and_the_end_of_a_script_take_as_long_as_last_time() {
    let mut scene = Scene::script(Settings::default(), "terragrunt run --all apply");
    walk(scene.unit(100, "/work/net"), "Apply", &[("a.a", &[])]);
    create(&mut scene, "a.a");
    let in_unit = |unit: &str, start, length| Span {
        unit: Some(format!("/work/{unit}")),
        ..created("a.a", start, length)
    };
    let mut earlier = past_run(0, vec![in_unit("net", 0, 50), in_unit("db", 52, 100), in_unit("vm", 52, 30)]);
    earlier.ended_at = Some(earlier.ended_at.unwrap() + Duration::from_secs(8));
    scene.watch.learn(History::for_run(&past_run(1, vec![]), &[earlier]));
    assert_eq!(expected_after(&mut scene, 10), Some(40 + 2 + 100 + 8));
    scene.finish("a.a");
    assert_eq!(expected_after(&mut scene, 1), Some(1 + 100 + 8));
}

#[test]
fn notices_give_the_usual_time_and_the_stall_comes_when_it_would_have() {
    let [with, without] = [vec![vec![created("a.a", 0, 2)]], vec![]].map(|timelines| {
        let mut scene = Scene::with(settings(), "terraform apply");
        remember(&mut scene, timelines);
        scene.create("a.a").idle(200);
        scene
    });
    assert_eq!([with.stalled_at(), without.stalled_at()], [Some(180); 2]);
    assert!(with.notices[0].1.contains("creating for 20s; usually 2s"), "{:?}", with.notices);
    assert!(!without.notices[0].1.contains("usually"), "{:?}", without.notices);
}

#[test]
fn the_record_keeps_each_blocks_longest_silence() {
    let mut scene = Scene::with(Settings { warn_only: true, ..settings() }, "terraform apply");
    scene.create("a.a[0]").idle(30).create("a.a[1]").create("b.b").idle(10).finish("a.a[0]").finish("b.b");
    let record = scene.idle(190).finish("a.a[1]").record();
    let silences = record.timings.unwrap().silences;
    let silences: Vec<_> =
        silences.iter().map(|it| (it.vertex.as_deref(), it.quiet_ms, it.window_ms)).collect();
    assert_eq!(silences, [(Some("a.a[1]"), 200_000, Some(180_000)), (Some("b.b"), 10_000, Some(180_000))]);
}
