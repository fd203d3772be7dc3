//! `tfwatch wait`: gives a run's exit code, once it has one.

use anyhow::{Context, Result};

use super::say;
use crate::record::Outcome;
use crate::report::progress::verdict;
use crate::store::followed::FollowedRun;

pub fn wait(run: Option<&str>) -> Result<u8> {
    let mut run = FollowedRun::find(run)?;
    run.wait()?;
    tell_end(&mut run)
}

/// Says how a run has ended, and returns its exit code.
pub(super) fn tell_end(run: &mut FollowedRun) -> Result<u8> {
    let id = run.id.clone();
    let record = run.record()?;
    let code = record.exit_code.and_then(|code| u8::try_from(code).ok()).with_context(|| {
        let how = if record.outcome == Outcome::Lost { "lost its supervisor" } else { "has ended" };
        format!("run {id} {how}, and its exit code is unknown; see: tfwatch report {id}")
    })?;
    say(&format!("{id}: {} (exit code {code})", verdict(record)));
    Ok(code)
}
