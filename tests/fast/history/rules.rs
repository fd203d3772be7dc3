//! `tfwatch history --rules`. Each file is read back as settings.

use std::path::Path;

use tfwatch::history::rules::settings_file;
use tfwatch::record::{Action, Cause, Outcome, Record, Silence};
use tfwatch::settings::{Flags, Settings};

use super::{created, past_run, store};
use crate::sandbox::{Sandbox, assert_holds};

const MINUTE: u64 = 60_000;

fn silent(vertex: &str, action: Action, minutes: u64) -> Silence {
    let (window, busy_hours) = if action.is_change() { (30, 24) } else { (10, 1) };
    Silence {
        vertex: Some(vertex.into()),
        action: Some(action),
        quiet_ms: minutes * MINUTE,
        window_ms: Some(window * MINUTE),
        busy_window_ms: Some(busy_hours * 60 * MINUTE),
        ..Silence::default()
    }
}

fn run_with(silences: Vec<Silence>) -> Record {
    let mut record = past_run(1, vec![]);
    record.timings.as_mut().unwrap().silences = silences;
    record
}

fn read_back(text: &str) -> Settings {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let flags = Flags { config: Some(file.path().into()), ..Flags::default() };
    Settings::load(&flags, Path::new("/")).unwrap_or_else(|error| panic!("{error:#}\n{text}"))
}

/// Each rule as its pattern, window and busy window.
fn rules(records: &[Record]) -> Vec<String> {
    let shown = |limit: Option<_>| limit.map_or("-".into(), |limit: tfwatch::time::Limit| limit.to_string());
    let rules = read_back(&settings_file(records)).rules;
    rules
        .iter()
        .map(|rule| {
            format!("{} {} {}", rule.pattern.as_ref().unwrap(), shown(rule.window), shown(rule.busy_window))
        })
        .collect()
}

#[test]
fn instances_fold_into_a_pattern_with_twice_the_longest_silence() {
    let first = run_with(vec![
        silent(r#"module.m["a\"\\"].aws_db.x[0]"#, Action::Create, 31),
        silent("aws_eks.near", Action::Update, 16),
        silent("aws_vpc.far", Action::Create, 14),
    ]);
    let second = run_with(vec![silent(r#"module.m["b"].aws_db.x[7]"#, Action::Delete, 44)]);
    let records = [first, second];
    assert_eq!(rules(&records), ["module.m[*].aws_db.x[*] 1h 30m -", "aws_eks.near 35m -"]);
    assert_holds(&settings_file(&records), &["aws_db.x[7] was silent for 44m, with a window of 30m."]);
}

#[test]
fn no_rule_is_shorter_than_what_the_work_had() {
    let own_rule = Silence { window_ms: Some(180 * MINUTE), ..silent("a.own_rule", Action::Create, 40) };
    let endless = Silence { window_ms: None, ..silent("a.endless", Action::Create, 40) };
    let polling = Silence { busy_ms: 90 * MINUTE, ..silent("a.polling", Action::Read, 0) };
    let reads = [silent("a.refreshed", Action::Read, 6), silent("data.a.read", Action::Read, 6)];
    assert_eq!(
        rules(&[run_with([[own_rule, endless, polling].as_slice(), &reads].concat())]),
        [
            "a.endless never -",
            "a.own_rule 3h -",
            "a.polling 30m 1d",
            "a.refreshed 30m -",
            "data.a.read 12m -"
        ]
    );
}

#[test]
fn a_trial_with_short_windows_gives_nothing_shorter_than_the_defaults() {
    let in_trial = |silence| {
        let short = Some(4_000);
        let silence =
            Silence { quiet_ms: 9_000, busy_ms: 9_000, window_ms: short, busy_window_ms: short, ..silence };
        let mut record = run_with(vec![silence]);
        let timings = record.timings.as_mut().unwrap();
        (timings.window_ms, timings.change_window_ms, timings.busy_window_ms) = (short, short, short);
        [record]
    };
    assert_eq!(rules(&in_trial(silent("a.b", Action::Create, 0))), ["a.b 30m 1d"]);
    assert_eq!(rules(&in_trial(silent("data.a.b", Action::Read, 0))), ["data.a.b 10m 1d"]);
    for cause in [Cause::StateLock, Cause::LocalCommand] {
        let settings =
            read_back(&settings_file(&in_trial(Silence { cause: Some(cause), ..Silence::default() })));
        assert_eq!([settings.window, settings.change_window].map(|it| it.to_string()), ["10m", "30m"]);
    }
}

#[test]
fn work_outside_the_graph_lengthens_the_window_that_it_has() {
    let outside = |cause, like, minutes| {
        let silence = Silence { vertex: None, action: None, cause: Some(cause), ..silent("", like, minutes) };
        let settings = read_back(&settings_file(&[run_with(vec![silence])]));
        [settings.window.to_string(), settings.change_window.to_string()]
    };
    assert_eq!(outside(Cause::StateLock, Action::Read, 12), ["25m", "30m"]);
    assert_eq!(outside(Cause::LocalCommand, Action::Create, 40), ["10m", "1h 20m"]);
}

#[test]
fn a_rule_is_for_the_unit_that_needed_it() {
    let in_unit = |unit: &str| Silence { unit: Some(unit.into()), ..silent("a.b", Action::Create, 40) };
    let settings = read_back(&settings_file(&[run_with(["/work/eu/db", "/work"].map(in_unit).into())]));
    let units: Vec<_> = settings.rules.iter().map(|rule| rule.unit.as_deref()).collect();
    assert_eq!(units, [None, Some("eu/db")]);
}

#[test]
fn only_runs_that_finished_are_spared() {
    let hung = |outcome| Record { outcome, ..run_with(vec![silent("a.b", Action::Create, 30)]) };
    assert_eq!(rules(&[Outcome::Stalled, Outcome::Stopped, Outcome::Lost].map(hung)), [""; 0]);
    assert_eq!(rules(&[hung(Outcome::Failed)]), ["a.b 1h -"]);
}

#[test]
fn a_record_with_no_silences_is_judged_by_its_timeline() {
    let sandbox = Sandbox::new();
    let timeline = vec![created("a.long", 0, 2400), created("a.short", 0, 600)];
    store(&sandbox, Record { timings: None, ..past_run(1, timeline) });
    let text = sandbox.stdout("tfwatch history --rules > tfwatch.toml && tfwatch config");
    assert_holds(&text, &["a.long", "1h 20m"]);
    assert!(!text.contains("a.short"), "{text}");
}

#[test]
fn odd_names_stay_text_and_the_file_stays_within_its_limits() {
    let provider = r#"provider["registry.terraform.io/hashicorp/aws"].east"#;
    let odd = "a.b\n[hooks]\u{1b}\\";
    let rules_for =
        |names: &[&str]| rules(&[run_with(names.iter().map(|it| silent(it, Action::Read, 20)).collect())]);
    assert_eq!(rules_for(&[provider]), [format!("{provider} 40m -")]);
    assert_eq!(rules_for(&[odd]), ["a.b\n[*] 40m -"]);
    let many: Vec<_> = (0..1001).map(|index| format!("aws_db.n{index}")).collect();
    assert_eq!(rules_for(&many.iter().map(String::as_str).collect::<Vec<_>>()), ["*aws_db* 40m -"]);
}
