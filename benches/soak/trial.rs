//! Runs one case, stops it, and finds what harm that did.

use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use serde_json::Value;

use crate::case::{Case, Extra, Moment, RESOURCES, TUNNEL, To};
use crate::support::apply::APPLY;
use crate::support::backend::Backend;
use crate::support::terminal::Terminal;
use crate::support::{Project, Running, Tool, sleep};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Harm {
    SecondInterrupt,
    ResourceLost,
    LockHeld,
    TrapSkipped,
    DaemonKilled,
    JobCut,
    WentOn,
    ProcessLeft,
    RecordUntrue,
}

/// Each harm's row in the table.
pub const HARMS: [(Harm, &str); 9] = [
    (Harm::SecondInterrupt, "with a second interrupt"),
    (Harm::ResourceLost, "with a resource lost from state"),
    (Harm::LockHeld, "with the lock left held"),
    (Harm::TrapSkipped, "whose trap did not run"),
    (Harm::DaemonKilled, "whose daemon was killed"),
    (Harm::JobCut, "whose parallel job was cut"),
    (Harm::WentOn, "whose script went on after a stop"),
    (Harm::ProcessLeft, "with a process left"),
    (Harm::RecordUntrue, "with an untrue record"),
];

pub struct Ending {
    pub harms: Vec<Harm>,
    pub output: String,
}

enum Seat {
    Pipes(Running),
    Terminal(Terminal),
}

struct Trial<'a> {
    case: &'a Case,
    project: Project,
    backend: Backend,
}

pub fn run(case: &Case, prefix: &str) -> Ending {
    let trial = Trial::prepare(case);
    trial.project.write("start", &format!("echo $$ > leader; exec {prefix} {}\n", case.runner));
    let line = "sh start";
    let seat = if case.on_terminal {
        let terminal = Terminal::open(&trial.project);
        terminal.enter(line);
        Seat::Terminal(terminal)
    } else {
        Seat::Pipes(trial.project.spawn(&format!("exec {line}")))
    };
    trial.stop(&seat);
    trial.project.write("released", "");
    let has_ended = wait(Duration::from_millis(200), || trial.has_ended());
    // A request that a killed Terraform had sent is still answered.
    sleep(1.0);
    let output = match seat {
        Seat::Pipes(mut run) => {
            run.is_running();
            run.stdout() + &run.stderr()
        }
        Seat::Terminal(terminal) if has_ended => {
            terminal.send("\necho the''-end\n");
            terminal.expect("the-end")
        }
        Seat::Terminal(terminal) => terminal.expect(""),
    } + &trial.project.read("log");
    Ending { harms: trial.harms(&output, has_ended, !prefix.is_empty()), output }
}

impl<'a> Trial<'a> {
    fn prepare(case: &'a Case) -> Self {
        let backend = Backend::start();
        let address = backend.address().to_string();
        let mut project = Project::new(Tool::TERRAFORM, &case.config());
        for name in ["", "LOCK_", "UNLOCK_"] {
            project.env.insert(format!("TF_HTTP_{name}ADDRESS"), format!("http://{address}/"));
        }
        project.env.insert("HERE".into(), project.path("").display().to_string());
        project.run("terraform init").assert_code(0);
        project.link("terragrunt", Tool::TERRAGRUNT.path());
        project.link("daemon", "/bin/sleep");
        project.link("service", "/bin/sleep");
        project.write("terragrunt.hcl", "");
        project.write("Makefile", &format!("all:\n\t{APPLY} || touch next\nscript-target:\n\t./script\n"));
        project.write("tunnel", TUNNEL);
        project.write("script", &case.script(address.rsplit(':').next().unwrap()));
        // A file that was open for writing while another thread forked cannot be run for a moment. A copy can.
        project.run("for file in tunnel script; do cp $file copy; mv copy $file; done").assert_code(0);
        let mut stored = backend.stored();
        stored.save_delay = 0.8;
        stored.answer_delay = 0.1;
        stored.requests.clear();
        drop(stored);
        Self { case, project, backend }
    }

    fn stop(&self, seat: &Seat) {
        let Self { case, project, backend } = self;
        let has_asked = |method: &str| backend.stored().requests.iter().any(|asked| asked == method);
        let leader = || project.read("leader").trim().parse().ok().map(Pid::from_raw);
        let (has_come, spread): (&dyn Fn() -> bool, f64) = match case.moment {
            Moment::StartUp => (&|| true, 0.15),
            Moment::Lock => (&|| has_asked("LOCK"), 0.1),
            Moment::Plan => (&|| has_asked("LOCK") && has_asked("GET"), 0.25),
            Moment::Apply => (&|| project.has("r0"), 0.8),
            Moment::Save => (&|| has_asked("POST"), 0.8),
            Moment::Exit => (&|| has_asked("UNLOCK"), 0.15),
        };
        assert!(wait(Duration::from_millis(10), || leader().is_some() && has_come()), "never came: {case:?}");
        sleep(case.delays[0] * spread);
        for (&signal, gap) in case.way.signals.iter().zip(&case.delays[1..]) {
            let leader = leader().unwrap();
            // Its target may have gone by now, or not be there yet.
            let _has_arrived = match (case.way.to, seat) {
                (To::Group, Seat::Terminal(terminal)) if signal == Signal::SIGINT => {
                    terminal.send("\x03");
                    true
                }
                (To::Group, _) => killpg(leader, signal).is_ok(),
                (To::Command, _) => kill(leader, signal).is_ok(),
                (To::Terraform, _) => self.find("terraform").is_some_and(|pid| kill(pid, signal).is_ok()),
                (To::Timeout, _) => self.find("timeout").is_some_and(|pid| kill(pid, signal).is_ok()),
            };
            sleep(gap * 0.3);
        }
    }

    fn find(&self, name: &str) -> Option<Pid> {
        self.project.processes().into_iter().find(|(_, found)| found == name).map(|(pid, _)| pid)
    }

    /// All has gone but a terminal's shell, what is meant to stay, and tfwatch relaying for that.
    fn has_ended(&self) -> bool {
        let is_shell = |pid: &Pid| self.project.read(&format!("/proc/{pid}/cmdline")).ends_with("\0-i\0");
        let mut left = self.project.processes();
        let is_meant = |name: &str| ["daemon", "service", "tunnel"].contains(&name);
        let may_relay = left.iter().any(|(_, name)| is_meant(name))
            && self.record().is_none_or(|it| it["outcome"] != "running");
        left.retain(|(pid, name)| !is_meant(name) && !is_shell(pid));
        left.iter().all(|(_, name)| may_relay && ["tfw-keeper", "tfw-supervisor"].contains(&name.as_str()))
    }

    fn record(&self) -> Option<Value> {
        let files = std::fs::read_dir(self.project.path("../home/.local/state/tfwatch")).ok()?;
        let file =
            files.flatten().map(|it| it.path()).find(|it| it.extension().is_some_and(|it| it == "json"))?;
        serde_json::from_slice(&std::fs::read(file).ok()?).ok()
    }

    fn harms(&self, output: &str, has_ended: bool, is_supervised: bool) -> Vec<Harm> {
        let Self { case, project, backend } = self;
        let saved = backend.resources();
        let names: Vec<_> = (0..RESOURCES).map(|index| format!("r{index}")).collect();
        let is_lost =
            names.iter().any(|name| project.has(name) && !saved.iter().any(|it| it.starts_with(name)));
        let has_service = case.has(Extra::Daemon) && saved.contains(&names[0]);
        // A signal that comes before tfwatch has started anything leaves no record.
        let is_untrue = self.record().map_or(!saved.is_empty(), |record| {
            let is_outcome_true = match record["outcome"].as_str().unwrap() {
                "succeeded" => saved == names || !case.is_stop(),
                "stopped" => case.is_stop(),
                "failed" => !case.is_stop() || case.may_pass_key(),
                _ => false,
            };
            let (state, lock) = (&record["state"], &record["state"]["lock"]);
            let is_lock_true = lock.is_null() || (lock == "held") == backend.is_locked();
            !is_outcome_true || !is_lock_true || (state["saved"] == true && is_lost)
        });
        let is_found = |harm: &Harm| match harm {
            Harm::SecondInterrupt => output.contains("Two interrupts received"),
            Harm::ResourceLost => is_lost,
            Harm::LockHeld => backend.is_locked(),
            Harm::TrapSkipped => project.has("armed") && project.read("cleaned") != "cleaned\n",
            Harm::DaemonKilled => {
                (project.has("daemon-began") && self.find("daemon").is_none())
                    || (has_service && self.find("service").is_none())
            }
            Harm::JobCut => project.has("job-began") && !project.has("job-ended"),
            Harm::WentOn => case.is_stop() && project.has("next"),
            Harm::ProcessLeft => !has_ended,
            Harm::RecordUntrue => is_supervised && is_untrue,
        };
        HARMS.into_iter().map(|(harm, _)| harm).filter(is_found).collect()
    }
}

fn wait(pause: Duration, done: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while start.elapsed() < Duration::from_secs(90) {
        if done() {
            return true;
        }
        std::thread::sleep(pause);
    }
    false
}
