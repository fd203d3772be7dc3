//! Hands what the command prints to the traces that it is about.

use std::path::Path;
use std::time::Duration;

use super::Stream;
use super::trace::LiveTrace;
use crate::parse::lines::Lines;
use crate::parse::output_event::{MAX_OUTPUT_LINE, OutputEvent, OutputParser, WorkEvent, without_colours};
use crate::record::Cause;
use crate::state::invocation::Purpose;
use crate::state::outside_graph::Stage;
use crate::time::Moment;

/// Output can be read before the trace line that came first. It waits this long for that line.
const TRACE_LAG: Duration = Duration::from_secs(2);
const MAX_EARLY: usize = 4096;

#[derive(Debug)]
pub struct OutputReader {
    streams: [(Lines, OutputParser); 2],
    early: Vec<(Option<String>, OutputEvent, Moment)>,
    pub interrupted: bool,
}

impl OutputReader {
    pub fn new() -> Self {
        let streams = [(); 2].map(|()| (Lines::new(MAX_OUTPUT_LINE), OutputParser::default()));
        Self { streams, early: Vec::new(), interrupted: false }
    }

    /// Keeps the latest line that is not blank in `last_line`.
    pub fn read(
        &mut self,
        stream: Stream,
        bytes: &[u8],
        traces: &mut [LiveTrace],
        last_line: &mut Vec<u8>,
        now: Moment,
    ) {
        let (lines, output) = &mut self.streams[stream as usize];
        let mut has_news = false;
        lines.feed(bytes, |line| {
            let (unit, event) = output.read(line);
            has_news |= event != OutputEvent::Heartbeat;
            match event {
                OutputEvent::Heartbeat | OutputEvent::Other => {}
                OutputEvent::Interrupted => self.interrupted |= traces.iter().any(can_be_interrupted),
                _ if deliver(traces, unit.as_deref(), &event, now) || self.early.len() >= MAX_EARLY => {}
                OutputEvent::About(_, WorkEvent::Began { id: None, .. }) => {}
                OutputEvent::About(..) | OutputEvent::RemoteRun(_) => self.early.push((unit, event, now)),
                _ => {}
            }
        });
        if let Some(line) =
            bytes.rsplit(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).find(|line| !line.is_empty())
        {
            *last_line = without_colours(&line[..line.len().min(MAX_OUTPUT_LINE)]).into_owned();
        }
        let asks = self.asks();
        for terraform in traces.iter_mut().filter(|trace| trace.is_live).map(|trace| &mut trace.terraform) {
            match terraform.outside.stage {
                // A remote run logs nothing when its question is answered.
                Stage::Prompt(_) if terraform.outside.is_remote() && has_news && !asks => {
                    terraform.turn_to(Stage::Remote, now)
                }
                Stage::Core if has_news => terraform.outside.alive_at = Some(now),
                _ => {}
            }
        }
    }

    /// The traces have been read to their end.
    pub fn settle(&mut self, traces: &mut [LiveTrace], now: Moment) {
        self.early.retain(|(unit, event, at)| {
            !deliver(traces, unit.as_deref(), event, *at) && now.since(*at) < TRACE_LAG
        });
    }

    /// Whether the output ends in a question.
    pub fn asks(&self) -> bool {
        self.streams
            .iter()
            .any(|(lines, _)| without_colours(lines.unfinished()).trim_ascii().ends_with(b"Enter a value:"))
    }
}

/// `output` and `show` print whatever state holds, and a remote run prints another Terraform's words.
fn can_be_interrupted(trace: &LiveTrace) -> bool {
    trace.is_live
        && !trace.terraform.outside.is_remote()
        && trace.terraform.purposes.iter().any(|&purpose| purpose != Purpose::Inspect)
}

fn deliver(traces: &mut [LiveTrace], unit: Option<&str>, event: &OutputEvent, now: Moment) -> bool {
    let unit = unit.map(|unit| unit.trim_start_matches(['.', '/']));
    let is_elsewhere = |trace: &LiveTrace| {
        unit.zip(trace.terraform.origin.unit.as_deref())
            .is_some_and(|(marked, own)| !Path::new(own).ends_with(marked))
    };
    let waits_for_lock = |trace: &LiveTrace| {
        let was_waiting = trace
            .at_interrupt
            .iter()
            .flat_map(|at_interrupt| &at_interrupt.in_flight)
            .any(|it| it.blocker.cause == Cause::StateLock);
        was_waiting || trace.terraform.outside.stage == Stage::Lock
    };
    let mut candidates = traces.iter_mut().filter(|trace| {
        !is_elsewhere(trace)
            && match event {
                OutputEvent::LockHeld(_) => waits_for_lock(trace),
                OutputEvent::RemoteRun(_) => trace.terraform.outside.is_remote(),
                _ => trace.is_live,
            }
    });
    match event {
        OutputEvent::About(..) => {
            candidates.fold(false, |found, trace| trace.terraform.read_output(event, now) | found)
        }
        // Better no lock id than another unit's.
        _ => match (candidates.next(), candidates.next()) {
            (Some(trace), None) => trace.terraform.read_output(event, now),
            _ => false,
        },
    }
}
