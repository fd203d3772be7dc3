//! Measures the estimate against the truth, and what `history` and the live view cost.
//!
//! `TFWATCH_TOOLS` names the tools that `scripts/test` installs, and `TFWATCH_BIN` another tfwatch to measure.
//! Arguments pick the parts: `accuracy`, `history`, `view`.

#[path = "../tests/real/support/mod.rs"]
mod support;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::Value;
use support::terminal::Terminal;
use support::{Project, Tool, sleep};
use tfwatch::record::{Outcome, Record, Span};

const APPLY: &str = "tfwatch -- terraform apply -auto-approve";

/// Each resource, its seconds, and those that it waits for: a long chain, a short one, and a fan.
const STACK: [(&str, u32, &[&str]); 11] = [
    ("network", 6, &[]),
    ("database", 16, &["network"]),
    ("schema", 10, &["database"]),
    ("cluster", 8, &["network"]),
    ("nodes", 8, &["cluster"]),
    ("bucket", 4, &[]),
    ("queue", 6, &[]),
    ("api", 8, &["schema", "nodes"]),
    ("worker", 6, &["schema", "nodes", "queue"]),
    ("web", 8, &["nodes", "bucket"]),
    ("dns", 6, &["api", "web"]),
];

/// Added for the third run, at the end of the longest path. Neither takes its type's usual time.
const NEW: [(&str, u32, &[&str]); 2] = [("certificate", 6, &["dns"]), ("monitor", 9, &["certificate"])];

fn config(resources: &[(&str, u32, &[&str])]) -> String {
    let block = |(name, seconds, needs): &(&str, u32, &[&str])| {
        let needs: Vec<_> = needs.iter().map(|need| format!("terraform_data.{need}")).collect();
        format!(
            "resource \"terraform_data\" \"{name}\" {{\n depends_on = [{}]\n \
             provisioner \"local-exec\" {{ command = \"sleep {seconds}\" }}\n}}\n",
            needs.join(", ")
        )
    };
    resources.iter().map(block).collect()
}

fn newest(project: &Project) -> Value {
    serde_json::from_str::<Value>(&project.run("tfwatch status --json").stdout).unwrap()[0].clone()
}

/// The seconds that the third run was expected to take from half-way, and those that it took.
fn at_half_way(options: &str, new: &[(&str, u32, &[&str])]) -> (f64, f64) {
    let project = Project::ready(Tool::TERRAFORM, &config(&STACK));
    for _ in 0..2 {
        project.run(&format!("{APPLY} && rm terraform.tfstate")).assert_code(0);
    }
    project.write("new.tf", &config(new));
    let start = Instant::now();
    let mut run = project.spawn(&format!("{APPLY} {options}"));
    let mut readings = Vec::new();
    while run.is_running() {
        readings.push((newest(&project)["seconds_expected"].as_f64(), start.elapsed().as_secs_f64()));
        sleep(0.5);
    }
    let length = start.elapsed().as_secs_f64();
    run.finish().assert_code(0);
    let (expected, at) = readings.into_iter().find(|&(_, at)| at >= length / 2.0).unwrap();
    (expected.expect("there is no estimate at half-way"), length - at)
}

fn accuracy() -> bool {
    let cases = [
        ("as before", "", &[][..]),
        ("-parallelism=2", "-parallelism=2", &[]),
        ("two new resources", "", &NEW),
        ("both", "-parallelism=2", &NEW),
    ];
    let results = std::thread::scope(|scope| {
        cases
            .map(|(_, options, new)| scope.spawn(move || at_half_way(options, new)))
            .map(|it| it.join().unwrap())
    });
    let mut is_met = true;
    for ((name, ..), (expected, truth)) in cases.into_iter().zip(results) {
        let error = (expected - truth) / truth * 100.0;
        println!(
            "estimate at half-way, {name}: {expected} s for {truth:.1} s, {error:+.0}% (target: within 20%)"
        );
        is_met &= error.abs() <= 20.0;
    }
    is_met
}

/// A project with 1,000 records of an apply of this many resources, made from a real one.
fn with_records(resources: usize) -> Project {
    let project = Project::ready(Tool::TERRAFORM, "resource \"terraform_data\" \"one\" {}");
    project.run(APPLY).assert_code(0);
    let mut record: Record = serde_json::from_value(project.record()).unwrap();
    let spans = record.timeline.iter().filter(|span| span.vertex == "terraform_data.one");
    let instances = |span: &Span| {
        let instance =
            |index| Span { vertex: format!("module.app.terraform_data.many[{index}]"), ..span.clone() };
        (0..resources).map(instance).collect::<Vec<_>>()
    };
    record.timeline = spans.flat_map(instances).collect();
    assert_eq!((record.outcome, record.timeline.len()), (Outcome::Succeeded, 2 * resources));
    tfwatch::history::times::complete(&mut record);
    // A stored run is known by its file's name, so links serve as copies and spare the disk.
    let path = |number| project.path(&format!("../home/.local/state/tfwatch/run{number:05}.json"));
    std::fs::write(path(0), tfwatch::text::json(&record)).unwrap();
    (1..999).for_each(|number| std::fs::hard_link(path(0), path(number)).unwrap());
    project
}

/// The median wall and CPU milliseconds of a command.
fn timed(project: &Project, command: &str) -> [f64; 2] {
    let once = |_| {
        let run = project.run(&format!("TIMEFORMAT='%R %U %S'; time {command} >/dev/null")).assert_code(0);
        let times: Vec<f64> = run.stderr.split_whitespace().map(|time| time.parse().unwrap()).collect();
        [times[0], times[1] + times[2]]
    };
    let mut runs: Vec<_> = (0..9).map(once).collect();
    [0, 1].map(|kind| {
        runs.sort_by(|a, b| a[kind].total_cmp(&b[kind]));
        runs[4][kind] * 1000.0
    })
}

fn history() -> bool {
    let mut is_met = true;
    for resources in [10, 1000, 10_000] {
        let project = with_records(resources);
        let [wall, cpu] = timed(&project, "tfwatch history");
        println!(
            "history, 1,000 runs of {resources} resources: {wall:.0} ms, {cpu:.0} ms of CPU (target: 200 ms)"
        );
        is_met &= wall < 200.0;
    }
    let [with, without] = [with_records(10_000), Project::ready(Tool::TERRAFORM, "")].map(|project| {
        let start = |_| {
            let launched = Timestamp::now().as_millisecond();
            project.run("tfwatch -- date +%s%3N").stdout.trim().parse::<i64>().unwrap() - launched
        };
        (0..9).map(start).min().unwrap()
    });
    println!("a command starts after {with} ms with 1,000 large records, and {without} ms with none");
    is_met
}

/// With 10,000 resources waiting behind one that hangs.
fn view() -> bool {
    let config = r#"
        resource "terraform_data" "gate" {
          provisioner "local-exec" { command = "sleep 3600" }
        }
        resource "terraform_data" "many" {
          count      = 10000
          depends_on = [terraform_data.gate]
        }"#;
    let project = Project::ready(Tool::TERRAFORM, config);
    let run = project.spawn(&format!("{APPLY} >/dev/null"));
    while newest(&project)["blockers"][0]["cause"] != "local_command" {
        sleep(2.0);
    }
    let terminal = Terminal::open(&project);
    terminal.enter("sh -c 'echo $$ > view.pid; exec tfwatch status --watch'");
    terminal.expect("10,001");
    let stat = format!("/proc/{}/schedstat", project.read("view.pid").trim());
    let used = || Duration::from_nanos(project.read(&stat).split(' ').next().unwrap().parse().unwrap());
    let (before, start) = (used(), Instant::now());
    sleep(60.0);
    let share = (used() - before).div_duration_f64(start.elapsed()) * 100.0;
    println!("the view, 10,000 resources: {share:.2}% of a core (target: 1%)");
    drop(run);
    share < 1.0
}

fn main() -> ExitCode {
    let asked: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let parts = [("accuracy", accuracy as fn() -> bool), ("history", history), ("view", view)];
    let chosen = parts.into_iter().filter(|(name, _)| asked.is_empty() || asked.iter().any(|it| it == name));
    let missed = chosen.filter(|(_, measure)| !measure()).count();
    ExitCode::from(u8::from(missed > 0))
}
