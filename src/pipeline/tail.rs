//! A trace that is being written: its unread end, and whether any Terraform still holds it.

use super::event::Event;
use super::head::{self, Head};
use super::lines::Lines;
use super::stage::Doing;
use super::ties::{self, Logged};
use super::trace::Trace;
use super::vitals::Vitals;
use super::{MAX_LINE, Moment, Origin, TerraformSample};

#[derive(Debug)]
pub struct Tail {
    pub trace: Trace,
    pub lines: Lines,
    /// How many Terraforms held it at the latest sample.
    pub holders: usize,
    /// Some Terraform is, or may be, writing it.
    pub is_live: bool,
    /// What it has gained since the latest sample.
    bytes_unsampled: u64,
    heartbeats_sampled: u64,
    json: Vec<u8>,
}

impl Tail {
    pub fn new(origin: Origin) -> Self {
        let (trace, lines) = (Trace::new(origin), Lines::new(MAX_LINE));
        Self {
            trace,
            lines,
            holders: 0,
            is_live: false,
            bytes_unsampled: 0,
            heartbeats_sampled: 0,
            json: Vec::new(),
        }
    }

    pub fn read(&mut self, bytes: &[u8], now: Moment) {
        self.is_live |= !bytes.is_empty();
        self.bytes_unsampled += bytes.len() as u64;
        self.lines.feed(bytes, |line| {
            match Head::parse(line).or_else(|| head::from_json(line, &mut self.json)) {
                Some(head) => self.trace.read(&head, &Event::of(&head), now),
                None => self.trace.read_more(line),
            }
        });
    }

    /// The trace has been read to its end. A record is one write, so the last is whole.
    pub fn flush(&mut self) {
        if self.lines.unfinished().is_empty() {
            self.trace.flush();
        }
    }

    pub fn observe(&mut self, holders: &[&TerraformSample], vitals: &Vitals, now: Moment) {
        let heartbeats =
            self.trace.heartbeats - std::mem::replace(&mut self.heartbeats_sampled, self.trace.heartbeats);
        let logged = Logged { bytes: std::mem::take(&mut self.bytes_unsampled), heartbeats };
        let held_before = std::mem::replace(&mut self.holders, holders.len());
        if holders.len() < held_before {
            self.trace.advanced = now;
        }
        if !holders.is_empty() {
            // The stage of a shared trace may be that of the Terraform that has gone.
            if holders.len() < held_before
                && self.trace.stage.doing.uses_backend()
                && self.trace.graph.has_open_work()
            {
                self.trace.turn_to(Doing::Core, now);
            }
            if let ([only], Some(latest)) = (holders, &self.trace.invocation)
                && only.process.argv.get(1..) == latest.argv.get(1..)
            {
                // Those that came before it have gone.
                self.trace.purposes = self.trace.purpose().into_iter().collect();
            }
            self.is_live = true;
            ties::observe(&mut self.trace, holders, vitals, logged, now);
        } else if self.is_live && logged.bytes == 0 && held_before == 0 {
            // One sample can miss a Terraform that is just starting.
            self.is_live = false;
            self.trace.go_idle();
        }
    }

    /// Whether its work is in flight as far as anyone has seen.
    pub fn is_held(&self) -> bool {
        self.holders > 0 || self.bytes_unsampled > 0
    }
}
