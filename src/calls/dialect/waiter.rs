//! The plugin SDK's waiter. It also wraps calls that are retried because they fail, with the target
//! state `success`.

use bstr::ByteSlice;

use crate::calls::event::CallEvent;
use crate::calls::message::{Message, word};

pub fn read(message: Message<'_>) -> Option<CallEvent<'_>> {
    let rest = message.after("Waiting ")?;
    if let Some(states) = rest.strip_prefix(b"for state to become: [") {
        let state = word(states).split_str("]").next();
        return Some(CallEvent::Waiter(state.filter(|state| *state != b"success")));
    }
    rest[word(rest).len()..].starts_with(b" before next try").then_some(CallEvent::Waiter(None))
}
