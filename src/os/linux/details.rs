//! Reads what processes hold open: connections, pipes and terminals.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use nix::sys::termios::{LocalFlags, tcgetattr};
use procfs::process::{FDPermissions, FDTarget, Process as Entry};
use rustc_hash::FxHashSet;

use super::traffic::SocketTable;
use crate::failure::OrLog;
use crate::process::details::{ProcessDetails, TerminalReader, TerminalUse};
use crate::process::{Identity, Process};

/// Of one process. A server with more than this is not what a run waits for.
const MAX_DESCRIPTORS: usize = 1024;

#[derive(Default)]
pub struct DetailReader {
    sockets: SocketTable,
}

impl DetailReader {
    /// One for each process, in their order. Terminals are looked at only if `with_terminals`.
    pub fn read(&mut self, processes: &[Process], with_terminals: bool) -> Vec<ProcessDetails> {
        let held: Vec<_> = processes.iter().map(|process| descriptors(process, with_terminals)).collect();
        let inodes: FxHashSet<u64> = held.iter().flat_map(|(_, sockets)| sockets).copied().collect();
        let table = self.sockets.read(&inodes).or_log("ask the kernel about connections").unwrap_or_default();
        let with_connections = |(mut details, inodes): (ProcessDetails, Vec<u64>)| {
            let sockets = || inodes.iter().filter_map(|inode| table.get(inode));
            let served: Vec<_> =
                sockets().filter(|it| it.connection.is_none()).map(|it| it.local_port).collect();
            details.listens = !served.is_empty();
            details.connections = sockets()
                .filter(|it| !served.contains(&it.local_port))
                .filter_map(|it| it.connection)
                .collect();
            details
        };
        held.into_iter().map(with_connections).collect()
    }
}

/// All but its connections, and the inodes of its TCP sockets.
fn descriptors(process: &Process, with_terminals: bool) -> (ProcessDetails, Vec<u64>) {
    let (mut details, mut sockets) = (ProcessDetails::default(), Vec::new());
    let listing = Entry::new(process.id.pid).and_then(|entry| entry.fd());
    let (mut has_opened_terminal, mut input_terminal) = (false, None);
    let is_unreadable = listing.is_err();
    for open in listing.into_iter().flatten().flatten().take(MAX_DESCRIPTORS) {
        let is_readable = open.mode().contains(FDPermissions::READ);
        match (open.target, open.fd) {
            (FDTarget::Socket(inode), number) if is_tcp(process.id, number) => sockets.push(inode),
            (FDTarget::Pipe(inode), 0) => details.input_pipe = Some(inode),
            (FDTarget::Pipe(inode), 1 | 2) => details.output_pipes.push(inode),
            (FDTarget::Pipe(inode), _) if is_readable => details.other_read_pipes.push(inode),
            (FDTarget::Path(path), _) if is_readable && path == Path::new("/dev/tty") => {
                has_opened_terminal = true
            }
            (FDTarget::Path(path), 0) if path.starts_with("/dev/pts") => input_terminal = Some(path),
            _ => {}
        }
    }
    if process.is_terraform() && !details.output_pipes.is_empty() {
        details.unread_output = unread_output(process.id).unwrap_or_default();
    }
    if with_terminals {
        // sudo's descriptors cannot be read, and gpg has its agent open the terminal.
        let may_ask_unseen = is_unreadable || matches!(process.name(), "gpg" | "gpg2" | "gpgsm");
        let terminal = if has_opened_terminal || may_ask_unseen {
            controlling_terminal(process)
        } else {
            input_terminal
        };
        details.terminal =
            terminal.map(|path| TerminalUse { is_deliberate: has_opened_terminal, reader: reader_of(&path) });
    }
    (details, sockets)
}

fn is_tcp(process: Identity, number: i32) -> bool {
    let mut protocol = [0; 32];
    let link = process.path(&format!("fd/{number}"));
    rustix::fs::getxattr(link, "system.sockprotoname", &mut protocol).is_ok() && protocol.starts_with(b"TCP")
}

/// Opens the pipe as a writer, which takes nothing from it.
fn unread_output(process: Identity) -> Option<u64> {
    let link = process.path("fd/1");
    if !std::fs::read_link(&link).ok()?.to_str()?.starts_with("pipe:") {
        return None;
    }
    rustix::io::ioctl_fionread(File::options().write(true).custom_flags(libc::O_NONBLOCK).open(link).ok()?)
        .ok()
}

fn controlling_terminal(process: &Process) -> Option<PathBuf> {
    const PSEUDO_TERMINALS: u32 = 136;
    let device = libc::dev_t::try_from(process.terminal).ok()?;
    (libc::major(device) == PSEUDO_TERMINALS).then(|| format!("/dev/pts/{}", libc::minor(device)).into())
}

fn reader_of(terminal: &Path) -> Option<TerminalReader> {
    let terminal = File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(terminal);
    let terminal = terminal.or_log("open a process's terminal")?;
    let modes = tcgetattr(&terminal).or_log("read a terminal's modes")?.local_flags;
    if !modes.contains(LocalFlags::ICANON) {
        Some(TerminalReader::Keys)
    } else if !modes.contains(LocalFlags::ECHO) || super::has_blocked_reader(&terminal) {
        Some(TerminalReader::Line)
    } else {
        None
    }
}
