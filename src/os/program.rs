//! Finds a program on `PATH`, becomes it or waits for it, and ends as it did.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{AccessFlags, access};
use serde::{Deserialize, Serialize};

use crate::failure::OrLog;

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Termination {
    Code(u8),
    Signal(i32),
}

impl Termination {
    /// As a shell reports it.
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Code(code) => code,
            Self::Signal(number) => (128 + number) as u8,
        }
    }
}

pub enum ChildChange {
    Stopped(Signal),
    Ended(Termination),
}

pub fn search_path() -> Vec<PathBuf> {
    std::env::var_os("PATH").map_or_else(Vec::new, |path| std::env::split_paths(&path).collect())
}

pub fn find(name: &OsStr, directories: &[PathBuf]) -> Option<PathBuf> {
    let is_program = |path: &PathBuf| path.is_file() && access(path, AccessFlags::X_OK).is_ok();
    if name.as_bytes().contains(&b'/') {
        return Some(name.into()).filter(is_program);
    }
    // An empty entry means the working directory.
    directories.iter().map(|directory| Path::new(".").join(directory).join(name)).find(is_program)
}

/// The command for these words, with the program found before `PATH` gains the shims.
pub fn command(words: &[OsString], program: Option<&Path>) -> Command {
    let mut command = Command::new(program.map_or(&*words[0], Path::as_os_str));
    command.arg0(&words[0]).args(&words[1..]);
    command
}

/// Replaces this process. Returns, with the exit code, only if the command cannot run.
pub fn exec(mut command: Command) -> u8 {
    let error = command.exec();
    report_failure(command.get_program(), &error)
}

/// Says that a command did not start, and returns the exit code for that.
pub fn report_failure(program: &OsStr, error: &io::Error) -> u8 {
    let (message, code) = cannot_run(program, error);
    writeln!(io::stderr(), "{message}").or_log("write to stderr");
    code
}

/// What has happened to this child, or with -1 to any, and which it is. It does not wait.
pub fn next_change(child: i32) -> Option<(i32, ChildChange)> {
    let mut status = 0;
    // SAFETY: `status` outlives the call. nix cannot report a death by a real-time signal.
    let pid = unsafe { libc::waitpid(child, &raw mut status, libc::WNOHANG | libc::WUNTRACED) };
    let change = if pid <= 0 {
        return None;
    } else if libc::WIFSTOPPED(status) {
        ChildChange::Stopped(Signal::try_from(libc::WSTOPSIG(status)).unwrap_or(Signal::SIGSTOP))
    } else if libc::WIFEXITED(status) {
        ChildChange::Ended(Termination::Code(libc::WEXITSTATUS(status) as u8))
    } else {
        ChildChange::Ended(Termination::Signal(libc::WTERMSIG(status)))
    };
    Some((pid, change))
}

/// Dies of the signal, which a parent can tell from an exit. Otherwise it returns the exit code.
pub fn end_as(termination: Termination) -> u8 {
    if let Termination::Signal(number) = termination {
        nix::sys::resource::setrlimit(nix::sys::resource::Resource::RLIMIT_CORE, 0, 0)
            .or_log("rule out a core file");
        // Any other signal that is pending must not get in first.
        let mut others = SigSet::all();
        Signal::try_from(number).into_iter().for_each(|signal| others.remove(signal));
        // SAFETY: sets no handler.
        unsafe { libc::signal(number, libc::SIG_DFL) };
        others.thread_set_mask().or_log("unblock the signal");
        // SAFETY: takes only a number.
        unsafe { libc::raise(number) };
    }
    termination.exit_code()
}

/// The message and, as in a shell, the exit code for a command that did not start.
pub fn cannot_run(program: &OsStr, error: &io::Error) -> (String, u8) {
    let name = crate::text::printable(&program.to_string_lossy());
    match error.kind() {
        io::ErrorKind::NotFound if name.starts_with('-') => {
            (format!("tfwatch: cannot run {name}: tfwatch's options go before the two dashes"), 127)
        }
        io::ErrorKind::NotFound => (format!("tfwatch: cannot run {name}: command not found"), 127),
        _ => (format!("tfwatch: cannot run {name}: {error}"), 126),
    }
}
