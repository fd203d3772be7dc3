//! `tfwatch attach`: joins a live run's terminal, or shows how a run has ended.

use std::io::{self, IsTerminal};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result};
use nix::sys::socket::{MsgFlags, recv};

use super::{logs, say, wait};
use crate::client::{self, Client, Seat, Terminal};
use crate::failure::OrLog;
use crate::protocol::{self, Request};
use crate::store::followed::FollowedRun;

pub fn attach(run: Option<&str>) -> Result<u8> {
    let mut run = FollowedRun::find(run)?;
    let Some(link) = join(&run).or_log("attach to the run") else {
        // It is ending, or has no supervisor to attach to.
        run.wait()?;
        logs::print_end(&run)?;
        return wait::tell_end(&mut run);
    };
    let terminal = Terminal::find().filter(|_| io::stdin().is_terminal());
    if terminal.is_some() {
        say(&format!("attached to {}. Ctrl-] detaches; Ctrl-C interrupts the run.", run.id));
    }
    Ok(Client::new(Seat::Attached, link, terminal, client::catch_signals()?).run())
}

/// A run that is ending still accepts a connection, but closes it with no answer.
fn join(run: &FollowedRun) -> Result<UnixStream> {
    let link = run.directory().connect()?;
    protocol::send(&link, &Request::Attach)?;
    let answered = recv(link.as_raw_fd(), &mut [0], MsgFlags::MSG_PEEK)?;
    (answered > 0).then_some(link).context("it has ended")
}
