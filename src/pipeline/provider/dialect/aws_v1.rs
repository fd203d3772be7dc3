//! The first AWS SDK's own debug log: the AWS provider up to early 4.x, and the S3 backend before
//! Terraform 1.6.

use bstr::ByteSlice;

use crate::pipeline::provider::allow;
use crate::pipeline::provider::dump::Dump;
use crate::pipeline::provider::line::{Line, past, status, word};
use crate::pipeline::provider::signal::{Response, Signal, Target, Ticket};

pub fn read(line: Line<'_>) -> Option<Signal<'_>> {
    let text = line.after("[aws-sdk-go] ")?;
    let Some(heading) = text.strip_prefix(b"DEBUG: ") else {
        // A response's body, in a record of its own.
        let account = text.starts_with(b"<GetCallerIdentityResponse").then(|| allow::aws_account(text));
        return Some(account.flatten().map_or(Signal::Dump(Dump::Rest), Signal::Account));
    };
    let ticket = |operation| Some(Ticket::of(Target::named(operation)));
    Some(if let Some(rest) = heading.strip_prefix(b"Request ") {
        Signal::Dump(Dump::ruled_request(word(rest)))
    } else if let Some(rest) = heading.strip_prefix(b"Response ") {
        Signal::Dump(Dump::Success(ticket(word(rest))))
    } else if let Some((stage, rest)) = heading.split_once_str(" failed, ") {
        Signal::Response(Response {
            ticket: stage.rsplit_str(" ").next().and_then(ticket),
            // A logger that splits records puts the status out of reach.
            status: past(rest, "status code: ")
                .and_then(status)
                .or(stage.starts_with(b"Validate").then_some(400)),
            code: past(rest, "error ").and_then(allow::code),
            account: None,
        })
    } else {
        Signal::Noise
    })
}
