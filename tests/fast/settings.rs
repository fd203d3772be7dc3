//! The layers of settings, and what a bad one is told.

use std::time::Duration;

use tfwatch::identify::working_directory;
use tfwatch::settings::{Flags, Settings, Windows};
use tfwatch::time::Limit;

use crate::sandbox::{Sandbox, assert_holds};

const USER: &str = "home/.config/tfwatch/config.toml";
const PROJECT: &str = "work/tfwatch.toml";

fn minutes(count: u64) -> Limit {
    Limit::After(Duration::from_mins(count))
}

/// `tfwatch config`, with single spaces and paths from the sandbox's root.
fn config(sandbox: &Sandbox, line: &str) -> String {
    let text = sandbox.stdout(line).replace(sandbox.path("").to_str().unwrap(), "");
    text.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

#[test]
fn each_layer_beats_the_next() {
    let sandbox = Sandbox::new();
    let defaults =
        [r#"window = "10m" # default"#, r#"change_window = "30m" # default"#, r#"timeout = "never""#];
    assert_holds(&config(&sandbox, "tfwatch config"), &defaults);
    sandbox
        .write(USER, "[stall]\ngrace='4s'\ntimeout='4h'\nforce_after='4m'\nwarn_after='4s'\nwarn_only=true");
    sandbox.write(PROJECT, "[stall]\ngrace='3s'\ntimeout='3h'\nforce_after='3m'");
    let line = "TFWATCH_GRACE=2s TFWATCH_TIMEOUT=2h TFWATCH_WARN_ONLY=false TFWATCH_WINDOW= TFWATCH_LOG=debug \
        tfwatch config --grace 1s";
    let expected = [
        r#"grace = "1s" # --grace"#,
        r#"timeout = "2h" # TFWATCH_TIMEOUT"#,
        "warn_only = false # TFWATCH_WARN_ONLY",
        r#"force_after = "3m" # work/tfwatch.toml:4"#,
        r#"warn_after = "4s" # home/.config/tfwatch/config.toml:5"#,
        defaults[0],
    ];
    assert_holds(&config(&sandbox, line), &expected);
}

#[test]
fn a_window_alone_sets_both() {
    let sandbox = Sandbox::new();
    sandbox.write(PROJECT, "[stall]\nwindow='5m'\nchange_window='1h'");
    for (line, window, change_window) in [
        ("tfwatch config", "5m", "1h"),
        ("tfwatch config --stall 3s", "3s", "3s"),
        ("TFWATCH_WINDOW=7m tfwatch config", "7m", "7m"),
        ("TFWATCH_CHANGE_WINDOW=never tfwatch config", "5m", "never"),
    ] {
        let expected = [format!("\nwindow = \"{window}\""), format!("\nchange_window = \"{change_window}\"")];
        assert_holds(&config(&sandbox, line), &[&expected[0], &expected[1]]);
    }
}

#[test]
fn the_nearest_file_is_sought_only_inside_a_repository() {
    let sandbox = Sandbox::new();
    sandbox.write("tfwatch.toml", "[stall]\ngrace='9s'");
    sandbox.write("work/a/b/main.tf", "");
    let from_below = || config(&sandbox, "cd a/b && tfwatch config");
    assert_holds(&from_below(), &[r#"grace = "1m""#]);
    sandbox.write("work/.git", "gitdir: elsewhere");
    assert_holds(&from_below(), &[r#"grace = "1m""#]);
    sandbox.write(PROJECT, "[stall]\ngrace='2s'\ntimeout='2h'");
    assert_holds(&from_below(), &[r#"grace = "2s""#]);
    sandbox.write("work/a/tfwatch.toml", "[stall]\ngrace='3s'");
    assert_holds(&from_below(), &[r#"grace = "3s""#, r#"timeout = "never""#]);

    let chdir = format!("-chdir={}", sandbox.path("work/a/b").display());
    let settings = Settings::load(
        &Flags::default(),
        &working_directory(&["terraform".into(), chdir.into(), "plan".into()]),
    )
    .unwrap();
    assert_eq!(settings.grace, Limit::After(Duration::from_secs(3)));
}

#[test]
fn rules_of_both_files_apply_and_the_output_reads_back() {
    let sandbox = Sandbox::new();
    sandbox.write(USER, "[[rule]]\nmatch='*'\nbusy_window='45d'\n[hooks]\non_exit=['say', 'a \"b\"']");
    sandbox.write(PROJECT, "[[rule]]\nmatch='a.b[\"x\\y\"]'\nwindow='never'");
    let settings = |text: String| {
        text.lines().map(|line| line.split(" #").next().unwrap().to_owned()).collect::<Vec<_>>()
    };
    let first = config(&sandbox, "tfwatch config | tee ../saved.toml");
    assert!(first.find("a.b[").unwrap() < first.find("45d").unwrap(), "{first}");
    assert_eq!(
        settings(config(&sandbox, "HOME=/nonexistent tfwatch config --config ../saved.toml")),
        settings(first)
    );
}

#[test]
fn a_rule_beats_the_flag() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "[[rule]]\nmatch = '*aws_db_instance.*'\nwindow = '90m'").unwrap();
    let flags = Flags { config: Some(file.path().into()), stall: Some(minutes(1)), ..Flags::default() };
    let settings = Settings::load(&flags, ".".as_ref()).unwrap();
    assert!(settings.window_chosen);
    let database = Windows { window: minutes(90), busy_window: minutes(24 * 60) };
    assert_eq!(settings.windows(Some("module.db.aws_db_instance.main"), true), database);
    assert_eq!(settings.windows(None, false), Windows { window: minutes(1), busy_window: minutes(60) });
}

#[test]
fn the_shipped_file_sets_nothing_and_shows_every_key() {
    let shipped = include_str!("../../config/tfwatch.toml");
    let sandbox = Sandbox::new();
    sandbox.write(USER, "[stall]\nwarn_only = true\ngrace = '5m'");
    let before = config(&sandbox, "tfwatch config");
    sandbox.write("work/tfwatch.toml", shipped);
    assert_eq!(config(&sandbox, "tfwatch config"), before);

    let uncomment = |line: &str| match line.strip_prefix("# ") {
        Some(rest) if rest.starts_with('[') || rest.split(' ').nth(1) == Some("=") => format!("{rest}\n"),
        _ => format!("{line}\n"),
    };
    sandbox.write(USER, shipped.lines().map(uncomment).collect::<String>());
    let all = config(&sandbox, "tfwatch config");
    assert!(!all.contains("# default"), "a key is missing from the shipped file:\n{all}");
    assert_holds(&all, &["nightly", "on_warn", "on_stall", "on_exit", "prod/*", "webhook", "otlp"]);
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let text = "\u{feff}# é\r\n[stall]\r\nwindow = \"7m\"\r\n";
    let utf16 = |bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    let latin1 = b"# \xe9\n[stall]\nwindow = '7m'".to_vec();
    let sandbox = Sandbox::new();
    for bytes in [text.as_bytes().to_vec(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), latin1] {
        sandbox.write(PROJECT, bytes);
        assert_holds(&config(&sandbox, "tfwatch config"), &[r#"window = "7m" # work/tfwatch.toml:3"#]);
    }
    sandbox.write(PROJECT, &utf16(u16::to_le_bytes)[2..]);
    assert_holds(&sandbox.refusal("tfwatch config"), &["save it as UTF-8"]);
}

#[test]
fn a_mistake_gets_its_line_and_the_likely_fix() {
    let sandbox = Sandbox::new();
    for (text, line, fix) in [
        ("[stall]\n\nwindw = '5m'", 3, "did you mean window?"),
        ("[stall]\nchange-window = '5m'", 2, "did you mean change_window?"),
        ("[stall]\nstall = '5m'", 2, "did you mean window?"),
        ("[stall]\nzzz = '5m'", 2, "use one of window, change_window"),
        ("window = '5m'", 1, "window belongs under [stall]: add that line above it"),
        ("[[rule]]\nmatch = 'a'\nchange_window = '1h'", 3, "a rule's window covers changes too"),
        ("[[rules]]", 1, "did you mean rule?"),
        ("[rule]\nmatch = 'a'", 1, "[[rule]]"),
        ("stall = '5m'", 1, "write [stall]"),
        ("[stall]\nwindow = 10", 2, r#""10m""#),
        ("[stall]\nwindow = 10m # long", 2, r#"write window = "10m""#),
        ("[stall]\nwindow = “10m”", 2, "straight quotes"),
        ("[stall]\r\nwindow = '10M'\r\n", 2, r#"write "10m""#),
        ("[stall]\ngrace = '0s'", 2, "cannot be zero"),
        ("[stall]\ntimeout = '99999999999999999999d'", 2, "never"),
        ("[stall]\nwarn_only = 'yes'", 2, "true or false"),
        ("[stall]\ngrace = '1m'\ngrace = '2m'", 3, "duplicate"),
        ("\n[[rule]]\nwindow = '1m'", 2, "match ="),
        ("[[rule]]\nunit = ['a', 'b']", 2, "write one pattern"),
        ("[[rule]]\nunit = prod/db", 2, r#"write unit = "prod/db""#),
        ("[stall]\notlp = true", 2, "otlp belongs under [alerts]"),
        ("[[rule]]\nmatch = 'a'", 1, "sets nothing"),
        ("[[rule]]\nmatch = \"a.b[\"k\"]\"", 2, "single ones"),
        ("[stall]\n\"\\u001b[2J\" = 1", 2, r"\u001b[2J"),
    ] {
        sandbox.write(PROJECT, text);
        assert_holds(&sandbox.refusal("tfwatch config"), &[&format!("work/tfwatch.toml:{line}: "), fix]);
    }
}

#[test]
fn bad_flags_and_variables_are_named() {
    let sandbox = Sandbox::new();
    for (line, message) in [
        ("tfwatch config --stall 10", "has no unit"),
        ("tfwatch config --config absent.toml", "cannot read the settings in absent.toml"),
        ("TFWATCH_GRACE=1y tfwatch config", "TFWATCH_GRACE: months and years"),
        ("TFWATCH_STALL=5m tfwatch config", "did you mean TFWATCH_WINDOW?"),
        ("TFWATCH_WARN_ONLY=perhaps tfwatch config", "true or false"),
    ] {
        assert_holds(&sandbox.refusal(line), &[message]);
    }
}

#[test]
fn size_and_rules_have_limits() {
    let sandbox = Sandbox::new();
    let rules = |count| "[[rule]]\nmatch = 'a.*'\nwindow = '1m'\n".repeat(count);
    sandbox.write(PROJECT, rules(1000));
    assert_eq!(sandbox.stdout("tfwatch config").matches("[[rule]]").count(), 1000);
    sandbox.write(PROJECT, rules(1001));
    assert_holds(&sandbox.refusal("tfwatch config"), &["tfwatch.toml:3001: more than 1000 rules"]);
    assert_holds(&sandbox.refusal("yes '#' | tfwatch config --config /dev/stdin"), &["at most 1 MiB"]);
}

#[test]
fn a_repository_supplies_neither_a_hook_nor_its_program() {
    let sandbox = Sandbox::new();
    let hooks = "[hooks]\non_stall = ['./notify.sh', './argument']";
    sandbox.write(USER, hooks);
    assert_holds(
        &config(&sandbox, "tfwatch config"),
        &[r#"["home/.config/tfwatch/notify.sh", "./argument"]"#],
    );
    sandbox.write(PROJECT, hooks);
    assert_holds(
        &sandbox.refusal("tfwatch config"),
        &["tfwatch.toml:2: ", "never taken from a repository's file"],
    );
    assert_holds(&config(&sandbox, "tfwatch config --config tfwatch.toml"), &[r#"["work/notify.sh""#]);
    sandbox.write(PROJECT, "[hooks]\non_stall = './notify.sh now'");
    assert_holds(&sandbox.refusal("tfwatch config --config tfwatch.toml"), &["a list of words"]);
}

#[test]
fn the_company_file_is_the_lowest_layer() {
    let sandbox = Sandbox::new();
    let company = "[stall]\ngrace='5s'\ntimeout='5h'\n[[rule]]\nmatch='company.*'\nwindow='5m'\n\
        [hooks]\non_exit=['./audit']\n[alerts]\notlp=true";
    sandbox.write("company.toml", company);
    sandbox.write(USER, "[stall]\ngrace='4s'\n[[rule]]\nmatch='user.*'\nwindow='4m'");
    let line = format!("TFWATCH_CONFIG={} tfwatch config", sandbox.path("company.toml").display());
    let all = config(&sandbox, &line);
    let expected = [
        r#"grace = "4s""#,
        r#"timeout = "5h" # company.toml:3"#,
        r#"on_exit = ["audit"] # company.toml:8"#,
        "otlp = true # company.toml:10",
    ];
    assert_holds(&all, &expected);
    assert!(all.find("user.*").unwrap() < all.find("company.*").unwrap(), "{all}");
    assert_holds(&config(&sandbox, &format!("TFWATCH_OTLP=0 {line}")), &["otlp = false # TFWATCH_OTLP"]);
    assert_holds(&sandbox.refusal("TFWATCH_CONFIG=absent tfwatch config"), &["the settings in absent"]);
}

#[test]
fn a_webhook_is_never_shown_and_never_a_repositorys() {
    let sandbox = Sandbox::new();
    for (file, text, code, expected) in [
        (USER, "[alerts]\nwebhook = 'https://chat.test/HUSH'", 0, "# webhook is set (hidden)"),
        (USER, "[alerts]\nwebhook = 'chat.test/HUSH'", 0, "does not start with https://"),
        (USER, "[alerts]\nwebhook = https://chat.test/HUSH", 125, "put the URL in quotes"),
        (USER, "[alerts]\nwebhook = ['https://chat.test/HUSH']", 125, "write one URL"),
        (USER, "[alerts]\nwebhok = 'https://chat.test/HUSH'", 125, "did you mean webhook?"),
        (USER, "[alerts]\nwebhook = ''", 0, "webhook = \"\""),
        (PROJECT, "[alerts]\nwebhook = 'https://chat.test/HUSH'", 125, "never taken from a repository's"),
        (PROJECT, "[alerts]\notlp = true", 125, "never taken from a repository's"),
    ] {
        sandbox.write(file, text);
        let answer = sandbox.run("TFWATCH_LOG=trace tfwatch config 2>&1");
        assert!(answer.code == code && !answer.stdout.contains("HUSH"), "{answer:?}");
        assert_holds(&answer.stdout, &[expected]);
    }
}

/// The window of `a.b` in a unit of the sandbox's `work`, and the notices about its file.
fn unit_window(sandbox: &Sandbox, flags: &Flags, unit: &str) -> (Limit, String) {
    let settings = Settings::load(flags, &sandbox.path("work")).unwrap();
    let local = settings.for_terraform(None, sandbox.path("work").join(unit).to_str());
    (local.settings.windows(Some("a.b"), true).window, local.notices.concat())
}

#[test]
fn a_unit_gets_its_own_file_and_the_rules_that_name_it() {
    let sandbox = Sandbox::new();
    sandbox.write(PROJECT, "[stall]\nwindow='5m'\n[[rule]]\nunit='prod/*'\nmatch='a.*'\nwindow='6m'");
    sandbox.write("work/prod/db/tfwatch.toml", "[[rule]]\nmatch='a.b'\nwindow='7m'");
    sandbox.write("work/dev/tfwatch.toml", "[stall]\nwindow='8m'\ngrace='1m'");
    sandbox.write("work/trial/tfwatch.toml", "[stall]\nwarn_only=true");
    let flagged = Flags { stall: Some(minutes(1)), ..Flags::default() };
    for (unit, expected, with_flag) in [
        ("test/db", minutes(5), minutes(1)),
        ("prod/app", minutes(6), minutes(6)),
        ("prod/db", minutes(7), minutes(7)),
        ("dev/db", minutes(8), minutes(1)),
        ("trial", Limit::Never, Limit::Never),
    ] {
        assert_eq!(unit_window(&sandbox, &Flags::default(), unit), (expected, String::new()), "{unit}");
        assert_eq!(unit_window(&sandbox, &flagged, unit).0, with_flag, "{unit}");
    }
    let run = Settings::load(&Flags::default(), &sandbox.path("work")).unwrap();
    let outside_terragrunt = run.for_terraform(sandbox.path("work/prod/app").to_str(), None).settings;
    assert_eq!(outside_terragrunt.windows(Some("a.b"), true), run.windows(None, true));

    sandbox.write("work/prod/db/.terragrunt-cache/x/tfwatch.toml", "[stall]\nwindow='9m'");
    let all = config(&sandbox, "tfwatch config");
    let expected = [
        "unit = \"prod/*\"",
        "# For work in dev:\n# window = \"8m\" # work/dev/tfwatch.toml:2",
        "tfwatch.toml:3 (ignored: it can only be set for a whole run)",
        "# For work in prod/db:\n# [[rule]] # work/prod/db/tfwatch.toml:1\n# match = \"a.b\"\n# window = \"7m\"",
    ];
    assert_holds(&all, &expected);
    assert!(!all.contains("9m"), "{all}");
}

#[test]
fn a_units_file_that_cannot_be_followed_says_so_and_costs_no_interrupt() {
    let sandbox = Sandbox::new();
    for (text, window, notice) in [
        ("[stall]\nwindw='2h'", Limit::Never, "db/tfwatch.toml:2: unknown key windw"),
        ("[hooks]\non_stall=['x']", Limit::Never, "never taken from a repository's file"),
        ("[stall]\ntimeout='2h'", minutes(30), "db/tfwatch.toml:2: timeout is ignored"),
    ] {
        sandbox.write("work/db/tfwatch.toml", text);
        let (found, notices) = unit_window(&sandbox, &Flags::default(), "db");
        assert_eq!(found, window, "{text}");
        assert_holds(&notices, &[notice]);
        assert_holds(&config(&sandbox, "tfwatch config"), &["# For work in db:", "db/tfwatch.toml:2"]);
    }
}
