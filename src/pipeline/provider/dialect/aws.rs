//! The AWS provider from late 4.x on, and the S3 backend: one structured record for each request
//! and response. A request that fails in transport has no response record.

use crate::pipeline::provider::allow;
use crate::pipeline::provider::line::{Line, status};
use crate::pipeline::provider::signal::{Request, Response, Signal, Target, Ticket};

const NOISE: [&str; 5] = [
    "setting endpoint",
    "retrying request ",
    "request failed with",
    "Disabling retries",
    "Request body type",
];

pub fn read(line: Line<'_>) -> Option<Signal<'_>> {
    if line.after("HTTP Request Sent").is_some() {
        let [method, service, old_method, old_service, region, host, body] = line.fields([
            "rpc.method",
            "rpc.service",
            "aws.operation",
            "aws.service",
            "aws.region",
            "net.peer.name",
            "http.request.body",
        ]);
        let target = target([method, service, old_method, old_service]);
        Some(Signal::Request(Request { target, host, region, body, ticket: Some(Ticket::of(target)) }))
    } else if line.after("HTTP Response Received").is_some() {
        Some(Signal::Response(response(line)))
    } else {
        line.starts_with_any(&NOISE).then_some(Signal::Noise)
    }
}

fn response(line: Line<'_>) -> Response {
    let [method, service, old_method, old_service, code, body, error_type] = line.fields([
        "rpc.method",
        "rpc.service",
        "aws.operation",
        "aws.service",
        "http.status_code",
        "http.response.body",
        "http.response.header.x_amzn_errortype",
    ]);
    let target = target([method, service, old_method, old_service]);
    let mut response =
        Response { ticket: Some(Ticket::of(target)), status: status(code), ..Response::default() };
    if response.status >= Some(400) {
        response.code = allow::code(error_type).or_else(|| allow::code_in(body));
    } else if matches!(target, Target::Named { action: b"GetCallerIdentity", .. }) {
        response.account = allow::aws_account(body);
    }
    response
}

/// The operation's name has had three layouts.
fn target(names: [&[u8]; 4]) -> Target<'_> {
    match names {
        [b"", _, action, service] => Target::Named { service, action },
        [both, b"", ..] => Target::named(both),
        [action, service, ..] => Target::Named { service, action },
    }
}
