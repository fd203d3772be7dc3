//! Asks Terraform itself for a saved plan or for state. Neither command takes a lock or writes
//! anything. They run outside the run, with no terminal, and give way to it for CPU and memory.

use std::fs;
use std::io::BufReader;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, geteuid, kill_process_group, set_parent_process_death_signal, setsid};

use crate::declared::stored::StoredLimits;
use crate::failure::OrLog;
use crate::process::Identity;

const TIME_LIMIT: Duration = Duration::from_mins(3);
const NICENESS: i32 = 10;

#[derive(Clone, Copy)]
pub enum StoredQuery<'a> {
    Plan(&'a str),
    State,
}

/// Runs the same program as `terraform`, in its directory and with its variables.
pub fn run(terraform: Identity, query: StoredQuery<'_>) -> Option<StoredLimits> {
    let program = terraform.executable();
    if fs::symlink_metadata(&program).ok()?.uid() != geteuid().as_raw() {
        tracing::debug!(pid = terraform.pid, "another user's Terraform is not asked for its limits");
        return None;
    }
    let is_state = matches!(query, StoredQuery::State);
    let mut command = Command::new(program);
    match query {
        StoredQuery::Plan(path) => command.args(["show", "-json", path]),
        StoredQuery::State => command.args(["state", "pull"]),
    };
    let is_for_the_run = |name: &str| name.starts_with("TF_LOG") || name.starts_with("TF_CLI_ARGS");
    let variables = terraform.variables().filter(|(name, _)| !is_for_the_run(&name.to_string_lossy()));
    command.arg0("terraform").current_dir(terraform.directory()?);
    command.env_clear().envs(variables).envs([("CHECKPOINT_DISABLE", "1"), ("TF_INPUT", "0")]);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    // SAFETY: the closure makes only system calls, which are async-signal-safe.
    unsafe {
        command.pre_exec(move || {
            setsid()?;
            rustix::process::nice(NICENESS)?;
            // If tfwatch dies, only `state pull` dies with it: killing `show` would orphan its providers.
            Ok(set_parent_process_death_signal(is_state.then_some(Signal::KILL))?)
        })
    };
    let mut child = command.spawn().or_log("ask Terraform for declared limits")?;
    fs::write(format!("/proc/{}/oom_score_adj", child.id()), "1000")
        .or_log("let a look-up give way for memory");

    let output = BufReader::new(child.stdout.take()?);
    let (sender, parsed) = mpsc::channel();
    thread::spawn(move || {
        let limits =
            if is_state { StoredLimits::from_state(output) } else { StoredLimits::from_plan(output) };
        // An error's own words could quote a secret.
        let limits =
            limits.map_err(|error| format!("{:?}", error.classify())).or_log("read Terraform's JSON");
        sender.send(limits).or_log("hand back Terraform's JSON");
    });
    let limits = parsed.recv_timeout(TIME_LIMIT).or_log("wait for Terraform's JSON").flatten();
    // The child is not yet reaped, so its id still names its own group.
    kill_process_group(Pid::from_child(&child), Signal::KILL).or_log("end a look-up");
    child.wait().or_log("reap a look-up");
    limits
}
