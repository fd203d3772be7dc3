//! `attach`, `extend` and `stop`: the commands that reach a live run through its control socket.

use std::io::{self, BufRead, BufReader, IsTerminal};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};

use super::{Client, Seat, Terminal};
use crate::protocol::{self, Reply, Request};
use crate::record::Reason;
use crate::record::store::Store;
use crate::run_directory::RunDirectory;
use crate::settings::Limit;

pub fn attach(run: Option<&str>) -> Result<u8> {
    let (id, link) = connect(run)?;
    let terminal = Terminal::find().filter(|_| io::stdin().is_terminal());
    if terminal.is_some() {
        eprintln!("tfwatch: attached to {id}. Ctrl-] detaches; Ctrl-C interrupts the run.");
    }
    Ok(Client::new(Seat::Attached, link, terminal, super::catch_signals()?).run())
}

pub fn extend(run: Option<&str>, by: &str) -> Result<String> {
    let by = match by.parse().map_err(|error| anyhow!("cannot extend by {by:?}: {error}"))? {
        Limit::After(duration) => Some(duration),
        Limit::Never => None,
    };
    ask(run, &Request::Extend(by))
}

pub fn stop(run: Option<&str>, force: bool) -> Result<String> {
    ask(run, &if force { Request::Force } else { Request::Stop(Reason::Stop) })
}

fn connect(run: Option<&str>) -> Result<(String, UnixStream)> {
    let store = Store::open();
    let id = store.find_live(run)?;
    let link =
        RunDirectory(store.run_directory(&id)).connect().with_context(|| format!("cannot reach run {id}"))?;
    Ok((id, link))
}

/// Sends one request, and returns the supervisor's answer.
fn ask(run: Option<&str>, request: &Request) -> Result<String> {
    let (id, link) = connect(run)?;
    link.set_read_timeout(Some(Duration::from_secs(30)))?;
    protocol::send(&link, request).with_context(|| format!("cannot reach run {id}"))?;
    let mut answer = String::new();
    for line in BufReader::new(link).lines() {
        match serde_json::from_str(&line.with_context(|| format!("run {id} does not answer"))?)? {
            Reply::Say(text) => answer += &format!("{id}: {text}\n"),
            Reply::Exit(0) => return Ok(answer),
            Reply::Exit(_) => bail!("{}", answer.trim_end()),
            _ => {}
        }
    }
    bail!("run {id} has ended; see: tfwatch report {id}")
}
