//! Chooses, for each standard stream, between the pseudo-terminal, a pipe and plain inheritance.

use std::env;
use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
use nix::sys::termios::{LocalFlags, OutputFlags, SetArg, tcgetattr, tcsetattr};
use portable_pty::{MasterPty, PtySize, native_pty_system};

use crate::client::Terminal;
use crate::live::Stream;
use crate::os;
use crate::store::room::Room;

pub struct Streams {
    pub pty: Option<Pty>,
    pub relays: Vec<Relay>,
    /// The client's terminal, to be restored if the client is killed.
    pub terminal: Option<Terminal>,
}

pub struct Pty {
    /// Only for sizing. Its writer is never taken: dropping that types a newline, which can approve a plan.
    pub size: Box<dyn MasterPty>,
    pub master: File,
    slave: PathBuf,
    pub starts_cooked: bool,
}

/// One flow of output, from the command to where it would have gone.
pub struct Relay {
    pub source: File,
    pub destination: Option<File>,
    pub stream: Stream,
    pub is_pty: bool,
    /// Whether it carries the command's stdout, and its stderr.
    pub carries: [bool; 2],
    /// Set where the command writes to the destination itself, and so `source` stays empty.
    pub read_back: Option<File>,
}

impl Pty {
    fn open(terminal: Option<&Terminal>) -> Result<Self> {
        let (rows, cols) = terminal.and_then(Terminal::size).unwrap_or((24, 120));
        let size = native_pty_system().openpty(PtySize { rows, cols, ..PtySize::default() })?.master;
        let (master, slave) =
            size.as_raw_fd().zip(size.tty_name()).context("the pseudo-terminal has no name")?;
        // SAFETY: `size` owns the descriptor, and outlives this borrow.
        let master = File::from(unsafe { BorrowedFd::borrow_raw(master) }.try_clone_to_owned()?);
        fcntl(&master, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let mut modes = terminal.and_then(Terminal::shell_modes).map_or_else(|| tcgetattr(&master), Ok)?;
        // The real terminal goes on turning newlines into CRLF, so output is processed once.
        modes.output_flags.remove(OutputFlags::OPOST);
        tcsetattr(&master, SetArg::TCSANOW, &modes)?;
        let starts_cooked = modes.local_flags.contains(LocalFlags::ICANON | LocalFlags::ECHO);
        Ok(Self { size, master, slave, starts_cooked })
    }

    pub fn open_slave(&self, flags: OFlag) -> io::Result<File> {
        File::options()
            .read(true)
            .write(true)
            .custom_flags((flags | OFlag::O_NOCTTY).bits())
            .open(&self.slave)
    }

    fn relay(&self, destination: Option<File>, carries: [bool; 2]) -> io::Result<Relay> {
        let stream = if carries[0] { Stream::Stdout } else { Stream::Stderr };
        Ok(Relay {
            source: self.master.try_clone()?,
            destination,
            stream,
            is_pty: true,
            carries,
            read_back: None,
        })
    }
}

impl Streams {
    /// Every stream on a terminal that one can attach to.
    pub fn for_service(command: &mut Command) -> Result<Self> {
        let pty = Pty::open(None)?;
        let slave = pty.open_slave(OFlag::empty())?;
        command.stdin(slave.try_clone()?).stdout(slave.try_clone()?).stderr(slave);
        command.env_remove("NOTIFY_SOCKET");
        if env::var_os("GPG_TTY").is_some() {
            command.env("GPG_TTY", &pty.slave);
        }
        Ok(Self { relays: vec![pty.relay(None, [true; 2])?], pty: Some(pty), terminal: None })
    }

    /// Streams that look to the command as tfwatch's own do.
    pub fn like_ours(terminal: Option<&Terminal>, command: &mut Command) -> Result<Self> {
        let [stdin, stdout, stderr] = [io::stdin().as_fd(), io::stdout().as_fd(), io::stderr().as_fd()]
            .map(|stream| stream.try_clone_to_owned().map(File::from));
        let (stdin, outputs) = (stdin?, [stdout?, stderr?]);
        let is_terminal = |stream: &File| terminal.is_some_and(|terminal| terminal.is(stream));
        let pty = terminal.map(|terminal| Pty::open(Some(terminal))).transpose()?;
        let on_terminal = outputs.each_ref().map(is_terminal);
        let mut relays = Vec::new();
        let mut connect = |carries: [bool; 2], end: File| -> io::Result<()> {
            if carries[0] {
                command.stdout(end.try_clone()?);
            }
            if carries[1] {
                command.stderr(end);
            }
            Ok(())
        };

        let identity = |file: &File| file.metadata().map(|it| (it.dev(), it.ino()));
        let same_file = identity(&outputs[0])? == identity(&outputs[1])?;
        for (index, output) in outputs.into_iter().enumerate() {
            if on_terminal[index] || (same_file && index == 1) {
                continue;
            }
            let carries = [index == 0, index == 1 || same_file];
            let read_back = read_back_if_nearly_full(&output);
            let (reader, writer) = nix::unistd::pipe2(OFlag::O_CLOEXEC)?;
            fcntl(&reader, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
            os::widen_pipe(&reader, 256 << 10);
            connect(carries, if read_back.is_some() { output.try_clone()? } else { writer.into() })?;
            relays.push(Relay {
                source: reader.into(),
                destination: Some(output),
                stream: [Stream::Stdout, Stream::Stderr][index],
                is_pty: false,
                carries,
                read_back,
            });
        }
        if let Some((pty, terminal)) = pty.as_ref().zip(terminal) {
            connect(on_terminal, pty.open_slave(OFlag::empty())?)?;
            if is_terminal(&stdin) {
                command.stdin(pty.open_slave(OFlag::empty())?);
            }
            // gpg asks for its passphrase on `$GPG_TTY`, where the client would take the keys from it.
            for (name, _) in env::vars_os().filter(|(_, value)| terminal.is_named(Path::new(value))) {
                command.env(name, &pty.slave);
            }
            relays.push(pty.relay(Some(terminal.writer()?), on_terminal)?);
        }
        Ok(Self { pty, relays, terminal: terminal.map(Terminal::duplicate).transpose()? })
    }

    /// Where Terraform's own stderr would have gone.
    pub fn stderr(&self) -> Option<File> {
        let relay = self.relays.iter().find(|relay| relay.carries[1])?;
        match &relay.destination {
            Some(destination) => destination.try_clone().ok(),
            None => self.pty.as_ref()?.open_slave(OFlag::empty()).ok(),
        }
    }

    /// Lets go of the user's streams, so that their readers see the end.
    pub fn release(&mut self) {
        self.terminal = None;
        for relay in &mut self.relays {
            relay.destination = None;
        }
    }
}

/// An output that may soon refuse a write is given to the command itself, so that the command gets
/// the error and deals with it in its own way. Returns a file from which to read what it writes.
///
/// Other files are not treated so, since what other programs add to them would be read back too.
fn read_back_if_nearly_full(output: &File) -> Option<File> {
    let kind = output.metadata().ok()?.file_type();
    if kind.is_char_device() && nix::unistd::write(output, &[]) == Err(Errno::ENOSPC) {
        return File::open("/dev/null").ok();
    }
    let has_size_limit = getrlimit(Resource::RLIMIT_FSIZE).is_ok_and(|(limit, _)| limit != RLIM_INFINITY);
    if !kind.is_file() || (Room::beside(output) == Room::Ample && !has_size_limit) {
        return None;
    }
    let mut file = File::open(os::short_path(output)).ok()?;
    file.seek(SeekFrom::End(0)).ok()?;
    Some(file)
}
