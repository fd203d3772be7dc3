//! go-retryablehttp, plain or structured: Crusoe, the `http` provider and backend, and many small
//! providers. It logs requests and retries, and never a response.

use crate::calls::event::{ApiRequest, CallEvent};
use crate::calls::message::{Message, duration, method, past, status, word};

pub fn read(message: Message<'_>) -> Option<CallEvent<'_>> {
    if message.after("performing request").is_some() {
        let [method, url] = message.fields(["method", "url"]);
        return (!url.is_empty()).then(|| CallEvent::BareRequest(ApiRequest::http(method, url)));
    }
    if message.after("retrying request:").is_some() {
        let [description, delay] = message.fields(["request", "timeout"]);
        return described(description).map(|(request, rest)| retry(request, rest, delay));
    }
    if message.after("request failed:").is_some() {
        return Some(CallEvent::TransportError(message.text));
    }
    let (request, rest) = described(message.text)?;
    if let Some(delay) = past(rest, " retrying in ") {
        Some(retry(request, rest, delay))
    } else if rest.starts_with(b" request failed") {
        Some(CallEvent::TransportError(rest))
    } else {
        (rest.trim_ascii().is_empty() || rest.starts_with(b" timestamp="))
            .then_some(CallEvent::BareRequest(request))
    }
}

/// Splits `GET https://host/path` from what follows it.
fn described(text: &[u8]) -> Option<(ApiRequest<'_>, &[u8])> {
    let (method, rest) = method(text).filter(|(_, rest)| rest.starts_with(b"http"))?;
    let url = word(rest);
    Some((ApiRequest::http(method, url.strip_suffix(b":").unwrap_or(url)), &rest[url.len()..]))
}

/// `description` may give the status, and `delay` is the text that starts with the time until the retry.
fn retry<'a>(request: ApiRequest<'a>, description: &[u8], delay: &[u8]) -> CallEvent<'a> {
    let status = past(description, "(status: ").and_then(status);
    CallEvent::Retry { request, status, delay: duration(delay).unwrap_or_default() }
}
