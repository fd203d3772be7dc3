//! The named locks with which azurerm and others keep changes to one parent object in line.

use bstr::ByteSlice;

use crate::calls::event::CallEvent;
use crate::calls::message::Message;

pub fn read(message: Message<'_>) -> Option<CallEvent<'_>> {
    let asked = message.after("Locking \"");
    let (key, _) = asked.or(message.after("Locked \""))?.split_once_str("\"")?;
    Some(CallEvent::Mutex { key, acquired: asked.is_none() })
}
