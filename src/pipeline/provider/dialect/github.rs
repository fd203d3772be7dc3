//! The GitHub provider's rate limit. It sleeps below its HTTP log, so the request stays open.

use bstr::ByteSlice;

use crate::pipeline::provider::line::Line;
use crate::pipeline::provider::signal::Signal;

pub fn read(line: Line<'_>) -> Option<Signal<'_>> {
    let rest = line.after("Rate limit ").or(line.after("Abuse detection mechanism "))?;
    rest.contains_str(", sleeping for ").then_some(Signal::RateLimited)
}
