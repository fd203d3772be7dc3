//! One process, known by more than its id; and the processes around this one.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use bstr::ByteSlice;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use procfs::FromRead;
use procfs::process::{Process as Entry, Stat};

use crate::process::Identity;

pub fn stat(pid: i32) -> Option<Stat> {
    Stat::from_file(format!("/proc/{pid}/stat")).ok()
}

impl Identity {
    pub fn of(pid: i32) -> Option<Self> {
        stat(pid).map(|stat| Self { pid, started: stat.starttime })
    }

    fn stat_even_if_exited(self) -> Option<Stat> {
        stat(self.pid).filter(|stat| stat.starttime == self.started)
    }

    fn stat(self) -> Option<Stat> {
        self.stat_even_if_exited().filter(|stat| !has_exited(stat))
    }

    pub(super) fn path(self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.pid).into()
    }

    pub fn is_alive(self) -> bool {
        self.stat().is_some()
    }

    /// It has exited, and its parent has not waited for it.
    pub fn is_unreaped(self) -> bool {
        self.stat_even_if_exited().is_some_and(|stat| has_exited(&stat))
    }

    pub fn is_stopped(self) -> bool {
        self.stat().is_some_and(|stat| stat.state == 'T')
    }

    /// A thread that waits for the disk counts too.
    pub fn has_runnable_thread(self) -> bool {
        let threads = procfs::process::Process::new(self.pid).and_then(|process| process.tasks());
        let mut states =
            threads.into_iter().flatten().filter_map(|thread| Some(thread.ok()?.stat().ok()?.state));
        states.any(|state| matches!(state, 'R' | 'D'))
    }

    pub fn ignores(self, signal: Signal) -> bool {
        self.stat().is_some_and(|stat| stat.sigignore & (1 << (signal as u32 - 1)) != 0)
    }

    /// False for a process of another user, such as one below sudo.
    pub fn may_be_signalled(self) -> bool {
        kill(Pid::from_raw(self.pid), None).is_ok()
    }

    pub fn parent(self) -> Option<i32> {
        self.stat().map(|stat| stat.ppid)
    }

    pub fn group(self) -> Option<i32> {
        self.stat().map(|stat| stat.pgrp)
    }

    pub fn session(self) -> Option<i32> {
        self.stat().map(|stat| stat.session)
    }

    /// Whether a thread waits for room in a pipe or a socket. `None` where the kernel does not say.
    pub fn is_blocked_writing(self) -> Option<bool> {
        let threads = fs::read_dir(self.path("task")).ok()?.flatten();
        let places = threads.filter_map(|thread| fs::read_to_string(thread.path().join("wchan")).ok());
        let is_write = |place: String| {
            ["pipe_write", "pipe_wait", "sock_alloc_send"].iter().any(|it| place.contains(it))
        };
        places.filter(|place| place != "0").map(is_write).max()
    }

    /// Raw: they may hold secrets.
    pub fn arguments(self) -> Vec<String> {
        Entry::new(self.pid).and_then(|process| process.cmdline()).unwrap_or_default()
    }

    /// A path that opens its executable, even one that has been deleted.
    pub fn executable(self) -> PathBuf {
        self.path("exe")
    }

    pub fn directory(self) -> Option<PathBuf> {
        fs::read_link(self.path("cwd")).ok()
    }

    pub fn variables(self) -> impl Iterator<Item = (OsString, OsString)> {
        let owned = |bytes: &[u8]| OsStr::from_bytes(bytes).to_owned();
        let all: Vec<_> =
            entries(&self.environment()).map(|(name, value)| (owned(name), owned(value))).collect();
        all.into_iter()
    }

    pub fn variable(self, name: &str) -> Option<OsString> {
        let environment = self.environment();
        let (_, value) = entries(&environment).find(|(known, _)| *known == name.as_bytes())?;
        Some(OsStr::from_bytes(value).into())
    }

    /// Empty if it cannot be read. The file has no size, so without room it would be read in many small pieces.
    fn environment(self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(16 << 10);
        let read = File::open(self.path("environ")).and_then(|mut file| file.read_to_end(&mut bytes));
        if read.is_ok() { bytes } else { Vec::new() }
    }
}

/// The names and values in an environment.
fn entries(environment: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    environment.split_str("\0").filter_map(|entry| entry.split_once_str("="))
}

/// A process whose first thread has exited reads `Z` while its others still run.
pub fn has_exited(stat: &Stat) -> bool {
    matches!(stat.state, 'Z' | 'X') && stat.num_threads <= 1
}

/// The processes above this one, nearest first.
fn ancestor_stats() -> impl Iterator<Item = Stat> {
    std::iter::successors(stat(nix::unistd::getppid().as_raw()), |child| stat(child.ppid))
}

pub fn ancestors() -> impl Iterator<Item = Identity> {
    ancestor_stats().map(|stat| Identity { pid: stat.pid, started: stat.starttime })
}

/// False without `/proc`, or with that of another pid namespace.
pub fn can_list_processes() -> bool {
    fs::read_link("/proc/self").is_ok_and(|own| own.as_os_str() == std::process::id().to_string().as_str())
}

/// The executables of the processes above this one, nearest first.
pub fn ancestor_executables() -> impl Iterator<Item = PathBuf> {
    ancestors().map(Identity::executable)
}

pub fn has_ancestor_named(name: &std::ffi::CStr) -> bool {
    ancestor_stats().any(|stat| stat.comm.as_bytes() == name.to_bytes())
}

/// The other processes in this one's control group: in a service, all that survives of it.
pub fn cgroup_neighbours() -> Vec<Identity> {
    let own = fs::read("/proc/self/cgroup").ok();
    let all = procfs::process::all_processes().into_iter().flatten().flatten();
    all.filter(|it| it.pid != std::process::id() as i32)
        .filter_map(|it| Identity::of(it.pid))
        .filter(|id| own.is_some() && fs::read(id.path("cgroup")).ok() == own && id.is_alive())
        .collect()
}

/// The systemd service that this process runs in.
pub fn own_unit() -> Option<String> {
    let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
    groups
        .lines()
        .filter_map(|line| line.rsplit('/').next())
        .find(|name| name.ends_with(".service"))
        .map(str::to_owned)
}
