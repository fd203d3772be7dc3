//! The longest silence of each block in a live run.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::rules;
use crate::address;
use crate::record::{Action, Cause, Silence};
use crate::time::Limit;

/// A record lists this many, and beyond them those that call for a rule.
const LISTED: usize = 10;
const MOST_LISTED: usize = 1000;

/// A block, its unit, what is done to it, and its window.
type SilenceKey = (Option<String>, Option<String>, Option<Action>, Option<Cause>, Option<u64>);

#[derive(Debug, Default)]
pub struct Silences(FxHashMap<SilenceKey, Silence>);

impl Silences {
    pub fn note(&mut self, seen: Silence) {
        let block = seen.vertex.as_deref().map(address::any_instance);
        let key = (block, seen.unit.clone(), seen.action, seen.cause, seen.window_ms);
        let longest = self.0.entry(key).or_insert_with(|| seen.clone());
        let busy_ms = longest.busy_ms.max(seen.busy_ms);
        if seen.quiet_ms > longest.quiet_ms {
            *longest = seen;
        }
        longest.busy_ms = busy_ms;
    }

    /// Nearest to its window first.
    pub fn for_record(&self) -> Vec<Silence> {
        let mut all: Vec<_> = self.0.values().collect();
        all.sort_by(|a, b| share(b).total_cmp(&share(a)).then_with(|| a.vertex.cmp(&b.vertex)));
        let is_listed = |&(rank, silence): &(usize, &Silence)| rank < LISTED || rules::is_close_call(silence);
        all.into_iter().enumerate().filter(is_listed).take(MOST_LISTED).map(|(_, it)| it.clone()).collect()
    }
}

/// How much of its window a silence used: 1 is all of it.
pub fn share(silence: &Silence) -> f64 {
    silence.window_ms.map_or(0.0, |window| silence.quiet_ms as f64 / window.max(1) as f64)
}

/// A window as a record holds it.
pub fn to_millis(window: Limit) -> Option<u64> {
    window.duration().map(|window| window.as_millis() as u64)
}

pub fn from_millis(window_ms: Option<u64>) -> Limit {
    window_ms.map_or(Limit::Never, |ms| Limit::After(Duration::from_millis(ms)))
}
