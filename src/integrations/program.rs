//! Runs another program under a time limit, and reads what it printed.

use std::fs::File;
use std::io::{self, ErrorKind, Seek, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, setsid};

use crate::masking;

/// How much of the end of a program's output is read.
const MOST_OUTPUT: u64 = 1 << 20;

/// Runs a program with no terminal. At the limit it ends the program's whole process group, and
/// fails with `TimedOut`.
pub fn run_limited(command: &mut Command, input: &[u8], limit: Duration) -> io::Result<Output> {
    // Unlike pipes, files block neither side, whatever the program reads or leaves running.
    let (mut stdin, stdout, stderr) = (unnamed_file()?, unnamed_file()?, unnamed_file()?);
    stdin.write_all(input)?;
    stdin.rewind()?;
    command.stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    // SAFETY: setsid is async-signal-safe.
    unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) };
    let (mut child, start) = (command.spawn()?, Instant::now());
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(Output { status, stdout: end_of(&stdout)?, stderr: end_of(&stderr)? });
        }
        if start.elapsed() >= limit {
            // The child is not yet reaped, so its id still names its own group.
            killpg(Pid::from_raw(child.id() as i32), Signal::SIGKILL)?;
            child.wait()?;
            return Err(ErrorKind::TimedOut.into());
        }
        std::thread::sleep((start.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(100)));
    }
}

/// The last line that says something, with secrets masked.
pub fn last_line(output: &[u8]) -> String {
    masking::line(String::from_utf8_lossy(output).trim_end().lines().next_back().unwrap_or_default())
}

fn unnamed_file() -> io::Result<File> {
    tempfile::tempfile().or_else(|_| tempfile::tempfile_in("/dev/shm"))
}

fn end_of(file: &File) -> io::Result<Vec<u8>> {
    let length = file.metadata()?.len();
    let mut bytes = vec![0; length.min(MOST_OUTPUT) as usize];
    file.read_exact_at(&mut bytes, length.saturating_sub(MOST_OUTPUT))?;
    Ok(bytes)
}
