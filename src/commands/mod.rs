//! What each of tfwatch's commands does, one file a command.

pub mod attach;
pub mod explain;
pub mod extend;
pub mod report;
pub mod run;
pub mod service;
pub mod status;
pub mod stop;

use std::io::{self, Write};

use anyhow::Result;

use crate::cli::{self, Cli, Subcommand};
use crate::report::render;
use crate::settings;

/// Runs the command, and returns its exit code.
pub fn dispatch(cli: Cli) -> Result<u8> {
    let Some(action) = cli.action else { return run::supervise(cli.run, None) };
    match action {
        Subcommand::Start(run) => service::start(&run),
        Subcommand::Status { run, json } => print(status::status(run.as_deref(), json)?),
        Subcommand::Attach { run } => attach::attach(run.as_deref()),
        Subcommand::Extend { run, by } => print(extend::extend(run.as_deref(), &by)?),
        Subcommand::Stop { run, force } => print(stop::stop(run.as_deref(), force)?),
        Subcommand::Report { run, format, aws_health } => {
            print(report::report(run.as_deref(), format, aws_health)?)
        }
        Subcommand::Explain { file, format } => print(render(&explain::explain(&file)?, format)),
        Subcommand::Config { flags } => print(settings::describe(&flags)?),
        Subcommand::Completions { shell } => print(cli::completions(shell)),
        Subcommand::Man => print(cli::man_page()?),
        Subcommand::Service(run) => service::serve(run, None),
        Subcommand::TakeHandover { file } => service::take_handover(&file),
        Subcommand::ServiceStopped => service::clean_up(),
    }
}

/// A reader that has seen enough (`| head`) is no error.
fn print(text: impl AsRef<[u8]>) -> Result<u8> {
    match io::stdout().write_all(text.as_ref()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(0),
    }
}
