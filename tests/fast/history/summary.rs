//! The tables of `tfwatch history`, and its JSON.

use serde_json::{Value, json};
use tfwatch::record::{Blocker, Cause, Interrupt, Outcome, Phase, Reason, Record, Silence, Span, Stall};
use tfwatch::store::Store;

use super::{STATE, created, past_run, store};
use crate::sandbox::{Sandbox, assert_holds};

const FORMAT_1: &str = include_str!("../../fixtures/records/format-1.json");

fn summary(sandbox: &Sandbox, files: &str) -> Value {
    serde_json::from_str(&sandbox.stdout(&format!("tfwatch history --json {files}"))).unwrap()
}

fn column(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

fn a_week() -> Vec<Record> {
    let times = [(600, 10), (900, 11), (620, 9), (610, 30), (590, 40), (600, 35)];
    let run = |(number, (db, cache))| {
        past_run(number, vec![created("aws_db_instance.db", 0, db), created("aws_cache.c[0]", 0, cache)])
    };
    let mut runs: Vec<_> = (0..).zip(times).map(run).collect();
    let vertex = Some("aws_db_instance.db".to_owned());
    let silence =
        Silence { vertex: vertex.clone(), quiet_ms: 840_000, window_ms: Some(600_000), ..Silence::default() };
    runs[1].timings.as_mut().unwrap().silences.push(silence);
    let at = runs[1].ended_at.unwrap();
    runs[1].stalls.push(Stall { at, vertex, cause: Cause::ProviderSilent, ..Stall::default() });
    runs
}

#[test]
fn it_tells_the_times_the_trend_the_silences_and_the_stalls() {
    let sandbox = Sandbox::new();
    assert_holds(&sandbox.stdout("tfwatch history"), &["No run was started in this directory"]);
    a_week().into_iter().for_each(|record| store(&sandbox, record));
    Store::at(sandbox.path(STATE))
        .save(&past_run(9, vec![created("of.another_directory", 0, 9999)]))
        .unwrap();

    let text = sandbox
        .stdout("tfwatch history")
        .split(' ')
        .filter(|it| !it.is_empty())
        .collect::<Vec<_>>()
        .join(" ");
    assert_holds(
        &text,
        &[
            "RUNS\n aws_db_instance.db creating 10m 15m 6\n aws_cache.c[0] creating 30s 40s 6\n\n",
            "BEFORE RUNS\n aws_cache.c[0] creating 35s 10s 6\n\n",
            "aws_db_instance.db 14m 10m 140% run00001\n",
            "aws_db_instance.db provider_silent ",
            " run00001 no\n",
        ],
    );
    let summary = summary(&sandbox, "");
    assert_eq!(
        column(&summary["runs"], "took_ms"),
        json!([600_000, 590_000, 610_000, 620_000, 900_000, 600_000])
    );
    assert_eq!(column(&summary["slowest"], "usual_ms"), json!([610_000, 30_000]));
    assert_eq!(column(&summary["stalls"], "interrupted"), json!([false]));
}

#[test]
fn work_that_failed_or_was_cut_is_no_usual_time() {
    let sandbox = Sandbox::new();
    let failed = Span { failed: true, ..created("a.failed", 0, 5) };
    let unfinished = Span { end_ms: None, ..created("a.unfinished", 0, 5) };
    let mut record = past_run(1, vec![created("a.done", 0, 5), created("a.cut", 0, 61), failed, unfinished]);
    let at = record.started_at.unwrap() + std::time::Duration::from_secs(60);
    record.interrupts.push(Interrupt { pid: None, at, reason: Reason::Sigint });
    record.timeline.push(created("a.cut_at_once", 0, 60));
    let vertex = Some("a.cut_at_once".into());
    record.blockers.push(Blocker { vertex, phase: Phase::Apply, ..Blocker::default() });
    store(&sandbox, Record { outcome: Outcome::Stopped, ..record });
    assert_eq!(column(&summary(&sandbox, "")["slowest"], "vertex"), json!(["a.done"]));
}

#[test]
fn files_from_different_runners_add_up_and_each_run_counts_once() {
    let sandbox = Sandbox::new();
    for number in 1..=3 {
        let span = Span { unit: Some(format!("/builds/{number}/db")), ..created("a.b", 0, number * 10) };
        let record = Record { directory: Some(format!("/builds/{number}")), ..past_run(number, vec![span]) };
        sandbox.write(&format!("work/{number}.json"), serde_json::to_string(&record).unwrap());
    }
    let piped = sandbox.stdout("cat 3.json | tfwatch history --json 1.json 2.json 1.json /dev/stdin");
    let piped: Value = serde_json::from_str(&piped).unwrap();
    assert_eq!(piped, summary(&sandbox, "*.json"));
    assert_eq!(column(&piped["runs"], "id"), json!(["run00003", "run00002", "run00001"]));
    let times = ["unit", "runs", "usual_ms"].map(|field| column(&piped["slowest"], field));
    assert_eq!(times, [json!(["db"]), json!([3]), json!([20_000])]);
    assert_holds(&sandbox.refusal("tfwatch history none.json"), &["cannot read none.json"]);
}

#[test]
fn a_damaged_or_old_record_breaks_nothing() {
    let sandbox = Sandbox::new();
    store(&sandbox, past_run(1, vec![created("a.b", 0, 5)]));
    let old: Value = serde_json::from_str(FORMAT_1).unwrap();
    let old = FORMAT_1.replace(old["directory"].as_str().unwrap(), sandbox.path("work").to_str().unwrap());
    sandbox.write(&format!("{STATE}/57g2kq4d.json"), &old);
    sandbox.write(&format!("{STATE}/ztimeline.json"), &old[..old.len() - 30]);
    sandbox.write(&format!("{STATE}/zcut.json"), &old[..300]);
    let absurd = Span { start_ms: 0, end_ms: Some(u64::MAX), ..created("a.absurd", 0, 0) };
    store(
        &sandbox,
        Record {
            timeline: vec![absurd.clone(), absurd],
            timings: None,
            ended_at: None,
            ..past_run(2, vec![])
        },
    );
    for options in ["", "--json", "--rules"] {
        let answer = sandbox.run(&format!("tfwatch history {options}"));
        assert_eq!(answer.code, 0, "{answer:?}");
        assert_holds(&answer.stderr, &["zcut.json is damaged"]);
    }
    let summary = summary(&sandbox, "");
    assert!(column(&summary["slowest"], "vertex").as_array().unwrap().contains(&json!("a.b")));
    assert_eq!(column(&summary["stalls"], "interrupted"), json!([true, true]));
}

#[test]
fn runs_past_the_bound_on_reading_still_count_with_their_slowest() {
    let sandbox = Sandbox::new();
    let many = |count| (0..count).map(|index| created(&format!("a.quick[{index}]"), 0, 0));
    store(&sandbox, past_run(1, many(30).chain([created("a.slow", 0, 99)]).collect()));
    store(&sandbox, past_run(2, many(40_000).collect()));
    assert_eq!(summary(&sandbox, "")["slowest"][0]["usual_ms"], 99_000);
}
