//! What a Terraform's output adds to its trace: a slow lock, an object's id, a provisioner's text.

use super::Terraform;
use crate::parse::core_event::{OutsideEvent, Step};
use crate::parse::output_event::{OutputEvent, WorkEvent};
use crate::state::custody::Writing;
use crate::state::invocation::Purpose;
use crate::state::outside_graph::Stage;
use crate::state::vertex::comparable_command;
use crate::time::Moment;

impl Terraform {
    /// Returns whether the line was about something in this trace.
    pub fn read_output(&mut self, event: &OutputEvent, now: Moment) -> bool {
        self.printed.read(event, now);
        match event {
            OutputEvent::About(address, event) => return self.read_output_about(address, event, now),
            // The `state` commands log nothing of their lock, and few backends log an unlock.
            OutputEvent::AcquiringLock
                if self.purpose() == Some(Purpose::Edit) && !self.outside.has_asked_for_lock() =>
            {
                // What looked like a write was the request for the lock, made with the same method.
                if self.outside.stage == Stage::Write && self.outside.is_seen_waiting {
                    self.custody.note(Writing::NotNeeded);
                }
                self.outside(&OutsideEvent::Lock, now);
            }
            OutputEvent::ReleasingLock if !self.graph.has_open_work() => {
                self.outside(&OutsideEvent::Unlock, now);
            }
            OutputEvent::LockHeld(_) => {}
            OutputEvent::RemoteRun(url) => self.remote_run = Some(url.clone()),
            OutputEvent::Error(_) => self.has_failed = true,
            _ => return false,
        }
        true
    }

    fn read_output_about(&mut self, address: &str, event: &WorkEvent, now: Moment) -> bool {
        let Some(running) = self.graph.running_at(address.as_bytes()) else { return false };
        let command = &mut running.command;
        match event {
            WorkEvent::Began { id: Some(id), .. } | WorkEvent::Refreshing { id: Some(id) } => {
                self.calls.identify(running.id, id);
                running.remote_id = Some(id.to_string());
            }
            // The trace has yet to show the provisioner.
            _ if !matches!(running.step, Step::Provision { .. }) => return false,
            WorkEvent::Executing(line) => {
                (command.announced, command.heard) = (comparable_command(line), true)
            }
            WorkEvent::Connecting(host) => {
                (command.host, command.heard) = (command.host.take().or(host.clone()), true)
            }
            WorkEvent::Printed { text, .. } => running.printed(text, now),
            _ => {}
        }
        true
    }
}
