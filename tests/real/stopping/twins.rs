//! Runs a case with and without the prefix, at the same time.

use std::fmt::Debug;

use nix::sys::signal::{Signal, killpg};

use crate::support::Running;
use crate::support::apply::HeldApply;

/// What the case gives bare, and under tfwatch. It is passed the words to put before its command.
pub fn both<T: Send>(case: impl Fn(&str) -> T + Sync) -> (T, T) {
    std::thread::scope(|scope| {
        let bare = scope.spawn(|| case(""));
        let supervised = case("tfwatch --");
        (bare.join().unwrap(), supervised)
    })
}

/// The case must give the same either way.
#[track_caller]
pub fn same<T: Send + PartialEq + Debug>(case: impl Fn(&str) -> T + Sync) -> T {
    let (bare, supervised) = both(case);
    assert_eq!(supervised, bare, "under tfwatch, and bare");
    supervised
}

/// The saved resources, and `locked` if the lock is held.
pub fn saved(apply: &HeldApply) -> String {
    apply.backend.resources().join(", ") + if apply.backend.is_locked() { ", locked" } else { "" }
}

/// What [`saved`] gives after one interrupt.
pub const INTERRUPTED_ONCE: &str = "first, held (tainted)";

/// As a terminal sends it.
pub fn ctrl_c(run: &Running) {
    killpg(run.pid(), Signal::SIGINT).unwrap();
}
