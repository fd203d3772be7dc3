//! Parses the command line, dispatches, and maps errors to exit codes.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::{CommandFactory, Parser};
use tfwatch::cli::{Action, Cli};
use tfwatch::{explain, report, settings};

/// The exit code for tfwatch's own errors, as in GNU timeout.
const OWN_ERROR: u8 = 125;

fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(usage) => {
            let _ = usage.print();
            return ExitCode::from(if usage.use_stderr() { OWN_ERROR } else { 0 });
        }
    };
    ExitCode::from(dispatch(cli).unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "tfwatch: {error:#}");
        OWN_ERROR
    }))
}

fn dispatch(cli: Cli) -> Result<u8> {
    match cli.action {
        Some(Action::Status { run, json }) => print(report::status(run.as_deref(), json)?),
        Some(Action::Report { run, format, aws_health }) => {
            print(report::report(run.as_deref(), format, aws_health)?)
        }
        Some(Action::Explain { file, format }) => print(report::render(&explain::explain(&file)?, format)),
        Some(Action::Config { flags }) => print(settings::describe(&flags)?),
        Some(Action::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "tfwatch", &mut script);
            print(script)
        }
        _ => bail!("not built yet"),
    }
}

/// A reader that has seen enough (`| head`) is no error.
fn print(text: impl AsRef<[u8]>) -> Result<u8> {
    match io::stdout().write_all(text.as_ref()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(0),
    }
}
