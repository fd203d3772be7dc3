//! What a run starts from: its options, its open files and its streams.

mod streams;

use std::fs::File;
use std::os::unix::net::{UnixListener, UnixStream};

use jiff::Timestamp;

use crate::os::Outsiders;
use crate::settings::{RunArgs, Settings};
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
    pub outsiders: Outsiders,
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
