//! Runs the user's hooks, with the record on stdin.

use std::io::ErrorKind;
use std::process::Command;
use std::time::Duration;

use super::program::{last_line, run_limited};
use crate::record::Record;
use crate::text::{printable, spoken};

pub const TIME_LIMIT: Duration = Duration::from_secs(30);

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
