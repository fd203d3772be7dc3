//! Runs as a systemd user service: `start` makes the unit, `serve` is its main process, and
//! `clean_up` is its `ExecStopPost`.

mod clean_up;
mod start;

use std::env;
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, bail};
use clap::Parser;
use nix::sys::stat::{Mode, umask};
use serde::{Deserialize, Serialize};

use super::run::{self, Service};
use crate::cli::{Cli, Subcommand};
use crate::os;
use crate::settings::RunArgs;
use crate::store::run_directory;

pub use clean_up::clean_up;
pub use start::start;

/// What systemd tells a service about itself. These stay the service's own.
const SYSTEMD_VARIABLES: [&str; 4] = ["NOTIFY_SOCKET", "INVOCATION_ID", "JOURNAL_STREAM", "SYSTEMD_EXEC_PID"];

/// What `start` gives its service, through a private file: a unit's own settings are no place for
/// credentials, since `systemctl show` prints them.
#[derive(Serialize, Deserialize)]
struct Handover {
    run_id: String,
    arguments: Vec<OsString>,
    environment: Vec<(OsString, OsString)>,
    directory: OsString,
    umask: u32,
}

/// The main process of a unit.
pub fn serve(args: RunArgs, run_id: Option<String>) -> Result<u8> {
    let unit = os::own_unit().or_else(|| run_id.as_deref().map(unit_name));
    run::supervise(
        args,
        Some(Service { unit: unit.context("this is no systemd service: use `tfwatch start`")?, run_id }),
    )
}

/// The main process of a started unit. It takes on what `start` handed over, without running
/// itself again: a command line is shown by `systemctl status`, and may hold a password.
pub fn take_handover(file: &Path) -> Result<u8> {
    let handover: Handover =
        run_directory::read_json(file).with_context(|| format!("cannot read {}", file.display()))?;
    std::fs::remove_file(file)?;
    umask(Mode::from_bits_truncate(handover.umask));
    env::set_current_dir(&handover.directory)?;
    let is_users = |(name, _): &(OsString, OsString)| {
        !name.is_empty() && !SYSTEMD_VARIABLES.iter().any(|own| name == *own)
    };
    // SAFETY: no thread has been started.
    unsafe {
        env::vars_os().filter(is_users).for_each(|(name, _)| env::remove_var(name));
        handover.environment.into_iter().filter(is_users).for_each(|(name, value)| env::set_var(name, value));
    }
    let Some(Subcommand::Start(args)) = Cli::try_parse_from(handover.arguments)?.action else {
        bail!("{} starts nothing", file.display())
    };
    serve(args, Some(handover.run_id))
}

fn unit_name(run_id: &str) -> String {
    format!("tfwatch-{run_id}.service")
}
