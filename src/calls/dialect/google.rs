//! The Google providers' operation polls and retry loop. Their calls show as SDK dumps.

use bstr::ByteSlice;

use crate::calls::dump::Dump;
use crate::calls::event::CallEvent;
use crate::calls::message::{Message, word};

pub fn read(message: Message<'_>) -> Option<CallEvent<'_>> {
    if message.starts_with_any(&["Retry Transport: ", "Dismissed an error as retryable"]) {
        // The second repeats the whole response.
        return Some(CallEvent::Dump(Dump::Rest));
    }
    let rest = message.after("Got ")?;
    rest[word(rest).len()..]
        .starts_with_str(" while polling for operation")
        .then_some(CallEvent::Waiter(None))
}
