//! What each of tfwatch's commands does, one file a command.

#[cfg(target_os = "linux")]
pub mod attach;
pub mod explain;
#[cfg(target_os = "linux")]
pub mod extend;
pub mod history;
#[cfg(target_os = "linux")]
pub mod logs;
pub mod report;
#[cfg(target_os = "linux")]
pub mod run;
#[cfg(target_os = "linux")]
pub mod service;
pub mod status;
#[cfg(target_os = "linux")]
pub mod stop;
#[cfg(target_os = "linux")]
pub mod wait;
#[cfg(target_os = "linux")]
pub mod watch;

use std::io::{self, Write};

use anyhow::Result;

use crate::cli::{self, Subcommand};
use crate::failure::OrLog;
use crate::report::render;
use crate::settings;
use crate::text::printable;

/// Runs the subcommand, and returns its exit code.
pub fn dispatch(action: Subcommand) -> Result<u8> {
    match action {
        Subcommand::Status { run, json, watch: false } => print(status::status(run.as_deref(), json)?),
        Subcommand::History(args) => print(history::history(&args)?),
        Subcommand::Report { run, format, aws_health } => {
            print(report::report(run.as_deref(), format, aws_health)?)
        }
        Subcommand::Explain { file, format } => print(render(&explain::explain(&file)?, format)),
        Subcommand::Config { flags } => print(settings::describe(&flags)?),
        Subcommand::Completions { shell } => print(cli::completions(shell)),
        Subcommand::Man => print(cli::man_page()?),
        action => dispatch_live(action),
    }
}

/// The subcommands that start a run, or deal with a live one.
#[cfg(target_os = "linux")]
fn dispatch_live(action: Subcommand) -> Result<u8> {
    match action {
        Subcommand::Start(run) => service::start(&run),
        Subcommand::Status { run, .. } => watch::watch(run.as_deref()),
        Subcommand::Wait { run } => wait::wait(run.as_deref()),
        Subcommand::Logs { run, follow } => logs::logs(run.as_deref(), follow),
        Subcommand::Attach { run } => attach::attach(run.as_deref()),
        Subcommand::Extend { run, by } => print(extend::extend(run.as_deref(), &by)?),
        Subcommand::Stop { run, force } => print(stop::stop(run.as_deref(), force)?),
        Subcommand::Service(run) => service::serve(run, None),
        Subcommand::TakeHandover { file } => service::take_handover(&file),
        Subcommand::ServiceStopped => service::clean_up(),
        other => unreachable!("dispatch handles {other:?}"),
    }
}

#[cfg(not(target_os = "linux"))]
fn dispatch_live(_: Subcommand) -> Result<u8> {
    anyhow::bail!("this subcommand is for supervised runs, which need Linux")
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
