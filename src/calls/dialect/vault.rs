//! The Vault provider's own retry loops. Its requests are logged, as SDK dumps, only when `TF_LOG`
//! itself is set.

use bstr::ByteSlice;

use crate::calls::event::{CallEvent, UnnamedFailure};
use crate::calls::message::{Message, past, status};

const STARTS: [&str; 5] =
    ["Writing to path ", "Deleting namespace ", "Credential validation ", "Azure rate limit ", "Retrying "];

pub fn read(message: Message<'_>) -> Option<CallEvent<'_>> {
    if !message.starts_with_any(&STARTS) {
        return None;
    }
    let text = message.text;
    let (subject, _) = match text.split_once_str(", retrying in ") {
        None if text.contains_str(" after error: ") => text.split_once_str(" in ")?,
        found => found?,
    };
    let status = past(text, "Code: ").and_then(status);
    Some(CallEvent::Failed(UnnamedFailure { status, code: None, subject, text }))
}
