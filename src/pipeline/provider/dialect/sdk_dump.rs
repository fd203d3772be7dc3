//! The plugin SDK's older logging transport, as in Google, GitHub and Kubernetes 1.x:
//! `NAME API Request Details:` and a raw dump. A response does not say what it answers.

use crate::pipeline::provider::dump::Dump;
use crate::pipeline::provider::line::Line;
use crate::pipeline::provider::signal::Signal;

/// The longest name in front of the heading.
const NAME_LIMIT: usize = 32;

pub fn read(line: Line<'_>) -> Option<Signal<'_>> {
    let start = &line.text[..line.text.len().min(NAME_LIMIT)];
    let rest = memchr::memchr_iter(b'A', start).find_map(|at| line.text[at..].strip_prefix(b"API Re"))?;
    if rest.starts_with(b"quest Details:") {
        Some(Signal::Dump(Dump::ruled_request(b"")))
    } else {
        rest.starts_with(b"sponse Details:").then_some(Signal::Dump(Dump::Response(None)))
    }
}
