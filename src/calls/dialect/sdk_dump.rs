//! The plugin SDK's older logging transport, as in Google, GitHub, Vault and Kubernetes 1.x:
//! `NAME API Request Details:` and a raw dump. A response does not say what it answers.

use crate::calls::dump::Dump;
use crate::calls::event::CallEvent;
use crate::calls::message::Message;

/// The longest name in front of the heading. Vault puts a UUID there too.
const NAME_LIMIT: usize = 48;

pub fn read(message: Message<'_>) -> Option<CallEvent<'_>> {
    let start = &message.text[..message.text.len().min(NAME_LIMIT)];
    let rest = memchr::memchr_iter(b'A', start).find_map(|at| message.text[at..].strip_prefix(b"API Re"))?;
    if rest.starts_with(b"quest Details:") {
        Some(CallEvent::Dump(Dump::ruled_request(b"")))
    } else {
        rest.starts_with(b"sponse Details:").then_some(CallEvent::Dump(Dump::Response(None)))
    }
}
