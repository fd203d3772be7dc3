//! `tfwatch attach`: joins a live run's terminal.

use std::io::{self, IsTerminal};

use anyhow::Result;

use crate::client::remote::connect;
use crate::client::{self, Client, Seat, Terminal};

pub fn attach(run: Option<&str>) -> Result<u8> {
    let (id, link) = connect(run)?;
    let terminal = Terminal::find().filter(|_| io::stdin().is_terminal());
    if terminal.is_some() {
        eprintln!("tfwatch: attached to {id}. Ctrl-] detaches; Ctrl-C interrupts the run.");
    }
    Ok(Client::new(Seat::Attached, link, terminal, client::catch_signals()?).run())
}
