//! The store of runs, and `tfwatch status`.

mod masking;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::{Duration, SystemTime};

use jiff::{Timestamp, ToSpan};
use serde_json::Value;
use tfwatch::record::{Outcome, Record};
use tfwatch::store;
use tfwatch::store::{NewRun, Store};

use crate::sandbox::{Sandbox, assert_holds};

const FORMAT_1: &str = include_str!("../../fixtures/records/format-1.json");
const STATE: &str = "home/.local/state/tfwatch";

fn stored() -> Record {
    serde_json::from_str(FORMAT_1).unwrap()
}

fn begin(sandbox: &Sandbox, outcome: Outcome) -> NewRun {
    let store = Store::at(sandbox.path(STATE));
    let run = store.create_run().unwrap();
    let directory = Some(sandbox.path("work").display().to_string());
    let (id, started_at) = (run.id.clone(), Some(Timestamp::now()));
    store.save(&Record { id, outcome, directory, started_at, service: None, ..stored() }).unwrap();
    run
}

/// Dropping the lock is not enough here: another test's child may share it for a moment.
fn end(run: NewRun) -> String {
    run.live.unlock().unwrap();
    run.id
}

fn status(sandbox: &Sandbox, run: &str) -> Vec<Value> {
    serde_json::from_str(&sandbox.stdout(&format!("tfwatch status --json {run}"))).unwrap()
}

/// Later versions may add fields, but lose and change none.
fn assert_keeps(new: &Value, old: &Value) {
    match old {
        Value::Object(fields) => fields.iter().for_each(|(key, old)| assert_keeps(&new[key], old)),
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(index, old)| assert_keeps(&new[index], old))
        }
        _ => assert_eq!(new, old),
    }
}

#[test]
fn a_stored_format_1_record_opens_whole() {
    let sandbox = Sandbox::new();
    sandbox.write(&format!("{STATE}/57g2kq4d.json"), FORMAT_1);
    sandbox.write("work/copy.json", FORMAT_1);
    for name in ["57g2kq4d", "57g", "tfwatch-57g2kq4d", "tfwatch-57g2kq4d.service", "copy.json"] {
        let json = sandbox.stdout(&format!("tfwatch report {name} --format json"));
        assert_keeps(&serde_json::from_str(&json).unwrap(), &serde_json::from_str(FORMAT_1).unwrap());
    }
}

#[test]
fn a_record_whose_keys_were_sorted_is_listed() {
    let sandbox = Sandbox::new();
    let sorted = serde_json::to_string_pretty(&serde_json::from_str::<Value>(FORMAT_1).unwrap()).unwrap();
    assert!(sorted.find("\"timeline\"") < sorted.find("\"unconfirmed\""));
    sandbox.write(&format!("{STATE}/57g2kq4d.json"), &sorted);
    assert_eq!(status(&sandbox, "")[0]["id"], "57g2kq4d");
}

#[test]
fn a_damaged_or_newer_record_hides_no_other() {
    let sandbox = Sandbox::new();
    let id = end(begin(&sandbox, Outcome::Failed));
    sandbox.write(&format!("{STATE}/zcut.json"), &FORMAT_1[..300]);
    sandbox.write(&format!("{STATE}/zempty.json"), "");
    sandbox.write(&format!("{STATE}/znew.json"), r#"{"format": 2, "outcome": {}}"#);
    let listed = sandbox.run("tfwatch status");
    assert_eq!(listed.code, 0);
    assert_holds(&listed.stdout, &[&id, "failed"]);
    assert_holds(&listed.stderr, &["zcut.json is damaged", "zempty.json is damaged", "format 2"]);
    assert_holds(&sandbox.stdout("tfwatch report"), &[&id]);
    assert_holds(&sandbox.refusal("tfwatch report znew"), &["format 2", "upgrade"]);
    assert_holds(&sandbox.refusal("tfwatch report z"), &["fits 3 runs"]);
    assert_holds(&sandbox.refusal("tfwatch report nothing"), &["no run is called"]);
    assert_holds(&sandbox.refusal("cd .. && tfwatch report"), &["no run was started in this directory"]);
}

#[test]
fn status_shows_a_live_run_until_it_is_lost() {
    let sandbox = Sandbox::new();
    let older = end(begin(&sandbox, Outcome::Succeeded));
    let run = begin(&sandbox, Outcome::Running);
    let store = Store::at(sandbox.path(STATE));
    let mut record = store.load(&run.id).unwrap();
    (record.interrupts, record.diagnosed_at, record.seconds_left) =
        (vec![], Some(Timestamp::now()), Some(18_020));
    record.blockers[0].since = Some(Timestamp::now() - 179_980.seconds());
    store.save(&record).unwrap();

    let expected =
        ["running", "aws_security_group.web: creating, waiting for 2d 2h (api_throttled", "interrupting in "];
    assert_holds(&sandbox.stdout("tfwatch status"), &expected);
    assert_holds(&tfwatch::report::headline(&record), &["and 1 more", "interrupting in 5h if nothing moves"]);
    let all = status(&sandbox, "");
    assert_eq!([&all[0]["id"], &all[1]["id"]], [&run.id, &older]);
    assert!(all.iter().all(|record| record["timeline"] == Value::Array(vec![])));

    let lost = status(&sandbox, &end(run));
    assert_eq!(
        (lost.len(), &lost[0]["outcome"], &lost[0]["seconds_left"]),
        (1, &"lost".into(), &Value::Null)
    );
}

#[test]
fn a_live_run_is_never_guessed() {
    let sandbox = Sandbox::new();
    let store = Store::at(sandbox.path(STATE));
    let [first, second] = [(); 2].map(|()| begin(&sandbox, Outcome::Running));
    let start = first.id[..1].to_owned();
    assert_holds(
        &store.find_live(Some(&start)).unwrap_err().to_string(),
        &["name one", &first.id, &second.id],
    );
    let first = end(first);
    assert_eq!(store.find_live(Some(&start)).unwrap(), second.id);
    assert_holds(&store.find_live(Some(&first)).unwrap_err().to_string(), &["has ended"]);
}

#[test]
fn runs_begun_together_get_ids_of_their_own_and_probes_ignore_each_other() {
    let sandbox = Sandbox::new();
    let store = Store::at(sandbox.path(STATE));
    let ids: Vec<Vec<String>> = std::thread::scope(|scope| {
        let creators =
            [(); 4].map(|()| scope.spawn(|| (0..25).map(|_| end(store.create_run().unwrap())).collect()));
        creators.map(|creator| creator.join().unwrap()).into()
    });
    assert!(ids.iter().all(|ids| ids.is_sorted()));
    assert_eq!(ids.iter().flatten().collect::<BTreeSet<_>>().len(), 100);

    let directory = store.run_directory(&ids[0][0]);
    let other_probe = File::open(directory.join("live")).unwrap();
    other_probe.lock_shared().unwrap();
    assert!(!store::is_live(&directory));
}

#[test]
fn logs_go_after_7_days_and_records_after_90_but_never_a_live_runs() {
    let sandbox = Sandbox::new();
    let age = |name: &str, days: u64| {
        let file = File::open(sandbox.path(STATE).join(name)).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_hours(24 * days)).unwrap();
    };
    let aged = |outcome, directory_days, record_days| {
        let run = begin(&sandbox, outcome);
        age(&run.id, directory_days);
        age(&format!("{}.json", run.id), record_days);
        run
    };
    let live = aged(Outcome::Running, 100, 100);
    let cases = [
        (live.id.clone(), true, true),
        (end(aged(Outcome::Stalled, 6, 6)), true, true),
        (end(aged(Outcome::Stalled, 9, 1)), true, true),
        (end(aged(Outcome::Stalled, 8, 8)), false, true),
        (end(aged(Outcome::Running, 89, 89)), false, true),
        (end(aged(Outcome::Failed, 91, 91)), false, false),
    ];
    for name in ["mine/notes.txt", "mine.txt", "saved.json"] {
        sandbox.write(&format!("{STATE}/{name}"), "not tfwatch's");
        age(name.split('/').next().unwrap(), 400);
    }
    Store::at(sandbox.path(STATE)).prune();
    let exists = |name: &str| sandbox.path(STATE).join(name).exists();
    for (id, logs, record) in cases {
        assert_eq!((exists(&id), exists(&format!("{id}.json"))), (logs, record), "{id}");
    }
    assert!(exists("mine/notes.txt") && exists("mine.txt") && exists("saved.json"));
}

#[test]
fn readers_find_the_fallback_unless_others_could_have_filled_it() {
    let sandbox = Sandbox::new();
    let fallback = sandbox.path(&format!("tmp/tfwatch-{}", nix::unistd::geteuid()));
    Store::at(fallback.clone()).save(&stored()).unwrap();
    assert_eq!(status(&sandbox, "57g")[0]["id"], "57g2kq4d");
    assert_holds(&sandbox.stdout("HOME=/nonexistent tfwatch status"), &["57g2kq4d"]);

    fs::set_permissions(&fallback, fs::Permissions::from_mode(0o777)).unwrap();
    sandbox.refusal("tfwatch status 57g");
    fs::set_permissions(&fallback, fs::Permissions::from_mode(0o700)).unwrap();
    fs::rename(&fallback, sandbox.path("elsewhere")).unwrap();
    symlink(sandbox.path("elsewhere"), &fallback).unwrap();
    sandbox.refusal("tfwatch status 57g");
}

#[test]
fn a_report_file_replaces_neither_a_link_nor_an_open_log() {
    let sandbox = Sandbox::new();
    let read = |name| fs::read_to_string(sandbox.path(name)).unwrap();
    sandbox.write("target.json", "old");
    symlink("target.json", sandbox.path("link.json")).unwrap();
    sandbox.stdout("tfwatch --report ../link.json -- true");
    assert_eq!(serde_json::from_str::<Record>(&read("target.json")).unwrap().command, ["true"]);

    sandbox.write("job.log", "earlier\n");
    sandbox.stdout("tfwatch --report /dev/stdout -- echo output >>../job.log");
    assert!(read("job.log").starts_with("earlier\noutput\n{"));
}

#[test]
fn what_is_no_file_among_the_records_holds_nothing_up() {
    let sandbox = Sandbox::new();
    let id = end(begin(&sandbox, Outcome::Running));
    let state = sandbox.path(STATE).display().to_string();
    sandbox.stdout(&format!(
        "cd {state} && rm {id}/live && mkfifo zpipe.json {id}/live && touch -d 2001-01-01 zpipe.json && mkdir zfolder.json && ln -s /dev/zero zzero.json"
    ));
    let listed = sandbox.run("tfwatch status");
    assert_holds(&listed.stdout, &[&id, "lost"]);
    assert_holds(
        &listed.stderr,
        &["zpipe.json is no file", "zfolder.json is no file", "zzero.json is no file"],
    );
    assert_holds(&sandbox.refusal("tfwatch report zpipe"), &["is no file"]);
    Store::at(sandbox.path(STATE)).prune();
}
