//! Properties of the parsers of output, over invented applies.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use serde_json::json;
use tfwatch::parse::json_line;
use tfwatch::parse::saved_line::LineCutter;
use tfwatch::record::{Outcome, Record};
use tfwatch::saved::Replay;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ending {
    Done,
    Hung,
    NotStarted,
}

fn resources() -> impl Strategy<Value = Vec<(String, Ending)>> {
    let ending = prop::sample::select(&[Ending::Done, Ending::Hung, Ending::NotStarted][..]);
    let named =
        |(index, (key, ending)): (usize, (String, Ending))| (format!("module.m[{key:?}].a.r{index}"), ending);
    prop::collection::vec(("[a-z :.()\\[\\]\"é]{0,8}", ending), 1..8)
        .prop_map(move |all| all.into_iter().enumerate().map(named).collect())
}

/// What an apply of these resources prints.
fn printed(resources: &[(String, Ending)]) -> Vec<String> {
    let those = |ending| resources.iter().filter(move |it| it.1 == ending).map(|it| &it.0);
    let mut lines = vec![format!("Plan: {} to add, 0 to change, 0 to destroy.", resources.len())];
    lines.extend(those(Ending::Hung).chain(those(Ending::Done)).map(|it| format!("{it}: Creating...")));
    lines.extend(those(Ending::Done).map(|it| format!("{it}: Creation complete after 1s [id=x]")));
    for seconds in (10..100).step_by(10) {
        let elapsed = format!("{:02}m{:02}s", seconds / 60, seconds % 60);
        lines.extend(those(Ending::Hung).map(|it| format!("{it}: Still creating... [{elapsed} elapsed]")));
    }
    lines
}

const FORMS: [fn(&str) -> String; 12] = [
    |line| line.into(),
    |line| format!("\x1b[0m\x1b[1m{line}\x1b[0m\r"),
    |line| json!({"@level": "info", "@message": line, "@module": "terraform.ui"}).to_string(),
    |line| format!("10:00:00.000 STDOUT [db] tofu: {line}"),
    |line| format!("2031-05-06T07:08:09.1234567Z 10:00:00.000 STDOUT [db] tofu: {line}"),
    |line| {
        format!(
            "\x1b[0;90m10:00:00.000\x1b[0m \x1b[0;37mSTDOUT\x1b[0m \x1b[0;38;5;67m[db] \x1b[0m\x1b[0;36mtofu: \x1b[0m\x1b[1m{line}\x1b[0m"
        )
    },
    |line| format!("2031-05-06T07:08:09.123456Z 01O {line}"),
    |line| format!("[2031-05-06T07:08:09.123Z] \x1b[1m{line}\x1b[0m"),
    |line| format!("deploy\tApply it\t2031-05-06T07:08:09.1234567Z {line}"),
    |line| format!("deploy-1  | {line}"),
    |line| format!("> {line}"),
    |line| format!("[0m[1m{line}[0m"),
];

/// Lines that have a shortcut, and those that give them another meaning.
const MIXED: [&str; 25] = [
    "",
    "      + id = (known after apply)",
    "  # a.b will be created",
    "\x1b[1m  # a.b\x1b[0m will be \x1b[31mdestroyed\x1b[0m",
    "  # a.b must be replaced",
    "Plan: 2 to add, 0 to change, 1 to destroy.",
    "\x1b[0m\x1b[1ma.b: Creating...\x1b[0m\x1b[0m",
    "a.b: Destruction complete after 1s",
    "a.b: Creation complete after 1s [id=x]",
    "a.c[\"k: \\\" y\"]: Still creating... [01m10s elapsed]",
    "a.c[\"k: \\\" y\"]: Creation complete after 2m [id=y]",
    r#"{"@level":"info","@message":"a.b: Plan to create","@module":"tofu.ui","@timestamp":"2031-05-06T07:08:01Z","type":"planned_change"}"#,
    r#"{"@level":"info","@message":"a.b: Plan to replace","@module":"tofu.ui","@timestamp":"2031-05-06T07:08:02Z","type":"planned_change"}"#,
    r#"{"@level":"info","@message":"a.d: Refreshing state...","@module":"tofu.ui","@timestamp":"2031-05-06T07:08:03Z"}"#,
    r#"{"@level":"info","@message":"a.e[\"k\"]: Creating...","@module":"tofu.ui","@timestamp":"2031-05-06T07:08:04Z"}"#,
    r#"{"@level":"info","@message":"a.b: Creation errored after 9s","@module":"tofu.ui","@timestamp":"2031-05-06T07:08:19Z"}"#,
    "Interrupt received.",
    "Please wait for OpenTofu to exit or data loss may occur.",
    "Error: creating it",
    "  with a.b,",
    "╷",
    "│ Error: Error acquiring the state lock",
    "│   Who:       me@here",
    "╵",
    "Apply complete! Resources: 1 added, 0 changed, 0 destroyed.",
];

fn explained(log: &[u8], size: usize) -> Option<Record> {
    let (mut cutter, mut replay) = (LineCutter::default(), Replay::default());
    for piece in log.chunks(size).chain([&[][..]]) {
        replay.read(&cutter.cut(piece, &mut Vec::new()).lines()).unwrap();
    }
    replay.finish().ok()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 256, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_form_gives_the_resources_that_hang(resources in resources(), form: Index, size in 1..300usize) {
        let log: String = printed(&resources).iter().map(|line| form.get(&FORMS)(line) + "\n").collect();
        let record = explained(log.as_bytes(), size).unwrap();
        let count = |ending| resources.iter().filter(|it| it.1 == ending).count() as u32;
        let mut hung: Vec<_> = resources.iter().filter(|it| it.1 == Ending::Hung).map(|it| it.0.clone()).collect();
        let mut named: Vec<_> = record.blockers.into_iter().filter_map(|it| it.vertex).collect();
        hung.sort();
        named.sort();
        prop_assert_eq!(named, hung);
        let changes = record.changes.unwrap();
        prop_assert_eq!((changes.done, changes.not_started), (count(Ending::Done), Some(count(Ending::NotStarted))));
    }

    /// A sequence that only moves the cursor makes a line miss every shortcut, and changes nothing else.
    #[test]
    fn shortcuts_give_what_reading_each_line_in_full_does(lines in prop::collection::vec((0..4usize, any::<Index>()), 1..80)) {
        let marks = ["", "10:00:00.000 STDOUT tofu: ", "10:00:00.001 STDOUT [db] tofu: ", "10:00:00.002 STDERR \x1b[1m[./db2] \x1b[0mtofu: "];
        let log = |before: &str| -> String {
            let start = ["a.x: Creating..."; 3].map(|line| (1, line));
            let all = start.into_iter().chain(lines.iter().map(|(mark, line)| (*mark, *line.get(&MIXED))));
            all.map(|(mark, line)| format!("{before}{}{line}\n", marks[mark])).collect()
        };
        prop_assert_eq!(explained(log("").as_bytes(), 200), explained(log("\x1b[K").as_bytes(), usize::MAX));
    }

    #[test]
    fn an_apply_cut_anywhere_names_nothing_else_and_is_no_success(resources in resources(), from: Index, to: Index) {
        let lines = printed(&resources);
        let log = lines.join("\n");
        let (from, to) = (from.index(log.len()), to.index(log.len()));
        let Some(record) = explained(&log.as_bytes()[from.min(to)..from.max(to)], usize::MAX) else { return Ok(()) };
        let has_changes = from.max(to) > lines[0].len() + lines.get(1).map_or(usize::MAX / 2, String::len);
        prop_assert!(record.state.is_none() || !has_changes);
        prop_assert_eq!(record.state.unwrap_or_default(), Default::default());
        prop_assert!(record.outcome != Outcome::Succeeded || !has_changes);
        for vertex in record.blockers.iter().filter_map(|it| it.vertex.as_ref()) {
            prop_assert!(resources.iter().any(|it| it.0.ends_with(vertex)), "{}", vertex);
        }
    }

    #[test]
    fn a_json_entry_keeps_its_message_and_fields(message in "[^\\s]\\PC{0,40}", word in "[a-z<>&é]{1,9}", number: i32) {
        let entry = json!({
            "@level": "debug", "@message": message, "@module": "provider.x", "@timestamp": "2031-05-06T07:08:09.1Z",
            "list": [{"a": "}"}, 1], "number": number, "word": word, "words": "a \"b\"",
        });
        let mut text = Vec::new();
        let read = json_line::parse(entry.to_string().replace('<', "\\u003c").as_bytes(), &mut text).unwrap();
        let expected = format!(r#"{message}: list=[{{"a":"}}"}},1] number={number} word={word} words="a \"b\"""#);
        prop_assert_eq!(String::from_utf8_lossy(read.text), expected);
    }
}
