//! The Google providers' operation polls and retry loop. Their calls show as SDK dumps.

use bstr::ByteSlice;

use crate::pipeline::provider::dump::Dump;
use crate::pipeline::provider::line::{Line, word};
use crate::pipeline::provider::signal::Signal;

pub fn read(line: Line<'_>) -> Option<Signal<'_>> {
    if line.starts_with_any(&["Retry Transport: ", "Dismissed an error as retryable"]) {
        // The second repeats the whole response.
        return Some(Signal::Dump(Dump::Rest));
    }
    let rest = line.after("Got ")?;
    rest[word(rest).len()..].starts_with_str(" while polling for operation").then_some(Signal::Waiter(None))
}
