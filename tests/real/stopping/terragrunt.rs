//! Terragrunt, old and new, over terraform and tofu.

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use serde_json::Value;

use super::twins::{INTERRUPTED_ONCE, ctrl_c, same, saved};
use crate::support::apply::{HELD, HeldApply, RESOURCES, blockers};
use crate::support::backend::Backend;
use crate::support::{Tool, sleep};

const OLD: Tool = Tool::TERRAGRUNT_0_67;
const NEW: Tool = Tool::TERRAGRUNT;

/// A stack whose unit `stuck` is the held apply, and is retried after any error.
struct Stack {
    apply: HeldApply,
    terragrunt: Tool,
    common: String,
}

impl Stack {
    fn new(terragrunt: Tool, tool: Tool, absolute_binary: bool) -> Self {
        let mut apply = HeldApply::with(tool, "");
        apply.link("terragrunt", terragrunt.path());
        let non_interactive =
            if terragrunt == OLD { "TERRAGRUNT_NON_INTERACTIVE" } else { "TG_NON_INTERACTIVE" };
        apply.project.env.insert(non_interactive.into(), "true".into());
        apply.run("rm -r main.tf .terraform").assert_code(0);
        let common =
            if absolute_binary { format!("terraform_binary = {:?}\n", tool.path()) } else { String::new() };
        let stack = Self { apply, terragrunt, common };
        let retry = match terragrunt {
            OLD => "retryable_errors = [\"(?s).*\"]\nretry_sleep_interval_sec = 0\n",
            _ => {
                "errors {\n retry \"all\" {\n retryable_errors = [\"(?s).*\"]\n max_attempts = 3\n sleep_interval_sec = 1\n }\n}\n"
            }
        };
        stack.unit("stuck", retry, &(stack.apply.backend.block() + RESOURCES));
        stack
    }

    fn unit(&self, name: &str, settings: &str, config: &str) {
        self.apply.write(&format!("{name}/terragrunt.hcl"), &format!("{}{settings}", self.common));
        self.apply.write(&format!("{name}/main.tf"), config);
    }

    fn apply_all(&self) -> &'static str {
        match self.terragrunt {
            OLD => "terragrunt run-all apply --terragrunt-ignore-dependency-errors",
            _ => "terragrunt run --all --queue-ignore-errors apply",
        }
    }
}

fn running(command: &str) -> String {
    format!(
        "resource \"terraform_data\" \"work\" {{\n provisioner \"local-exec\" {{ command = \"{command}\" }}\n}}\n"
    )
}

/// Why each Terraform was interrupted. Past the shim, the old Terragrunt `may_retry` once it is told of
/// the stop. Only such a late Terraform has the reason `stop`.
fn reasons(record: &Value, may_retry: bool) -> Vec<&str> {
    let all = record["interrupts"].as_array().unwrap().iter().map(|it| it["reason"].as_str().unwrap());
    all.filter(|reason| !may_retry || *reason != "stop").collect()
}

/// One unit is stuck, one works for longer than the window, and one is queued behind the stuck one.
fn check_stack(terragrunt: Tool, tool: Tool, absolute_binary: bool) {
    let stack = Stack::new(terragrunt, tool, absolute_binary);
    let healthy = Backend::start();
    stack.unit(
        "healthy",
        "",
        &(healthy.block() + &running("for i in $(seq 16); do echo $i; sleep 0.5; done")),
    );
    stack.unit("queued", "dependencies { paths = [\"../stuck\"] }\n", &running("touch $HERE/next"));
    let run = stack.apply.run(&format!("tfwatch --stall 4s -- {}", stack.apply_all())).assert_code(124);
    let output = run.stdout + &run.stderr;
    assert!(output.contains("Interrupt received"), "Terraform's last words are shown: {output}");
    assert_eq!((healthy.resources(), healthy.is_locked()), (vec!["work".to_owned()], false));
    stack.apply.assert_saved_as_interrupted();
    let record = stack.apply.record();
    assert_eq!(reasons(&record, terragrunt == OLD && absolute_binary), ["stall"], "{record:#}");
    assert_eq!(blockers(&record), HELD);
    let unit = &record["blockers"][0]["unit"];
    assert!(
        *unit == stack.apply.path("stuck").to_str().unwrap() || (absolute_binary && unit.is_null()),
        "{unit}"
    );
}

#[test]
fn a_stack_over_terraform() {
    check_stack(NEW, Tool::TERRAFORM, false);
    check_stack(OLD, Tool::TERRAFORM, true);
}

#[test]
fn a_stack_over_tofu() {
    check_stack(NEW, Tool::TOFU, true);
    check_stack(OLD, Tool::TOFU, false);
}

#[test]
fn one_unit() {
    for (terragrunt, tool, absolute_binary) in [
        (NEW, Tool::TOFU, false),
        (OLD, Tool::TERRAFORM, false),
        (NEW, Tool::TERRAFORM, true),
        (OLD, Tool::TOFU, true),
    ] {
        let stack = Stack::new(terragrunt, tool, absolute_binary);
        let run = stack
            .apply
            .start("cd stuck; exec tfwatch --report ../run.json -- terragrunt apply -auto-approve");
        killpg(run.pid(), Signal::SIGINT).unwrap();
        run.finish().assert_code(130);
        stack.apply.assert_saved_as_interrupted();
        let record = serde_json::from_str(&stack.apply.read("run.json")).unwrap();
        assert_eq!(blockers(&record), HELD);
        assert_eq!(
            reasons(&record, terragrunt == OLD && absolute_binary),
            ["sigint"],
            "{}: {record:#}",
            terragrunt.0
        );
    }
}

#[test]
fn a_shutdown_of_forty_seconds_is_one_interrupt_and_no_kill() {
    let stacks = [NEW, OLD].map(|terragrunt| Stack::new(terragrunt, Tool::TERRAFORM, false));
    let runs = stacks.each_ref().map(|stack| {
        let run = stack.apply.start(&format!("tfwatch --grace 5s -- {}", stack.apply_all()));
        stack.apply.backend.stored().save_delay = 40.0;
        killpg(run.pid(), Signal::SIGINT).unwrap();
        run
    });
    sleep(20.0);
    stacks.iter().for_each(|stack| stack.apply.backend.stored().save_delay = 0.0);
    for (stack, run) in stacks.iter().zip(runs) {
        run.finish().assert_code(130);
        stack.apply.assert_stopped_cleanly("stopped", 130, "sigint");
    }
}

#[test]
fn a_unit_that_was_interrupted_from_elsewhere_gets_no_second_interrupt_beside_the_others() {
    let stack = Stack::new(NEW, Tool::TERRAFORM, false);
    stack.apply.backend.stored().save_delay = 5.0;
    let other = Backend::start();
    stack.unit("other", "", &(other.block() + &running("touch $HERE/both; sleep 500")));
    let run = stack.apply.start(&format!("tfwatch -- {}", stack.apply_all()));
    stack.apply.wait_for_file("both");
    let is_stuck = |(pid, name): &(Pid, String)| {
        let directory = std::fs::read_link(format!("/proc/{pid}/cwd")).unwrap_or_default();
        name == "terraform" && directory.iter().any(|part| part == "stuck")
    };
    kill(stack.apply.processes().into_iter().find(is_stuck).unwrap().0, Signal::SIGINT).unwrap();
    run.signal(Signal::SIGINT);
    run.finish().assert_code(130);
    let record = stack.apply.record();
    assert_eq!(reasons(&record, false), ["external", "sigint"]);
    assert_eq!((other.resources(), other.is_locked()), (vec!["work (tainted)".to_owned()], false));
    stack.apply.assert_saved_as_interrupted();
}

#[test]
fn a_hook_that_hangs_is_a_local_command() {
    for terragrunt in [NEW, OLD] {
        let stack = Stack::new(terragrunt, Tool::TERRAFORM, false);
        let hook = "terraform {\n before_hook \"wait\" {\n commands = [\"apply\"]\n execute = [\"sleep\", \"500\"]\n }\n}\n";
        stack.unit("stuck", hook, &running("touch $HERE/next"));
        stack.apply.run(&format!("tfwatch --stall 3s -- {}", stack.apply_all())).assert_code(124);
        let record = stack.apply.record();
        assert_eq!(blockers(&record), [("", "local_command")]);
        assert_eq!(record["blockers"][0]["process"]["name"], "sleep");
        assert!(!stack.apply.has("next"));
        stack.apply.assert_no_process_left();
    }
}

#[test]
fn the_summary_and_the_report_file_are_written_after_a_stop() {
    let found = same(|prefix| {
        let stack = Stack::new(NEW, Tool::TERRAFORM, false);
        stack.unit("stuck", "", &(stack.apply.backend.block() + RESOURCES));
        let run =
            stack.apply.start(&format!("{prefix} terragrunt run --all --report-file report.json apply"));
        ctrl_c(&run);
        let run = run.finish();
        let has_summary = (run.stdout + &run.stderr).contains("Run Summary");
        (saved(&stack.apply), has_summary, stack.apply.read("report.json").contains("stuck"))
    });
    assert_eq!(found, (INTERRUPTED_ONCE.into(), true, true));
}

#[test]
fn the_unit_is_its_own_directory_wherever_terragrunt_keeps_its_copy() {
    for (terragrunt, variable, cache) in
        [(NEW, "TG_DOWNLOAD_DIR", ".terragrunt-cache"), (OLD, "TERRAGRUNT_DOWNLOAD", "../downloads")]
    {
        let stack = Stack::new(terragrunt, Tool::TERRAFORM, false);
        stack.unit("stuck", "terraform { source = \"./\" }\n", &(stack.apply.backend.block() + RESOURCES));
        let run =
            stack.apply.start(&format!("{variable}=$PWD/{cache} exec tfwatch -- {}", stack.apply_all()));
        ctrl_c(&run);
        run.finish().assert_code(130);
        assert_eq!(stack.apply.record()["blockers"][0]["unit"], stack.apply.path("stuck").to_str().unwrap());
    }
}
