//! Keeps the run's record up to date on disk, and hands it to hooks. No failure here ends the run.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

use jiff::Timestamp;

use super::guard::Guard;
use super::history::HistoryReader;
use crate::failure::OrLog;
use crate::integrations::alerts::Alerts;
use crate::integrations::{hooks, origin};
use crate::launch::Launch;
use crate::live::LiveRun;
use crate::os::thread_cpu_time;
use crate::record::{ErroredState, FORMAT, Outcome, Record};
use crate::store::{Store, files};
use crate::time::Moment;
use crate::{identify, masking, report};

const SOONEST_REFRESH: Duration = Duration::from_secs(1);
const LATEST_REFRESH: Duration = Duration::from_secs(10);

pub struct Recorder {
    pub record: Record,
    /// Where Terraform has worked, and may have left `errored.tfstate`.
    pub directories: BTreeSet<PathBuf>,
    /// What has gone wrong here, for the user to be told.
    pub failures: Vec<String>,
    alerts: Alerts,
    store: Store,
    history: HistoryReader,
    report_file: Option<PathBuf>,
    report_stream: Option<File>,
    has_failed_to_save: bool,
    /// When it was last refreshed, and the CPU time that took.
    refreshed: Option<(Moment, Duration)>,
    saved: Option<(Moment, Record)>,
    hooks: Vec<JoinHandle<Result<(), String>>>,
}

/// Sets up what will follow the run, with what it needs from the environment.
pub fn live_run(launch: &Launch, words: &[String]) -> LiveRun {
    let is_in_ci = std::env::var_os("CI").is_some_and(|value| !value.is_empty() && value != "false");
    // Nobody sees a question that goes to a file. A pipe may lead to `tee`.
    let is_file = |destination: &File| destination.metadata().is_ok_and(|found| found.is_file());
    let unseen = launch.streams.relays.iter().filter(|relay| relay.destination.as_ref().is_some_and(is_file));
    LiveRun::new(launch.settings.clone(), words, &launch.run.id)
        .with_unseen_streams(unseen.map(|relay| relay.stream).collect())
        .in_ci(is_in_ci)
        .with_variables(identify::invocation_variables(std::env::vars_os()))
}

impl Recorder {
    pub fn new(launch: &mut Launch, words: &[String]) -> Self {
        let webhook =
            launch.settings.alerts.webhook.iter().map(|url| ("TFWATCH_WEBHOOK".into(), url.expose().into()));
        masking::learn(masking::Given::to(words, std::env::vars_os().chain(webhook)));
        let record = Record {
            origin: Some(origin::of_run(&launch.args.command)),
            format: FORMAT,
            id: launch.run.id.clone(),
            command: masking::command(words),
            directory: std::env::current_dir().ok().map(|here| here.to_string_lossy().into()),
            started_at: Some(launch.started_at),
            service: launch.service.clone(),
            supervisor_pid: Some(std::process::id() as i32),
            ..Record::default()
        };
        Self {
            record,
            directories: [identify::working_directory(&launch.args.command)].into(),
            failures: Vec::new(),
            alerts: Alerts::new(launch.settings.alerts.clone()),
            store: launch.run.store.clone(),
            history: HistoryReader::default(),
            report_file: launch.args.report.clone(),
            report_stream: launch.report_stream.take(),
            has_failed_to_save: false,
            refreshed: None,
            saved: None,
            hooks: Vec::new(),
        }
    }

    pub fn diagnose(&mut self, guard: &mut Guard, now: Moment) {
        let is_current =
            guard.trusting(|watch| watch.diagnose(&mut self.record, now, Timestamp::now())).is_some();
        masking::hide(&mut self.record);
        // What was in flight at an interrupt stays true; what was in flight a while ago does not.
        if !is_current && self.record.interrupts.is_empty() {
            self.record.blockers.clear();
            self.record.clear_forecast();
        }
        if !is_current {
            self.record.seconds_left = None;
        }
    }

    /// Adds the closing verdict to the record of a run that has ended, and alerts about it.
    pub fn conclude(&mut self, guard: &mut Guard) {
        guard.trusting(|watch| watch.conclude(&mut self.record));
        self.find_errored_state(guard);
        masking::hide(&mut self.record);
        self.alerts.ended(&self.record);
    }

    /// Sends the alert for stuck work, the first time that there is some.
    pub fn alert_stuck(&mut self, guard: &mut Guard, now: Moment) {
        if self.alerts.wants_stuck() {
            self.diagnose(guard, now);
            self.alerts.stuck(&self.record);
        }
    }

    pub fn note(&mut self, note: &str) {
        let note = &masking::sentence(note);
        if !self.record.notes.iter().any(|known| known == note) {
            self.record.notes.push(note.to_owned());
        }
    }

    pub fn refresh_soon(&mut self) {
        (self.refreshed, self.saved) = (None, None);
    }

    /// Saves what is in flight if that has changed, and returns its headline if so.
    pub fn refresh(&mut self, guard: &mut Guard, trace_grew_at: Moment, now: Moment) -> Option<String> {
        if self.history.advance(&self.store, &self.record, guard, now) {
            self.refresh_soon();
        }
        if self.refreshed.is_some_and(|(at, cost)| now.since(at) < refresh_pause(cost, trace_grew_at < at)) {
            return None;
        }
        let start = thread_cpu_time();
        self.diagnose(guard, now);

        let is_current = self.saved.as_ref().is_some_and(|(at, saved)| {
            let foreseen = saved.seconds_left.map(|left| left.saturating_sub(now.since(*at).as_secs()));
            let is_on_time = foreseen
                .zip(self.record.seconds_left)
                .map_or(foreseen == self.record.seconds_left, |(a, b)| a.abs_diff(b) < 3);
            let in_flight = |record: &Record| {
                record.blockers.iter().map(|it| (it.vertex.clone(), it.cause, it.busy)).collect::<Vec<_>>()
            };
            now.since(*at) < LATEST_REFRESH
                && is_on_time
                && in_flight(saved) == in_flight(&self.record)
                && saved.changes == self.record.changes
                && saved.forecast() == self.record.forecast()
                && saved.stalls == self.record.stalls
        });
        self.refreshed = Some((now, thread_cpu_time().saturating_sub(start)));
        if is_current {
            return None;
        }
        self.save();
        self.saved = Some((now, self.record.clone()));
        Some(report::headline(&self.record))
    }

    pub fn write_report(&mut self) {
        let written = self.report_file.iter().map(|path| files::write_to(path, &self.record));
        self.failures.extend(written.filter_map(Result::err).map(|error| format!("{error:#}")));
    }

    /// Comes last, so that on `/dev/stdout` it follows the command's output.
    pub fn stream_report(&mut self) {
        if let Some(mut stream) = self.report_stream.take() {
            stream
                .write_all(report::render(&self.record, report::Format::Json).as_bytes())
                .or_log("write the record to its stream");
        }
    }

    pub fn save(&mut self) {
        if let Err(error) = self.store.save(&self.record)
            && !std::mem::replace(&mut self.has_failed_to_save, true)
        {
            self.failures.push(format!("{error:#}"));
        }
    }

    /// The stored record says `running` until the run has ended; the report file and the hook are
    /// told the outcome now.
    pub fn save_before_interrupt(&mut self, outcome: Outcome, hook: &[String]) {
        self.record.seconds_left = None;
        self.save();
        self.record.outcome = outcome;
        self.write_report();
        self.run_hook(hook);
        self.record.outcome = Outcome::Running;
    }

    pub fn forget(&self) {
        self.store.forget(&self.record.id);
    }

    fn find_errored_state(&mut self, guard: &mut Guard) {
        // File times are coarser than the clock.
        let started = (self.record.started_at)
            .and_then(|at| SystemTime::try_from(at).ok()?.checked_sub(Duration::from_millis(20)));
        for directory in self.directories.clone() {
            let file = directory.join("errored.tfstate");
            let is_new =
                fs::metadata(&file).and_then(|found| found.modified()).is_ok_and(|at| Some(at) >= started);
            if !is_new || self.record.errored_state.iter().any(|known| *known.file == file) {
                continue;
            }
            self.record.state.get_or_insert_default().saved = Some(false);
            if is_whole_state(&file) {
                let command = guard.with(|watch| watch.state_push_command(&directory.to_string_lossy()));
                let command = command.unwrap_or_else(|| "terraform state push errored.tfstate".into());
                self.record.errored_state.push(ErroredState { file: file.to_string_lossy().into(), command });
            } else {
                self.note(&format!("{} is empty or cut short: do not push it.", file.display()));
            }
        }
    }

    /// Starts a hook, if there is one, without waiting for it.
    pub fn run_hook(&mut self, argv: &[String]) {
        if !argv.is_empty() {
            let (argv, record) = (argv.to_vec(), self.record.clone());
            self.hooks.extend(thread::Builder::new().spawn(move || hooks::run(&argv, &record)));
        }
    }

    /// Gathers the hooks that have ended, and tells whether all have.
    pub fn reap_hooks(&mut self) -> bool {
        let ended = self.hooks.extract_if(.., |hook| hook.is_finished());
        self.failures.extend(ended.filter_map(|hook| hook.join().ok()?.err()));
        self.alerts.reap(&mut self.failures) && self.hooks.is_empty()
    }
}

/// A large run is looked at less often, so that this stays a thousandth of a core, and less often still
/// while its traces are quiet.
fn refresh_pause(cost: Duration, is_quiet: bool) -> Duration {
    let slowing = if is_quiet { 4 } else { 1 };
    (cost * 1000 * slowing).clamp(SOONEST_REFRESH, LATEST_REFRESH * slowing)
}

/// On a full disk `errored.tfstate` is empty or cut short, and pushing it would do harm.
fn is_whole_state(file: &std::path::Path) -> bool {
    File::open(file).is_ok_and(|file| {
        serde_json::from_reader::<_, serde::de::IgnoredAny>(std::io::BufReader::new(file)).is_ok()
    })
}
