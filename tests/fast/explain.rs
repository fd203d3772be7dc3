//! `tfwatch explain` on logs as people really have them.

mod claims;
mod jobs;
mod output;
mod properties;
mod routing;

use serde_json::{Value, json};
use tfwatch::parse::MAX_LINE;
use tfwatch::state::MAX_VERTICES;

use crate::sandbox::{Sandbox, assert_holds};

const HUNG: &str = include_str!("../corpus/local-exec-interrupted.log");
const FINISHED: &str = include_str!("../corpus/finished-apply.log");
const RAN: [&str; 2] = [r#"module.m.time_static.h["q\"x"]"#, r#"module.m.time_static.h["a b"]"#];

fn explain(log: impl AsRef<[u8]>) -> Value {
    let sandbox = Sandbox::new();
    sandbox.write("work/log", log);
    let answer = sandbox.run("tfwatch explain --format json - < log");
    serde_json::from_str(&answer.stdout).unwrap_or(json!(answer.stderr))
}

/// A record in one line: its outcome, then each blocker's vertex and cause.
fn gist(log: impl AsRef<[u8]>) -> String {
    let record = explain(log);
    let Some(outcome) = record["outcome"].as_str() else { return record.to_string() };
    let blockers = record["blockers"].as_array().unwrap().iter();
    let named =
        |it: &Value| format!(" {}:{}", it["vertex"].as_str().unwrap_or("-"), it["cause"].as_str().unwrap());
    blockers.map(named).fold(outcome.to_owned(), |gist, blocker| gist + &blocker)
}

fn vertices(record: &Value) -> Vec<&str> {
    record["blockers"].as_array().unwrap().iter().map(|blocker| blocker["vertex"].as_str().unwrap()).collect()
}

fn without_times(mut record: Value) -> Value {
    for key in ["started_at", "ended_at", "diagnosed_at", "interrupts"] {
        record[key].take();
    }
    for blocker in record["blockers"].as_array_mut().into_iter().flatten() {
        blocker["since"].take();
        blocker["next_steps"].take();
    }
    record
}

fn each_line(log: &str, change: impl Fn(usize, &str) -> String) -> Vec<u8> {
    log.lines().enumerate().flat_map(|(index, line)| (change(index, line) + "\n").into_bytes()).collect()
}

fn before_interrupt() -> &'static str {
    &HUNG[..HUNG.find("backend/local: waiting for the running").unwrap()]
}

#[test]
fn every_way_of_saving_a_log_gives_the_same_record() {
    for path in crate::corpus::logs() {
        let log = std::fs::read_to_string(&path).unwrap();
        let windows = format!("\u{feff}{}", log.replace('\n', "\r\n"));
        let forms = [
            ("a BOM and CRLF", windows.clone().into_bytes()),
            ("UTF-16LE", windows.encode_utf16().flat_map(u16::to_le_bytes).collect()),
            ("UTF-16BE", windows.encode_utf16().flat_map(u16::to_be_bytes).collect()),
            ("spaces at line ends", each_line(&log, |_, line| format!("{line} \t"))),
            ("no-break spaces", log.replace(' ', "\u{a0}").into()),
            ("a terminal's CRs", log.replace('\n', "\r\r\n").into()),
            ("CR alone", log.replace("\n\n", "\n \n").replace('\n', "\r").into()),
            ("no last newline", log.trim_end_matches('\n').into()),
            ("colours", each_line(&log, |_, line| format!("\x1b[0m\x1b[90m{line}\x1b[0m"))),
            ("GitHub", each_line(&log, |_, line| format!("2031-05-06T07:08:09.1234567Z {line}"))),
            (
                "gh run view",
                each_line(&log, |_, line| format!("deploy\tRun apply\t2031-05-06T07:08:09.1234567Z {line}")),
            ),
            ("GitLab", each_line(&log, |_, line| format!("2031-05-06T07:08:09.123456Z 01E {line}"))),
            ("Jenkins", each_line(&log, |_, line| format!("[2031-05-06T07:08:09.123Z] {line}"))),
            ("kubectl", each_line(&log, |index, line| format!("2031-05-06T07:08:09.{index}Z {line}"))),
            ("Compose", each_line(&log, |_, line| format!("deploy-1  | {line}"))),
            ("grep -n", each_line(&log, |index, line| format!("{index}:{line}"))),
            ("a forum's indent", each_line(&log, |_, line| format!("    {line}"))),
        ];
        // Output has no times of its own, so those of a CI system add to what is known.
        let has_times = log.contains("Z [") || log.contains("0 [") || log.contains("@timestamp");
        let explain = |log: Vec<u8>| if has_times { explain(log) } else { without_times(explain(log)) };
        let clean = explain(log.clone().into());
        assert!(clean.is_object(), "{clean}");
        for (name, form) in forms {
            assert_eq!(explain(form), clean, "{} with {name}", path.display());
        }
    }
}

#[test]
fn terragrunts_prefix_gives_the_unit() {
    let record =
        explain(each_line(HUNG, |_, line| format!("07:08:09.123 STDERR [envs/db] terraform: {line}")));
    assert_eq!(vertices(&record), RAN);
    assert_eq!(record["blockers"][0]["unit"], "envs/db");
    assert!(
        record["unconfirmed"][0]["next_steps"][0].as_str().unwrap().contains("\n(cd envs/db && terragrunt ")
    );
}

#[test]
fn a_log_cut_at_either_end_names_the_same_vertices() {
    let log = before_interrupt();
    let from = |mark: &str| &log[log.find(mark).unwrap()..];
    let queued = from(r#"[\"z\"]": starting visit (*terraform.NodeApplyableResourceInstance"#);
    for cut in
        [log, &log[1000..], from("walk: walkApply"), from("Starting apply for time_static.first"), queued]
    {
        let record = explain(cut);
        assert_eq!((vertices(&record), &record["outcome"]), (RAN.to_vec(), &json!("stalled")));
    }
}

#[test]
fn a_log_of_many_chunks_is_read_in_order() {
    let record = explain(FINISHED.repeat(400) + HUNG);
    assert_eq!(vertices(&record), RAN);
    assert!(record["notes"].to_string().contains("holds 401 runs"), "{}", record["notes"]);
}

#[test]
fn a_first_line_that_has_lost_its_time_takes_that_of_the_next() {
    let log = include_str!("../corpus/excerpt-provider.log");
    let record = explain(log.split_once(' ').unwrap().1);
    for time in [&record["started_at"], &record["blockers"][0]["since"]] {
        assert_eq!(time.as_str().unwrap()[..10], log[..10]);
    }
}

#[test]
fn an_excerpt_needs_no_times() {
    let log = include_str!("../corpus/excerpt-provider.log");
    let record = explain(each_line(log, |_, line| line.split_once(' ').unwrap().1.into()));
    assert_eq!(vertices(&record), [r#"provider["registry.terraform.io/hashicorp/aws"]"#]);
    assert_eq!(record["started_at"], Value::Null);
}

#[test]
fn what_an_excerpt_stopped_waiting_for_is_no_blocker() {
    let line = |second, vertex, on| {
        format!(
            "2026-03-04T09:15:{second}.000Z [TRACE] dag/walk: vertex \"{vertex}\" is waiting for \"{on}\"\n"
        )
    };
    assert_eq!(
        vertices(&explain(
            line(10, "a.second", "a.first") + &line(10, "root", "a.second") + &line(50, "root", "a.second")
        )),
        ["a.second"]
    );
}

#[test]
fn of_several_runs_the_last_that_matters_is_explained() {
    let version = "2027-01-02T01:00:00.000Z [INFO]  CLI args: []string{\"terraform\", \"version\"}\n";
    assert_eq!(vertices(&explain([FINISHED, HUNG].concat())), RAN);
    assert_eq!(vertices(&explain([FINISHED, HUNG, version].concat())), RAN);
    let record = explain([before_interrupt(), "\n", FINISHED].concat());
    assert_eq!((vertices(&record), &record["outcome"]), (vec![], &json!("succeeded")));
    assert!(record["notes"].to_string().contains("An earlier run ended"));
}

#[test]
fn a_run_that_hangs_on_beside_a_later_one_is_found() {
    let heartbeats: String = HUNG
        .lines()
        .filter(|line| line.contains("is waiting for"))
        .map(|line| line.replace("T00:18", "T00:30") + "\n")
        .collect();
    let record = explain([before_interrupt(), "\n", FINISHED, &heartbeats].concat());
    assert_eq!(vertices(&record).len(), 2);
    assert!(RAN.iter().all(|vertex| vertices(&record).contains(vertex)), "{record}");
}

#[test]
fn secrets_in_the_arguments_stay_out() {
    let log =
        HUNG.replace("\"-auto-approve\"", "\"-var\", \"pw=hunter2\", \"-backend-config=token=hunter2\"");
    let record = explain(log);
    assert!(record["command"].to_string().contains("pw=") && !record.to_string().contains("hunter2"));
}

#[test]
fn what_is_no_log_or_past_a_limit_is_refused() {
    let many = (0..=MAX_VERTICES).map(|index| format!("[TRACE] vertex \"a.b{index}\": starting visit\n"));
    for (content, reason) in [
        (Vec::new(), "it is empty"),
        (b"Dear diary\n".to_vec(), "not a Terraform log"),
        (b"2026-03-04T09:15:02.113Z [INFO]  core: vault is unsealed\n".to_vec(), "not a Terraform log"),
        (b"\x1f\x8b\x08\0\0\0\0\0\xff\xfe\xff\xff".to_vec(), "deflate"),
        (b"PK\x03\x04\x14\0".to_vec(), "it is a zip archive"),
        (b"$ npm test\nError: no tests\nERROR: Job failed: exit code 1\n".to_vec(), "not a Terraform log"),
        ([b"first\n", &vec![b'x'; MAX_LINE + 1][..]].concat(), "line 2 is longer than 8 MiB"),
        (many.collect::<String>().into_bytes(), "more than 200000 vertices"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("work/log", content);
        let answer = sandbox.run("tfwatch explain log");
        assert!(
            answer.code == 125 && answer.stdout.is_empty() && answer.stderr.contains(reason),
            "{answer:?}"
        );
    }
    assert!(
        Sandbox::new().run("tfwatch explain nowhere").stderr.contains("cannot explain nowhere: No such file")
    );
}

#[test]
fn a_secret_in_a_call_is_masked_in_the_advice_too() {
    let provider = "provider.terraform-provider-acme_v1.0.0";
    let mut log = r#"2027-01-02T10:00:00.000Z [INFO]  CLI args: []string{"terraform", "apply", "-var", "api_token=correcthorse"}
2027-01-02T10:00:00.000Z [DEBUG] acme_thing.a: applying the planned Create change
"#
    .to_owned();
    for minute in 1..6 {
        let call = "POST https://api.acme.test/v1/correcthorse/things";
        log += &format!("2027-01-02T10:0{minute}:00.000Z [DEBUG] {provider}: [DEBUG] {call}\n");
        log += &format!(
            "2027-01-02T10:0{minute}:00.100Z [DEBUG] {provider}: [DEBUG] {call} (status: 503): retrying in 59s (9 left)\n"
        );
    }
    let record = explain(log);
    assert_holds(&record["blockers"][0]["next_steps"].to_string(), &["retrying POST /v1/***/things"]);
    assert!(!record.to_string().contains("correcthorse"), "{record:#}");
}

#[test]
fn a_file_name_need_not_be_text() {
    let line = r#"f=$(printf 'job\377.log'); echo 'a.b: Still creating... [9m0s elapsed]' >"$f"; tfwatch explain --format json "$f""#;
    assert_holds(&Sandbox::new().stdout(line), &["stalled", "job\u{fffd}.log"]);
}

#[test]
fn advice_never_has_a_mask_where_an_address_belongs() {
    let log = r#"$ tofu destroy -var postgres_password=postgres -var env=staging01 '-exclude=a.db["staging01"]'
a.web["staging01"]: Destroying... [id=x]
a.web["staging01"]: Still destroying... [id=x, 9m0s elapsed]
^CInterrupt received.
Please wait for OpenTofu to exit or data loss may occur.
Error: execution halted
"#;
    let record = explain(log);
    assert!(!record.to_string().contains("staging01"), "{record:#}");
    let resume = record["resume"].as_str().unwrap();
    assert_holds(
        resume,
        &["\ntofu destroy", r#"-exclude="${VAR_exclude:?}""#, r#"(a.db["***"]): set VAR_exclude"#],
    );
    let steps = record["unconfirmed"][0]["next_steps"].as_array().unwrap();
    assert_holds(
        steps[1].as_str().unwrap(),
        &["\ntofu import", "set VAR_postgres_password", "${VAR_an_argument:?}"],
    );
    for step in steps.iter().chain([&record["resume"]]) {
        assert!(!step.as_str().unwrap().split_once('\n').unwrap().1.contains("***"), "{step}");
    }
}
