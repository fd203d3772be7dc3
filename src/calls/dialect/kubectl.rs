//! The kubectl provider, which logs no requests, but each failed attempt to apply a manifest.

use crate::calls::event::{CallEvent, UnnamedFailure};
use crate::calls::message::{Message, word};

pub fn read(message: Message<'_>) -> Option<CallEvent<'_>> {
    let text = message.after("creating manifest failed: ").or(message.after("updating manifest failed: "))?;
    Some(CallEvent::Failed(UnnamedFailure { subject: word(text), text, ..UnnamedFailure::default() }))
}
