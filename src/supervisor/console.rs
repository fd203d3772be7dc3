//! The command's output and tfwatch's notices, on their way to the user, the log and the live run.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::thread::JoinHandle;

use super::links::{Links, OWNER};
use super::pump::{MOST_UNSEEN, Pump};
use crate::failure::OrLog;
use crate::launch::Launch;
use crate::live::Stream;
use crate::masking::{self, Given};
use crate::protocol::Reply;
use crate::store::files::open_private;
use crate::store::room::Room;
use crate::store::size_cap::Cap;
use crate::text::printable;
use crate::tf_log::spill::SpillFilter;

/// How much of the past `attach` shows.
const RECENT: u64 = 64 << 10;
/// How much of the end of the output is kept.
const KEPT_END: u64 = 16 << 20;

struct Outlet {
    pump: Pump,
    stream: Stream,
    is_terminal: bool,
    carries_stderr: bool,
    /// The file that the command writes to itself, if it does.
    read_back: Option<File>,
}

impl Outlet {
    /// The output since the last call.
    fn take_unseen(&self) -> Vec<u8> {
        let Some(mut file) = self.read_back.as_ref() else { return self.pump.take_unseen() };
        let mut bytes = Vec::new();
        let mut read_newest = || {
            let newest = file.metadata()?.len().saturating_sub(MOST_UNSEEN as u64);
            if file.stream_position()? < newest {
                file.seek(SeekFrom::Start(newest))?;
            }
            file.take(MOST_UNSEEN as u64).read_to_end(&mut bytes)
        };
        read_newest().or_log("read output back");
        bytes
    }
}

/// Whether someone may be following it: a pipe, a socket or a terminal, unlike a file or `/dev/null`.
fn has_reader(destination: &File) -> bool {
    destination.is_terminal() || (&*destination).stream_position().is_err()
}

/// A piece of the command's output.
pub struct OutputChunk {
    pub stream: Stream,
    pub on_terminal: bool,
    pub bytes: Vec<u8>,
}

pub struct Console {
    outlets: Vec<Outlet>,
    log: Option<File>,
    logged: u64,
    cap: Cap,
    /// Read but not yet given to the live run.
    unparsed: Vec<OutputChunk>,
    is_service: bool,
}

impl Console {
    pub fn open(launch: &mut Launch) -> io::Result<Self> {
        let directory = &launch.run.directory;
        let shared = launch
            .streams
            .relays
            .iter()
            .filter(|relay| relay.destination.as_ref().is_none_or(has_reader))
            .count();
        let outlets = launch.streams.relays.drain(..).map(|relay| {
            let pump = Pump::start(
                relay.source,
                relay.destination,
                shared < 2,
                SpillFilter::new(&directory.0.to_string_lossy()),
            )?;
            Ok(Outlet {
                pump,
                stream: relay.stream,
                is_terminal: relay.is_pty,
                carries_stderr: relay.carries[1],
                read_back: relay.read_back,
            })
        });
        let log = open_private(&directory.output()).or_log("open the output's log");
        Ok(Self {
            outlets: outlets.collect::<io::Result<_>>()?,
            logged: log.as_ref().and_then(|log| log.metadata().ok()).map_or(0, |log| log.len()),
            log,
            cap: Cap::keeping((!launch.args.keep_logs).then_some(KEPT_END)),
            unparsed: Vec::new(),
            is_service: launch.service.is_some(),
        })
    }

    /// The command's output since the last call.
    pub fn take_output(&mut self, links: &Links) -> Vec<OutputChunk> {
        self.collect(links);
        std::mem::take(&mut self.unparsed)
    }

    fn collect(&mut self, links: &Links) {
        for index in 0..self.outlets.len() {
            let outlet = &self.outlets[index];
            let output = OutputChunk {
                stream: outlet.stream,
                on_terminal: outlet.is_terminal,
                bytes: outlet.take_unseen(),
            };
            if !output.bytes.is_empty() {
                masking::learn(Given::marked_in(&output.bytes));
                self.publish(&output.bytes, links);
                self.unparsed.push(output);
            }
        }
    }

    fn publish(&mut self, bytes: &[u8], links: &Links) {
        links.show_attached(&bytes[bytes.len().saturating_sub(MOST_UNSEEN)..]);
        let Some(mut log) = self.log.as_ref() else { return };
        let room = Room::beside(log);
        if room > Room::None && log.write_all(bytes).or_log("log the output").is_some() {
            self.logged += bytes.len() as u64;
        }
        self.cap.apply(log, self.logged, room);
    }

    /// One notice.
    pub fn say(&mut self, notice: &str, links: &Links) {
        self.print(&format!("tfwatch: {}\n", printable(&masking::sentence(notice))), links);
    }

    /// Whole lines that are already safe for a terminal.
    pub fn print(&mut self, text: &str, links: &Links) {
        if let Some(outlet) = self.outlet_for_notices() {
            outlet.pump.interject(text.as_bytes(), true);
        }
        self.collect(links);
        let is_mid_line = !matches!(self.recent(1).last(), None | Some(b'\n'));
        self.publish(format!("{}{text}", if is_mid_line { "\n" } else { "" }).as_bytes(), links);
        if self.is_service {
            links.send(OWNER, Reply::Say(text.to_owned()));
        }
    }

    /// Stderr or, once its reader has gone or its disk is full, the terminal.
    fn outlet_for_notices(&self) -> Option<&Outlet> {
        let stderr = self.outlets.iter().find(|outlet| outlet.carries_stderr && !outlet.pump.is_dead_end());
        stderr.or_else(|| self.outlets.iter().find(|outlet| outlet.is_terminal))
    }

    pub fn stderr_is_terminal(&self) -> bool {
        !self.is_service && self.outlet_for_notices().is_some_and(|outlet| outlet.is_terminal)
    }

    /// Says so if a file or device has refused a part of the command's stdout, and tells whether one
    /// has. The command got no error, so its exit code does not show it.
    pub fn tell_lost_output(&mut self, links: &Links) -> bool {
        let stdout =
            self.outlets.iter().find(|outlet| outlet.stream == Stream::Stdout && !outlet.is_terminal);
        let Some(error) = stdout.and_then(|outlet| outlet.pump.loss()) else { return false };
        self.say(&format!("write error: {}; the command's output is cut short", error.desc()), links);
        true
    }

    /// The last whole lines of output.
    pub fn recent_lines(&self) -> Vec<u8> {
        let mut bytes = self.recent(RECENT);
        let cut = memchr::memchr(b'\n', &bytes).filter(|_| self.logged > RECENT);
        bytes.split_off(cut.map_or(0, |cut| cut + 1))
    }

    fn recent(&self, most: u64) -> Vec<u8> {
        let mut bytes = vec![0; most.min(self.logged) as usize];
        let count =
            self.log.as_ref().and_then(|log| log.read_at(&mut bytes, self.logged.saturating_sub(most)).ok());
        bytes.truncate(count.unwrap_or(0));
        bytes
    }

    pub fn is_blocked(&self) -> bool {
        self.outlets.iter().any(|outlet| outlet.pump.is_blocked())
    }

    pub fn has_seen_spill(&self) -> bool {
        self.outlets.iter().any(|outlet| outlet.pump.has_seen_spill())
    }

    /// Takes all that the command has written, whatever its readers do. Returns marks for
    /// [`Self::has_delivered`].
    pub fn drain(&self) -> Vec<u64> {
        self.outlets.iter().map(|outlet| outlet.pump.drain()).collect()
    }

    pub fn has_delivered(&self, marks: &[u64]) -> bool {
        self.outlets.iter().zip(marks).all(|(outlet, mark)| outlet.pump.has_delivered(*mark))
    }

    pub fn release(self) -> Vec<JoinHandle<()>> {
        self.outlets.into_iter().map(|outlet| outlet.pump.release()).collect()
    }
}
