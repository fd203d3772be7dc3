//! Ends a terminal relay that has missed the end of its child. `script` and `su --pty` go by the reason in
//! a SIGCHLD, and only the first of two that are pending is kept. So a frozen child that dies as soon as it
//! is continued is only seen to be continued, and its relay would wait for ever.

use nix::sys::signal::Signal;

use crate::process::{Identity, ProcessTree};
use crate::stop::NonTerraform;
use crate::stop::plan::SETTLE;
use crate::store::ledger;
use crate::time::Moment;

#[derive(Default)]
pub struct ThawedRelays(Vec<ThawedRelay>);

struct ThawedRelay {
    relay: NonTerraform,
    child: Identity,
    /// When the child was first seen to have ended, with nobody having waited for it.
    unreaped_at: Option<Moment>,
}

impl ThawedRelays {
    pub fn above(frozen: &[NonTerraform], tree: &ProcessTree) -> Self {
        let children = tree.members.iter().filter(|it| frozen.iter().any(|wrapper| wrapper.id() == it.id));
        let relays = children.filter_map(|child| {
            // Any other program may be at work on a clean-up of its own.
            let relay = tree.relay_of(child).filter(|it| matches!(it.name(), "script" | "su" | "runuser"))?;
            Some(ThawedRelay { relay: NonTerraform::of(relay)?, child: child.id, unreaped_at: None })
        });
        Self(relays.collect())
    }

    /// With its child gone, a relay has no trap left to cut.
    pub fn end_those_left_waiting(&mut self, signal: Signal, now: Moment) {
        let is_left_waiting = |it: &mut ThawedRelay| {
            it.child.is_unreaped() && now.since(*it.unreaped_at.get_or_insert(now)) >= SETTLE
        };
        for ThawedRelay { relay, .. } in self.0.extract_if(.., is_left_waiting) {
            ledger::signal(relay, signal, "it has missed the end of its child");
        }
    }
}
