//! What a run's processes say to each other: one JSON value a line, over a Unix socket.

use std::io::{self, Write};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::os::program::Termination;
use crate::record::Reason;

/// From a client to the supervisor.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    Stop(Reason),
    /// `tfwatch stop --force`.
    Force,
    /// `None` is for ever.
    Extend(Option<Duration>),
    Attach,
    Key(Key),
    Input(Vec<u8>),
    Resize {
        rows: u16,
        columns: u16,
    },
    Suspend,
    Resume,
    /// The client's terminal has closed; `hangup` if that came with a SIGHUP.
    TerminalLost {
        hangup: bool,
    },
}

/// A key that raises a signal, unless the program on the terminal reads keys raw.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Key {
    Interrupt,
    Quit,
}

/// From the supervisor to a client.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Reply {
    Output(Vec<u8>),
    /// For the client's stderr.
    Say(String),
    /// What is in flight, for `systemctl status`. The first one says that the run has begun.
    Status(String),
    /// Whether something in the run is reading its terminal.
    Reading(bool),
    /// The command stopped itself, so the client is to stop too.
    Suspend,
    Exit(u8),
}

/// From the keeper to the supervisor.
#[derive(Debug, Serialize, Deserialize)]
pub enum CommandStatus {
    Suspended,
    Ended(Termination),
}

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).expect("messages have only string keys");
    line.push(b'\n');
    line
}

pub fn send(mut socket: impl Write, message: &impl Serialize) -> io::Result<()> {
    socket.write_all(&encode(message))
}
