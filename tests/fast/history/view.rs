//! A live run on the screen, in `status`, and in one line.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use tfwatch::record::{
    Action, Blocker, Cause, Outcome, Phase, Record, ResourceCounts, RunProgress, WorkProgress,
};
use tfwatch::report::{status, watch};

use super::past_run;
use crate::sandbox::assert_holds;

fn at(seconds: u64) -> Timestamp {
    past_run(0, vec![]).started_at.unwrap() + Duration::from_secs(seconds)
}

/// Saved after 900 s, with this many creates in flight since the 60th second.
fn live(in_flight: usize) -> Record {
    let vertices = || (0..in_flight).map(|index| Some(format!("aws_db_instance.db[{index}]")));
    let blocker = |vertex| Blocker {
        vertex,
        action: Some(Action::Create),
        cause: Cause::ApiThrottled,
        detail: "RDS/CreateDBInstance throttled 14 times".into(),
        since: Some(at(180)),
        ..Blocker::default()
    };
    let times = |vertex| WorkProgress {
        vertex,
        unit: None,
        began_at: Some(at(60)),
        usual_ms: Some(40_000),
        seconds_left: Some(1080),
    };
    let resources = ResourceCounts { phase: Phase::Apply, done: 5000, failed: 1, running: 2, waiting: 4997 };
    Record {
        outcome: Outcome::Running,
        ended_at: None,
        diagnosed_at: Some(at(900)),
        seconds_left: Some(1080),
        seconds_expected: Some(305),
        blockers: vertices().map(blocker).collect(),
        progress: Some(RunProgress {
            resources: Some(resources),
            work: vertices().map(times).collect(),
            ..RunProgress::default()
        }),
        ..past_run(0, vec![])
    }
}

fn with_units(record: Record, count: usize) -> Record {
    let outcome = |index| ["succeeded", "running", "not_started"][usize::min(index, 2)];
    let unit = |index| serde_json::json!({ "unit": format!("/work/unit{index}"), "outcome": outcome(index) });
    Record { units: serde_json::from_value((0..count).map(unit).collect()).unwrap(), ..record }
}

/// Five seconds after the save.
fn screen(record: &Record, width: u16, height: u16) -> String {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| watch::draw(frame, record, 0, &at(905).to_zoned_datetime(TimeZone::UTC))).unwrap();
    let cells = terminal.backend().buffer().content.chunks(usize::from(width).max(1));
    let lines = cells.map(|line| line.iter().map(|cell| cell.symbol()).collect::<String>());
    lines.map(|line| format!("{}\n", line.trim_end())).collect()
}

#[test]
fn the_screen_has_the_bar_the_work_the_units_and_the_end() {
    let expected = "\
terraform apply                                                    run00000, 15m
/work

█████████████████████████████████████▚▒░░░░░░░░░░░░░░░░░░░░░░░░░░░░░░░░░░░░  50%
5,000 of 10,000 changes done  1 failed  2 running  4,997 waiting
about 5m left, until 00:20:05

IN FLIGHT                       DOING    FOR     USUALLY LIFE          STALLS IN
aws_db_instance.db[0]           creating 14m     40s     quiet 12m     18m
  api_throttled: RDS/CreateDBInstance throttled 14 times

UNITS  1 running, 1 not started, 1 succeeded
unit1                           running
unit2                           not started
unit0                           succeeded

interrupting in 18m if nothing moves                                    q: leave
";
    assert_eq!(screen(&with_units(live(1), 3), 80, 17), expected);
}

#[test]
fn work_that_had_only_just_begun_does_not_age_until_the_next_save() {
    let mut record = live(1);
    let settled = record.forecast();
    record.progress.as_mut().unwrap().work[0].began_at = record.diagnosed_at;
    assert_holds(&screen(&record, 80, 24), &["creating 1s "]);
    assert!(record.forecast() != settled, "it is saved again once the work has run for a second");
}

#[test]
fn any_amount_of_work_fits_any_screen() {
    let crowded = with_units(live(300), 500);
    assert_holds(&screen(&crowded, 80, 24), &["api_throttled", "and 291 more", "and 498 more", "q: leave"]);
    for (width, height) in
        [0, 1, 2, 7, 30, 300].into_iter().flat_map(|width| [0, 1, 8, 9, 11, 90].map(|it| (width, it)))
    {
        for record in [&crowded, &live(0), &Record::default()] {
            let screen = screen(record, width, height);
            assert_eq!(screen.contains("q: leave"), width >= 30 && height > 0, "{screen}");
        }
    }
}

#[test]
fn text_from_a_run_cannot_command_the_terminal() {
    let mut record = with_units(live(1), 1);
    let escape = "\x1b[2J";
    record.command.push(escape.into());
    record.directory = Some(escape.into());
    record.units[0].unit = format!("/{escape}");
    record.blockers[0] = Blocker { vertex: Some(escape.into()), detail: escape.into(), ..Blocker::default() };
    assert_eq!(screen(&record, 80, 24).matches(r"\u001b[2J").count(), 5);
}

#[test]
fn status_and_its_one_line_say_how_far_the_run_is() {
    let how_far = "5,000 of 10,000 changes done, 1 failed, about 5m";
    assert_holds(&status::one_run(&live(1), at(905)), &[&format!("{how_far} left\n"), "; usually 40s\n"]);
    let headline = tfwatch::report::headline(&live(2));
    assert!(
        headline.starts_with(&format!("{how_far} 5s left; aws_db_instance.db[0] and 1 more")),
        "{headline}"
    );
    assert_holds(&headline, &["; interrupting in 18m if nothing moves"]);
}

#[test]
fn nothing_speaks_of_interrupting_under_warn_only() {
    for seconds_left in [None, Some(600)] {
        let record = Record { warn_only: true, seconds_left, ..live(1) };
        for text in
            [status::one_run(&record, at(905)), tfwatch::report::headline(&record), screen(&record, 100, 24)]
        {
            assert!(text.contains("--warn-only") && !text.contains("interrupting"), "{text}");
            assert_eq!(text.contains("--timeout ends it in"), seconds_left.is_some(), "{text}");
        }
    }
}
