//! `tfwatch extend`: gives a live run more time.

use anyhow::{Result, anyhow};

use crate::client::remote::ask;
use crate::protocol::Request;
use crate::time::Limit;

pub fn extend(run: Option<&str>, by: &str) -> Result<String> {
    let limit: Limit = by.parse().map_err(|error| anyhow!("cannot extend by {by:?}: {error}"))?;
    ask(run, &Request::Extend(limit.duration()))
}
