//! Reaches a live run through its control socket.

use std::io::{BufRead, BufReader};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use crate::protocol;
use crate::protocol::{Reply, Request};
use crate::store::Store;
use crate::store::run_directory::RunDirectory;

fn connect(run: Option<&str>) -> Result<(String, UnixStream)> {
    let store = Store::open();
    let id = store.find_live(run)?;
    let link =
        RunDirectory(store.run_directory(&id)).connect().with_context(|| format!("cannot reach run {id}"))?;
    Ok((id, link))
}

/// Sends one request, and returns the supervisor's answer.
pub fn ask(run: Option<&str>, request: &Request) -> Result<String> {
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
