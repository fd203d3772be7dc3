//! Writes a `tfwatch.toml` under which no run that finished would have been interrupted.
//!
//! Work gets twice its longest silence. No window that it writes is shorter than the one that the work had,
//! or than the default: a trial's `--stall` may be gone from later runs, and a rule would then cut sooner
//! than none. A rule holds for reads and changes alike, so it is no shorter than either's window.

use std::collections::BTreeMap;
use std::time::Duration;

use super::silences::{from_millis, to_millis};
use super::{stack, times};
use crate::address::{self, Kind};
use crate::record::{Action, Cause, Outcome, Record, Silence, Timings};
use crate::settings::{Settings, Windows};
use crate::text::{count, name_of, printable, spoken};
use crate::time::Limit;

const MARGIN: u64 = 2;

/// The most that a settings file may hold.
const MOST_RULES: usize = 1000;
const LONGEST_WINDOW: Duration = Duration::from_hours(365 * 24);

/// What a rule applies to.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct RuleScope {
    pattern: String,
    unit: Option<String>,
}

impl RuleScope {
    /// A unit is named only by a path below the run's directory, which is the same on every machine.
    fn of(vertex: &str, unit: Option<&str>, record: &Record) -> Self {
        let unit = stack(unit, record.directory.as_deref().unwrap_or_default());
        let is_below = !unit.is_empty() && !unit.starts_with(['/', '.']);
        Self { pattern: address::any_instance(vertex), unit: is_below.then(|| unit.to_owned()) }
    }
}

/// The windows that some work needs, and the sentence that says why.
struct Need {
    window: Limit,
    busy_window: Option<Limit>,
    reason: String,
    quiet_ms: u64,
}

impl Need {
    fn merge(&mut self, other: Self) {
        self.window = self.window.max(other.window);
        self.busy_window = self.busy_window.max(other.busy_window);
        if other.quiet_ms > self.quiet_ms {
            self.quiet_ms = other.quiet_ms;
            self.reason = other.reason;
        }
    }
}

pub fn has_finished(record: &Record) -> bool {
    matches!(record.outcome, Outcome::Succeeded | Outcome::Failed)
}

/// Whether a silence came within the margin of its own window, or of the default one.
pub fn is_close_call(silence: &Silence) -> bool {
    is_too_quiet(silence) || is_too_busy(silence)
}

/// Whether work of this length could be a close call under the default windows.
pub fn could_be_close_call(length: Duration) -> bool {
    is_close(length.as_millis() as u64, Settings::default().window)
}

fn default_windows(silence: &Silence) -> Windows {
    let is_script = silence.cause == Some(Cause::LocalCommand);
    Settings::default().windows(None, is_script || silence.action.is_some_and(Action::is_change))
}

fn is_too_quiet(silence: &Silence) -> bool {
    is_close(silence.quiet_ms, from_millis(silence.window_ms).min(default_windows(silence).window))
}

fn is_too_busy(silence: &Silence) -> bool {
    is_close(silence.busy_ms, from_millis(silence.busy_window_ms).min(default_windows(silence).busy_window))
}

fn is_close(ms: u64, window: Limit) -> bool {
    Limit::After(Duration::from_millis(ms.saturating_mul(MARGIN))) > window
}

/// Rounded up to what a person would write.
fn with_margin(ms: u64) -> Limit {
    let seconds = ms.saturating_mul(MARGIN).div_ceil(1000);
    let step = match seconds {
        0..=60 => 1,
        61..=1200 => 60,
        _ => 300,
    };
    let window = Duration::from_secs(seconds.div_ceil(step).max(1) * step);
    if window > LONGEST_WINDOW { Limit::Never } else { Limit::After(window) }
}

/// A record with no timings does not tell when work was silent, so all of its time counts as silence.
fn timings_from_timeline(record: &Record) -> Timings {
    let defaults = Settings::default();
    let silences = times::spans(record).iter().filter_map(|span| {
        let windows = defaults.windows(None, span.action.is_some_and(Action::is_change));
        let length_ms = span.length()?.as_millis() as u64;
        Some(Silence {
            vertex: Some(span.vertex.clone()),
            unit: span.unit.clone(),
            action: span.action,
            cause: None,
            quiet_ms: length_ms,
            window_ms: to_millis(windows.window),
            busy_ms: length_ms,
            busy_window_ms: to_millis(windows.busy_window),
        })
    });
    Timings { silences: silences.collect(), ..timings_under(&defaults) }
}

/// Timings that hold only the run's windows.
pub fn timings_under(settings: &Settings) -> Timings {
    Timings {
        window_ms: to_millis(settings.window),
        change_window_ms: to_millis(settings.change_window),
        busy_window_ms: to_millis(settings.windows(None, true).busy_window),
        ..Timings::default()
    }
}

fn need(silence: &Silence, timings: &Timings, record: &Record) -> Need {
    let time = |ms| spoken(Duration::from_millis(ms));
    let name = silence.vertex.clone().unwrap_or_else(|| name_of(silence.cause.unwrap_or_default()));
    let (window, busy_window) = (from_millis(silence.window_ms), from_millis(silence.busy_window_ms));
    let seen = if record.timings.is_none() {
        format!("took {}, and its record does not tell how long it was silent", time(silence.quiet_ms))
    } else if is_too_quiet(silence) {
        format!("was silent for {}, with a window of {window}", time(silence.quiet_ms))
    } else {
        format!("was busy for {}, with a busy_window of {busy_window}", time(silence.busy_ms))
    };
    let defaults = Settings::default();
    let least_busy_window =
        busy_window.max(from_millis(timings.busy_window_ms)).max(defaults.windows(None, true).busy_window);
    Need {
        window: with_margin(silence.quiet_ms).max(window).max(defaults.window),
        busy_window: is_too_busy(silence).then(|| with_margin(silence.busy_ms).max(least_busy_window)),
        reason: printable(&format!("In run {}, {name} {seen}.", record.id)),
        quiet_ms: silence.quiet_ms,
    }
}

fn add(needs: &mut BTreeMap<RuleScope, Need>, key: RuleScope, need: Need) {
    match needs.get_mut(&key) {
        Some(known) => known.merge(need),
        None => _ = needs.insert(key, need),
    }
}

/// The text of the file.
pub fn settings_file(records: &[Record]) -> String {
    let finished: Vec<_> = records.iter().filter(|record| has_finished(record)).collect();
    let defaults = Settings::default();
    let mut by_scope = BTreeMap::new();
    let mut outside_graph = Vec::new();
    for record in &finished {
        let timings = record.timings.clone().unwrap_or_else(|| timings_from_timeline(record));
        for silence in timings.silences.iter().filter(|silence| is_close_call(silence)) {
            let mut need = need(silence, &timings, record);
            let change_window =
                need.window.max(from_millis(timings.change_window_ms)).max(defaults.change_window);
            match &silence.vertex {
                Some(vertex) => {
                    if !is_only_read(vertex) {
                        need.window = change_window;
                    }
                    add(&mut by_scope, RuleScope::of(vertex, silence.unit.as_deref(), record), need);
                }
                None => {
                    let own_window = from_millis(timings.window_ms).max(defaults.window);
                    let is_script = silence.cause == Some(Cause::LocalCommand);
                    need.window = if is_script { own_window } else { need.window.max(own_window) };
                    outside_graph.push((need, change_window));
                }
            }
        }
    }
    if by_scope.len() > MOST_RULES {
        for (scope, need) in std::mem::take(&mut by_scope) {
            let pattern = format!("*{}*", Kind::of(&scope.pattern).title());
            add(&mut by_scope, RuleScope { pattern, unit: None }, need);
        }
    }
    let mut text = heading(finished.len(), by_scope.is_empty() && outside_graph.is_empty());
    text += &stall_table(outside_graph);
    let mut rules: Vec<_> = by_scope.into_iter().collect();
    // The first rule that matches wins, so where two patterns overlap the longer window does.
    rules.sort_by_key(|(_, need)| std::cmp::Reverse(need.window));
    text.extend(rules.iter().map(|(scope, need)| rule(scope, need)));
    text
}

fn is_only_read(vertex: &str) -> bool {
    matches!(Kind::of(vertex), Kind::DataSource(_) | Kind::Provider(_))
}

fn heading(finished: usize, needs_nothing: bool) -> String {
    let runs = if finished == 1 { "the one run".into() } else { format!("the {} runs", count(finished)) };
    let about = match finished {
        0 => "No run has finished, so there is nothing to learn from yet.".into(),
        _ if needs_nothing => {
            format!("In {runs} that finished, no work used half of its window. No rule is needed.")
        }
        _ => format!(
            "These settings would have spared {runs} that finished: work that used more than\n\
             # half of its window gets twice its longest silence, and at least the default. Read them\n\
             # before you use them, since a run that hung and then failed by itself has finished too."
        ),
    };
    format!("# Written by `tfwatch history --rules`.\n# {about}\n")
}

/// Each need comes with the `change_window` that goes with it, which `window` alone would also set.
fn stall_table(needs: Vec<(Need, Limit)>) -> String {
    let all = needs.into_iter().reduce(|(mut all, longest), (need, change_window)| {
        all.merge(need);
        (all, longest.max(change_window))
    });
    let Some((need, change_window)) = all else { return String::new() };
    format!(
        "\n# {}\n# No rule applies outside the graph, so this is for all work. --stall wins over it.\n\
         [stall]\n{}change_window = \"{change_window}\"\n",
        need.reason,
        windows(&need)
    )
}

fn rule(scope: &RuleScope, need: &Need) -> String {
    let unit = scope.unit.as_deref().map(|unit| format!("unit = {}\n", quoted(unit))).unwrap_or_default();
    format!("\n# {}\n[[rule]]\nmatch = {}\n{unit}{}", need.reason, quoted(&scope.pattern), windows(need))
}

fn windows(need: &Need) -> String {
    let busy_window = need.busy_window.map(|limit| format!("busy_window = \"{limit}\"\n"));
    format!("window = \"{}\"\n{}", need.window, busy_window.unwrap_or_default())
}

/// A TOML string. The escapes that make text safe to print are TOML's own.
fn quoted(text: &str) -> String {
    format!("\"{}\"", printable(&text.replace('\\', "\\\\").replace('"', "\\\"")))
}
