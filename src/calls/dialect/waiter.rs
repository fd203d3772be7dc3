//! The plugin SDK's waiter, and the lines in which providers log the state that it saw. The waiter
//! also wraps calls that are retried because they fail, with the target state `success`.

use bstr::ByteSlice;

use crate::calls::event::CallEvent;
use crate::calls::message::{Message, duration, past, word};

pub fn read(message: Message<'_>) -> Option<CallEvent<'_>> {
    let Some(rest) = message.after("Waiting ") else { return seen_state(message) };
    if let Some(states) = rest.strip_prefix(b"for state to become: [") {
        let state = word(states).split_str("]").next();
        return Some(if state == Some(b"success") { CallEvent::RetryLoop } else { CallEvent::Waiter(state) });
    }
    if rest[word(rest).len()..].starts_with(b" before next try") {
        duration(rest).map(CallEvent::Pause)
    } else {
        None
    }
}

/// Kubernetes: `Namespace old status received: "Terminating"`, `Current state of pod: "Running"`.
fn seen_state(message: Message<'_>) -> Option<CallEvent<'_>> {
    let state = match message.after("Current state of ") {
        Some(rest) => past(rest, ": \"")?,
        None if message.starts_with_any(&["Namespace ", "Persistent volume ", "Pods "]) => {
            past(message.text, " status received: \"")?
        }
        None => return None,
    };
    Some(CallEvent::Polled(state))
}
