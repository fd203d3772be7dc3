//! The run's output as a sign of the script's own life: whether it is new, and which lines may be a hook's.

use std::collections::VecDeque;
use std::time::Duration;

use bstr::ByteSlice;

use crate::parse::output::terragrunt::has_prefix;
use crate::parse::output::{MAX_OUTPUT_LINE, without_colours};
use crate::process::repetition::Doubts;
use crate::time::Moment;

/// Of bulk output, only this many lines at the end of each read are looked at.
const LINES_PER_READ: usize = 64;

/// Output can be read this much earlier or later than the counters of the process that wrote it.
const COUNTER_LAG: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub struct ScriptOutput {
    pub doubts: Doubts,
    /// When a spinner was last redrawn, or a `Still creating...` passed on.
    noise_at: Option<Moment>,
    other_line_at: Option<Moment>,
    /// The latest lines without Terragrunt's prefix, which a hook's lines lack. Raw: they may hold secrets.
    unprefixed: VecDeque<(Moment, String)>,
}

impl ScriptOutput {
    pub fn read(&mut self, bytes: &[u8], now: Moment) {
        let last_lines: Vec<_> = bytes.rsplit(|&byte| byte == b'\n').take(LINES_PER_READ).collect();
        for (from_end, line) in last_lines.into_iter().enumerate().rev() {
            let is_ended = from_end > 0;
            let line = &line[..line.len().min(MAX_OUTPUT_LINE)];
            let line = if is_ended { line.trim_ascii_end() } else { line };
            let is_redrawn =
                line.contains(&b'\r') || line.contains(&b'\x08') || (!is_ended && line.contains(&b'\x1b'));
            // Only the last drawing of a line is left to be seen.
            let drawing = line.rsplit(|&byte| byte == b'\r').find(|it| !it.trim_ascii().is_empty());
            let text = without_colours(drawing.unwrap_or_default());
            if text.trim_ascii().is_empty() {
                continue;
            }
            let is_heartbeat = text.contains_str("Still ") && text.contains_str(" elapsed]");
            if is_heartbeat || (self.doubts.repetition.read(&text, now) && is_redrawn) {
                self.noise_at = Some(now);
            } else {
                self.other_line_at = Some(now);
                self.keep_if_unprefixed(&text.to_str_lossy(), now);
            }
        }
    }

    /// Whether what processes have just written is explained by a spinner, or by Terraform's heartbeats.
    pub fn is_only_noise(&self, now: Moment) -> bool {
        let is_recent = |at: Option<Moment>| at.is_some_and(|at| now.since(at) <= COUNTER_LAG);
        is_recent(self.noise_at) && !is_recent(self.other_line_at)
    }

    /// The last line of a hook that began at `began` and has just written this many bytes. If other hooks
    /// have written too, only a line of just that length is known to be its own.
    pub fn line_of_hook(
        &self,
        began: Moment,
        written: u64,
        is_only_writer: bool,
        now: Moment,
    ) -> Option<&str> {
        let fits = |line: &str| {
            if is_only_writer { line.len() as u64 <= written } else { line.len() as u64 + 1 == written }
        };
        let mut lines =
            self.unprefixed.iter().rev().take_while(|(at, _)| *at >= began && now.since(*at) <= COUNTER_LAG);
        lines.find(|(_, line)| fits(line)).map(|(_, line)| line.as_str())
    }

    fn keep_if_unprefixed(&mut self, line: &str, now: Moment) {
        if !has_prefix(line.as_bytes()) {
            if self.unprefixed.len() == LINES_PER_READ {
                self.unprefixed.pop_front();
            }
            self.unprefixed.push_back((now, line.to_owned()));
        }
    }
}
