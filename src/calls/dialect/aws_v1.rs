//! The first AWS SDK's own debug log: the AWS provider up to early 4.x, and the S3 backend before
//! Terraform 1.6.

use bstr::ByteSlice;

use crate::calls::dump::Dump;
use crate::calls::event::{ApiResponse, CallEvent, Operation, TextHash};
use crate::calls::message::{Message, past, status, word};
use crate::calls::safe_text;

pub fn read(message: Message<'_>) -> Option<CallEvent<'_>> {
    let text = message.after("[aws-sdk-go] ")?;
    let Some(heading) = text.strip_prefix(b"DEBUG: ") else {
        // A response's body, in an entry of its own.
        let account = text.starts_with(b"<GetCallerIdentityResponse").then(|| safe_text::aws_account(text));
        return Some(account.flatten().map_or(CallEvent::Dump(Dump::Rest), CallEvent::Account));
    };
    let pair_key = |operation| Some(TextHash::of(Operation::named(operation)));
    Some(if let Some(rest) = heading.strip_prefix(b"Request ") {
        CallEvent::Dump(Dump::ruled_request(word(rest)))
    } else if let Some(rest) = heading.strip_prefix(b"Response ") {
        CallEvent::Dump(Dump::Success(pair_key(word(rest))))
    } else if let Some((stage, rest)) = heading.split_once_str(" failed, ") {
        CallEvent::Response(ApiResponse {
            pair_key: stage.rsplit_str(" ").next().and_then(pair_key),
            // A logger that splits entries puts the status out of reach.
            status: past(rest, "status code: ")
                .and_then(status)
                .or(stage.starts_with(b"Validate").then_some(400)),
            code: past(rest, "error ").and_then(safe_text::code),
            body: rest,
            account: None,
        })
    } else {
        CallEvent::Noise
    })
}
