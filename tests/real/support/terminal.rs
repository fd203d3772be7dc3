//! An interactive bash on a terminal of its own, for tests to type at.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Mutex;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::termios::{Termios, tcgetattr};
use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

use super::{Project, wait_until};

pub struct Terminal {
    master: Box<dyn MasterPty>,
    file: File,
    _shell: Box<dyn Child + Send + Sync>,
    /// All that has been shown, and how much of it has been expected.
    screen: Mutex<(Vec<u8>, usize)>,
}

impl Terminal {
    /// Bash without line editing, so that it leaves the terminal's modes as it finds them.
    pub fn open(project: &Project) -> Self {
        Self::with(project, &["/bin/bash", "--norc", "--noediting", "-i"])
    }

    pub fn with(project: &Project, shell: &[&str]) -> Self {
        let pty = native_pty_system().openpty(PtySize { rows: 30, cols: 100, ..PtySize::default() }).unwrap();
        let mut command = CommandBuilder::from_argv(shell.iter().map(Into::into).collect());
        command.cwd(project.path(""));
        command.env_clear();
        project.env.iter().for_each(|(name, value)| command.env(name, value));
        command.env("PS1", "<$?>$ ");
        let _shell = pty.slave.spawn_command(command).unwrap();
        // SAFETY: the master owns the descriptor.
        let file =
            unsafe { BorrowedFd::borrow_raw(pty.master.as_raw_fd().unwrap()) }.try_clone_to_owned().unwrap();
        let terminal = Self { master: pty.master, file: file.into(), _shell, screen: Mutex::default() };
        terminal.expect(">$ ");
        terminal
    }

    pub fn send(&self, keys: &str) {
        (&self.file).write_all(keys.as_bytes()).unwrap();
    }

    pub fn enter(&self, line: &str) {
        self.send(&format!("{line}\r"));
    }

    /// Waits for this text, and returns all that was shown since the last wait, up to its end.
    #[track_caller]
    pub fn expect(&self, text: &str) -> String {
        let mut screen = self.screen.lock().unwrap();
        let (bytes, seen) = &mut *screen;
        let mut found = None;
        wait_until(&format!("the terminal shows {text:?}"), || {
            self.read_into(bytes);
            found = memchr::memmem::find(&bytes[*seen..], text.as_bytes());
            found.is_some()
        });
        let start = std::mem::replace(seen, *seen + found.unwrap() + text.len());
        String::from_utf8_lossy(&bytes[start..*seen]).into_owned()
    }

    fn read_into(&self, bytes: &mut Vec<u8>) {
        let mut chunk = [0; 1 << 16];
        while poll(&mut [PollFd::new(self.file.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(1)
            && let Ok(count @ 1..) = (&self.file).read(&mut chunk)
        {
            bytes.extend(&chunk[..count]);
        }
    }

    /// Waits for the shell's prompt, checks the exit code in it, and returns what came before.
    #[track_caller]
    pub fn expect_exit(&self, code: i32) -> String {
        let shown = self.expect(">$ ");
        assert!(shown.ends_with(&format!("<{code}>$ ")), "expected exit code {code}:\n{shown}");
        shown
    }

    pub fn resize(&self, rows: u16, cols: u16) {
        self.master.resize(PtySize { rows, cols, ..PtySize::default() }).unwrap();
    }

    pub fn modes(&self) -> Termios {
        tcgetattr(&self.file).unwrap()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let mut screen = self.screen.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
            self.read_into(&mut screen.0);
            eprintln!("--- terminal\n{}", String::from_utf8_lossy(&screen.0));
        }
    }
}
