//! Parses the command line, dispatches, and maps errors to exit codes.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use tfwatch::cli::{self, Action, Cli};
use tfwatch::client::remote;
use tfwatch::{OWN_ERROR, explain, launch, report, service, settings, shim};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

fn main() -> ExitCode {
    let words: Vec<_> = std::env::args_os().collect();
    if words.first().is_some_and(|program| shim::stands_in_for(program)) {
        return shim::run(&words).into();
    }
    let cli = match Cli::try_parse_from(&words) {
        Ok(cli) => cli,
        Err(usage) => {
            let _ = usage.print();
            if usage.use_stderr() && cli::lacks_separator(&words) {
                eprintln!("The command goes after two dashes, as in: tfwatch -- terraform apply");
            }
            return ExitCode::from(if usage.use_stderr() { OWN_ERROR } else { 0 });
        }
    };
    ExitCode::from(start_diagnostics().and_then(|()| dispatch(cli)).unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "tfwatch: {error:#}");
        OWN_ERROR
    }))
}

fn dispatch(cli: Cli) -> Result<u8> {
    let Some(action) = cli.action else { return launch::supervise(cli.run, None) };
    match action {
        Action::Start(run) => service::start(&run),
        Action::Status { run, json } => print(report::status(run.as_deref(), json)?),
        Action::Attach { run } => remote::attach(run.as_deref()),
        Action::Extend { run, by } => print(remote::extend(run.as_deref(), &by)?),
        Action::Stop { run, force } => print(remote::stop(run.as_deref(), force)?),
        Action::Report { run, format, aws_health } => {
            print(report::report(run.as_deref(), format, aws_health)?)
        }
        Action::Explain { file, format } => print(report::render(&explain::explain(&file)?, format)),
        Action::Config { flags } => print(settings::describe(&flags)?),
        Action::Completions { shell } => print(cli::completions(shell)),
        Action::Man => print(cli::man_page()?),
        Action::Service(run) => service::serve(run, None),
        Action::TakeHandover { file } => service::take_handover(&file),
        Action::ServiceStopped => service::clean_up(),
    }
}

/// tfwatch's own diagnostics, on stderr, if `TFWATCH_LOG` asks for them.
fn start_diagnostics() -> Result<()> {
    let Ok(filter) = std::env::var("TFWATCH_LOG") else { return Ok(()) };
    let filter: Targets = filter.parse().context("TFWATCH_LOG is no log filter: try TFWATCH_LOG=debug")?;
    // A copy, because the supervisor gives up its own stderr.
    let stderr = File::from(io::stderr().as_fd().try_clone_to_owned()?);
    tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().with_writer(stderr))
        .with(filter)
        .init();
    Ok(())
}

/// A reader that has seen enough (`| head`) is no error.
fn print(text: impl AsRef<[u8]>) -> Result<u8> {
    match io::stdout().write_all(text.as_ref()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(0),
    }
}
