//! Runs one command and finds what it cost, with tfwatch's own processes counted apart.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::ops::Range;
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
    /// The part of `own_cpu` that shims and their witnesses took.
    pub shim_cpu: f64,
    /// `own_cpu` as it grew.
    pub own_cpu_by_time: Vec<(Timestamp, f64)>,
    /// The most bytes that tfwatch's processes had resident together, with shared pages counted once.
    pub own_memory: u64,
    /// The highest peak resident size of any provider.
    pub provider_memory: u64,
    /// The most bytes allocated under the logs' directory.
    pub disk: u64,
}

impl Cost {
    /// tfwatch's CPU in this time, in percent of one core.
    pub fn load_in(&self, time: Range<Timestamp>) -> f64 {
        let samples: Vec<_> = self.own_cpu_by_time.iter().filter(|(at, _)| time.contains(at)).collect();
        let (first, last) = (samples[0], samples[samples.len() - 1]);
        100.0 * (last.1 - first.1) / last.0.duration_since(first.0).as_secs_f64()
    }
}

#[derive(Default)]
struct Own {
    /// The CPU seconds of each of tfwatch's processes, as last seen.
    cpu: BTreeMap<i32, f64>,
    shims: BTreeSet<i32>,
    /// Their memory in this round of sampling.
    memory: u64,
    provider_memory: u64,
}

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
                cost.own_memory = cost.own_memory.max(std::mem::take(&mut own.memory));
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
        shim_cpu: own.shims.iter().filter_map(|pid| own.cpu.get(pid)).sum(),
        provider_memory: own.provider_memory,
        disk: cost.disk.max(allocated(logs)),
        ..cost
    }
}

impl Own {
    fn sample(&mut self, pid: i32) {
        let read = |name: &str| fs::read_to_string(format!("/proc/{pid}/{name}")).unwrap_or_default();
        let bytes = |file: &str, field: &str| {
            let value = read(file)
                .lines()
                .find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse().ok());
            value.unwrap_or(0_u64) * 1024
        };
        let name = read("comm");
        if name.starts_with("tfw") {
            if let Ok(time) = clock_getcpuclockid(Pid::from_raw(pid)).and_then(clock_gettime) {
                self.cpu.insert(pid, Duration::from(time).as_secs_f64());
            }
            self.shims.extend(matches!(name.trim(), "tfw-shim" | "tfw-witness").then_some(pid));
            self.memory += bytes("smaps_rollup", "Pss:");
        } else if name.starts_with("terraform-prov") {
            self.provider_memory = self.provider_memory.max(bytes("status", "VmHWM:"));
            return;
        } else if !name.is_empty() {
            // It may have been seen between its fork and its exec.
            self.cpu.remove(&pid);
        }
        children(pid).into_iter().for_each(|child| self.sample(child));
    }

    fn cpu(&self) -> f64 {
        self.cpu.values().sum()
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
