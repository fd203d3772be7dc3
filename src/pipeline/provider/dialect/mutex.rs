//! The named locks with which azurerm and others keep changes to one parent object in line.

use bstr::ByteSlice;

use crate::pipeline::provider::line::Line;
use crate::pipeline::provider::signal::Signal;

pub fn read(line: Line<'_>) -> Option<Signal<'_>> {
    let asked = line.after("Locking \"");
    let (key, _) = asked.or(line.after("Locked \""))?.split_once_str("\"")?;
    Some(Signal::Mutex { key, acquired: asked.is_none() })
}
