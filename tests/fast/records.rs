//! The store of runs, `tfwatch status`, and the masking of what a record holds.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::{Duration, SystemTime};

use jiff::{Timestamp, ToSpan};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;
use tfwatch::masking::patterns;
use tfwatch::record::{Outcome, Record};
use tfwatch::store;
use tfwatch::store::{NewRun, Store};

use crate::sandbox::{Sandbox, assert_holds};

const FORMAT_1: &str = include_str!("../fixtures/records/format-1.json");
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

fn masked(line: &str) -> Vec<String> {
    patterns::command(&shlex::split(line).unwrap())
}

#[test]
fn secrets_in_a_command_are_masked() {
    for (line, expected) in [
        ("terraform apply -var pw=SECRET -var=a=SECRET", "terraform apply -var pw=*** -var=a=***"),
        (
            "tofu plan --var 'a=x SECRET' --var=b=SECRET -var SECRET",
            "tofu plan --var a=*** --var=b=*** -var ***",
        ),
        (
            "terraform init -backend-config k=SECRET -backend-config=k=SECRET",
            "terraform init -backend-config k=*** -backend-config=k=***",
        ),
        ("env 'TF_VAR_a=x SECRET' make apply B:=SECRET", "env TF_VAR_a=*** make apply B:=***"),
        ("docker run -e A=SECRET --env=B=SECRET image", "docker run -e A=*** --env=B=*** image"),
        ("wrap --token SECRET --db-password=SECRET", "wrap --token *** --db-password=***"),
        (
            "terraform init -from-module=git::https://me:SECRET@git.test/m?sshkey=SECRET",
            "terraform init -from-module=git::https://git.test/m",
        ),
        ("run postgres://me:SE/CRET@db.test:5432/x", "run postgres://db.test:5432/x"),
        ("curl -u me:SECRET -H 'X-Key: SECRET'", "curl -u me:*** -H X-Key:***"),
        (
            "sh -c 'A=SECRET terraform apply -var \"b=x SECRET\" | tee log'",
            "sh -c 'A=*** terraform apply -var b=*** | tee log'",
        ),
        (
            "bash -ec 'export A=$(echo SECRET x);terraform plan -var=b=x\\ SECRET'",
            "bash -ec 'export A=***;terraform plan -var=b=***'",
        ),
        ("sh -c 'terraform plan -var \\\n  a=SECRET'", "sh -c 'terraform plan -var \\\n  a=***'"),
        (
            "sh -c 'curl https://h.test/?a=1&SECRET; terraform plan -var \"a=x SECRET'",
            "sh -c 'curl https://h.test/; terraform plan -var a=***'",
        ),
        (
            r#"sh -c 'bash -c "terraform plan -var a=SECRET"'"#,
            r#"sh -c "bash -c 'terraform plan -var a=***'""#,
        ),
        (
            "sh -c \"# don't SECRET\nterraform plan -var 'a=x SECRET'\"",
            "sh -c '#***\nterraform plan -var a=***'",
        ),
        ("wrap '--args=-lock=false -var a=SECRET'", "wrap '--args=-lock=false -var a=***'"),
    ] {
        assert_eq!(masked(line), shlex::split(expected).unwrap(), "{line}");
    }
}

#[test]
fn the_rest_of_a_command_is_kept() {
    for line in [
        r#"terraform -chdir=prod apply -var-file=a.tfvars -var-file b.tfvars '-target=a.b["k=v w"]' -parallelism=2"#,
        "terraform init -backend-config=prod.hcl -backend-config prod.hcl -lock-timeout=60s",
        "sh -c 'terraform plan -out=\"my plan\" 2>&1 | tee log && echo done'",
        "terragrunt run --all -- apply",
    ] {
        assert_eq!(masked(line), shlex::split(line).unwrap());
    }
}

#[test]
fn secrets_in_a_line_of_output_are_masked() {
    let key = ["wJalrXUtnFEMI", "K7MDENG", "bPxRfiCYEXAMPLEKEY"].join("/");
    for (text, expected) in [
        ("\x1b[32mwaiting\x1b[0m for db.test:5432, it's slow\r", "waiting for db.test:5432, it's slow"),
        ("Authorization: Basic abc", "Authorization: ***"),
        ("sent Bearer abc", "sent Bearer ***"),
        (r#"{"client_secret": "a b", "x": 1}"#, r#"{"client_secret": ***"#),
        ("the password is hunter2", "the password is ***"),
        ("+ mysql --password hunter2 -h db", "+ mysql --password *** -h db"),
        ("+ DB=hunter2 ./migrate", "+ DB=*** ./migrate"),
        ("GET https://me:pw@api.test/v1?sig=abc failed", "GET https://api.test/v1 failed"),
        ("using AKIAIOSFODNN7EXAMPLE", "using ***"),
        (&format!("using {key}"), "using ***"),
        ("using 9f86d081884c7d659a2feaa0c55ad015", "using ***"),
        (
            "EC2/DescribeSecurityGroupRules on sg-0a1b2c3d4e5f60718",
            "EC2/DescribeSecurityGroupRules on sg-0a1b2c3d4e5f60718",
        ),
        ("Enter password:", "Enter password:"),
    ] {
        assert_eq!(patterns::line(text), expected);
    }
    assert_eq!(patterns::line(&"é".repeat(100_000)).chars().count(), 203);
}

#[test]
fn a_url_keeps_only_its_host_and_path() {
    for (url, expected) in [
        ("https://me:p@ss@host.test:8443/a/b?token=1#c", "https://host.test:8443/a/b"),
        ("http://[::1]:80/a@b", "http://[::1]:80/a@b"),
        ("/v1/items?next=https://x.test", "/v1/items"),
        ("https://chat.test/hook/T01/x9Kq2LmZ8vTb4NcR7wYd3HsF", "https://chat.test/hook/T01/***"),
    ] {
        assert_eq!(patterns::url(url), expected);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_variable_is_masked_whatever_it_holds_and_however_deep(noise in r#"[ -~é\n]{0,12}"#, depth in 0..4) {
        let mut words = ["terraform", "plan", "-var", &format!("a={noise}SECRET{noise}")].map(String::from).to_vec();
        for _ in 0..depth {
            words = vec!["sh".into(), "-c".into(), shlex::try_join(words.iter().map(String::as_str)).unwrap()];
        }
        let masked = patterns::command(&words).join(" ");
        prop_assert!(!masked.contains("SECRET") && masked.contains("terraform plan"), "{masked}");
    }

    #[test]
    fn any_text_gives_a_short_line(text in r#"([-'"`\\$()=:@/?#&é\u{2003}\x1b \n]|://|token|-var|a){0,60}"#) {
        prop_assert!(patterns::line(&text).chars().count() <= 203);
        prop_assert!(!patterns::url(&text).contains('?'));
        prop_assert_eq!(patterns::command(&["-c".into(), text]).len(), 2);
    }
}
