//! The user's terminal. Only its input is ever made raw, and only from the foreground; dropping
//! this restores it.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::termios::{
    InputFlags, LocalFlags, SetArg, SpecialCharacterIndices, Termios, tcgetattr, tcgetsid, tcsetattr,
};
use nix::unistd::{getpgrp, tcgetpgrp};

use crate::failure::OrLog;

/// Keys that no other program has taken after this long are the command's.
const LEFT_FOR_ANOTHER: Duration = Duration::from_millis(400);

pub struct Terminal {
    pub file: File,
    /// The keys are the command's from the start. In a pipeline they may be a pager's.
    pub is_ours_alone: bool,
    is_controlling: bool,
    /// Its modes at the start, unless another program or the shell's prompt had changed them.
    shell_modes: Option<Termios>,
    /// What to restore, while it is raw.
    saved: Option<Termios>,
    /// The modes that it was given, while it is raw.
    raw_modes: Option<Termios>,
}

impl Terminal {
    /// The controlling terminal or, without one, the first standard stream that is a terminal.
    pub fn find() -> Option<Self> {
        let controlling =
            File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open("/dev/tty");
        let is_controlling = controlling.is_ok();
        let file = controlling.ok().or_else(|| standard_streams().find(IsTerminal::is_terminal))?;
        let mut terminal = Self {
            file,
            is_ours_alone: false,
            is_controlling,
            shell_modes: None,
            saved: None,
            raw_modes: None,
        };
        let is_cooked =
            |modes: &Termios| terminal.is_foreground() && modes.local_flags.contains(LocalFlags::ICANON);
        terminal.shell_modes = tcgetattr(&terminal.file).ok().filter(is_cooked);
        terminal.is_ours_alone =
            terminal.shell_modes.is_some() && standard_streams().take(2).all(|it| terminal.is(&it));
        Some(terminal)
    }

    pub fn duplicate(&self) -> io::Result<Self> {
        Ok(Self {
            file: self.file.try_clone()?,
            shell_modes: self.shell_modes.clone(),
            saved: None,
            raw_modes: None,
            ..*self
        })
    }

    pub fn is(&self, stream: &File) -> bool {
        let device = |file: &File| file.metadata().map(|it| it.rdev()).ok();
        stream.is_terminal()
            && if self.is_controlling {
                tcgetsid(stream).is_ok()
            } else {
                device(stream) == device(&self.file)
            }
    }

    /// Whether this is the path of its device, as `tty` prints it.
    pub fn is_named(&self, path: &Path) -> bool {
        // Opening any other device, such as a serial port, might disturb it.
        let number =
            path.to_str().and_then(|path| path.strip_prefix("/dev/pts/").or(path.strip_prefix("/dev/tty")));
        let open = || File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path);
        number.is_some_and(|number| number.parse::<u32>().is_ok()) && open().is_ok_and(|file| self.is(&file))
    }

    /// Reads the keys that are waiting. A program outside the run may have opened the terminal by its
    /// name, as the pinentry of an SSH agent does. Its keys are left for it to take.
    pub fn read_keys(&self, keys: &mut [u8]) -> nix::Result<usize> {
        let start = Instant::now();
        while self.is_borrowed() && start.elapsed() < LEFT_FOR_ANOTHER {
            if poll(&mut [PollFd::new(self.file.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) != Ok(1) {
                return Ok(0);
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        nix::unistd::read(&self.file, keys)
    }

    fn is_borrowed(&self) -> bool {
        self.raw_modes.as_ref().is_some_and(|ours| tcgetattr(&self.file).is_ok_and(|modes| modes != *ours))
    }

    /// A descriptor to write to, best a standard stream's, whose writes block.
    pub fn writer(&self) -> io::Result<File> {
        standard_streams().skip(1).find(|stream| self.is(stream)).map_or_else(|| self.file.try_clone(), Ok)
    }

    pub fn shell_modes(&self) -> Option<Termios> {
        self.shell_modes.clone()
    }

    /// Rows and columns.
    pub fn size(&self) -> Option<(u16, u16)> {
        rustix::termios::tcgetwinsize(&self.file).ok().map(|size| (size.ws_row, size.ws_col))
    }

    pub fn is_foreground(&self) -> bool {
        !self.is_controlling || tcgetpgrp(&self.file) == Ok(getpgrp())
    }

    /// It has been closed, or its session has ended.
    pub fn is_lost(&self) -> bool {
        tcgetattr(&self.file) == Err(Errno::EIO) || (self.is_controlling && tcgetpgrp(&self.file).is_err())
    }

    pub fn make_raw(&mut self) {
        if self.saved.is_none()
            && let Ok(modes) = tcgetattr(&self.file)
            && !is_raw(&modes)
        {
            self.saved = tcsetattr(&self.file, SetArg::TCSANOW, &raw(modes.clone()))
                .or_log("make the terminal raw")
                .map(|()| modes);
            self.raw_modes = tcgetattr(&self.file).ok();
        }
    }

    pub fn restore(&mut self) {
        if let Some(modes) = self.saved.take() {
            self.raw_modes = None;
            tcsetattr(&self.file, SetArg::TCSANOW, &modes).or_log("restore the terminal");
        }
    }

    /// Restores it for a client that was killed, unless the shell already has.
    pub fn restore_abandoned(&mut self) {
        if tcgetattr(&self.file).is_ok_and(|modes| is_raw(&modes)) {
            self.saved = self.shell_modes();
            self.restore();
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.restore();
    }
}

fn standard_streams() -> impl Iterator<Item = File> {
    let streams =
        [io::stdin().as_fd(), io::stdout().as_fd(), io::stderr().as_fd()].map(|it| it.try_clone_to_owned());
    streams.into_iter().flatten().map(File::from)
}

const LINE_EDITING: LocalFlags = LocalFlags::ICANON.union(LocalFlags::ECHO).union(LocalFlags::IEXTEN);

/// Signal keys stay on, so that a script around tfwatch hears Ctrl-C as it always did.
fn raw(mut modes: Termios) -> Termios {
    modes.local_flags.remove(LINE_EDITING);
    // This does nothing without line editing. A program that asks for a secret clears it, and so shows.
    modes.local_flags.insert(LocalFlags::ECHONL);
    modes.input_flags.remove(InputFlags::ICRNL | InputFlags::INLCR | InputFlags::IGNCR);
    modes.control_chars[SpecialCharacterIndices::VMIN as usize] = 1;
    modes.control_chars[SpecialCharacterIndices::VTIME as usize] = 0;
    modes
}

fn is_raw(modes: &Termios) -> bool {
    !modes.local_flags.intersects(LINE_EDITING) && !modes.input_flags.contains(InputFlags::ICRNL)
}
