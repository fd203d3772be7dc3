//! What the real-tool tests share.
#![allow(dead_code, unused_imports, reason = "the soak uses only a part")]

pub mod apply;
pub mod backend;
pub mod cloud;
pub mod project;
pub mod stall;
pub mod systemd;
pub mod terminal;

use std::time::{Duration, Instant};

pub use project::{Finished, Project, Running, Tool};

/// Long enough for a loaded machine. Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(180);

#[track_caller]
pub fn wait_until(what: &str, mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub fn sleep(seconds: f64) {
    std::thread::sleep(Duration::from_secs_f64(seconds));
}
