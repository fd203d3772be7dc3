//! The ways in which clients log their calls. Each dialect turns a record that it knows into a
//! [`CallEvent`], and keeps no state. Every record meets them, so each looks at the start first.

mod aws;
mod aws_v1;
mod azurerm;
mod github;
mod google;
mod mutex;
mod retryablehttp;
mod sdk_dump;
mod sdk_transport;
pub mod ssh;
mod waiter;

use super::event::CallEvent;
use super::message::Message;

/// What a record of a provider or backend says, if any dialect knows it.
pub fn recognise(message: Message<'_>) -> Option<CallEvent<'_>> {
    aws::read(message)
        .or_else(|| aws_v1::read(message))
        .or_else(|| azurerm::read(message))
        .or_else(|| github::read(message))
        .or_else(|| google::read(message))
        .or_else(|| mutex::read(message))
        .or_else(|| retryablehttp::read(message))
        .or_else(|| sdk_dump::read(message))
        .or_else(|| sdk_transport::read(message))
        .or_else(|| waiter::read(message))
}
