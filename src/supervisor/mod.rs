//! The supervisor: the process that does a run's I/O. One task owns the run; sockets, signals and
//! file events reach it as messages, and it looks at the run after each and on a tick.

mod alarm;
mod clock;
mod console;
mod ending;
mod gather;
mod guard;
mod history;
mod keyboard;
mod links;
mod panics;
mod pump;
mod recorder;
mod requests;
mod stop;
mod traces;
mod watching;

use std::fs::File;
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use anyhow::Result;
use nix::sys::signal::SigSet;
use rustc_hash::FxHashMap;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::{self, Receiver, Sender};

use crate::client::Terminal;
use crate::failure::OrLog;
use crate::identify::Scanner;
use crate::inspect::Inspector;
use crate::launch::Launch;
use crate::lookup::Lookups;
use crate::os;
use crate::os::program::Termination;
use crate::process::{Identity, ProcessTree, TraceId};
use crate::record::{Reason, Record};
use crate::settings::Settings;
use crate::store::Store;
use crate::store::ledger::{Ledger, RunFact};
use crate::store::run_directory::RunDirectory;
use crate::time::{Limit, Moment};
use alarm::Alarm;
use clock::Clock;
use console::Console;
use guard::Guard;
use keyboard::Keyboard;
use links::{Event, Links};
use recorder::Recorder;
pub use stop::Wrappers;
use stop::{Interrupter, Stop};
use traces::Traces;
use watching::Pace;

/// Where the client that launched the run is.
enum Launcher {
    /// At this terminal, which is restored if the client is killed.
    AtTerminal(Box<Terminal>),
    Present,
    /// Its terminal has closed; the run no longer ends with it.
    Detached,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum CommandState {
    Running,
    /// By Ctrl-Z.
    Suspended,
    Ended(Termination),
}

struct Supervisor {
    settings: Settings,
    quiet: bool,
    keep_logs: bool,
    directory: RunDirectory,
    store: Store,
    live: File,
    command: Identity,
    state: CommandState,
    owner: Launcher,
    /// A supervisor or the keeper has died, so the record cannot be whole.
    is_lost: bool,
    keeper_has_died: bool,
    can_list_processes: bool,
    /// The keeper's, which the command starts in.
    session: Option<i32>,
    clock: Clock,
    pace: Pace,
    inbox: Receiver<Event>,
    links: Links,
    console: Console,
    keyboard: Option<Keyboard>,
    /// The master of the command's terminal.
    terminal: Option<File>,
    traces: Traces,
    alarm: Alarm,
    scanner: Scanner,
    inspector: Inspector,
    lookups: Lookups,
    tree: ProcessTree,
    /// Every Terraform that has been sampled with a trace.
    traces_held: FxHashMap<Identity, TraceId>,
    guard: Guard,
    recorder: Recorder,
    ledger: Ledger,
    interrupter: Interrupter,
    stop: Option<Stop>,
    /// Held by a service from its first change on.
    inhibitor: Option<os::inhibitor::Inhibitor>,
}

/// The body of the supervisor's process. `replaces_another` if an earlier one has died.
pub fn run(launch: &mut Launch, command: Identity, keeper: UnixStream, replaces_another: bool) -> ! {
    let keeper_pid = nix::unistd::getppid().as_raw();
    // Out of the command's session, job control does not apply to its looks at the terminal.
    nix::unistd::setsid().or_log("leave the session");
    os::name_process(c"tfw-supervisor");
    panics::keep_messages();
    let supervise = || -> Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let pumps = runtime.block_on(async {
            let mut supervisor = Supervisor::new(launch, command, keeper, keeper_pid)?;
            supervisor.take_charge();
            if replaces_another {
                supervisor.take_over();
            }
            supervisor.watch_to_the_end().await;
            anyhow::Ok(supervisor.end().await)
        })?;
        drop(runtime);
        // Background children may still be writing, as they would without tfwatch.
        for pump in pumps {
            pump.join().map_err(|_| "it has panicked").or_log("wait for a pump");
        }
        Ok(())
    };
    let failure = match catch_unwind(AssertUnwindSafe(supervise)) {
        Ok(Ok(())) => std::process::exit(0),
        Ok(Err(error)) => format!("{error:#}"),
        Err(_) => panics::take().unwrap_or_default(),
    };
    tracing::error!(failure, "the supervisor has failed");
    if let Some(file) = launch.run.ledger.try_clone().or_log("open the ledger") {
        Ledger::open(file).note(RunFact::Crashed(failure));
    }
    std::process::exit(1)
}

impl Supervisor {
    fn new(launch: &mut Launch, command: Identity, keeper: UnixStream, keeper_pid: i32) -> Result<Self> {
        let (events, inbox) = mpsc::channel(64);
        survive_signals(&events)?;
        let words: Vec<String> =
            launch.args.command.iter().map(|word| word.to_string_lossy().into()).collect();
        // Before the console takes the streams.
        let live = recorder::live_run(launch, &words);
        let directory = launch.run.directory.clone();
        let mut user_logs = std::mem::take(&mut launch.user_logs);
        user_logs.stderr = launch.streams.stderr();
        Ok(Self {
            settings: launch.settings.clone(),
            quiet: launch.args.quiet,
            keep_logs: launch.args.keep_logs,
            store: launch.run.store.clone(),
            live: launch.run.live.try_clone()?,
            command,
            state: CommandState::Running,
            owner: launch
                .streams
                .terminal
                .take()
                .map_or(Launcher::Present, |terminal| Launcher::AtTerminal(terminal.into())),
            is_lost: false,
            keeper_has_died: false,
            can_list_processes: os::can_list_processes(),
            session: Some(keeper_pid),
            clock: Clock::start(),
            pace: Pace::new(&launch.settings),
            inbox,
            links: Links::open(
                events.clone(),
                keeper,
                launch.client.try_clone()?,
                launch.run.control.take(),
            )?,
            console: Console::open(launch)?,
            terminal: launch.streams.pty.as_ref().map(|pty| pty.master.try_clone()).transpose()?,
            keyboard: launch.streams.pty.take().map(Keyboard::new).transpose()?,
            traces: Traces::new(directory.clone(), user_logs, &launch.args),
            alarm: Alarm::new(directory.0.clone(), events),
            scanner: Scanner::new(os::Lister::new(keeper_pid, std::mem::take(&mut launch.outsiders))),
            inspector: Inspector::default(),
            lookups: Lookups::default(),
            tree: ProcessTree::default(),
            traces_held: FxHashMap::default(),
            guard: Guard::new(live),
            recorder: Recorder::new(launch, &words),
            ledger: Ledger::open(launch.run.ledger.try_clone()?),
            interrupter: Interrupter::default(),
            stop: None,
            inhibitor: None,
            directory,
        })
    }

    fn take_charge(&mut self) {
        if let Some(by) = Identity::of(std::process::id() as i32) {
            self.ledger.note(RunFact::Supervised { by, command: self.command });
        }
        if !self.can_list_processes {
            self.guard.lose("its processes cannot be listed");
        }
    }

    /// Carries on for a supervisor that died. What that one knew is gone, so this one only relays,
    /// and stops the run if asked; a service, which nobody may be watching, is stopped at once.
    fn take_over(&mut self) {
        self.is_lost = true;
        self.guard.lose("its supervisor died");
        self.traces.copy_only_what_is_new();
        if let Ok(earlier) = self.store.load(&self.recorder.record.id) {
            self.recorder.record = Record { supervisor_pid: self.recorder.record.supervisor_pid, ..earlier };
        }
        // This supervisor's clock starts from zero.
        let age = self.recorder.record.started_at.map(|at| crate::text::between(at, jiff::Timestamp::now()));
        for fact in self.ledger.facts().to_vec() {
            match fact {
                RunFact::Extended(by) => self.pace.extend(by),
                RunFact::Crashed(failure) => {
                    self.recorder.note(&format!("tfwatch's supervisor failed: {failure}."))
                }
                _ => {}
            }
        }
        if let Limit::After(timeout) = &mut self.pace.timeout {
            *timeout = timeout.saturating_sub(age.unwrap_or_default());
        }
        let now = self.clock.now();
        self.take_over_stop(now);
        if self.stop.is_none() && self.recorder.record.service.is_some() {
            self.request_stop(Reason::Killed, now);
        }
    }

    async fn watch_to_the_end(&mut self) {
        loop {
            let now = self.clock.now();
            self.read(now);
            let is_over = if self.stop.is_some() { self.advance_stop(now) } else { self.watch(now) };
            self.tell_failures();
            if is_over {
                return;
            }
            let event = tokio::time::timeout(self.pause(now), self.inbox.recv()).await;
            if let Ok(Some(event)) = event {
                let now = self.clock.now();
                self.on_event(event, now);
            }
        }
    }

    /// Reads all that the run has written.
    fn read(&mut self, now: Moment) {
        self.pace.note_trace_growth(self.traces.read(&mut self.guard, now), now);
        self.alarm.set(now.since(self.pace.trace_grew_at) > Duration::from_secs(1));
        for output in self.console.take_output(&self.links) {
            self.pace.printed_at = now;
            self.guard.with(|live| live.read_output(output.stream, &output.bytes, now));
            self.keyboard
                .iter_mut()
                .filter(|_| output.on_terminal)
                .for_each(|it| it.note_output(&output.bytes));
        }
        self.keyboard.iter_mut().for_each(Keyboard::flush);
        if self.keeper_has_died && !self.command.is_alive() && self.termination().is_none() {
            self.state = CommandState::Ended(Termination::Code(crate::OWN_ERROR));
        }
    }

    fn termination(&self) -> Option<Termination> {
        if let CommandState::Ended(termination) = self.state { Some(termination) } else { None }
    }

    fn uses_colour(&self) -> bool {
        self.console.stderr_is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty())
    }

    fn say_and_note(&mut self, note: &str) {
        self.say(note);
        self.recorder.note(note);
    }

    fn say(&mut self, notice: &str) {
        self.console.say(notice, &self.links);
    }

    fn tell_failures(&mut self) {
        if self.console.has_seen_spill() {
            self.guard.lose("Terraform cannot open its trace");
        }
        if let Some(notice) = self.guard.take_notice() {
            self.say(&notice);
            self.recorder.note(&format!("tfwatch {notice}."));
        }
        if let Some(panic) = panics::take() {
            self.recorder.note(&format!("tfwatch panicked: {panic}."));
        }
        self.recorder.reap_hooks();
        for failure in std::mem::take(&mut self.recorder.failures) {
            self.say(&failure);
        }
    }
}

/// Handles the signals that would end this process. Unlike a blocked or an ignored signal, a
/// handler is not passed on to hooks.
fn survive_signals(events: &Sender<Event>) -> Result<()> {
    for number in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT, libc::SIGXFSZ] {
        let (mut received, events) = (signal(SignalKind::from_raw(number))?, events.clone());
        tokio::spawn(async move {
            while received.recv().await.is_some() && events.send(Event::Signalled).await.is_ok() {}
        });
    }
    Ok(SigSet::empty().thread_set_mask()?)
}
