//! A unit's `ExecStopPost`. A supervisor that is alive stops the run itself, and is waited for.
//! If none is, the stop is carried out from here, in the same order: Terraform first, the script last.

use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::signal::Signal;

use crate::identify::Scanner;
use crate::process::{Identity, ProcessTree};
use crate::record::{ProcessState, Reason};
use crate::stop::leftovers::Leftovers;
use crate::stop::{NonTerraform, choice};
use crate::store::ledger::{self, Ledger, RunFact};
use crate::store::run_directory::{self, RunDirectory};
use crate::supervisor::Wrappers;
use crate::time::Moment;
use crate::{os, store};

const LOOK_EVERY: Duration = Duration::from_millis(50);

/// Nothing watches the script's clean-up now, so it is waited for this long, and then left running.
const TO_CLEAN_UP: Duration = Duration::from_mins(30);

pub fn clean_up() -> Result<u8> {
    let survivors = os::cgroup_neighbours();
    let Some(run) = survivors.iter().find_map(|it| it.variable(run_directory::VARIABLE)) else {
        return Ok(0);
    };
    let run = RunDirectory(run.into());
    while store::is_live(&run.0) {
        std::thread::sleep(2 * LOOK_EVERY);
    }
    // A supervisor that saw the run to its end took the ledger away.
    if !run.ledger().exists() {
        return Ok(0);
    }
    let mut ledger = Ledger::of(&run)?;
    let command = ledger.command().unwrap_or_default();
    if let Some(by) = Identity::of(std::process::id() as i32) {
        ledger.note(RunFact::Supervised { by, command });
    }
    if ledger.stops().next().is_none() {
        ledger.note(RunFact::Stopping(Reason::Killed));
    }
    let mut scanner = Scanner::new(os::Lister::around(os::cgroup_neighbours()));
    let session = command.session();
    let mut leftovers = Leftovers::default();
    if ledger.stops().count() > ledger.times_told() {
        let tree = stop_terraforms(&mut scanner, &mut ledger, &mut leftovers)?;
        let wrappers = Wrappers { tree: &tree, shims: &scanner.shims, command, frozen: &[], terminal: None };
        wrappers.tell(&mut ledger, Some(Signal::SIGTERM));
    }

    let start = Instant::now();
    loop {
        let tree = scanner.scan()?;
        let is_cleaning_up = command.is_alive() && start.elapsed() < TO_CLEAN_UP;
        leftovers.refresh(&tree, |process| process.session() != session);
        for (process, step) in leftovers.sweep(&tree, !is_cleaning_up, |_| true, Moment(start.elapsed())) {
            ledger::sweep(process, step);
        }
        if !is_cleaning_up && leftovers.is_empty() && tree.terraforms().next().is_none() {
            ledger.note(RunFact::Ended);
            return Ok(0);
        }
        std::thread::sleep(LOOK_EVERY);
    }
}

/// Returns the tree that is left when every Terraform has gone.
fn stop_terraforms(
    scanner: &mut Scanner,
    ledger: &mut Ledger,
    leftovers: &mut Leftovers,
) -> Result<ProcessTree> {
    loop {
        let tree = scanner.scan()?;
        // Nothing now sees when a frozen wrapper has output to read, so all run on.
        for wrapper in
            tree.others().filter(|it| it.state == ProcessState::Stopped).filter_map(NonTerraform::of)
        {
            ledger::signal(wrapper, Signal::SIGCONT, "its supervisor has died");
        }
        if tree.members.iter().all(|it| NonTerraform::of(it).is_some()) {
            return Ok(tree);
        }
        for terraform in tree.terraforms().filter(|it| !choice::runs_terraform(&tree, it.id)) {
            leftovers.follow(&tree, terraform.id, true, Moment::default());
            ledger.interrupt(terraform.id, Reason::Killed);
        }
        std::thread::sleep(LOOK_EVERY);
    }
}
