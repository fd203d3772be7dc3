//! The GitHub provider's rate limit. It sleeps below its HTTP log, so the request stays open.

use bstr::ByteSlice;

use crate::calls::event::CallEvent;
use crate::calls::message::Message;

pub fn read(message: Message<'_>) -> Option<CallEvent<'_>> {
    let rest = message.after("Rate limit ").or(message.after("Abuse detection mechanism "))?;
    rest.contains_str(", sleeping for ").then_some(CallEvent::RateLimited)
}
