//! Runs the user's hooks, with the record on stdin.

use std::fs::File;
use std::io::{self, ErrorKind, Seek, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, setsid};

use crate::masking;
use crate::record::Record;
use crate::text::{printable, spoken};

pub const TIME_LIMIT: Duration = Duration::from_secs(30);
/// How much of the end of a program's output is read.
const MOST_OUTPUT: u64 = 1 << 20;

/// Runs one hook to its end or its time limit. The error is a sentence for a notice.
pub fn run(argv: &[String], record: &Record) -> Result<(), String> {
    run_within(argv, record, TIME_LIMIT)
}

fn run_within(argv: &[String], record: &Record, limit: Duration) -> Result<(), String> {
    let Some((program, arguments)) = argv.split_first() else { return Ok(()) };
    // The arguments stay out of the notice: they often hold a webhook's URL.
    let problem =
        match run_limited(Command::new(program).args(arguments), crate::text::json(record).as_bytes(), limit)
        {
            Ok(output) if output.status.success() => return Ok(()),
            Ok(output) => match last_line(&output.stderr) {
                line if line.is_empty() => format!("failed ({})", output.status),
                line => format!("failed ({}): {line}", output.status),
            },
            Err(error) if error.kind() == ErrorKind::TimedOut => format!("was ended after {}", spoken(limit)),
            Err(error) => format!("could not run: {error}"),
        };
    Err(printable(&format!("the hook {program} {problem}")))
}

/// Runs a program with no terminal. At the limit it ends the program's whole process group, and
/// fails with `TimedOut`.
pub(crate) fn run_limited(command: &mut Command, input: &[u8], limit: Duration) -> io::Result<Output> {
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
pub(crate) fn last_line(output: &[u8]) -> String {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::files;

    fn shell(script: &str, argument: &str) -> Vec<String> {
        ["sh", "-c", script, argument].map(String::from).into()
    }

    #[test]
    fn a_hook_gets_the_record_and_its_words_as_they_are() {
        let directory = tempfile::tempdir().unwrap();
        let file = directory.path().join("$HOME; a b");
        let record = Record { id: "x".repeat(200_000), ..Record::default() };
        assert_eq!(run(&shell(r#"cat >"$0""#, file.to_str().unwrap()), &record), Ok(()));
        assert_eq!(files::read(&file, files::Extent::Whole).unwrap(), record);
        assert_eq!(run(&["true".into()], &record), Ok(()), "a hook need not read its input");
    }

    #[test]
    fn a_failure_is_told_without_secrets() {
        let hook =
            shell("echo first >&2; echo 'cannot post to https://me:pw@chat.test/x?t=1' >&2; exit 3", "hush");
        let expected = "the hook sh failed (exit status: 3): cannot post to https://chat.test/x";
        assert_eq!(run(&hook, &Record::default()), Err(expected.into()));
        let missing = run(&["/no/such/hook".into()], &Record::default()).unwrap_err();
        assert!(missing.starts_with("the hook /no/such/hook could not run: No such file"), "{missing}");
    }

    #[test]
    fn a_hook_that_hangs_is_ended_with_its_children() {
        let lock = tempfile::NamedTempFile::new().unwrap();
        let hook = shell(r#"flock "$0" sleep 100000 & wait"#, lock.path().to_str().unwrap());
        let ended = run_within(&hook, &Record::default(), Duration::from_millis(200));
        assert_eq!(ended, Err("the hook sh was ended after 200ms".into()));
        let freed = Command::new("flock").args(["--wait", "60"]).arg(lock.path()).arg("true").status();
        assert!(freed.unwrap().success(), "the hook's child still holds its lock");
    }
}
