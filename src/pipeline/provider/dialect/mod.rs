//! The ways in which clients log their calls. Each dialect turns a record that it knows into a
//! [`Signal`], and keeps no state. Every record meets them, so each looks at the start first.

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

use super::line::Line;
use super::signal::Signal;

/// What a record of a provider or backend says, if any dialect knows it.
pub fn recognise(line: Line<'_>) -> Option<Signal<'_>> {
    aws::read(line)
        .or_else(|| aws_v1::read(line))
        .or_else(|| azurerm::read(line))
        .or_else(|| github::read(line))
        .or_else(|| google::read(line))
        .or_else(|| mutex::read(line))
        .or_else(|| retryablehttp::read(line))
        .or_else(|| sdk_dump::read(line))
        .or_else(|| sdk_transport::read(line))
        .or_else(|| waiter::read(line))
}
