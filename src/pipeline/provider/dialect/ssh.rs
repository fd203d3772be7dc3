//! The SSH client of the `remote-exec` and `file` provisioners. The command itself is never read.

use bstr::ByteSlice;

use crate::pipeline::provider::line::{Line, word};
use crate::pipeline::provider::signal::{Request, Response, Signal, Target, Ticket};

pub const CONNECT: &str = "SSH/connect";
pub const RUN: &str = "SSH/run";

pub fn read(line: Line<'_>) -> Option<Signal<'_>> {
    let request = |operation: &'static str, host| {
        let target = Target::named(operation.as_bytes());
        Signal::Request(Request {
            target,
            host,
            body: host,
            ticket: Some(Ticket::of(operation)),
            region: b"",
        })
    };
    let response = |operation: &str, status| {
        Signal::Response(Response { ticket: Some(Ticket::of(operation)), status, ..Response::default() })
    };
    if let Some(rest) = line.after("Connecting to ") {
        let host = word(rest);
        rest[host.len()..].starts_with_str(" for SSH").then(|| request(CONNECT, host))
    } else if line.after("retryable error: ").is_some() {
        Some(response(CONNECT, None))
    } else if line.after("starting ssh KeepAlives").is_some() {
        Some(response(CONNECT, Some(200)))
    } else if line.after("starting remote command: ").is_some() {
        Some(request(RUN, b""))
    } else {
        line.after("remote command exited with ").map(|_| response(RUN, Some(200)))
    }
}
