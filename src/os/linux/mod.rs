//! Every call that only Linux has: `/proc`, ELF, netlink, subreapers, signal descriptors and sparse files.
//! A port to another system replaces this module.

mod descriptors;
mod details;
pub mod disk;
mod identity;
pub mod inherited;
pub mod inhibitor;
mod scanner;
mod traffic;

use std::ffi::CStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::path::PathBuf;
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, FcntlArg, fallocate, fcntl};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::time::{ClockId, clock_gettime};

use crate::failure::OrLog;

pub use descriptors::Listeners;
pub use details::DetailReader;
pub use identity::{
    ancestor_executables, ancestors, can_list_processes, cgroup_neighbours, has_ancestor_named, own_unit,
};
pub use scanner::{Lister, Outsiders};

/// Names this process in `ps`, so that `pkill tfwatch` reaches only the foreground one.
pub fn name_process(name: &CStr) {
    prctl::set_name(name).or_log("name this process");
}

/// Makes orphans below this process its children, so that none leaves the run's tree.
pub fn adopt_orphans() {
    prctl::set_child_subreaper(true).or_log("adopt orphans");
}

/// Has this signal sent to this process when its parent dies.
pub fn signal_when_orphaned(signal: Signal) {
    prctl::set_pdeathsig(signal).or_log("watch the parent");
}

/// The descriptors above stderr that this process was given. Its own are all close-on-exec.
pub fn inherited_descriptors() -> Vec<RawFd> {
    let entries = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let listed: Vec<RawFd> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    // SAFETY: F_GETFD only asks about the number.
    listed.into_iter().filter(|&fd| fd > 2 && unsafe { libc::fcntl(fd, libc::F_GETFD) } == 0).collect()
}

/// Unlike the time of day, it leaves out waiting for a core on a loaded machine.
pub fn thread_cpu_time() -> Duration {
    clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).map(Duration::from).unwrap_or_default()
}

/// A short name for an open directory: a socket's address holds only 107 bytes.
pub fn short_path(directory: &File) -> PathBuf {
    format!("/proc/self/fd/{}", directory.as_raw_fd()).into()
}

/// Sets disk aside for an empty file, so that it can still be written when the disk is full.
pub fn reserve(file: &File, bytes: i64) {
    fallocate(file, FallocateFlags::FALLOC_FL_KEEP_SIZE, 0, bytes).or_log("reserve disk");
}

pub fn widen_pipe(pipe: impl AsFd, bytes: i32) {
    fcntl(pipe, FcntlArg::F_SETPIPE_SZ(bytes)).or_log("widen a pipe");
}

/// Whether a process is blocked in `read` on this terminal, which must be open non-blocking.
/// A blocked reader holds the terminal's read lock, so an empty read fails exactly then.
pub fn has_blocked_reader(terminal: &File) -> bool {
    nix::unistd::read(terminal, &mut []) == Err(Errno::EAGAIN)
}

/// Has a terminal send SIGINT to its foreground group, as Ctrl-C does. Unlike `kill`, that also
/// reaches the processes of other users.
pub fn interrupt_foreground(master: &File) -> nix::Result<()> {
    // SAFETY: TIOCSIG takes the signal's number.
    Errno::result(unsafe { libc::ioctl(master.as_raw_fd(), libc::TIOCSIG, libc::SIGINT) }).map(drop)
}

/// Blocked signals, delivered through a descriptor.
pub struct Signals(pub SignalFd);

pub struct Received {
    pub signal: Signal,
    /// The terminal raised it for a key, rather than a process with `kill`.
    pub from_keyboard: bool,
}

impl Signals {
    pub fn catch(signals: &[Signal]) -> io::Result<Self> {
        let set: SigSet = signals.iter().copied().collect();
        set.thread_block()?;
        Ok(Self(SignalFd::with_flags(&set, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?))
    }

    pub fn take(&self) -> Option<Received> {
        let info = self.0.read_signal().ok()??;
        let signal = Signal::try_from(info.ssi_signo as i32).ok()?;
        Some(Received { signal, from_keyboard: info.ssi_code == libc::SI_KERNEL })
    }
}
