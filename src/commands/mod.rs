//! What each of tfwatch's commands does, one file a command.

pub mod attach;
pub mod explain;
pub mod extend;
pub mod history;
pub mod logs;
pub mod report;
pub mod run;
pub mod service;
pub mod status;
pub mod stop;
pub mod wait;
pub mod watch;

use std::io::{self, Write};

use anyhow::Result;

use crate::cli::{self, Cli, Subcommand};
use crate::failure::OrLog;
use crate::report::render;
use crate::settings;
use crate::text::printable;

/// Runs the command, and returns its exit code.
pub fn dispatch(cli: Cli) -> Result<u8> {
    let Some(action) = cli.action else { return run::supervise(cli.run, None) };
    match action {
        Subcommand::Start(run) => service::start(&run),
        Subcommand::Status { run, watch: true, .. } => watch::watch(run.as_deref()),
        Subcommand::Status { run, json, .. } => print(status::status(run.as_deref(), json)?),
        Subcommand::Wait { run } => wait::wait(run.as_deref()),
        Subcommand::Logs { run, follow } => logs::logs(run.as_deref(), follow),
        Subcommand::History(args) => print(history::history(&args)?),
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

/// One line on stderr.
fn say(line: &str) {
    writeln!(io::stderr(), "tfwatch: {}", printable(line)).or_log("write to stderr");
}

fn say_skipped(unreadable: &[anyhow::Error]) {
    for error in unreadable {
        say(&format!("skipped a record: {error:#}"));
    }
}

/// A reader that has seen enough (`| head`) is no error.
fn print(text: impl AsRef<[u8]>) -> Result<u8> {
    match io::stdout().write_all(text.as_ref()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(0),
    }
}
