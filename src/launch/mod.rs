//! What a run starts from: its options, its open files and its streams.

mod streams;

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;

use jiff::Timestamp;

use crate::settings::{Flags, Settings};
use crate::store::Store;
use crate::store::run_directory::RunDirectory;
use crate::tf_log::copy::Destinations;

pub use streams::{Pty, Streams};

/// All that a supervisor needs. The keeper holds it, so that it can start another.
pub struct Launch {
    pub args: RunArgs,
    pub settings: Settings,
    pub run: Run,
    pub started_at: Timestamp,
    /// The systemd unit, if this is a service.
    pub service: Option<String>,
    pub streams: Streams,
    pub user_logs: Destinations,
    /// `--report`, where that is a stream such as `/dev/stdout`.
    pub report_stream: Option<File>,
    pub client: UnixStream,
}

/// A run's files, all open before its command starts.
pub struct Run {
    pub id: String,
    pub store: Store,
    pub directory: RunDirectory,
    pub live: File,
    pub ledger: File,
    pub control: Option<UnixListener>,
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
