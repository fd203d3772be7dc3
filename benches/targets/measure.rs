//! Runs one command and finds what it cost, with tfwatch's own processes counted apart.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use nix::sys::wait::{Id, WaitPidFlag, waitid, waitpid};
use nix::time::{clock_getcpuclockid, clock_gettime};
use nix::unistd::Pid;

const SAMPLE_EVERY: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Cost {
    /// Until the command itself exits, which is what its user waits for.
    pub seconds: f64,
    /// CPU seconds of every process.
    pub all_cpu: f64,
    pub own_cpu: f64,
    /// `own_cpu` as it grew.
    pub own_cpu_by_time: Vec<(Timestamp, f64)>,
    /// The sum of the peak resident sizes of tfwatch's processes, in bytes.
    pub own_memory: u64,
    /// The most bytes allocated under the logs' directory.
    pub disk: u64,
}

/// The CPU seconds and peak memory of each of tfwatch's processes, as last seen.
#[derive(Default)]
struct Own(BTreeMap<i32, (f64, u64)>);

pub fn measure(command: &mut Command, expected_code: i32, logs: &Path) -> Cost {
    let errors = tempfile::NamedTempFile::new().unwrap();
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(errors.reopen().unwrap());
    let (mut cost, mut own, cpu_before) = (Cost::default(), Own::default(), children_cpu());
    let (running, ended) = mpsc::channel::<()>();
    let start = Instant::now();
    let mut child = command.spawn().unwrap();
    let pid = Pid::from_raw(child.id() as i32);
    let has_exited = WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT;
    cost.seconds = std::thread::scope(|scope| {
        let (cost, own) = (&mut cost, &mut own);
        scope.spawn(move || {
            while ended.recv_timeout(SAMPLE_EVERY) == Err(RecvTimeoutError::Timeout) {
                children(std::process::id() as i32).into_iter().for_each(|pid| own.sample(pid));
                cost.own_cpu_by_time.push((Timestamp::now(), own.cpu()));
                cost.disk = cost.disk.max(allocated(logs));
            }
        });
        waitid(Id::Pid(pid), has_exited).unwrap();
        let seconds = start.elapsed().as_secs_f64();
        drop(running);
        seconds
    });
    // A process's CPU clock can be read until it is reaped.
    own.sample(pid.as_raw());
    let status = child.wait().unwrap();
    while let Some(orphan) = waitid(Id::All, has_exited).ok().and_then(|status| status.pid()) {
        own.sample(orphan.as_raw());
        waitpid(orphan, None).unwrap();
    }
    assert_eq!(status.code(), Some(expected_code), "{command:?}\n{}", fs::read_to_string(&errors).unwrap());
    Cost {
        all_cpu: children_cpu() - cpu_before,
        own_cpu: own.cpu(),
        own_memory: own.0.values().map(|(_, memory)| memory).sum(),
        disk: cost.disk.max(allocated(logs)),
        ..cost
    }
}

impl Own {
    fn sample(&mut self, pid: i32) {
        let Ok(status) = fs::read_to_string(format!("/proc/{pid}/status")) else { return };
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
        if !field("Name:").is_some_and(|name| name.starts_with("tfw")) {
            // It may have been seen between its fork and its exec.
            self.0.remove(&pid);
            return;
        }
        let (cpu, memory) = self.0.entry(pid).or_default();
        let clock = clock_getcpuclockid(Pid::from_raw(pid)).and_then(clock_gettime);
        *cpu = clock.map_or(*cpu, |time| Duration::from(time).as_secs_f64());
        *memory = field("VmHWM:").map_or(*memory, |kibibytes| kibibytes.parse::<u64>().unwrap() * 1024);
        children(pid).into_iter().for_each(|child| self.sample(child));
    }

    fn cpu(&self) -> f64 {
        self.0.values().map(|(cpu, _)| cpu).sum()
    }
}

fn children(pid: i32) -> Vec<i32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists: String =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    lists.split_whitespace().map(|pid| pid.parse().unwrap()).collect()
}

fn children_cpu() -> f64 {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap();
    (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6
}

/// Holes punched in a file do not count.
fn allocated(path: &Path) -> u64 {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => {
            fs::read_dir(path).into_iter().flatten().flatten().map(|entry| allocated(&entry.path())).sum()
        }
        found => found.map_or(0, |found| found.blocks() * 512),
    }
}
