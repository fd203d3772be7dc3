//! `tfwatch status --watch`: follows a live run on a screen of its own, or line by line.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use jiff::{Timestamp, ZonedDateTime};
use nix::sys::signal::Signal::{SIGINT, SIGQUIT, SIGTERM};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};

use super::{print, status};
use crate::failure::OrLog;
use crate::os::Signals;
use crate::record::{Outcome, Record};
use crate::report::progress::headline_at;
use crate::report::status::one_run;
use crate::report::watch::draw;
use crate::store::Store;
use crate::store::followed::FollowedRun;

/// The times on the screen are in whole seconds.
const REDRAW: Duration = Duration::from_secs(1);

/// Without a terminal, a line is printed when the work in flight changes, and at least this often.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub fn watch(run: Option<&str>) -> Result<u8> {
    let mut runs = to_follow(run)?;
    if !runs.first().is_some_and(FollowedRun::is_live) {
        return print(status::status(run, false)?);
    }
    let has_screen =
        io::stdout().is_terminal() && std::env::var_os("TERM").is_some_and(|name| name != "dumb");
    let left_early = if has_screen { on_screen(&mut runs)? } else { in_lines(&mut runs[0])? };
    match left_early {
        Some(code) => Ok(code),
        None => print(one_run(runs[0].record()?, Timestamp::now())),
    }
}

/// The named run, or all live ones: those of this directory first, and the newest first.
fn to_follow(run: Option<&str>) -> Result<Vec<FollowedRun>> {
    if run.is_some() {
        return Ok(vec![FollowedRun::find(run)?]);
    }
    let store = Store::open();
    let here = std::env::current_dir().ok().map(|here| here.to_string_lossy().into_owned());
    let mut live = store.list().records;
    live.retain(|record| record.outcome == Outcome::Running);
    live.sort_by_key(|record| record.directory != here);
    let open = |record: Record| FollowedRun::open(store.clone(), record.id).or_log("follow a run");
    Ok(live.into_iter().filter_map(open).collect())
}

/// Returns an exit code if the user left before the run in view, which is kept first, had ended.
fn on_screen(runs: &mut Vec<FollowedRun>) -> Result<Option<u8>> {
    let signals = Signals::catch(&[SIGINT, SIGTERM, SIGQUIT])?;
    let shown = ratatui::try_init()
        .context("cannot use the terminal")
        .and_then(|mut screen| show(&mut screen, runs, &signals));
    ratatui::try_restore().or_log("restore the terminal");
    shown
}

fn show(screen: &mut DefaultTerminal, runs: &mut Vec<FollowedRun>, signals: &Signals) -> Result<Option<u8>> {
    while runs[0].is_live() {
        runs.extract_if(1.., |other| !other.is_live()).for_each(drop);
        let other_runs = runs.len() - 1;
        let record = runs[0].record()?;
        screen.draw(|frame| draw(frame, record, other_runs, &ZonedDateTime::now()))?;
        if event::poll(REDRAW)?
            && let Event::Key(key) = event::read()?
        {
            match key.code {
                KeyCode::Char('q' | 'Q') | KeyCode::Esc => return Ok(Some(0)),
                KeyCode::Char('c') if key.modifiers == KeyModifiers::CONTROL => return Ok(Some(0)),
                KeyCode::Tab => runs.rotate_left(1),
                _ => {}
            }
        }
        if let Some(received) = signals.take() {
            return Ok(Some(128 + received.signal as u8));
        }
    }
    Ok(None)
}

/// Returns an exit code if the reader left before the run had ended.
fn in_lines(run: &mut FollowedRun) -> Result<Option<u8>> {
    let mut last = None;
    while run.is_live() {
        let record = run.record()?;
        let work: Vec<_> = record.blockers.iter().map(|it| (it.vertex.clone(), it.cause, it.busy)).collect();
        let counts = record.progress.as_ref().and_then(|progress| progress.resources);
        let state = (work, counts, record.interrupts.len(), record.seconds_expected.is_some());
        let is_due = |(told, at): &(_, Instant)| *told != state || at.elapsed() >= LONGEST_PAUSE;
        if record.outcome == Outcome::Running && last.as_ref().is_none_or(is_due) {
            let now = ZonedDateTime::now();
            match writeln!(
                io::stdout(),
                "{} {}",
                now.strftime("%H:%M:%S"),
                headline_at(record, now.timestamp())
            ) {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(Some(0)),
                written => written?,
            }
            last = Some((state, Instant::now()));
        }
        std::thread::sleep(REDRAW);
    }
    Ok(None)
}
