//! What other processes hold open.

use std::fs::{self, File};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::PathBuf;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use procfs::net::{self, TcpState};
use rustc_hash::FxHashSet;

use crate::process::Identity;

/// One open descriptor of another process.
#[derive(Clone, Debug)]
pub struct Descriptor {
    pub number: u32,
    link: PathBuf,
    file: fs::Metadata,
}

impl Identity {
    pub fn descriptor(self, number: u32) -> Option<Descriptor> {
        let link = self.path(&format!("fd/{number}"));
        Some(Descriptor { number, file: fs::metadata(&link).ok()?, link })
    }

    /// In rising order, and read only as far as they are wanted.
    pub fn descriptors(self) -> impl Iterator<Item = Descriptor> {
        let entries = fs::read_dir(self.path("fd")).into_iter().flatten().flatten();
        entries.filter_map(move |entry| self.descriptor(entry.file_name().to_str()?.parse().ok()?))
    }

    /// The inodes of its sockets.
    pub(super) fn sockets(self) -> impl Iterator<Item = u64> {
        self.descriptors().filter(|it| it.file.file_type().is_socket()).map(|it| it.file.ino())
    }
}

impl Descriptor {
    /// Device and inode: the same for both ends of a pipe.
    pub fn file_id(&self) -> (u64, u64) {
        (self.file.dev(), self.file.ino())
    }

    pub fn is_terminal(&self) -> bool {
        fs::read_link(&self.link).is_ok_and(|target| target.starts_with("/dev/pts"))
    }

    /// Whether it is a terminal to which a write would have to wait.
    pub fn is_full_terminal(&self) -> bool {
        let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
        let has_no_room = |terminal: File| {
            poll(&mut [PollFd::new(terminal.as_fd(), PollFlags::POLLOUT)], PollTimeout::ZERO) == Ok(0)
        };
        self.is_terminal()
            && File::options().write(true).custom_flags(flags).open(&self.link).is_ok_and(has_no_room)
    }
}

/// The sockets that accept connections.
pub struct Listeners(FxHashSet<u64>);

impl Listeners {
    pub fn read() -> Self {
        let tcp = [net::tcp(), net::tcp6()].into_iter().flatten().flatten();
        let tcp = tcp.filter(|socket| socket.state == TcpState::Listen).map(|socket| socket.inode);
        let unix = net::unix().into_iter().flatten().filter(|socket| socket.path.is_some());
        Self(tcp.chain(unix.map(|socket| socket.inode)).collect())
    }

    pub fn include_one_of(&self, process: Identity) -> bool {
        process.sockets().any(|socket| self.0.contains(&socket))
    }
}
