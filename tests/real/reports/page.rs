//! The HTML report as Chromium lays it out, light and dark.

use std::fs;
use std::process::Command;

use serde_json::Value;
use tfwatch::record::{Action, Outcome, Phase, Record, Span};
use tfwatch::report::{Format, render};

/// The report allows no script of its own, so it is measured from a page around it.
const MEASURE: &str = include_str!("../../fixtures/records/measure.html");

fn stored() -> Record {
    serde_json::from_str(include_str!("../../fixtures/records/format-1.json")).unwrap()
}

pub fn measure(html: &str, dark: bool) -> Value {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("report.html"), html).unwrap();
    fs::write(directory.path().join("measure.html"), MEASURE).unwrap();
    let mut chromium = Command::new("chromium");
    chromium.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]);
    chromium.args(["--disable-background-networking", "--disable-component-update"]);
    chromium.args(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
    chromium.arg(format!("--blink-settings=preferredColorScheme={}", u8::from(!dark)));
    chromium.arg(format!("--user-data-dir={}", directory.path().join("profile").display()));
    chromium
        .args(["--allow-file-access-from-files", "--dump-dom"])
        .arg(directory.path().join("measure.html"));
    let output = chromium.output().expect("chromium must be on PATH");
    let dom = String::from_utf8_lossy(&output.stdout);
    let json = dom.split_once("<output>").and_then(|(_, rest)| rest.split_once("</output>"));
    let json = json.unwrap_or_else(|| panic!("{dom}\n{}", String::from_utf8_lossy(&output.stderr))).0;
    let page: Value = serde_json::from_str(json).unwrap();
    assert_eq!(page["faults"], Value::Array(vec![]));
    assert_eq!(page["dark"], dark);
    page
}

fn lanes(page: &Value) -> Vec<&str> {
    page["lanes"].as_array().unwrap().iter().map(|lane| lane.as_str().unwrap()).collect()
}

#[test]
fn a_stall_is_marked_and_legible_in_light_and_dark() {
    for dark in [false, true] {
        let page = measure(&render(&stored(), Format::Html), dark);
        assert_eq!(
            lanes(&page)[2..5],
            ["aws_db_instance.main", "aws_security_group.web", "aws_instance.web[0]"]
        );
        assert_eq!(page["stuck"], 1);
        assert_eq!(page["mark"], "no progress for 30m, then interrupted");
        // The last work ended 380 s into a run of 2,184 s, and the interrupt came at 2,180 s.
        assert_eq!(page["stall"], serde_json::json!([17, 100]));
    }
}

#[test]
fn the_verdict_leads_and_long_units_leave_resources_their_names() {
    let record = include_str!("../../fixtures/records/units.json").replace("eu-west-1", &"long/".repeat(20));
    for dark in [false, true] {
        let page = measure(&render(&serde_json::from_str(&record).unwrap(), Format::Html), dark);
        let sections = ["verdict", "unconfirmed", "finding", "errors", "timeline", "everything"];
        assert_eq!((&page["sections"], &page["failed"]), (&serde_json::json!(sections), &1.into()));
        assert!(lanes(&page).contains(&r#"module.roles.postgresql_grant.read_only["billing"]"#), "{page}");
        let unit = page["units"][0].as_str().unwrap();
        assert!(unit.starts_with('…') && unit.ends_with("/network"), "{page}");
    }
}

#[test]
fn ten_thousand_resources_fit_a_screen_or_two_and_the_slow_one_stands_out() {
    let span = |index: usize| Span {
        directory: None,
        failed: false,
        vertex: format!(
            "module.team_{}.aws_kind_{}.a_rather_long_name[\"{index}\"]",
            index % 300,
            index / 250
        ),
        phase: Phase::Apply,
        action: Some(Action::Create),
        start_ms: index as u64 / 10 * 2000,
        end_ms: Some(index as u64 / 10 * 2000 + 1900),
        after: index.checked_sub(10),
        unit: None,
    };
    let mut timeline: Vec<_> = (0..10_000).map(span).collect();
    timeline[5000] = Span { vertex: "aws_db_instance.slow".into(), end_ms: Some(2_100_000), ..span(5000) };
    let Record { command, started_at, ended_at, .. } = stored();
    let record =
        Record { outcome: Outcome::Succeeded, command, started_at, ended_at, timeline, ..Record::default() };
    let page = measure(&render(&record, Format::Html), false);
    let lanes = lanes(&page);
    assert!(lanes.len() <= 20 && lanes.contains(&"aws_db_instance.slow"), "{lanes:?}");
    let held =
        |lane: &&str| lane.split_once('×').map_or(1, |(_, count)| count.replace(',', "").parse().unwrap());
    assert_eq!(lanes.iter().map(held).sum::<usize>(), 10_000, "{lanes:?}");
    assert!(page["height"].as_u64().unwrap() < 2200, "{}", page["height"]);
    assert_eq!(page["stall"], Value::Null);
}
