//! A trace that is being written: its unread end, and whether any Terraform still holds it.

use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::activity::attribution;
use crate::activity::signs_of_life::{self, Logged};
use crate::activity::usage::Usage;
use crate::calls::WorkId;
use crate::declared::DeclaredLimits;
use crate::diagnosis::at_interrupt::{self, AtInterrupt};
use crate::parse::core_event::CoreEvent;
use crate::parse::lines::Lines;
use crate::parse::log_line::LogLine;
use crate::parse::{MAX_LINE, json_line};
use crate::process::{Process, ProcessTree, TraceId};
use crate::settings::Settings;
use crate::state::Origin;
use crate::state::outside_graph::Stage;
use crate::state::terraform::Terraform;
use crate::time::{Limit, Moment};

/// Output about a Terraform can still arrive for this long after it has gone.
const IDLE_AFTER: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub struct LiveTrace {
    pub id: TraceId,
    /// Those of its own directory or unit, if they are not the run's.
    pub settings: Option<Box<Settings>>,
    pub terraform: Terraform,
    pub at_interrupt: Option<AtInterrupt>,
    pub declared: DeclaredLimits,
    /// The windows that those limits ask for, as of the latest tick.
    pub least_windows: FxHashMap<WorkId, Limit>,
    pub lines: Lines,
    /// How many Terraforms held it at the latest sample.
    pub holders: usize,
    /// Some Terraform is, or may be, writing it.
    pub is_live: bool,
    /// What it has gained since the latest sample.
    bytes_unsampled: u64,
    heartbeats_sampled: u64,
    /// When it was last known to be written or held.
    used_at: Moment,
    /// When its Terraform was last seen to use the CPU.
    computed_at: Option<Moment>,
    json: Vec<u8>,
}

impl LiveTrace {
    pub fn new(id: TraceId, origin: Origin) -> Self {
        let (terraform, lines) = (Terraform::new(origin), Lines::new(MAX_LINE));
        Self {
            id,
            settings: None,
            declared: DeclaredLimits::default(),
            least_windows: FxHashMap::default(),
            computed_at: None,
            used_at: Moment::default(),
            terraform,
            at_interrupt: None,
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
            match LogLine::parse(line).or_else(|| json_line::parse(line, &mut self.json)) {
                Some(entry) => at_interrupt::read(
                    &mut self.at_interrupt,
                    &mut self.terraform,
                    &entry,
                    &CoreEvent::of(&entry),
                    now,
                ),
                None => self.terraform.read_more(line),
            }
        });
    }

    /// The trace has been read to its end. An entry is one write, so the last is whole.
    pub fn flush(&mut self) {
        if self.lines.unfinished().is_empty() {
            self.terraform.flush();
        }
    }

    pub fn observe(&mut self, holders: &[&Process], processes: &ProcessTree, usage: &Usage, now: Moment) {
        if self.is_live {
            self.used_at = now;
        }
        let heartbeats = self.terraform.heartbeats
            - std::mem::replace(&mut self.heartbeats_sampled, self.terraform.heartbeats);
        let logged = Logged { bytes: std::mem::take(&mut self.bytes_unsampled), heartbeats };
        let held_before = std::mem::replace(&mut self.holders, holders.len());
        if holders.len() < held_before {
            self.terraform.advanced = now;
        }
        if !holders.is_empty() {
            // The stage of a shared trace may be that of the Terraform that has gone.
            if holders.len() < held_before
                && self.terraform.outside.stage.uses_backend()
                && self.terraform.graph.has_open_work()
            {
                self.terraform.turn_to(Stage::Core, now);
            }
            self.terraform.is_mixed |= holders.len() > 1;
            if let [only] = holders {
                self.terraform.learn_from(only);
            }
            self.is_live = true;
            let found = attribution::attribute(&mut self.terraform, holders, processes, usage, now);
            signs_of_life::credit(&mut self.terraform, &found, usage, logged, &mut self.computed_at, now);
        } else if self.is_live && logged.bytes == 0 && held_before == 0 {
            // One sample can miss a Terraform that is just starting.
            self.is_live = false;
            self.terraform.go_idle();
        }
    }

    /// Nothing writes it, and nothing more is expected about it. After an interrupt, output adds facts.
    pub fn is_idle(&self, now: Moment) -> bool {
        !self.is_live && self.at_interrupt.is_none() && now.since(self.used_at) >= IDLE_AFTER
    }

    pub fn free_buffers(&mut self) {
        self.json = Vec::new();
        if self.lines.unfinished().is_empty() {
            self.lines = Lines::new(MAX_LINE);
        }
    }

    /// Whether its work is in flight as far as anyone has seen.
    pub fn is_held(&self) -> bool {
        self.holders > 0 || self.bytes_unsampled > 0
    }
}
