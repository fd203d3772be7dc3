//! `tfwatch stop`: asks a live run to stop.

use anyhow::Result;

use crate::client::remote::ask;
use crate::protocol::Request;
use crate::record::Reason;

pub fn stop(run: Option<&str>, force: bool) -> Result<String> {
    ask(run, &if force { Request::Force } else { Request::Stop(Reason::Stop) })
}
