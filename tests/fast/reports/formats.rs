//! Every format of a report, from stored and invented records.

use pulldown_cmark::{Event, Options, Parser, Tag};
use serde_json::Value;
use tfwatch::record::{
    Blocker, Changes, Interrupt, LockOutcome, Outcome, Phase, Reason, Record, Span, StateOutcome, Unconfirmed,
};
use tfwatch::report::{Format, headline, render, summary};
use tfwatch::text::printable;

use crate::sandbox::assert_holds;

const FORMATS: [Format; 4] = [Format::Text, Format::Json, Format::Markdown, Format::Html];
const HOSTILE: &str = "k[\"<script>alert(1)</script> `` ``` | \\| *a* _b_ [c](http://d.test) ![e](f) @team &lt; \
    \x1b[2J\u{9b}\u{202e}\n::error::x\r\n# h ##[error] %0A\"]";

/// As the first release stored it.
fn stored() -> Record {
    serde_json::from_str(include_str!("../../fixtures/records/format-1.json")).unwrap()
}

/// A Terragrunt run with a closing verdict.
fn with_units() -> Record {
    serde_json::from_str(include_str!("../../fixtures/records/units.json")).unwrap()
}

#[test]
fn every_format_reads_as_its_snapshot() {
    for (name, record) in [("first_release", stored()), ("units", with_units())] {
        insta::assert_snapshot!(format!("{name}_summary"), summary(&record, false));
        insta::assert_snapshot!(format!("{name}_text"), render(&record, Format::Text));
        insta::assert_snapshot!(format!("{name}_markdown"), render(&record, Format::Markdown));
    }
    let html = render(&with_units(), Format::Html);
    insta::assert_snapshot!("units_html", html.split_once("</style>").unwrap().1);
}

#[test]
fn colour_adds_no_text() {
    let coloured = summary(&with_units(), true);
    assert!(coloured.contains("\x1b[31mSTILL HELD\x1b[0m"), "{coloured:?}");
    assert_eq!(anstream::adapter::strip_str(&coloured).to_string(), summary(&with_units(), false));
}

#[test]
fn a_run_that_ended_by_itself_has_a_summary_only_if_state_or_the_lock_needs_attention() {
    for outcome in [Outcome::Succeeded, Outcome::Failed] {
        for (saved, lock, told) in [
            (Some(true), Some(LockOutcome::Released), None),
            (None, None, None),
            (Some(false), Some(LockOutcome::None), Some("State:   NOT SAVED")),
            (Some(true), Some(LockOutcome::Held), Some("Lock:    STILL HELD")),
        ] {
            let state = Some(StateOutcome { saved, lock });
            let record = Record { outcome, state, interrupts: vec![], unlock: vec![], ..with_units() };
            let text = summary(&record, false);
            assert!(told.map_or(text.is_empty(), |told| text.contains(told)), "{text}");
        }
    }
    let text = summary(&Record { outcome: Outcome::Failed, interrupts: vec![], ..stored() }, false);
    assert!(text.contains("state push") && !text.contains("aws_security_group"), "{text}");
}

#[test]
fn a_run_that_was_stopped_gets_no_diagnosis() {
    let mut stopped = Record { outcome: Outcome::Stopped, errored_state: vec![], ..stored() };
    stopped.interrupts[0].reason = Reason::Sigint;
    let text = summary(&stopped, false);
    assert_holds(&text, &["stopped by Ctrl-C", "terraform import", "lock may still be held"]);
    assert!(text.lines().count() <= 10 && !text.contains("stuck"), "{text}");
}

#[test]
fn an_interrupt_from_elsewhere_is_not_told_as_the_end_of_the_run() {
    let mut record = Record { seconds_left: Some(600), ..stored() };
    let (start, own) = (record.started_at.unwrap(), record.interrupts[0].clone());
    let after = |minutes| start + jiff::SignedDuration::from_mins(minutes);
    record.interrupts = vec![Interrupt { at: after(1), reason: Reason::External, ..own.clone() }];
    record.ended_at = Some(after(9));

    record.outcome = Outcome::Running;
    assert_holds(&headline(&record), &["interrupting in 10m"]);
    assert_holds(&summary(&record, false), &["is still running"]);
    record.outcome = Outcome::Succeeded;
    assert_holds(&summary(&record, false), &["succeeded after 9m"]);
    record.outcome = Outcome::Stopped;
    record.interrupts.push(Interrupt { at: after(5), reason: Reason::Sigterm, ..own });
    assert_holds(&summary(&record, false), &["stopped by SIGTERM after 5m"]);
}

#[test]
fn nobody_is_told_to_edit_state_while_terraform_still_runs() {
    let stopping = Record { outcome: Outcome::Running, state: None, resume: None, ..with_units() };
    assert_holds(&summary(&stopping, false), &["still stopping", "Run none of the commands below until"]);
}

#[test]
fn changes_are_counted_and_what_is_unknown_is_not_guessed() {
    for (planned, done, cut, not_started, expected) in [
        (Some(0), 0, 0, Some(0), "none planned"),
        (Some(3), 0, 0, Some(3), "3 planned, none done"),
        (Some(1200), 1200, 0, Some(0), "1,200 done"),
        (Some(6), 3, 1, Some(2), "3 done, 0 failed, 1 cut, 2 not started"),
        (None, 3, 0, None, "3 done, 0 failed, 0 cut, an unknown number not started"),
    ] {
        let changes = Some(Changes { planned, done, failed: 0, cut, not_started });
        let record = Record { changes, state: Some(StateOutcome::default()), ..with_units() };
        let expected = format!("  State:   unknown\n  Lock:    unknown\n  Changes: {expected}\n");
        assert_holds(&summary(&record, false), &[&expected]);
    }
}

#[test]
fn a_stall_that_was_not_acted_on_is_in_every_report() {
    let mut record = Record { outcome: Outcome::Succeeded, interrupts: vec![], ..with_units() };
    for interrupted in [true, false] {
        record.stalls[0].interrupted = interrupted;
        for format in [Format::Text, Format::Markdown, Format::Html] {
            let text = render(&record, format);
            assert_eq!(
                text.contains("postgres (api_unanswered) at 2026-03-04 09:33:00 UTC"),
                !interrupted,
                "{text}"
            );
        }
    }
}

#[test]
fn forty_blockers_of_a_kind_read_as_one() {
    let mut record = stored();
    let (blocker, change) = (record.blockers[0].clone(), record.unconfirmed[0].clone());
    let names = (0..40).map(|index| format!("aws_security_group.web[{index}]"));
    record.blockers = names.clone().map(|name| Blocker { vertex: Some(name), ..blocker.clone() }).collect();
    record.unconfirmed = names.map(|vertex| Unconfirmed { vertex, ..change.clone() }).collect();
    let text = summary(&record, false);
    assert!(text.contains("web[2] and 37 more: creating") && text.lines().count() <= 24, "{text}");
    for format in FORMATS {
        assert_holds(&render(&record, format), &["web[39]"]);
    }
}

#[test]
fn two_locks_each_keep_their_own_command() {
    let mut record = stored();
    let mut other = record.blockers[1].clone();
    other.lock.as_mut().unwrap().id = Some("other".into());
    other.next_steps = vec!["Or:\nterraform force-unlock other".to_owned().into()];
    record.blockers[0].next_steps = (0..6).map(|index| format!("Step {index}.").into()).collect();
    record.blockers.push(other);
    for text in FORMATS.map(|format| render(&record, format)).into_iter().chain([summary(&record, false)]) {
        assert_holds(&text, &["force-unlock 0b6c1f1e", "force-unlock other"]);
    }
}

#[test]
fn every_format_holds_the_evidence() {
    let evidence = [
        "/srv/infra/prod",
        "db_password=***",
        "123456789012",
        "eu-west-1",
        "57g2kq4d/trace.log",
        "57g2kq4d/output.log",
        "EC2/CreateSecurityGroup",
        "RequestLimitExceeded",
        "runner@ci-7",
        "terraform force-unlock 0b6c1f1e",
        "terraform state push errored.tfstate",
        "terraform import",
        "output.id",
        "aws_db_instance.main",
        "The state lock may still be held.",
    ];
    for format in FORMATS {
        assert_holds(&render(&stored(), format), &evidence);
    }
}

#[test]
fn the_critical_path_leads_to_the_blocker_or_to_the_last_work() {
    let path = |record: &Record| {
        let text = render(record, Format::Text);
        let rows = text.lines().skip_while(|line| !line.contains("Critical path")).skip(1);
        rows.take_while(|row| !row.is_empty()).map(|row| row[24..].to_owned()).collect::<Vec<_>>()
    };
    let mut record = stored();
    assert_eq!(path(&record), ["data.aws_ami.base", "aws_vpc.main", "aws_security_group.web (unfinished)"]);
    record.blockers.clear();
    record.timeline[3].end_ms = Some(71_000);
    assert_eq!(path(&record), ["data.aws_ami.base", "aws_vpc.main", "aws_db_instance.main in db"]);
}

#[test]
fn a_record_that_makes_no_sense_still_renders() {
    let span =
        |start_ms, end_ms, after| Span { start_ms, end_ms, after, phase: Phase::Apply, ..Span::default() };
    for timeline in [
        vec![],
        vec![span(0, Some(0), Some(0))],
        vec![span(9, Some(1), Some(1)), span(0, None, Some(0)), span(5, None, Some(99))],
        vec![span(u64::MAX, None, Some(1)), span(0, Some(u64::MAX), None)],
    ] {
        let backwards = Record { started_at: stored().ended_at, ended_at: stored().started_at, ..stored() };
        for record in [Record::default(), backwards] {
            for format in FORMATS {
                let text = render(&Record { timeline: timeline.clone(), ..record.clone() }, format);
                assert!(!text.is_empty() && !text.contains("NaN"), "{text}");
            }
        }
    }
}

/// A record with hostile text in every field that takes any.
fn hostile(text: &str) -> Record {
    fn fill(value: &mut Value, text: &str) {
        let fixed = ["state", "outcome", "reason", "phase", "cause", "action", "at", "since", "created"];
        let is_fixed = |key: &str, field: &Value| {
            (fixed.contains(&key) || key == "lock" || key.ends_with("_at")) && field.is_string()
        };
        match value {
            Value::String(string) if string.contains('\n') => {
                *string = format!("{}\n{text}", printable(text))
            }
            Value::String(string) => *string = text.into(),
            Value::Array(items) => items.iter_mut().for_each(|item| fill(item, text)),
            Value::Object(fields) => fields
                .iter_mut()
                .filter(|(key, field)| !is_fixed(key, field))
                .for_each(|(_, field)| fill(field, text)),
            _ => {}
        }
    }
    let (old, mut record) = (stored(), with_units());
    record.blockers.extend(old.blockers);
    record.stalls[0].interrupted = false;
    let record = Record {
        errored_state: old.errored_state,
        notes: old.notes,
        logs: old.logs,
        service: old.service,
        ..record
    };
    let mut value = serde_json::to_value(record).unwrap();
    fill(&mut value, text);
    serde_json::from_value(value).unwrap()
}

#[test]
fn hostile_text_commands_no_terminal_and_no_runner() {
    for record in [hostile(HOSTILE), hostile("::error::x"), hostile(" ::error::x")] {
        for text in FORMATS
            .map(|format| render(&record, format))
            .into_iter()
            .chain([summary(&record, false), headline(&record)])
        {
            assert!(!text.contains(['\x1b', '\r', '\u{9b}', '\u{202e}']) && !text.contains("##["), "{text}");
            assert!(!text.lines().any(|line| line.trim_start().starts_with("::")), "{text}");
        }
        assert_eq!(serde_json::from_str::<Record>(&render(&record, Format::Json)).unwrap(), record);
        assert!(!render(&record, Format::Html).contains("<script"));
    }
}

#[test]
fn hostile_text_adds_no_markup_to_markdown() {
    let markup = |record: &Record| {
        let text = render(record, Format::Markdown);
        let name = |event| match event {
            Event::Start(Tag::CodeBlock(_)) => None,
            Event::Start(tag) => Some(format!("{:?}", tag.to_end())),
            Event::Text(text) if text.contains("@team") && !text.ends_with('\n') => Some("mention".into()),
            Event::Html(_) | Event::InlineHtml(_) | Event::Rule => Some("html".into()),
            _ => None,
        };
        Parser::new_ext(&text, Options::all()).filter_map(name).collect::<Vec<_>>()
    };
    let one_line = printable(HOSTILE);
    for text in
        [&one_line, "# a", "1. a", "- a", "---", "> a", "`", "a ` b", "```", "<!--", "a\\", "~~a~~", "$a$"]
    {
        assert_eq!(markup(&hostile(text)), markup(&hostile("plain")), "{text}");
    }
    let text = render(&hostile(HOSTILE), Format::Markdown);
    assert!(Parser::new(&text).any(|event| event == Event::Code(one_line.as_str().into())));
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn no_text_escapes_its_code_span(text in r"(<b>|[`\\|., :a]){1,12}") {
        let markdown = render(&hostile(&text), Format::Markdown);
        let is_html = |event| matches!(event, Event::Html(_) | Event::InlineHtml(_));
        proptest::prop_assert!(!Parser::new_ext(&markdown, Options::all()).any(is_html), "{markdown}");
    }
}
