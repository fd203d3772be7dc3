//! Parses the command line, dispatches, and maps errors to exit codes.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use tfwatch::cli::{self, Cli};
use tfwatch::failure::OrLog;
use tfwatch::settings::RunArgs;
#[cfg(target_os = "linux")]
use tfwatch::shim;
use tfwatch::text::printable;
use tfwatch::{OWN_ERROR, alias, commands, os, settings};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

fn main() -> ExitCode {
    os::use_built_in_name_lookups();
    let words: Vec<_> = std::env::args_os().collect();
    #[cfg(target_os = "linux")]
    if shim::is_entered(&words) {
        return shim::run(&words).into();
    }
    let result = match words.first().and_then(|program| alias::tool_name(program)) {
        Some(name) => as_alias(&[&[name.to_owned()], &words[1..]].concat()),
        None => as_tfwatch(&words),
    };
    ExitCode::from(result.unwrap_or_else(|error| {
        writeln!(io::stderr(), "tfwatch: {error:#}").or_log("write to stderr");
        OWN_ERROR
    }))
}

/// tfwatch was started through a link named `terraform`, `tofu` or `terragrunt`.
fn as_alias(command: &[OsString]) -> Result<u8> {
    if alias::is_trivial(command) {
        return Ok(alias::exec(command));
    }
    as_tfwatch(&[&["tfwatch".into(), "--".into()], command].concat())
}

fn as_tfwatch(words: &[OsString]) -> Result<u8> {
    let cli = match Cli::try_parse_from(words) {
        Ok(cli) => cli,
        Err(usage) => {
            usage.print().or_log("print the usage");
            if let Some(hint) = usage.use_stderr().then(|| cli::hint(words)).flatten() {
                eprintln!("{}", printable(&hint));
            }
            return Ok(if usage.use_stderr() { OWN_ERROR } else { 0 });
        }
    };
    let Some(action) = cli.action else { return run(cli.run) };
    start_diagnostics()?;
    commands::dispatch(action)
}

/// Supervises the command, unless that is already being done or is switched off.
#[cfg(target_os = "linux")]
fn run(args: RunArgs) -> Result<u8> {
    let program = &args.command[0];
    let needs_lookup = alias::needs_lookup(program);
    if shim::is_inside_run() {
        let is_terraform = needs_lookup && shim::stands_in_for(program);
        return Ok(if is_terraform { shim::run(&args.command) } else { alias::exec(&args.command) });
    }
    if settings::is_disabled()? {
        return Ok(alias::exec(&args.command));
    }
    if needs_lookup && alias::behind_link(&args.command).is_none() {
        return Ok(alias::not_found(program));
    }
    start_diagnostics()?;
    commands::run::supervise(args, None)
}

#[cfg(not(target_os = "linux"))]
fn run(args: RunArgs) -> Result<u8> {
    if !settings::is_disabled()? {
        let notice = "tfwatch: supervision needs Linux, so the command runs without it";
        writeln!(io::stderr(), "{notice}").or_log("write to stderr");
    }
    Ok(alias::exec(&args.command))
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
