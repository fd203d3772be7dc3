//! Every format of a report, from stored and invented records.

use pulldown_cmark::{Event, Options, Parser, Tag};
use serde_json::Value;
use tfwatch::record::{Blocker, Outcome, Phase, Reason, Record, Span, Unconfirmed};
use tfwatch::report::{Format, headline, render, summary};
use tfwatch::text::printable;

use crate::sandbox::assert_holds;

const FORMATS: [Format; 4] = [Format::Text, Format::Json, Format::Markdown, Format::Html];
const HOSTILE: &str = "k[\"<script>alert(1)</script> `` ``` | \\| *a* _b_ [c](http://d.test) ![e](f) @team &lt; \
    \x1b[2J\u{9b}\u{202e}\n::error::x\r\n# h ##[error] %0A\"]";

fn stored() -> Record {
    serde_json::from_str(include_str!("../fixtures/records/format-1.json")).unwrap()
}

#[test]
fn the_summary_leads_with_unsaved_state_and_ends_with_the_report() {
    let expected = "\
tfwatch: State could not be saved to the backend and is only in /srv/infra/prod/errored.tfstate. Push it before any other run:
    terraform state push errored.tfstate
tfwatch: terraform apply stalled and was interrupted after 36m.

  aws_security_group.web: creating, stuck for 35m
    Cause:      api_throttled: EC2/CreateSecurityGroup throttled 14 times
    Holding up: aws_instance.web[0], aws_instance.web[1], aws_lb.front and 1 more

  the state lock in dns: stuck for 30m
    Cause: state_lock: the lock is held by runner@ci-7

  Unconfirmed changes (state may be wrong about them)
    aws_security_group.web (create)
      If it exists but is not in state, import it:
        terraform import aws_security_group.web ID

  Note: The state lock may still be held.

  Next steps
    Look for an open EC2 event in eu-west-1: https://health.aws.amazon.com/health/home
    Make fewer calls at once:
      terraform apply -parallelism=1
    Only once sure that no run is active:
      terraform force-unlock 0b6c1f1e-52d4-7c0a-9a57-3f0e6f2d8c11

  Full report: tfwatch report 57g2kq4d
";
    assert_eq!(summary(&stored(), false), expected);
    assert_eq!(anstream::adapter::strip_str(&summary(&stored(), true)).to_string(), expected);
}

#[test]
fn the_summary_says_only_what_the_ending_calls_for() {
    let failed = Record { outcome: Outcome::Failed, interrupts: vec![], ..stored() };
    let text = summary(&failed, false);
    assert!(text.contains("state push") && !text.contains("aws_security_group"), "{text}");
    assert_eq!(summary(&Record { errored_state: vec![], ..failed }, false), "");

    let mut stopped = Record { outcome: Outcome::Stopped, errored_state: vec![], ..stored() };
    stopped.interrupts[0].reason = Reason::Sigint;
    let text = summary(&stopped, false);
    assert_holds(&text, &["stopped by Ctrl-C", "terraform import", "lock may still be held"]);
    assert!(text.lines().count() <= 10 && !text.contains("stuck"), "{text}");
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

/// The stored record with hostile text in every field that takes any.
fn hostile(text: &str) -> Record {
    fn fill(value: &mut Value, text: &str) {
        let fixed = ["state", "outcome", "reason", "phase", "cause", "action", "at", "since", "created"];
        match value {
            Value::String(string) if string.contains('\n') => {
                *string = format!("{}\n{text}", printable(text))
            }
            Value::String(string) => *string = text.into(),
            Value::Array(items) => items.iter_mut().for_each(|item| fill(item, text)),
            Value::Object(fields) => fields
                .iter_mut()
                .filter(|(key, _)| !fixed.contains(&key.as_str()) && !key.ends_with("_at"))
                .for_each(|(_, field)| fill(field, text)),
            _ => {}
        }
    }
    let mut value = serde_json::to_value(stored()).unwrap();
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
