//! go-retryablehttp, plain or structured: Crusoe, the `http` provider and backend, and many small
//! providers. It logs requests and retries, and never a response.

use bstr::ByteSlice;

use crate::calls::event::{ApiRequest, CallEvent};
use crate::calls::message::{Message, past, status, word};

pub fn read(message: Message<'_>) -> Option<CallEvent<'_>> {
    if message.after("performing request").is_some() {
        let [method, url] = message.fields(["method", "url"]);
        return (!url.is_empty()).then(|| CallEvent::BareRequest(ApiRequest::http(method, url)));
    }
    if message.after("retrying request:").is_some() {
        let [description] = message.fields(["request"]);
        return described(description).map(|(request, rest)| retry(request, rest));
    }
    if message.after("request failed:").is_some() {
        return Some(CallEvent::Noise);
    }
    let (request, rest) = described(message.text)?;
    if rest.contains_str(" retrying in ") {
        Some(retry(request, rest))
    } else if rest.starts_with(b" request failed") {
        Some(CallEvent::Noise)
    } else {
        (rest.trim_ascii().is_empty() || rest.starts_with(b" timestamp="))
            .then_some(CallEvent::BareRequest(request))
    }
}

/// Splits `GET https://host/path` from what follows it.
fn described(text: &[u8]) -> Option<(ApiRequest<'_>, &[u8])> {
    let length =
        text.iter().take(8).position(|byte| !byte.is_ascii_uppercase()).filter(|&length| length > 2)?;
    let (method, rest) = text.split_at(length);
    let url = word(rest.starts_with(b" http").then(|| &rest[1..])?);
    Some((ApiRequest::http(method, url.strip_suffix(b":").unwrap_or(url)), &rest[1 + url.len()..]))
}

fn retry<'a>(request: ApiRequest<'a>, rest: &[u8]) -> CallEvent<'a> {
    CallEvent::Retry(request, past(rest, "(status: ").and_then(status))
}
