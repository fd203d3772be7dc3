//! Finds a program on `PATH`, and becomes it.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::unistd::{AccessFlags, access};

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
    let (message, code) = cannot_run(command.get_program(), &error);
    let _ = writeln!(io::stderr(), "{message}");
    code
}

/// The message and, as in a shell, the exit code for a command that did not start.
pub fn cannot_run(program: &OsStr, error: &io::Error) -> (String, u8) {
    let name = crate::text::printable(&program.to_string_lossy());
    match error.kind() {
        io::ErrorKind::NotFound => (format!("tfwatch: cannot run {name}: command not found"), 127),
        _ => (format!("tfwatch: cannot run {name}: {error}"), 126),
    }
}
