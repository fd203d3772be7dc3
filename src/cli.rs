//! The command line. Help, the man page and completions all come from these definitions.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

use crate::report::Format;
use crate::settings::Flags;

/// Supervises Terraform, OpenTofu and Terragrunt: ends a hung run with one interrupt, and says why.
#[derive(Debug, Parser)]
#[command(
    version,
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true,
    arg_required_else_help = true
)]
pub struct Cli {
    #[command(subcommand)]
    pub action: Option<Action>,
    #[command(flatten)]
    pub run: RunArgs,
}

#[derive(Debug, Args)]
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

#[derive(Debug, Subcommand)]
pub enum Action {
    /// Run a command as a systemd user service, print its run id and return
    Start(RunArgs),
    /// Show live and recent runs: what is in flight, for how long, and the time left
    Status {
        run: Option<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show a run's recent output, then its live terminal; Ctrl-] detaches
    Attach { run: Option<String> },
    /// Give a live run more time
    #[command(allow_missing_positional = true)]
    Extend {
        run: Option<String>,
        /// A duration such as 30m, or "never"
        #[arg(value_name = "DURATION|never")]
        by: String,
    },
    /// Interrupt a live run, once
    Stop {
        run: Option<String>,
        /// Take the next forced step: end the providers; given again, kill Terraform
        #[arg(long)]
        force: bool,
    },
    /// Print a run's record, safe to share
    Report {
        run: Option<String>,
        #[arg(long, value_enum, default_value_t)]
        format: Format,
        /// Ask your aws CLI for open AWS Health events in the blocker's service and region
        #[arg(long)]
        aws_health: bool,
    },
    /// Diagnose a saved TF_LOG file or excerpt
    Explain {
        #[arg(value_name = "FILE|-")]
        file: PathBuf,
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Print the settings in force, and where each came from
    Config {
        #[command(flatten)]
        flags: Flags,
    },
    /// Print shell completions
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man,
    /// The main process of a started service
    #[command(hide = true)]
    Service { run: String },
    /// A unit's ExecStopPost: interrupt what survives of its run, once, and wait
    #[command(hide = true)]
    ServiceStopped,
}
