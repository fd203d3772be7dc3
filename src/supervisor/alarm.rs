//! Wakes the supervisor when a quiet trace grows. It is only a wake-up: traces are also read on
//! every tick, so a file system without events, or a lack of inotify instances, costs nothing.

use std::path::PathBuf;

use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::mpsc::Sender;

use super::links::Event;
use crate::failure::OrLog;

pub struct Alarm {
    directory: PathBuf,
    events: Sender<Event>,
    watcher: Option<notify::Result<RecommendedWatcher>>,
    is_set: bool,
}

impl Alarm {
    pub fn new(directory: PathBuf, events: Sender<Event>) -> Self {
        Self { directory, events, watcher: None, is_set: false }
    }

    /// It is off while a trace is flowing: an event for each line would cost more than parsing it.
    pub fn set(&mut self, on: bool) {
        if std::mem::replace(&mut self.is_set, on) == on {
            return;
        }
        let events = self.events.clone();
        let ring = move |event: notify::Result<notify::Event>| {
            if event.is_ok_and(|event| event.kind.is_modify() || event.kind.is_create()) {
                events.try_send(Event::TraceGrew).or_log("wake the supervisor");
            }
        };
        let result = match self.watcher.get_or_insert_with(|| notify::recommended_watcher(ring)) {
            Ok(watcher) if on => watcher.watch(&self.directory, RecursiveMode::NonRecursive),
            Ok(watcher) => watcher.unwatch(&self.directory),
            Err(error) => return tracing::debug!(%error, "no file events; reading on the tick alone"),
        };
        tracing::trace!(on, ?result, "file events");
    }
}
