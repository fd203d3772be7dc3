//! The plugin SDK's waiter. It also wraps calls that are retried because they fail, with the target
//! state `success`.

use bstr::ByteSlice;

use crate::pipeline::provider::line::{Line, word};
use crate::pipeline::provider::signal::Signal;

pub fn read(line: Line<'_>) -> Option<Signal<'_>> {
    let rest = line.after("Waiting ")?;
    if let Some(states) = rest.strip_prefix(b"for state to become: [") {
        let state = word(states).split_str("]").next();
        return Some(Signal::Waiter(state.filter(|state| *state != b"success")));
    }
    rest[word(rest).len()..].starts_with(b" before next try").then_some(Signal::Waiter(None))
}
