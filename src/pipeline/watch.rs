//! The pipeline of one live run: traces, output and process samples in, verdicts out.

use std::time::Duration;

use jiff::Timestamp;

use super::{Attention, Moment, Origin, Sample, Stream, TraceId};
use crate::record::Record;
use crate::settings::{Limit, Settings};

pub struct Watch {}

#[derive(Debug, Default, PartialEq)]
pub struct Verdict {
    /// Lines now due on stderr, without the `tfwatch: ` prefix.
    pub notices: Vec<String>,
    /// Set once for each stall: the line that says what is stuck, and for how long.
    pub stalled: Option<String>,
    /// Until the stall, if nothing moves. `None` while paused, blind or unlimited.
    pub time_left: Option<Duration>,
}

/// What ending one Terraform's work by force would put at risk.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Exposure {
    /// Only reads are in flight, in providers or external programs.
    Reads,
    /// It waits on its backend, a download or a prompt, and has nothing unsaved.
    NothingUnsaved {
        lock_may_remain: bool,
    },
    /// These vertices are being changed.
    Changes(Vec<String>),
    StateWrite,
    Unsure,
}

impl Watch {
    /// `command` is the supervised command line, raw. Notices name `run_id` in their `extend` hint.
    pub fn new(_settings: Settings, _command: &[String], _run_id: &str) -> Self {
        Self {}
    }

    pub fn add_trace(&mut self, _origin: Origin) -> TraceId {
        TraceId(0)
    }

    /// The next bytes of a trace, split anywhere.
    pub fn read_trace(&mut self, _trace: TraceId, _bytes: &[u8], _now: Moment) {}

    /// The next bytes of the command's output, split anywhere. Bulk output may have gaps.
    pub fn read_output(&mut self, _stream: Stream, _bytes: &[u8], _now: Moment) {}

    /// Called about once a second, after the traces have been read to their end.
    pub fn observe(&mut self, _sample: Sample, _now: Moment) {}

    /// Called several times a second until the interrupt, so it is cheap.
    pub fn tick(&mut self, _attention: Attention, _now: Moment) -> Verdict {
        Verdict::default()
    }

    /// Puts off any stall by this much.
    pub fn extend(&mut self, _by: Limit, _now: Moment) {}

    /// Fixes the blockers and the cut changes as they are now. Later bytes only add facts.
    pub fn interrupted(&mut self, _now: Moment) {}

    /// How many interrupts this trace shows Terraform to have received.
    pub fn interrupts_in_trace(&self, _trace: TraceId) -> usize {
        0
    }

    /// Whether some Terraform has printed that it received an interrupt.
    pub fn interrupt_in_output(&self) -> bool {
        false
    }

    pub fn exposure(&self, _trace: TraceId) -> Exposure {
        Exposure::Unsure
    }

    /// Whether an apply has begun to change things.
    pub fn has_begun_changes(&self) -> bool {
        false
    }

    pub fn has_walked_graph(&self) -> bool {
        true
    }

    /// The `state push` line for an `errored.tfstate` in this directory.
    pub fn state_push_command(&self, _directory: &str) -> String {
        String::new()
    }

    /// Fills in all that the pipeline knows, except the timeline. `wall` is the time at `now`.
    /// `record.notes` is only added to.
    pub fn diagnose(&self, _record: &mut Record, _now: Moment, _wall: Timestamp) {}

    pub fn timeline(&self) -> Vec<crate::record::Span> {
        Vec::new()
    }
}
