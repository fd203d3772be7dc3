//! The options that the command line gives to a run.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::time::Limit;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Flags {
    /// Interrupt after this long with no sign of life [default: 10m; 30m inside a change]
    #[arg(long, value_name = "D")]
    pub stall: Option<Limit>,
    /// Interrupt the run when it has taken this long in all
    #[arg(long, value_name = "D")]
    pub timeout: Option<Limit>,
    /// After the interrupt, wait this long before ending a read that ignores it [default: 1m]
    #[arg(long, value_name = "D")]
    pub grace: Option<Limit>,
    /// This long after the interrupt, end the providers even inside a change
    #[arg(long, value_name = "D")]
    pub force_after: Option<Limit>,
    /// Report a stall, but never interrupt for one
    #[arg(long)]
    pub warn_only: bool,
    /// Read this file in place of the nearest tfwatch.toml
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

/// The options of a supervised run.
#[derive(Debug, clap::Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub flags: Flags,
    /// Also write the run's JSON record to FILE
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
    /// Keep the raw trace and output, which hold secrets, and raise providers to TRACE
    #[arg(long)]
    pub keep_logs: bool,
    /// Print no notices while waiting; an interrupt and its summary still show
    #[arg(long)]
    pub quiet: bool,
    /// The command to supervise
    #[arg(last = true, required = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}
