//! The SSH client of the `remote-exec` and `file` provisioners. The command itself is never read.

use bstr::ByteSlice;

use crate::calls::event::{ApiRequest, ApiResponse, CallEvent, Operation, TextHash};
use crate::calls::message::{Message, word};

pub const CONNECT: &str = "SSH/connect";
pub const RUN: &str = "SSH/run";

pub fn read(message: Message<'_>) -> Option<CallEvent<'_>> {
    let request = |operation: &'static str, host| {
        let target = Operation::named(operation.as_bytes());
        CallEvent::Request(ApiRequest {
            target,
            host,
            body: host,
            pair_key: Some(TextHash::of(operation)),
            ..ApiRequest::default()
        })
    };
    let response = |operation: &str, status| {
        CallEvent::Response(ApiResponse {
            pair_key: Some(TextHash::of(operation)),
            status,
            ..ApiResponse::default()
        })
    };
    if let Some(rest) = message.after("Connecting to ") {
        let host = word(rest);
        rest[host.len()..].starts_with_str(" for SSH").then(|| request(CONNECT, host))
    } else if message.after("retryable error: ").is_some() {
        Some(response(CONNECT, None))
    } else if message.after("starting ssh KeepAlives").is_some() {
        Some(response(CONNECT, Some(200)))
    } else if message.after("starting remote command: ").is_some() {
        Some(request(RUN, b""))
    } else {
        message.after("remote command exited with ").map(|_| response(RUN, Some(200)))
    }
}
