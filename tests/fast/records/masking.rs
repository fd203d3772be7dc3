//! The masking of what a record holds.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;
use tfwatch::masking::{self, Given};
use tfwatch::record::{
    Action, Advice, Api, Blocker, Failure, Program, Record, Span, Stall, Unconfirmed, Unit,
};
use tfwatch::text::typed;

fn masked(line: &str) -> Vec<String> {
    masking::command(&shlex::split(line).unwrap())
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
        ("terraform import random_password.db SECRET", "terraform import random_password.db ***"),
        (
            "tofu import -var-file a.tfvars -lock=false 'module.m[0].a.b[\"k\"]' -SECRET",
            "tofu import -var-file a.tfvars -lock=false 'module.m[0].a.b[\"k\"]' ***",
        ),
        (
            "sh -c 'terraform import a.b SECRET && terraform plan'",
            "sh -c 'terraform import a.b *** && terraform plan'",
        ),
        ("sshpass -p SECRET ssh host", "sshpass -p *** ssh host"),
        (
            r#"terraform apply '-target=a.b["https://me:SECRET@h.test/?v=1"]'"#,
            r#"terraform apply '-target=a.b["https://me:***@h.test/?v=1"]'"#,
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
        ("mysql --password hunter2 -h db", "mysql --password *** -h db"),
        ("mysql -phunter2 -h db", "mysql -p*** -h db"),
        ("+ mysql --password hunter2 -h db", "+ mysql"),
        ("+++ ./login.sh 'a b' hunter2", "+++ ./login.sh"),
        ("+deploy.sh:12> redis-cli -a hunter2", "+deploy.sh:12> redis-cli"),
        ("12:00:01 STDERR [db] sh: + redis-cli -a hunter2", "12:00:01 STDERR [db] sh: + redis-cli"),
        ("::add-mask::hunter2", ""),
        ("  ::warning file=a::hunter2", ""),
        ("[db] ##vso[task.setvariable variable=a]hunter2", ""),
        ("::1 is unreachable", "::1 is unreachable"),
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
        assert_eq!(masking::line(text), expected);
    }
    assert_eq!(masking::line(&"é".repeat(100_000)).chars().count(), 203);
}

#[test]
fn a_url_keeps_only_its_host_and_path() {
    for (url, expected) in [
        ("https://me:p@ss@host.test:8443/a/b?token=1#c", "https://host.test:8443/a/b"),
        ("http://[::1]:80/a@b", "http://[::1]:80/a@b"),
        ("/v1/items?next=https://x.test", "/v1/items"),
        ("https://chat.test/hook/T01/x9Kq2LmZ8vTb4NcR7wYd3HsF", "https://chat.test/hook/T01/***"),
    ] {
        assert_eq!(masking::url(url), expected);
    }
}

#[test]
fn a_key_loses_its_secret_and_keeps_the_rest() {
    for (text, expected) in [
        (r#"a.b["postgres://me:hu/nter2@db.test/x"] waits"#, r#"a.b["postgres://me:***@db.test/x"] waits"#),
        (
            r#"module.m["https://h.test/?v=1&token=hunter2"].a.b"#,
            r#"module.m["https://h.test/?v=1&token=***"].a.b"#,
        ),
        (r#"a.b["Server=db;Password=hunter2;x"]"#, r#"a.b["Server=db;Password=***;x"]"#),
    ] {
        assert_eq!(masking::sentence(text), expected);
        assert_eq!(masking::sentence(expected), expected);
    }
    for text in [r#"a.b["user:ann@h.test"]"#, r#"a.b["ssh://git@h.test:22/r"]"#, r#"a.b["key=v"]"#] {
        assert_eq!(masking::sentence(text), text);
    }
}

/// The known values are shared by all tests of this process, so no other test may use these.
fn give(command: &str, variables: &[(&str, &str)]) {
    let variables = variables.iter().map(|(name, value)| (name.into(), value.into()));
    masking::learn(Given::to(&shlex::split(command).unwrap(), variables));
}

#[test]
fn what_a_run_was_given_is_masked_where_a_command_prints_it() {
    give(
        r#"sh -c 'terraform apply -lock-timeout=61234s -var=a=marlinspike -var env=prod -var "m={k=\"in a mapping\"}"'"#,
        &[
            ("TF_VAR_b", "c3dvcmRmaXNo=="),
            ("TF_VAR_c", "ann:fid@rope"),
            ("DB_PASSWORD", "q7z"),
            ("DATABASE_URL", "postgres://me:belaying@db.test"),
            ("PWD", "/srv/rigging"),
        ],
    );
    give("terraform import random_password.db halyard", &[]);
    masking::learn(Given::marked_in(b"one\n::add-mask::bowsprit\r\ntwo"));
    for (line, expected) in [
        ("marlinspike, c3dvcmRmaXNo==, ann:fid@rope, in a mapping", "***, ***, ***, ***"),
        ("q7z belaying halyard bowsprit ann%3Afid%40rope", "*** *** *** *** ***"),
        ("marlin\x1b[0mspike", "***"),
        ("inspike was read in two pieces, as was marlins", "*** was read in two pieces, as was ***"),
        (&format!("{:194}marlinspike is cut here", "long"), &format!("{:194}*** is...", "long")),
        ("prod aq7z in /srv/rigging for 61234s", "prod aq7z in /srv/rigging for 61234s"),
    ] {
        assert_eq!(masking::line(line), expected);
    }
}

#[test]
fn an_input_that_is_a_plain_name_leaves_addresses_paths_and_ids_usable() {
    give("terraform apply -var env=forecastle -var site=galley7", &[("DB_PASSWORD", "mizzenmast")]);
    let advice = r#"terraform -chdir=galley7 apply '-target=module.mizzenmast.a.b["forecastle"]'"#;
    assert_eq!(masking::sentence(advice), advice);
    assert_eq!(masked(advice), shlex::split(advice).unwrap());
    assert_eq!(masked("./deploy forecastle mizzenmast"), ["./deploy", "forecastle", "***"]);
    assert_eq!(masking::sentence(r#"a.b["mizzenmast"]"#), r#"a.b["***"]"#);
    for (id, is_kept) in [
        ("sg-0a1b2c3d4e5f60718", true),
        ("arn:aws:iam::123456789012:role/forecastle-db", true),
        ("1b4e28ba-2fa1-11d2-883f-0016d3cca427", true),
        ("forecastle", false),
        ("db/mizzenmast", false),
        ("x9Kq2LmZ8vTb4NcR7wYd3HsF", false),
    ] {
        assert_eq!(masking::id(id).is_some(), is_kept, "{id}");
    }
}

/// A stored record, with this value in every text that can hold one.
fn record_quoting(value: &str) -> Record {
    let vertex = format!("a.b[{}]", Value::from(value));
    let advice =
        Advice { sentence: format!("Check {vertex}."), command: Some(typed(["terraform", "show", &vertex])) };
    let said = format!("it said {value} and stopped");
    let mut record = super::stored();
    record.command.extend(["-var".into(), format!("a={value}"), format!("-target={vertex}")]);
    record.notes.push(format!("{vertex} was cut."));
    record.resume = Some(advice.clone());
    record.errors.push(Failure { vertex: Some(vertex.clone()), unit: None, summary: said.clone() });
    record.units.push(Unit {
        unit: "a".into(),
        outcome: None,
        state: None,
        changes: None,
        resume: Some(advice.clone()),
    });
    record.stalls.push(Stall { vertex: Some(vertex.clone()), ..Stall::default() });
    record.timeline.push(Span { vertex: vertex.clone(), ..Span::default() });
    record.unconfirmed.push(Unconfirmed {
        vertex: vertex.clone(),
        action: Action::Create,
        id: Some(value.into()),
        unit: None,
        next_steps: vec![advice.clone()],
    });
    record.blockers.push(Blocker {
        vertex: Some(vertex.clone()),
        waiting: vec![vertex.clone()],
        next_steps: vec![advice],
        detail: said.clone(),
        api: Some(Api {
            operation: Some(format!("GET /{value}")),
            shared_with: vec![vertex],
            ..Api::default()
        }),
        process: Some(Program { last_output: Some(said), ..Program::default() }),
        ..Blocker::default()
    });
    record
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_variable_is_masked_whatever_it_holds_and_however_deep(noise in r#"[ -~é\n]{0,12}"#, depth in 0..4) {
        let mut words = ["terraform", "plan", "-var", &format!("a={noise}SECRET{noise}")].map(String::from).to_vec();
        for _ in 0..depth {
            words = vec!["sh".into(), "-c".into(), shlex::try_join(words.iter().map(String::as_str)).unwrap()];
        }
        let masked = masking::command(&words).join(" ");
        prop_assert!(!masked.contains("SECRET") && masked.contains("terraform plan"), "{masked}");
    }

    #[test]
    fn no_value_that_the_run_was_given_survives(
        before in r#"([ -~é\t\n\u{1f511}]|://|==|\x1b\[1m){0,8}"#,
        core in "Zq[0-9]{3}[a-zA-Z]{4}",
        after in r#"([ -~é\t\n\u{1f511}]|://|==|\x1b\[1m){0,8}"#,
        way in 0..5,
    ) {
        let value = format!("{before}{core}{after}");
        let quoted = shlex::try_quote(&format!("a={value}")).unwrap().into_owned();
        match way {
            0 => give("terraform apply", &[("TF_VAR_a", &value)]),
            1 => give("terraform apply", &[("API_TOKEN", &value)]),
            2 => give("terraform apply", &[("TF_CLI_ARGS_apply", &format!("-var {quoted}"))]),
            3 => give(&format!("terraform apply -var {quoted}"), &[]),
            _ => give(&shlex::try_join(["sh", "-c", &format!("terraform apply -var {quoted}")]).unwrap(), &[]),
        }
        for line in format!("it said {value} and stopped").lines() {
            prop_assert!(!masking::line(line).contains(&core), "{}", masking::line(line));
        }
        let mut record = record_quoting(&value);
        masking::hide(&mut record);
        let json = serde_json::to_string(&record).unwrap();
        prop_assert!(!json.contains(&core), "{json}");
        prop_assert_eq!(&record.blockers[0], &super::stored().blockers[0]);
    }

    #[test]
    fn any_text_gives_a_short_line(text in r#"([-'"`\\$()=:@/?#&é\u{2003}\x1b \n]|://|token|-var|a){0,60}"#) {
        prop_assert!(masking::line(&text).chars().count() <= 203);
        prop_assert!(!masking::url(&text).contains('?'));
        prop_assert_eq!(masking::command(&["-c".into(), text]).len(), 2);
    }
}

#[test]
fn a_variable_file_gives_the_secrets_in_its_urls_lists_and_maps() {
    let mut given = Given::default();
    given.add_variable_file(
        r#"database_url = "postgres://app:capstanbar@db.test/app"
        passwords = ["bowsprits", "taffrails"] # "mainbrace"
        api_tokens = { "quarterdeck": "spankerboom", b = ["futtocks"] }
        zones = ["starboard"]"#,
    );
    masking::learn(given);
    assert_eq!(masking::line("capstanbar bowsprits taffrails spankerboom futtocks"), "*** *** *** *** ***");
    assert_eq!(masking::line("mainbrace quarterdeck starboard"), "mainbrace quarterdeck starboard");
}
