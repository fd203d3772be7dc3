//! The AWS provider from late 4.x on, and the S3 backend: one structured entry for each request
//! and response. A request that fails in transport has no response entry.

use bstr::ByteSlice;

use crate::calls::event::{ApiRequest, ApiResponse, CallEvent, Operation, TextHash};
use crate::calls::message::{Message, status, word};
use crate::calls::safe_text;

const NOISE: [&str; 4] =
    ["setting endpoint", "request failed with", "Disabling retries", "Request body type"];

pub fn read(message: Message<'_>) -> Option<CallEvent<'_>> {
    if message.after("HTTP Request Sent").is_some() {
        let [method, service, old_method, old_service, region, host, url, body] = message.fields([
            "rpc.method",
            "rpc.service",
            "aws.operation",
            "aws.service",
            "aws.region",
            "net.peer.name",
            "http.url",
            "http.request.body",
        ]);
        let target = target([method, service, old_method, old_service]);
        let endpoint = if url.is_empty() {
            ApiRequest { host, ..ApiRequest::default() }
        } else {
            ApiRequest::http(b"", url)
        };
        Some(CallEvent::Request(ApiRequest {
            target,
            region,
            body,
            pair_key: Some(TextHash::of(target)),
            ..endpoint
        }))
    } else if message.after("HTTP Response Received").is_some() {
        Some(CallEvent::Response(response(message)))
    } else if let Some(rest) =
        message.after("retrying request ").or(message.after("[aws-sdk-go-v2] retrying request "))
    {
        let (operation, number) = rest.split_once_str(", attempt ")?;
        let number = word(number).to_str().ok()?.trim_end_matches(':').parse().ok()?;
        let request = ApiRequest { target: Operation::named(operation), ..ApiRequest::default() };
        Some(CallEvent::Attempt { request, number })
    } else {
        message.starts_with_any(&NOISE).then_some(CallEvent::Noise)
    }
}

fn response(message: Message<'_>) -> ApiResponse<'_> {
    let [method, service, old_method, old_service, code, body, error_type] = message.fields([
        "rpc.method",
        "rpc.service",
        "aws.operation",
        "aws.service",
        "http.status_code",
        "http.response.body",
        "http.response.header.x_amzn_errortype",
    ]);
    let target = target([method, service, old_method, old_service]);
    let mut response = ApiResponse::new(Some(TextHash::of(target)), status(code), body);
    if response.status >= Some(400) {
        response.code = safe_text::code(error_type).or(response.code);
    } else if matches!(target, Operation::Named { action: b"GetCallerIdentity", .. }) {
        response.account = safe_text::aws_account(body);
    }
    response
}

/// The operation's name has had three layouts.
fn target(names: [&[u8]; 4]) -> Operation<'_> {
    match names {
        [b"", _, action, service] => Operation::Named { service, action },
        [both, b"", ..] => Operation::named(both),
        [action, service, ..] => Operation::Named { service, action },
    }
}
