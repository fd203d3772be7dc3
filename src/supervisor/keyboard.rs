//! The input side of the command's terminal: keys go in, and it tells whether anyone waits for them.

use std::fs::File;
use std::io::{self, Write};

use nix::fcntl::OFlag;
use nix::sys::termios::SpecialCharacterIndices::{VINTR, VQUIT, VSUSP};
use nix::sys::termios::{LocalFlags, tcgetattr};
use portable_pty::PtySize;

use crate::activity::prompts::{CursorLine, Question};
use crate::failure::OrLog;
use crate::launch::Pty;
use crate::os;
use crate::protocol::Key;

const MOST_PENDING: usize = 1 << 20;

pub struct Keyboard {
    pty: Pty,
    probe: File,
    /// Typed, but not yet taken by the terminal.
    pending: Vec<u8>,
    cursor_line: CursorLine,
}

impl Keyboard {
    pub fn new(pty: Pty) -> io::Result<Self> {
        Ok(Self {
            probe: pty.open_slave(OFlag::O_NONBLOCK)?,
            pty,
            pending: Vec::new(),
            cursor_line: CursorLine::default(),
        })
    }

    pub fn resize(&self, rows: u16, cols: u16) {
        self.pty.size.resize(PtySize { rows, cols, ..PtySize::default() }).or_log("resize the terminal");
    }

    /// Passes keys on. One that would signal the command's whole group is never typed, so that
    /// every interrupt goes through the ledger; it is returned instead.
    pub fn type_in(&mut self, bytes: &[u8]) -> Option<Key> {
        let modes =
            tcgetattr(&self.pty.master).ok().filter(|modes| modes.local_flags.contains(LocalFlags::ISIG));
        let signal_keys = modes.map_or(Vec::new(), |modes| {
            [VINTR, VQUIT, VSUSP].map(|key| modes.control_chars[key as usize]).to_vec()
        });
        if self.pending.len() < MOST_PENDING {
            self.pending.extend(bytes.iter().filter(|byte| !signal_keys.contains(byte)));
        }
        self.flush();
        signal_keys.first().filter(|&&key| key != 0 && bytes.contains(&key)).map(|_| Key::Interrupt)
    }

    /// Types a signal key if the program reads keys raw, as `terraform console` does, and tells
    /// whether it did.
    pub fn type_if_raw(&mut self, key: Key) -> bool {
        let Ok(modes) = tcgetattr(&self.pty.master) else { return false };
        let is_raw = !modes.local_flags.contains(LocalFlags::ISIG);
        if is_raw {
            self.type_in(&[modes.control_chars[if key == Key::Interrupt { VINTR } else { VQUIT } as usize]]);
        }
        is_raw
    }

    pub fn flush(&mut self) {
        if !self.pending.is_empty()
            && let Ok(count) = (&self.pty.master).write(&self.pending)
        {
            self.pending.drain(..count);
        }
    }

    pub fn note_output(&mut self, bytes: &[u8]) {
        self.cursor_line.read(bytes);
    }

    /// A program that waits with `select` or `poll` is not blocked in `read`. It shows in the
    /// terminal's modes, or in the question that it left the cursor on. Whether any work waits for that
    /// program is for `activity::prompts` to say.
    pub fn is_being_read(&self) -> bool {
        let is_cooked = |flags: LocalFlags| flags.contains(LocalFlags::ICANON | LocalFlags::ECHO);
        let was_changed = || {
            self.pty.starts_cooked
                && tcgetattr(&self.pty.master).is_ok_and(|modes| !is_cooked(modes.local_flags))
        };
        os::has_blocked_reader(&self.probe)
            || was_changed()
            || self.cursor_line.question == Some(Question::Other)
    }
}
