//! The soak behind `scripts/soak`. The seed fixes each run's wrapper, moment and way of stopping.

#[path = "../tests/real/support/mod.rs"]
mod support;

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal::{self, SIGHUP, SIGINT, SIGKILL, SIGTERM};
use nix::sys::signal::{kill, killpg};
use support::apply::APPLY;
use support::backend::Backend;
use support::{Project, Running, Tool, sleep};

const AT_ONCE: usize = 4;
const RESOURCES: usize = 4;

/// Each makes the file `next` if it goes on after an apply that did not succeed.
const WRAPPERS: [(&str, &str); 8] = [
    ("none", "APPLY"),
    ("sh", "sh -c 'APPLY || touch next'"),
    ("tee", "bash -o pipefail -c 'APPLY 2>&1 | tee log || touch next'"),
    ("make", "make"),
    ("retry", "sh -c 'APPLY || { touch next; APPLY; }'"),
    ("forwarding", "bash -c 'APPLY & trap \"kill -INT $!\" INT TERM; wait $! || wait $! || touch next'"),
    (
        "python",
        "python3 -c 'import subprocess; subprocess.run(\"APPLY\".split()).returncode and open(\"next\", \"w\")'",
    ),
    ("terragrunt", "terragrunt apply -auto-approve --non-interactive"),
];

const MOMENTS: [&str; 6] = ["start-up", "lock", "plan", "apply", "save", "exit"];

#[derive(Clone, Copy)]
enum To {
    Command,
    Group,
    /// By its pid, past every wrapper.
    Terraform,
}

const WAYS: [(&str, To, &[Signal]); 8] = [
    ("SIGINT straight to Terraform", To::Terraform, &[SIGINT]),
    ("Ctrl-C", To::Group, &[SIGINT]),
    ("Ctrl-C three times", To::Group, &[SIGINT, SIGINT, SIGINT]),
    ("CI burst", To::Group, &[SIGINT, SIGTERM, SIGINT]),
    ("SIGTERM to the group", To::Group, &[SIGTERM]),
    ("SIGTERM to the command", To::Command, &[SIGTERM]),
    ("hangup", To::Group, &[SIGHUP]),
    ("kill -9 of the group", To::Group, &[SIGKILL]),
];

const WENT_ON: &str = "went on to its next command";

const HARMS: [&str; 6] =
    ["second interrupt", "resource lost", "lock held", WENT_ON, "process left", "record untrue"];

/// No harm of tfwatch's doing: a Terraform that is signalled early or late may be gone before it can know.
const WENT_ON_UNTOLD: &str = "went on, after a signal to Terraform alone";

fn main() -> ExitCode {
    let numbers: Vec<u64> = std::env::args().filter_map(|word| word.parse().ok()).collect();
    let [runs, seed] = numbers[..] else { panic!("usage: scripts/soak [RUNS [SEED]]") };
    let [supervised, bare] = ["tfwatch -- ", ""].map(|prefix| soak(prefix, runs, seed));
    println!("| Of {runs} stopped runs (seed {seed}) | tfwatch | bare |\n|---|---|---|");
    for harm in HARMS.into_iter().chain([WENT_ON_UNTOLD]) {
        println!("| {harm} | {} | {} |", supervised.get(harm).unwrap_or(&0), bare.get(harm).unwrap_or(&0));
    }
    ExitCode::from(u8::from(supervised.keys().any(|harm| *harm != WENT_ON_UNTOLD)))
}

fn soak(prefix: &str, runs: u64, seed: u64) -> BTreeMap<&'static str, u32> {
    let (numbers, counts) = (Mutex::new(0..runs), Mutex::new(BTreeMap::new()));
    std::thread::scope(|scope| {
        for _ in 0..AT_ONCE {
            scope.spawn(|| {
                for number in std::iter::from_fn(|| numbers.lock().unwrap().next()) {
                    for harm in stop_one(prefix, &mut fastrand::Rng::with_seed(seed << 32 | number)) {
                        *counts.lock().unwrap().entry(harm).or_default() += 1;
                    }
                }
            });
        }
    });
    counts.into_inner().unwrap()
}

/// A resource exists, as far as the soak is concerned, once its provisioner has made a file.
fn config() -> String {
    let resource = |index: usize| {
        let after = if index < 2 { String::new() } else { format!("terraform_data.r{}", index - 2) };
        format!(
            "resource \"terraform_data\" \"r{index}\" {{\n depends_on = [{after}]\n \
             provisioner \"local-exec\" {{ command = \"touch $HERE/r{index}; sleep 0.4\" }}\n}}\n"
        )
    };
    (0..RESOURCES).map(resource).collect()
}

fn stop_one(prefix: &str, random: &mut fastrand::Rng) -> Vec<&'static str> {
    let (wrapper, line) = WRAPPERS[random.usize(..WRAPPERS.len())];
    let moment = MOMENTS[random.usize(..MOMENTS.len())];
    let (way, to, signals) = WAYS[random.usize(..WAYS.len())];
    let backend = Backend::start();
    let mut project = Project::ready(Tool::TERRAFORM, &(backend.block() + &config()));
    project.env.insert("HERE".into(), project.path("").display().to_string());
    project.link("terragrunt", Tool::TERRAGRUNT.path());
    project.write("terragrunt.hcl", "");
    project.write("Makefile", &format!("all:\n\t{APPLY} || touch next\n"));
    let mut stored = backend.stored();
    (stored.save_delay, stored.answer_delay, stored.requests) = (0.8, 0.1, Vec::new());
    drop(stored);

    let mut run = project.spawn(&format!("exec {prefix}{}", line.replace("APPLY", APPLY)));
    let has_asked = |method: &str| backend.stored().requests.iter().any(|asked| asked == method);
    let (has_come, spread): (&dyn Fn() -> bool, f64) = match moment {
        "start-up" => (&|| true, 0.15),
        "lock" => (&|| has_asked("LOCK"), 0.1),
        "plan" => (&|| has_asked("LOCK") && has_asked("GET"), 0.25),
        "apply" => (&|| project.has("r0"), 0.8),
        "save" => (&|| has_asked("POST"), 0.8),
        _ => (&|| has_asked("UNLOCK"), 0.15),
    };
    wait(has_come);
    sleep(random.f64() * spread);
    for &signal in signals {
        let terraform = || project.processes().into_iter().find(|(_, name)| name == "terraform");
        let _ = match to {
            To::Command => kill(run.pid(), signal),
            To::Group => killpg(run.pid(), signal),
            To::Terraform => terraform().map_or(Ok(()), |(pid, _)| kill(pid, signal)),
        };
        sleep(random.f64() * 0.3);
    }
    let has_ended = wait(|| project.processes().is_empty());
    // A request that a killed Terraform had sent is still answered.
    sleep(1.0);
    run.is_running();

    let mut harms = harms(&project, &backend, &run, has_ended, !prefix.is_empty());
    if let (To::Terraform, Some(harm)) = (to, harms.iter_mut().find(|harm| **harm == WENT_ON)) {
        *harm = WENT_ON_UNTOLD;
    }
    if !prefix.is_empty() && !harms.is_empty() {
        eprintln!("{wrapper}, {way} at {moment}: {harms:?}\n{}{}", run.stdout(), run.stderr());
    }
    harms
}

fn harms(
    project: &Project,
    backend: &Backend,
    run: &Running,
    has_ended: bool,
    has_record: bool,
) -> Vec<&'static str> {
    let saved = backend.resources();
    let is_lost = |name: String| project.has(&name) && !saved.iter().any(|saved| saved.starts_with(&name));
    // A signal that comes before tfwatch has started anything leaves no record.
    let record = project.run("tfwatch report --format json").stdout;
    let record = serde_json::from_str::<serde_json::Value>(&record).ok().filter(|_| has_record);
    let is_untrue =
        record.map_or(has_record && !saved.is_empty(), |record| match record["outcome"].as_str() {
            Some("succeeded") => saved != (0..RESOURCES).map(|index| format!("r{index}")).collect::<Vec<_>>(),
            outcome => outcome != Some("stopped"),
        });
    let found = [
        (run.stdout() + &run.stderr()).contains("Two interrupts received"),
        (0..RESOURCES).any(|index| is_lost(format!("r{index}"))),
        backend.is_locked(),
        project.has("next"),
        !has_ended,
        is_untrue,
    ];
    HARMS.into_iter().zip(found).filter_map(|(harm, is_found)| is_found.then_some(harm)).collect()
}

fn wait(done: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while !done() && start.elapsed() < Duration::from_secs(45) {
        sleep(0.01);
    }
    done()
}
