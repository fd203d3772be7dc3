//! The input side of the command's terminal: keys go in, and it tells whether anyone waits for them.

use std::fs::File;
use std::io::{self, Write};

use anstream::adapter::strip_str;
use nix::fcntl::OFlag;
use nix::sys::termios::SpecialCharacterIndices::{VINTR, VQUIT, VSUSP};
use nix::sys::termios::{LocalFlags, tcgetattr};
use portable_pty::PtySize;

use crate::launch::Pty;
use crate::os;
use crate::protocol::Key;

const MOST_PENDING: usize = 1 << 20;

pub struct Keyboard {
    pty: Pty,
    probe: File,
    /// Typed, but not yet taken by the terminal.
    pending: Vec<u8>,
    /// The output since the last newline.
    last_line: Vec<u8>,
}

impl Keyboard {
    pub fn new(pty: Pty) -> io::Result<Self> {
        Ok(Self {
            probe: pty.open_slave(OFlag::O_NONBLOCK)?,
            pty,
            pending: Vec::new(),
            last_line: Vec::new(),
        })
    }

    pub fn resize(&self, rows: u16, cols: u16) {
        let _ = self.pty.size.resize(PtySize { rows, cols, ..PtySize::default() });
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
        let start = memchr::memrchr(b'\n', bytes).inspect(|_| self.last_line.clear());
        self.last_line.extend(&bytes[start.map_or(0, |start| start + 1)..]);
        self.last_line.drain(..self.last_line.len().saturating_sub(256));
    }

    /// A program that waits with `select` or `poll` is not blocked in `read`. It shows in the
    /// terminal's modes, or in the question that it left the cursor on.
    pub fn is_being_read(&self) -> bool {
        let is_cooked = |flags: LocalFlags| flags.contains(LocalFlags::ICANON | LocalFlags::ECHO);
        let was_changed = || {
            self.pty.starts_cooked
                && tcgetattr(&self.pty.master).is_ok_and(|modes| !is_cooked(modes.local_flags))
        };
        os::has_blocked_reader(&self.probe)
            || was_changed()
            || is_question(&String::from_utf8_lossy(&self.last_line))
    }
}

/// Terraform's own prompts block in `read`, perhaps on a pipe, so their words prove nothing.
fn is_question(line: &str) -> bool {
    let line = strip_str(line).to_string();
    !line.contains("Enter a value:")
        && (line.trim_end().ends_with([':', '?']) || [") ", "] ", "> "].iter().any(|end| line.ends_with(end)))
}

#[test]
fn questions_are_told_from_progress() {
    for (line, expected) in [
        ("MFA code: ", true),
        ("\x1b[1mContinue? [y/N] \x1b[0m", true),
        ("\x1b[1m  Enter a value:\x1b[0m \x1b[0m", false),
        ("Downloading...", false),
        ("[=====>    ]", false),
        ("", false),
    ] {
        assert_eq!(is_question(line), expected, "{line:?}");
    }
}
