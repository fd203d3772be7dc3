//! Hands each line that the command prints to the Terraform that printed it. Output has no pid, so
//! the choice rests on Terragrunt's prefix and on what each trace shows.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use super::trace::LiveTrace;
use super::{LiveRun, Stream};
use crate::activity::prompts::Question;
use crate::parse::lines::Lines;
use crate::parse::output::{MAX_OUTPUT_LINE, OutputParser, without_colours};
use crate::parse::output_event::{OutputEvent, WorkEvent};
use crate::process::TraceId;
use crate::record::{Cause, Phase};
use crate::state::invocation::Purpose;
use crate::state::outside_graph::Stage;
use crate::state::printed::{Change, Printed};
use crate::state::printed_units::{self, UnitQueue};
use crate::state::terraform::Terraform;
use crate::time::Moment;

/// Output can be read before the trace line that came first. It waits this long for that line.
const TRACE_LAG: Duration = Duration::from_secs(2);
const MAX_EARLY: usize = 4096;

/// `Still creating...` comes every 10 s, so work that has missed three lines is no longer shown.
const STILL_SHOWN: Duration = Duration::from_secs(35);

const MAX_UNITS: usize = 1_000;

/// A Terragrunt unit as its prefix names it, or nothing for lines without one.
type UnitMark = Option<String>;

#[derive(Debug)]
pub struct OutputReader {
    streams: [(Lines, OutputParser); 2],
    router: Router,
    pub interrupted: bool,
    units: UnitQueue,
}

#[derive(Debug, Default)]
struct Router {
    /// Lines that no trace could use yet.
    early: Vec<(UnitMark, OutputEvent<'static>, Moment)>,
    /// What Terraforms without a trace have printed, and what could be any of several.
    unseen: BTreeMap<UnitMark, Printed>,
    /// The trace that got each unit's latest line. The rest of an error follows its first line.
    latest: BTreeMap<UnitMark, TraceId>,
}

/// How well a line fits what a trace shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Possible,
    Likely,
    Certain,
}

impl OutputReader {
    pub fn new() -> Self {
        let streams = [(); 2].map(|()| (Lines::new(MAX_OUTPUT_LINE), OutputParser::default()));
        Self { streams, router: Router::default(), interrupted: false, units: UnitQueue::default() }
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
        if bytes.is_empty() {
            return;
        }
        let (lines, parser) = &mut self.streams[stream as usize];
        let mut has_news = false;
        lines.feed(bytes, |line| {
            parser.read(&without_colours(line), |unit, event| {
                has_news |= !event.is_heartbeat();
                match event {
                    OutputEvent::Interrupted => {
                        let unit = unit.map(str::to_owned);
                        self.interrupted |= traces.iter().any(can_be_interrupted);
                        for trace in traces.iter_mut().filter(|it| can_be_interrupted(it) && is_in(&unit, it))
                        {
                            trace.terraform.printed.read(&event, now);
                        }
                    }
                    OutputEvent::Terragrunt(event) => self.units.read(&event),
                    OutputEvent::Other
                    | OutputEvent::NestedHeartbeat
                    | OutputEvent::Command(_)
                    | OutputEvent::Version { .. }
                    | OutputEvent::Stopping
                    | OutputEvent::InterruptedTwice
                    | OutputEvent::TerragruntError(_)
                    | OutputEvent::JobEnded(_) => {}
                    event => self.router.route(traces, unit.map(str::to_owned), event, now),
                }
            });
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
        if self.router.early.is_empty() {
            return;
        }
        let Router { early, unseen, .. } = &mut self.router;
        early.retain(|(unit, event, at)| {
            let mut is_used = false;
            for trace in traces.iter_mut() {
                if is_in(unit, trace) && fit(trace, event) == Some(Fit::Certain) {
                    is_used |= trace.terraform.read_output(event, *at);
                }
            }
            if let (true, OutputEvent::About(address, _), Some(printed)) =
                (is_used, event, unseen.get_mut(unit))
            {
                printed.unended.remove(address.as_ref());
            }
            !is_used && now.since(*at) < TRACE_LAG
        });
    }

    /// Whether the output ends in a question.
    pub fn asks(&self) -> bool {
        self.streams.iter().any(|(lines, _)| Question::of(lines.unfinished()) == Some(Question::Terraforms))
    }
}

impl LiveRun {
    /// What was printed that belongs to no trace, by Terragrunt unit. A script's own `Error: ` lines
    /// are among it.
    pub fn unseen_output(&self) -> impl Iterator<Item = (Option<&str>, &Printed)> {
        self.output.router.unseen.iter().map(|(unit, printed)| (unit.as_deref(), printed))
    }

    /// The work of Terraforms without a trace for which `Still ...` lines are being printed: its
    /// unit, its address and what is known of it.
    pub fn unseen_work(&self, now: Moment) -> impl Iterator<Item = (Option<&str>, &str, &Change)> {
        let all = self.unseen_output().flat_map(|(unit, printed)| {
            printed.unended.iter().map(move |(address, change)| (unit, address.as_str(), change))
        });
        all.filter(move |(.., change)| !change.elapsed.is_zero() && now.since(change.shown_at) < STILL_SHOWN)
    }

    /// The units that Terragrunt listed.
    pub fn unit_queue(&self) -> &UnitQueue {
        &self.output.units
    }
}

impl Router {
    fn route(&mut self, traces: &mut [LiveTrace], unit: UnitMark, event: OutputEvent<'_>, now: Moment) {
        let owners = self.owners(traces, &unit, &event);
        let mut is_used = false;
        for &index in &owners {
            is_used |= traces[index].terraform.read_output(&event, now);
        }
        if owners.is_empty() && (self.unseen.len() < MAX_UNITS || self.unseen.contains_key(&unit)) {
            self.unseen.entry(unit.clone()).or_default().read(&event, now);
        }
        if matches!(event, OutputEvent::Error(_)) || !(owners.is_empty() || event.is_heartbeat()) {
            match owners.first() {
                Some(&index) => self.latest.insert(unit.clone(), traces[index].id),
                None => self.latest.remove(&unit),
            };
        }
        if !is_used && self.early.len() < MAX_EARLY {
            self.early.extend(worth_keeping(event).map(|event| (unit, event, now)));
        }
    }

    /// The places in `traces` of those that a line goes to: one, or none if it could be any of several.
    fn owners(&self, traces: &[LiveTrace], unit: &UnitMark, event: &OutputEvent<'_>) -> Vec<usize> {
        let latest = self.latest.get(unit).and_then(|&id| traces.iter().position(|trace| trace.id == id));
        if matches!(event, OutputEvent::ErrorAt(_) | OutputEvent::LockHeld(_) | OutputEvent::ErroredState) {
            return latest.into_iter().collect();
        }
        let in_unit = (0..traces.len()).filter(|&index| is_in(unit, &traces[index]));
        let mut best: Vec<_> =
            in_unit.filter_map(|index| Some((fit(&traces[index], event)?, index))).collect();
        let Some(&(best_fit, _)) = best.iter().max() else { return Vec::new() };
        best.retain(|&(fit, _)| fit == best_fit);
        let best = best.into_iter().map(|(_, index)| index);
        let run_together = best.clone().filter(|&index| traces[index].holders > 0).count() > 1;
        let logged_at = |index: usize| traces[index].terraform.advanced;
        match event {
            // A sign of life that could be either's must not be lost to both.
            OutputEvent::About(_, work) if best_fit == Fit::Certain && !begins_or_ends(work) => {
                best.collect()
            }
            OutputEvent::About(..) => best.min_by_key(|&index| Some(index) != latest).into_iter().collect(),
            _ if run_together => Vec::new(),
            // Of Terraforms that ran one after another within a tick, the last is the one that failed.
            OutputEvent::Error(_) => {
                best.max_by_key(|&index| (logged_at(index), Some(index) == latest)).into_iter().collect()
            }
            _ => best.rev().max_by_key(|&index| logged_at(index)).into_iter().collect(),
        }
    }
}

fn is_in(unit: &UnitMark, trace: &LiveTrace) -> bool {
    match (unit, &trace.terraform.origin.unit) {
        (Some(marked), Some(own)) => printed_units::names(marked, own),
        _ => true,
    }
}

fn fit(trace: &LiveTrace, event: &OutputEvent<'_>) -> Option<Fit> {
    let terraform = &trace.terraform;
    let (printed, is_remote) = (&terraform.printed, terraform.outside.is_remote());
    let is_operation = terraform.purpose().is_none_or(|purpose| purpose == Purpose::Operation);
    let is_likely = match event {
        OutputEvent::About(address, work) => return fit_of_work(trace, address, work),
        OutputEvent::Error(summary) => return fit_of_error(trace, summary),
        OutputEvent::RemoteRun(_) => return is_remote.then_some(Fit::Certain),
        OutputEvent::Planned(_) => {
            is_operation && printed.planned.is_none() && !printed.has_finished() && terraform.has_walked
        }
        OutputEvent::Completed(_) if terraform.subcommand() == "plan" || !is_operation => return None,
        OutputEvent::Completed(_) => {
            !printed.has_finished() && !terraform.has_failed && (terraform.graph.has_ended || is_remote)
        }
        OutputEvent::Initialized => terraform.purpose() == Some(Purpose::Install) && !printed.is_initialized,
        _ => false,
    };
    if is_likely { Some(Fit::Likely) } else { trace.is_live.then_some(Fit::Possible) }
}

fn fit_of_work(trace: &LiveTrace, address: &str, work: &WorkEvent<'_>) -> Option<Fit> {
    let Terraform { graph, printed, .. } = &trace.terraform;
    let has_begun = printed.unended.contains_key(address);
    let is_running = graph.is_running(address.as_bytes());
    let is_certain = match work {
        WorkEvent::WillBeReplaced => false,
        WorkEvent::Began { .. } => is_running && !has_begun,
        WorkEvent::Completed { .. } | WorkEvent::Errored(_) => has_begun && !printed.has_finished(),
        _ => is_running,
    };
    let is_due = match work {
        WorkEvent::WillBeReplaced | WorkEvent::Refreshing { .. } => printed.planned.is_none(),
        WorkEvent::Began { action, .. } if action.is_change() => {
            graph.phase == Some(Phase::Apply) && !has_begun
        }
        // The same address may be another Terraform's, out of sight.
        WorkEvent::Still { .. } if !trace.is_live => return None,
        _ => true,
    };
    let names_no_vertices = !trace.terraform.is_legible || trace.terraform.outside.is_remote();
    let is_known = graph.knows(address.as_bytes());
    if is_certain {
        Some(Fit::Certain)
    } else if is_known && is_due && !printed.has_finished() {
        Some(Fit::Likely)
    } else {
        (trace.is_live && (is_known || names_no_vertices)).then_some(Fit::Possible)
    }
}

fn fit_of_error(trace: &LiveTrace, summary: &str) -> Option<Fit> {
    let (terraform, printed) = (&trace.terraform, &trace.terraform.printed);
    let in_flight = trace.at_interrupt.iter().flat_map(|at_interrupt| &at_interrupt.in_flight);
    let waited_for_lock = terraform.outside.stage == Stage::Lock
        || in_flight.into_iter().any(|work| work.blocker.cause == Cause::StateLock);
    let has_succeeded = printed.completed.is_some()
        || printed.is_initialized
        || (printed.planned.is_some() && terraform.subcommand() == "plan");
    if waited_for_lock && summary.contains("lock") {
        Some(Fit::Certain)
    } else if terraform.has_failed
        && !terraform.graph.has_open_work()
        && (trace.is_live || printed.errors.is_empty())
    {
        Some(Fit::Likely)
    } else {
        // After a success it is the script that speaks, unless state or its lock went wrong at the end.
        (trace.is_live && (!has_succeeded || summary.contains(" state"))).then_some(Fit::Possible)
    }
}

fn begins_or_ends(work: &WorkEvent<'_>) -> bool {
    matches!(work, WorkEvent::Began { .. } | WorkEvent::Completed { .. } | WorkEvent::Errored(_))
}

/// A copy of a line that adds to what a trace shows, once the trace has caught up.
fn worth_keeping(event: OutputEvent<'_>) -> Option<OutputEvent<'static>> {
    let own = |text: Cow<'_, str>| Cow::Owned(text.into_owned());
    let (address, work) = match event {
        OutputEvent::RemoteRun(url) => return Some(OutputEvent::RemoteRun(url)),
        OutputEvent::About(address, work) => (address, work),
        _ => return None,
    };
    let work = match work {
        WorkEvent::Began { action, id: Some(id) } => WorkEvent::Began { action, id: Some(own(id)) },
        WorkEvent::Refreshing { id: Some(id) } => WorkEvent::Refreshing { id: Some(own(id)) },
        WorkEvent::Executing(line) => WorkEvent::Executing(line),
        WorkEvent::Connecting(host) => WorkEvent::Connecting(host),
        WorkEvent::Printed { text, is_local } => WorkEvent::Printed { text: own(text), is_local },
        _ => return None,
    };
    Some(OutputEvent::About(own(address), work))
}

/// `output` and `show` print whatever state holds, and a remote run prints another Terraform's words.
fn can_be_interrupted(trace: &LiveTrace) -> bool {
    trace.is_live
        && !trace.terraform.outside.is_remote()
        && trace.terraform.purposes.iter().any(|&purpose| purpose != Purpose::Inspect)
}
