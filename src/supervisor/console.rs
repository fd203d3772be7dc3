//! The command's output and tfwatch's notices, on their way to the user, the log and the pipeline.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::thread::JoinHandle;

use super::links::{Links, OWNER};
use super::pump::Pump;
use crate::launch::Launch;
use crate::live::Stream;
use crate::masking::{self, Given};
use crate::protocol::Reply;
use crate::store::files::open_private;
use crate::store::size_cap::Cap;
use crate::text::printable;
use crate::tf_log::spill::SpillFilter;

/// How much of the past `attach` shows.
const RECENT: u64 = 64 << 10;

struct Outlet {
    pump: Pump,
    stream: Stream,
    is_terminal: bool,
    carries_stderr: bool,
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
    cap: Option<Cap>,
    /// Read but not yet given to the pipeline.
    unparsed: Vec<OutputChunk>,
    is_service: bool,
}

impl Console {
    pub fn open(launch: &mut Launch) -> io::Result<Self> {
        let directory = &launch.run.directory;
        let outlets = launch.streams.relays.drain(..).map(|relay| {
            let pump = Pump::start(
                relay.source,
                relay.destination,
                SpillFilter::new(&directory.0.to_string_lossy()),
            )?;
            Ok(Outlet {
                pump,
                stream: relay.stream,
                is_terminal: relay.is_pty,
                carries_stderr: relay.carries[1],
            })
        });
        let log = open_private(&directory.output()).ok();
        Ok(Self {
            outlets: outlets.collect::<io::Result<_>>()?,
            logged: log.as_ref().and_then(|log| log.metadata().ok()).map_or(0, |log| log.len()),
            log,
            cap: (!launch.args.keep_logs).then(|| Cap::keeping(16 << 20)),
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
            let Outlet { pump, stream, is_terminal, .. } = &self.outlets[index];
            let output =
                OutputChunk { stream: *stream, on_terminal: *is_terminal, bytes: pump.take_unseen() };
            if !output.bytes.is_empty() {
                masking::learn(Given::marked_in(&output.bytes));
                self.publish(&output.bytes, links);
                self.unparsed.push(output);
            }
        }
    }

    fn publish(&mut self, bytes: &[u8], links: &Links) {
        links.show_attached(bytes);
        if let Some(mut log) = self.log.as_ref()
            && log.write_all(bytes).is_ok()
        {
            self.logged += bytes.len() as u64;
            self.cap.iter_mut().for_each(|cap| cap.apply(log, self.logged));
        }
    }

    /// One notice.
    pub fn say(&mut self, notice: &str, links: &Links) {
        self.print(&format!("tfwatch: {}\n", printable(&masking::sentence(notice))), links);
    }

    /// Whole lines that are already safe for a terminal.
    pub fn print(&mut self, text: &str, links: &Links) {
        self.stderr().for_each(|outlet| _ = outlet.pump.interject(text.as_bytes(), true));
        self.collect(links);
        let is_mid_line = !matches!(self.recent(1).last(), None | Some(b'\n'));
        self.publish(format!("{}{text}", if is_mid_line { "\n" } else { "" }).as_bytes(), links);
        if self.is_service {
            links.send(OWNER, Reply::Say(text.to_owned()));
        }
    }

    /// Shows output that a frozen wrapper would have passed on.
    #[allow(dead_code, reason = "it goes with its last caller")]
    pub fn relay(&mut self, bytes: Vec<u8>, links: &Links) {
        self.stderr().for_each(|outlet| _ = outlet.pump.interject(&bytes, false));
        self.publish(&bytes, links);
        self.unparsed.push(OutputChunk { stream: Stream::Stdout, on_terminal: false, bytes });
    }

    fn stderr(&self) -> impl Iterator<Item = &Outlet> {
        self.outlets.iter().filter(|outlet| outlet.carries_stderr)
    }

    pub fn stderr_is_terminal(&self) -> bool {
        !self.is_service && self.stderr().any(|outlet| outlet.is_terminal)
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
