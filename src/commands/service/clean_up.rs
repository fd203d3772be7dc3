//! A unit's `ExecStopPost`. A supervisor that is alive stops the run itself, and is waited for.
//! If none is, each Terraform that survives gets its one interrupt from here.

use std::time::Duration;

use anyhow::Result;
use nix::sys::signal::Signal;

use crate::identify::Scanner;
use crate::process::Process;
use crate::record::{ProcessState, Reason};
use crate::store::files::open_private;
use crate::store::ledger::Ledger;
use crate::store::run_directory;
use crate::store::run_directory::RunDirectory;
use crate::{os, store};

pub fn clean_up() -> Result<u8> {
    let survivors = os::cgroup_neighbours();
    let Some(run) = survivors.iter().find_map(|it| it.variable(run_directory::VARIABLE)) else {
        return Ok(0);
    };
    let run = RunDirectory(run.into());
    while store::is_live(&run.0) {
        std::thread::sleep(Duration::from_millis(100));
    }
    // A supervisor that saw the run to its end took the ledger away.
    if !run.ledger().exists() {
        return Ok(0);
    }
    let mut ledger = Ledger::open(open_private(&run.ledger())?)?;
    ledger.begin(Reason::Killed);
    let mut scanner = Scanner::new(os::Lister::around(os::cgroup_neighbours()));
    loop {
        let tree = scanner.scan()?;
        if tree.terraforms().next().is_none() {
            tree.members.iter().for_each(|leftover| leftover.id.signal(Signal::SIGKILL));
            return Ok(0);
        }
        // Nothing drains a frozen wrapper's pipes now, so they run on, held back by the shim's gate.
        tree.others()
            .filter(|it| it.state == ProcessState::Stopped)
            .for_each(|wrapper| wrapper.id.signal(Signal::SIGCONT));
        for terraform in tree.terraforms().filter(|it| !tree.descendants(it.id).any(Process::is_terraform)) {
            ledger.interrupt(terraform.id, Reason::Killed);
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}
