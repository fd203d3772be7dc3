//! The GitHub Action's steps, run as the runner does, against a release on loopback.

use std::fs;

use nix::sys::signal::Signal;

use super::receiver::Receiver;
use super::{HANG, HANG_RULE};
use crate::support::apply::{APPLY, HeldApply};
use crate::support::{Finished, Project, Tool, wait_until};

const ACTION: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/action");

/// What setup-terraform puts on `PATH`: a Node script with no signal handler, which runs the real
/// program by its full path.
const SETUP_TERRAFORM: &str = r#"#!/usr/bin/env node
const child = require("child_process").spawn(process.env.TERRAFORM_CLI_PATH + "/terraform-bin", process.argv.slice(2));
child.stdout.pipe(process.stdout);
child.stderr.pipe(process.stderr);
child.on("close", (code) => (process.exitCode = code));
"#;

/// Reads what earlier steps have left in the runner's files, as the runner does before each step.
const BEFORE_STEP: &str = r#"
export GITHUB_ACTIONS=true RUNNER_TEMP=$HOME GITHUB_ACTION_REPOSITORY=some/tfwatch TERRAFORM_CLI_PATH=$PWD/../setup
for file in PATH ENV STATE OUTPUT; do export "GITHUB_$file=$HOME/$file"; touch "$HOME/$file"; done
PATH=$TERRAFORM_CLI_PATH:/usr/bin:/bin:$NODE_DIRECTORY
while read -r line; do PATH=$line:$PATH; done <"$GITHUB_PATH"
while read -r line; do export "$line"; done <"$GITHUB_ENV"
while read -r line; do export "STATE_$line"; done <"$GITHUB_STATE"
"#;

struct Job<'a> {
    project: &'a Project,
    server: Receiver,
}

impl<'a> Job<'a> {
    /// A job that has run setup-terraform.
    fn new(project: &'a Project) -> Self {
        project.write("../before-step", BEFORE_STEP);
        project.write("../setup/terraform", SETUP_TERRAFORM);
        let version = env!("CARGO_PKG_VERSION");
        let name = format!("tfwatch-{version}-{}-unknown-linux-gnu", std::env::consts::ARCH);
        // The archive holds a link to the program, which is too large to pack in each test.
        let release = format!(
            "cd ..; cp -P bin/terraform setup/terraform-bin; mkdir -p release {name}/bin; cp -P bin/tfwatch {name}/bin; \
            tar -czf release/{name}.tar.gz {name}; cd release; sha256sum *.gz >SHA256SUMS"
        );
        project.run(&release).assert_code(0);
        let files = project.path("../release");
        let server = Receiver::answering(move |url| {
            let name = url.strip_prefix(&format!("/some/tfwatch/releases/download/v{version}/"));
            name.and_then(|name| fs::read(files.join(name)).ok())
                .map_or((404, Vec::new()), |file| (200, file))
        });
        Self { project, server }
    }

    fn line(&self, command: &str) -> String {
        let url = self.server.url();
        format!(
            "NODE_DIRECTORY=$(dirname $(command -v node)); . ../before-step; GITHUB_SERVER_URL={url} {command}"
        )
    }

    fn install(&self, inputs: &str) -> Finished {
        self.project.run(&self.line(&format!("env {inputs} node {ACTION}/main.mjs")))
    }

    /// The line for a `run:` step, which the runner gives to bash as a file.
    fn step(&self, script: &str) -> String {
        self.project.write("../step.sh", script);
        self.line("exec bash -e ../step.sh")
    }

    fn post(&self) -> Finished {
        self.project.run(&self.line(&format!("node {ACTION}/post.mjs"))).assert_code(0)
    }
}

#[test]
fn an_unchanged_step_is_supervised_and_a_stall_sets_its_outputs() {
    let project = Project::new(Tool::TERRAFORM, HANG);
    project.write("tfwatch.toml", HANG_RULE);
    let job = Job::new(&project);
    job.install("").assert_code(0);
    project.run(&job.step("! command -v tofu")).assert_code(0);
    let stalled = project.run(&job.step(APPLY)).assert_code(124);
    assert!(stalled.stderr.contains("::error title=tfwatch"), "{stalled:?}");
    let outputs = project.read("../home/OUTPUT");
    let run = format!("run={}", project.record()["id"].as_str().unwrap());
    for output in
        ["stalled=true", "outcome=stalled", "vertex=terraform_data.hang", "cause=local_command", &run]
    {
        assert!(outputs.contains(&format!("\ntfwatch-{output}\n")), "{outputs}");
    }
    assert_eq!(job.post().stdout, "");

    project.run("echo \"$PWD/../setup\" >>~/PATH").assert_code(0);
    assert!(job.post().stdout.contains("terraform was installed after tfwatch"));
}

#[test]
fn a_release_that_is_missing_or_altered_is_not_installed() {
    let project = Project::new(Tool::TERRAFORM, "");
    let job = Job::new(&project);
    let refusal = |inputs: &str, message: &str| {
        let stdout = job.install(inputs).assert_code(1).stdout;
        assert!(stdout.starts_with("::error") && stdout.contains(message), "{stdout}");
        assert_eq!(project.read("../home/PATH"), "");
    };
    refusal("INPUT_VERSION=9.9.9", "cannot download SHA256SUMS");
    refusal("INPUT_VERSION=latest", "such as 0.1.0");
    refusal(&format!("INPUT_DOWNLOAD-URL={}/mirror", job.server.url()), "cannot download");
    refusal(&format!("INPUT_SHA256={}", "0".repeat(64)), "has the checksum");
    project.run("for file in ../release/*.gz; do echo >>$file; done").assert_code(0);
    refusal("", "has the checksum");
    job.post();
}

/// The runner sends SIGINT, SIGTERM and SIGKILL to the step's first process only. After the post
/// steps it kills whatever is left, so by then state has to be saved and unlocked.
#[test]
fn a_cancelled_job_keeps_its_state_and_frees_its_lock() {
    for script in [format!("{APPLY}\ntouch next"), format!("exec {APPLY}")] {
        let apply = HeldApply::new();
        let job = Job::new(&apply);
        job.install("").assert_code(0);
        let mut step = apply.start(&job.step(&script));
        step.signal(Signal::SIGINT);
        if script.starts_with("exec") {
            wait_until("the save has begun", || {
                apply.backend.stored().requests.iter().any(|it| it == "POST")
            });
        }
        for signal in [Signal::SIGTERM, Signal::SIGKILL] {
            if step.is_running() {
                step.signal(signal);
            }
        }
        step.finish();
        job.post();
        assert_eq!(apply.backend.resources(), ["first", "held (tainted)"]);
        assert!(!apply.backend.is_locked());
        assert_eq!(apply.record()["interrupts"].as_array().unwrap().len(), 1);
        apply.assert_saved_as_interrupted();
    }
}

#[test]
fn the_post_step_leaves_another_jobs_run_alone() {
    let apply = HeldApply::new();
    let job = Job::new(&apply);
    job.install("INPUT_LINKS=false").assert_code(0);
    apply.run(&job.step("test $(command -v terraform) = $TERRAFORM_CLI_PATH/terraform")).assert_code(0);
    let other = apply.start(&format!("TFWATCH_JOB=another tfwatch -- {APPLY}"));
    assert_eq!(job.post().stdout, "");
    apply.release("true");
    other.finish().assert_code(0);
}
