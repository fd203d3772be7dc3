//! Parses the command line, dispatches, and maps errors to exit codes.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use tfwatch::cli::{self, Cli};
use tfwatch::{OWN_ERROR, commands, shim};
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
    ExitCode::from(start_diagnostics().and_then(|()| commands::dispatch(cli)).unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "tfwatch: {error:#}");
        OWN_ERROR
    }))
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
