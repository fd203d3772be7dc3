//! The user's terminal. Only its input is ever made raw, and only from the foreground; dropping
//! this restores it.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

use nix::errno::Errno;
use nix::sys::termios::{
    InputFlags, LocalFlags, SetArg, SpecialCharacterIndices, Termios, tcgetattr, tcgetsid, tcsetattr,
};
use nix::unistd::{getpgrp, tcgetpgrp};

pub struct Terminal {
    pub file: File,
    /// The keys are the command's from the start. In a pipeline they may be a pager's.
    pub is_ours_alone: bool,
    is_controlling: bool,
    /// Its modes at the start, unless another program or the shell's prompt had changed them.
    shell_modes: Option<Termios>,
    /// What to restore, while it is raw.
    saved: Option<Termios>,
}

impl Terminal {
    /// The controlling terminal or, without one, the first standard stream that is a terminal.
    pub fn find() -> Option<Self> {
        let controlling =
            File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open("/dev/tty");
        let is_controlling = controlling.is_ok();
        let file = controlling.ok().or_else(|| standard_streams().find(IsTerminal::is_terminal))?;
        let mut terminal =
            Self { file, is_ours_alone: false, is_controlling, shell_modes: None, saved: None };
        let is_cooked =
            |modes: &Termios| terminal.is_foreground() && modes.local_flags.contains(LocalFlags::ICANON);
        terminal.shell_modes = tcgetattr(&terminal.file).ok().filter(is_cooked);
        terminal.is_ours_alone =
            terminal.shell_modes.is_some() && standard_streams().take(2).all(|it| terminal.is(&it));
        Some(terminal)
    }

    pub fn duplicate(&self) -> io::Result<Self> {
        Ok(Self { file: self.file.try_clone()?, shell_modes: self.shell_modes.clone(), saved: None, ..*self })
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

    /// A descriptor to write to, best a standard stream's, whose writes block.
    pub fn writer(&self) -> io::Result<File> {
        standard_streams().skip(1).find(|stream| self.is(stream)).map_or_else(|| self.file.try_clone(), Ok)
    }

    pub fn shell_modes(&self) -> Option<Termios> {
        self.shell_modes.clone()
    }

    /// Rows and columns.
    pub fn size(&self) -> Option<(u16, u16)> {
        let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
        // SAFETY: TIOCGWINSZ fills in one `winsize`.
        let found = unsafe { libc::ioctl(self.file.as_raw_fd(), libc::TIOCGWINSZ, &raw mut size) } == 0;
        found.then_some((size.ws_row, size.ws_col))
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
            self.saved = tcsetattr(&self.file, SetArg::TCSANOW, &raw(modes.clone())).ok().map(|()| modes);
        }
    }

    pub fn restore(&mut self) {
        if let Some(modes) = self.saved.take() {
            let _ = tcsetattr(&self.file, SetArg::TCSANOW, &modes);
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
    modes.input_flags.remove(InputFlags::ICRNL | InputFlags::INLCR | InputFlags::IGNCR);
    modes.control_chars[SpecialCharacterIndices::VMIN as usize] = 1;
    modes.control_chars[SpecialCharacterIndices::VTIME as usize] = 0;
    modes
}

fn is_raw(modes: &Termios) -> bool {
    !modes.local_flags.intersects(LINE_EDITING) && !modes.input_flags.contains(InputFlags::ICRNL)
}
