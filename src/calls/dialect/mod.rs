//! The ways in which clients log their calls. Each dialect turns an entry that it knows into a
//! [`CallEvent`], and keeps no state. Every entry meets them, so each looks at the start first.

mod arrows;
mod aws;
mod aws_v1;
mod azapi;
mod azurerm;
mod google;
mod kubectl;
mod mutex;
mod oci;
pub mod prose;
mod retryablehttp;
mod sdk_dump;
mod sdk_transport;
pub mod sign_in;
pub mod ssh;
mod vault;
mod waiter;

use super::event::CallEvent;
use super::expected;
use super::message::Message;

/// What an entry of a provider or backend says, if any dialect knows it.
pub fn recognise(message: Message<'_>) -> Option<CallEvent<'_>> {
    aws::read(message)
        .or_else(|| aws_v1::read(message))
        .or_else(|| azurerm::read(message))
        .or_else(|| azapi::read(message))
        .or_else(|| arrows::read(message))
        .or_else(|| google::read(message))
        .or_else(|| kubectl::read(message))
        .or_else(|| mutex::read(message))
        .or_else(|| oci::read(message))
        .or_else(|| retryablehttp::read(message))
        .or_else(|| sdk_dump::read(message))
        .or_else(|| sdk_transport::read(message))
        .or_else(|| vault::read(message))
        .or_else(|| waiter::read(message))
        .or_else(|| expected::announced_sleep(message).map(CallEvent::Sleep))
        .or_else(|| expected::quiet_retry(message).map(CallEvent::QuietRetry))
}
