//! A record as a tree of spans: the run, its units, and their resources.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use opentelemetry::trace::{Span as _, Status, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue};

use crate::record::{Cause, Outcome, Record, Span, UnitOutcome};
use crate::text::{name_of, typed};

/// A unit and a vertex. Work outside the graph has no vertex.
type WorkName<'a> = (Option<&'a str>, Option<&'a str>);

struct SpanDraft {
    name: String,
    start: SystemTime,
    end: SystemTime,
    attributes: Vec<(&'static str, Option<String>)>,
    error: Option<String>,
}

pub fn record_run(tracer: &impl Tracer, parent: &Context, record: &Record) {
    let system_time = |at: Option<Timestamp>| SystemTime::try_from(at?).ok();
    let start = system_time(record.started_at).unwrap_or_else(SystemTime::now);
    let end = system_time(record.ended_at).unwrap_or(start).max(start);
    let times = |span: &Span| {
        let at = |ms| start + Duration::from_millis(ms);
        (at(span.start_ms), span.end_ms.map_or(end, at).max(at(span.start_ms)))
    };
    let mut causes = causes(record);
    let run = run_draft(record, start, end).emit(tracer, parent);

    let mut units = BTreeMap::new();
    for (unit, (from, to)) in
        record.timeline.iter().filter_map(|span| Some((span.unit.as_deref()?, times(span))))
    {
        let (first, last) = units.entry(unit).or_insert((from, to));
        *first = from.min(*first);
        *last = to.max(*last);
    }
    let outcomes: BTreeMap<_, _> = record.units.iter().map(|it| (it.unit.as_str(), it.outcome)).collect();
    for unit in outcomes.keys() {
        units.entry(unit).or_insert((end, end));
    }
    let emit_unit = |(unit, (start, end)): (&str, _)| {
        let outcome = outcomes.get(unit).copied().flatten();
        let cause = causes.range((Some(unit), None)..).next().filter(|((it, _), _)| *it == Some(unit));
        let is_bad = matches!(outcome, Some(UnitOutcome::Failed | UnitOutcome::Interrupted));
        let below =
            record.directory.as_ref().and_then(|run| Path::new(unit).strip_prefix(run).ok()?.to_str());
        let attributes = vec![
            ("tfwatch.unit", Some(unit.to_owned())),
            ("tfwatch.outcome", outcome.map(name_of)),
            ("tfwatch.cause", cause.map(|(_, cause)| name_of(cause))),
        ];
        let name = below.filter(|it| !it.is_empty()).unwrap_or(unit).to_owned();
        let error = is_bad.then(|| name_of(outcome));
        (unit.to_owned(), SpanDraft { name, start, end, attributes, error }.emit(tracer, &run))
    };
    let units: BTreeMap<_, _> = units.into_iter().map(emit_unit).collect();

    // A vertex has a span in each phase. Going backwards gives the cause to its last one.
    let mut timeline: Vec<_> = record.timeline.iter().collect();
    timeline.sort_by_key(|span| span.start_ms);
    for span in timeline.into_iter().rev() {
        let cause = causes.remove(&(span.unit.as_deref(), Some(&span.vertex))).map(name_of);
        let error = match (span.failed, span.end_ms) {
            _ if cause.is_some() && !record.interrupts.is_empty() => cause.clone(),
            (false, Some(_)) => None,
            (true, _) => Some("failed".to_owned()),
            (false, None) => Some("unfinished".to_owned()),
        };
        let attributes = vec![
            ("tfwatch.vertex", Some(span.vertex.clone())),
            ("tfwatch.unit", span.unit.clone()),
            ("tfwatch.phase", Some(name_of(span.phase))),
            ("tfwatch.action", span.action.map(name_of)),
            ("tfwatch.cause", cause),
        ];
        let (start, end) = times(span);
        let parent = span.unit.as_ref().and_then(|unit| units.get(unit)).unwrap_or(&run);
        SpanDraft { name: span.vertex.clone(), start, end, attributes, error }.emit(tracer, parent);
    }
}

/// The cause of each piece of work that stalled, or was stuck when the run was cut.
fn causes(record: &Record) -> BTreeMap<WorkName<'_>, Cause> {
    let stalls = record.stalls.iter().map(|it| ((it.unit.as_deref(), it.vertex.as_deref()), it.cause));
    let stuck = record.blockers.iter().filter(|blocker| !blocker.busy || record.outcome == Outcome::Stalled);
    stalls.chain(stuck.map(|it| ((it.unit.as_deref(), it.vertex.as_deref()), it.cause))).collect()
}

fn run_draft(record: &Record, start: SystemTime, end: SystemTime) -> SpanDraft {
    let origin = record.origin.clone().unwrap_or_default();
    let state = record.state.unwrap_or_default();
    let cause = record.stalls.last().map(|it| it.cause).or(record.main_blocker().map(|it| it.cause));
    let program = record.command.first().map(|program| program.rsplit('/').next().unwrap_or(program));
    let known = ["init", "validate", "plan", "apply", "destroy", "refresh", "import", "test"];
    let subcommand = record.command.iter().skip(1).map(String::as_str).find(|word| known.contains(word));
    let attributes = vec![
        ("tfwatch.run.id", Some(record.id.clone())),
        ("tfwatch.outcome", Some(name_of(record.outcome))),
        ("tfwatch.cause", cause.map(name_of)),
        ("tfwatch.exit_code", record.exit_code.map(|code| code.to_string())),
        ("tfwatch.state.saved", state.saved.map(|saved| saved.to_string())),
        ("tfwatch.state.lock", state.lock.map(name_of)),
        ("tfwatch.workspace", origin.workspace),
        ("process.command_line", Some(typed(&record.command))),
        ("process.working_directory", record.directory.clone()),
        ("user.name", origin.user),
        ("host.name", origin.host),
        ("vcs.ref.head.revision", origin.commit),
        ("cicd.pipeline.run.url.full", origin.ci_url),
    ];
    let name = program.into_iter().chain(subcommand).collect::<Vec<_>>().join(" ");
    let error = (record.outcome != Outcome::Succeeded).then(|| name_of(record.outcome));
    SpanDraft { name, start, end, attributes, error }
}

impl SpanDraft {
    /// Returns the context for its children.
    fn emit(self, tracer: &impl Tracer, parent: &Context) -> Context {
        let attributes =
            self.attributes.into_iter().filter_map(|(key, value)| Some(KeyValue::new(key, value?)));
        let builder = tracer.span_builder(self.name).with_start_time(self.start).with_attributes(attributes);
        let mut span = builder.start_with_context(tracer, parent);
        if let Some(error) = self.error {
            span.set_status(Status::error(error));
        }
        span.end_with_timestamp(self.end);
        Context::new().with_remote_span_context(span.span_context().clone())
    }
}
