//! Hands what the command prints to the traces that it is about.

use std::path::Path;
use std::time::Duration;

use super::invocation::Purpose;
use super::lines::Lines;
use super::output::{MAX_OUTPUT_LINE, Output, Remark, Said, without_colours};
use super::stage::Doing;
use super::tail::Tail;
use super::{Moment, Stream};
use crate::record::Cause;

/// Output can be read before the trace line that came first. It waits this long for that line.
const TRACE_LAG: Duration = Duration::from_secs(2);
const MAX_EARLY: usize = 4096;

#[derive(Debug)]
pub struct Hearing {
    streams: [(Lines, Output); 2],
    early: Vec<(Option<String>, Said, Moment)>,
    pub interrupted: bool,
}

impl Hearing {
    pub fn new() -> Self {
        let streams = [(); 2].map(|()| (Lines::new(MAX_OUTPUT_LINE), Output::default()));
        Self { streams, early: Vec::new(), interrupted: false }
    }

    /// Keeps the latest line that is not blank in `last_line`.
    pub fn read(
        &mut self,
        stream: Stream,
        bytes: &[u8],
        tails: &mut [Tail],
        last_line: &mut Vec<u8>,
        now: Moment,
    ) {
        let (lines, output) = &mut self.streams[stream as usize];
        let mut has_news = false;
        lines.feed(bytes, |line| {
            let (unit, said) = output.read(line);
            has_news |= said != Said::Heartbeat;
            match said {
                Said::Heartbeat | Said::Other => {}
                Said::Interrupted => self.interrupted |= tails.iter().any(can_be_interrupted),
                _ if deliver(tails, unit.as_deref(), &said, now) || self.early.len() >= MAX_EARLY => {}
                Said::About(_, Remark::Began { id: None, .. }) => {}
                Said::About(..) | Said::RemoteRun(_) => self.early.push((unit, said, now)),
                _ => {}
            }
        });
        if let Some(line) =
            bytes.rsplit(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).find(|line| !line.is_empty())
        {
            *last_line = without_colours(&line[..line.len().min(MAX_OUTPUT_LINE)]).into_owned();
        }
        let asks = self.asks();
        for trace in tails.iter_mut().filter(|tail| tail.is_live).map(|tail| &mut tail.trace) {
            match trace.stage.doing {
                // A remote run logs nothing when its question is answered.
                Doing::Prompt(_) if trace.stage.remote && has_news && !asks => {
                    trace.turn_to(Doing::Remote, now)
                }
                Doing::Core if has_news => trace.stage.alive_at = Some(now),
                _ => {}
            }
        }
    }

    /// The traces have been read to their end.
    pub fn settle(&mut self, tails: &mut [Tail], now: Moment) {
        self.early.retain(|(unit, said, at)| {
            !deliver(tails, unit.as_deref(), said, *at) && now.since(*at) < TRACE_LAG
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
fn can_be_interrupted(tail: &Tail) -> bool {
    tail.is_live
        && !tail.trace.stage.remote
        && tail.trace.purposes.iter().any(|&purpose| purpose != Purpose::Inspect)
}

fn deliver(tails: &mut [Tail], unit: Option<&str>, said: &Said, now: Moment) -> bool {
    let unit = unit.map(|unit| unit.trim_start_matches(['.', '/']));
    let is_elsewhere = |tail: &Tail| {
        unit.zip(tail.trace.origin.unit.as_deref())
            .is_some_and(|(marked, own)| !Path::new(own).ends_with(marked))
    };
    let waits_for_lock = |tail: &Tail| {
        let was_waiting = tail
            .trace
            .frozen
            .iter()
            .flat_map(|frozen| &frozen.sightings)
            .any(|it| it.blocker.cause == Cause::StateLock);
        was_waiting || tail.trace.stage.doing == Doing::Lock
    };
    let mut candidates = tails.iter_mut().filter(|tail| {
        !is_elsewhere(tail)
            && match said {
                Said::LockHeld(_) => waits_for_lock(tail),
                Said::RemoteRun(_) => tail.trace.stage.remote,
                _ => tail.is_live,
            }
    });
    match said {
        Said::About(..) => candidates.fold(false, |found, tail| tail.trace.hear(said, now) | found),
        // Better no lock id than another unit's.
        _ => match (candidates.next(), candidates.next()) {
            (Some(tail), None) => tail.trace.hear(said, now),
            _ => false,
        },
    }
}
