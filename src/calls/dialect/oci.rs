//! The OCI provider, which logs one line before it repeats a call, and neither the call nor its error.

use crate::calls::event::{CallEvent, UnnamedFailure};
use crate::calls::message::{Message, duration, past};

pub fn read(message: Message<'_>) -> Option<CallEvent<'_>> {
    if message.starts_with_any(&["Retrying for network error", "Retrying Eventual consistency"]) {
        return Some(CallEvent::Noise);
    }
    let rest = past(message.after("INFO ")?, "Time elapsed for retry: ")?;
    // Polls go through the same loop. A call that succeeded is given no time for retries.
    Some(match duration(past(rest, "Expected retry duration: ")?)?.is_zero() {
        true => CallEvent::Waiter(None),
        false => CallEvent::Failed(UnnamedFailure::default()),
    })
}
