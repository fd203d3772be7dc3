//! The ledger: the only code that sends an interrupt. It writes a process down before signalling
//! it and refuses one that is written down, so no process can get two, not even from a supervisor
//! that takes over from a dead one.

use std::fs::{self, File};
use std::io::{self, Read, Seek};

use jiff::Timestamp;
use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};

use super::files::open_private;
use super::run_directory::RunDirectory;
use crate::process::Identity;
use crate::record::{Interrupt, Reason};
use crate::{os, protocol};

#[derive(Debug, Serialize, Deserialize)]
enum LedgerEntry {
    Stopping(Reason),
    Interrupted(Identity, Interrupt),
}

pub struct Ledger {
    file: File,
    entries: Vec<LedgerEntry>,
}

impl Ledger {
    pub fn create(run: &RunDirectory) -> io::Result<File> {
        open_private(&run.ledger()).inspect(|file| os::reserve(file, 16 << 10))
    }

    /// The gate that the shim looks at.
    pub fn says_stopping(run: &RunDirectory) -> bool {
        fs::metadata(run.ledger()).is_ok_and(|file| file.len() > 0)
    }

    pub fn open(mut file: File) -> io::Result<Self> {
        let mut text = String::new();
        file.rewind()?;
        file.read_to_string(&mut text)?;
        Ok(Self { file, entries: text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect() })
    }

    /// Why the run is stopping, if it is.
    pub fn reason(&self) -> Option<Reason> {
        self.entries
            .iter()
            .find_map(|entry| if let LedgerEntry::Stopping(reason) = entry { Some(*reason) } else { None })
    }

    /// Closes the gate. The first reason stands.
    pub fn begin(&mut self, reason: Reason) {
        if self.reason().is_none() {
            self.add(LedgerEntry::Stopping(reason));
        }
    }

    pub fn has(&self, process: Identity) -> bool {
        self.entries.iter().any(|entry| matches!(entry, LedgerEntry::Interrupted(id, _) if *id == process))
    }

    /// Sends the process its one interrupt, unless it has had it. A process that ignores SIGINT,
    /// as a script's background job does, gets SIGTERM in its place.
    pub fn interrupt(&mut self, process: Identity, reason: Reason) {
        if process.is_alive() && self.count(process, reason) {
            process.signal(if process.ignores(Signal::SIGINT) { Signal::SIGTERM } else { Signal::SIGINT });
            process.signal(Signal::SIGCONT);
        }
    }

    /// Writes down an interrupt without sending it, and tells whether it is the process's first.
    pub fn count(&mut self, process: Identity, reason: Reason) -> bool {
        let is_first = !self.has(process);
        if is_first {
            self.add(LedgerEntry::Interrupted(
                process,
                Interrupt { pid: Some(process.pid), at: Timestamp::now(), reason },
            ));
        }
        is_first
    }

    pub fn interrupts(&self) -> Vec<Interrupt> {
        let interrupt = |entry: &LedgerEntry| {
            if let LedgerEntry::Interrupted(_, it) = entry { Some(it.clone()) } else { None }
        };
        self.entries.iter().filter_map(interrupt).collect()
    }

    fn add(&mut self, entry: LedgerEntry) {
        if let Err(error) = protocol::send(&self.file, &entry) {
            tracing::warn!(%error, "the ledger is kept in memory only");
        }
        self.entries.push(entry);
    }
}

#[test]
fn a_process_is_counted_once_across_supervisors() {
    let file = tempfile::tempfile().unwrap();
    let process = Identity { pid: 7, started: 100 };
    let mut first = Ledger::open(file.try_clone().unwrap()).unwrap();
    first.begin(Reason::Stall);
    first.begin(Reason::Sigint);
    assert!(first.count(process, Reason::Stall));
    let mut second = Ledger::open(file).unwrap();
    assert_eq!(second.reason(), Some(Reason::Stall));
    assert!(!second.count(process, Reason::Killed));
    assert!(
        second.count(Identity { started: 101, ..process }, Reason::Killed),
        "a reused pid is another process"
    );
}

#[test]
fn a_reused_pid_is_never_signalled() {
    let mut child = std::process::Command::new("sleep").arg("60").spawn().unwrap();
    let now = Identity::of(child.id() as i32).unwrap();
    let mut ledger = Ledger::open(tempfile::tempfile().unwrap()).unwrap();
    ledger.interrupt(Identity { started: now.started - 1, ..now }, Reason::Stop);
    child.kill().unwrap();
    assert_eq!(std::os::unix::process::ExitStatusExt::signal(&child.wait().unwrap()), Some(9));
    assert_eq!(ledger.interrupts(), []);
}
