//! Clients that mark what they send with `>` and what they receive with `<`. Databricks logs a call
//! as one entry, once it is over. Cloudflare 5 logs the request and the response apart.

use bstr::ByteSlice;

use crate::calls::event::{ApiRequest, ApiResponse, CallEvent};
use crate::calls::message::{Message, method, past, status, word};

pub fn read(message: Message<'_>) -> Option<CallEvent<'_>> {
    let text = message.text.trim_ascii_start();
    if let Some(rest) = text.strip_prefix(b"< HTTP/") {
        return Some(CallEvent::Response(response(rest)));
    }
    if message.starts_with_any(&["Attempting retry because of", "non-retriable error: "]) {
        return Some(CallEvent::Noise);
    }
    let (method, rest) = method(text).filter(|(_, rest)| rest.starts_with(b"/"))?;
    let path = word(rest);
    let request = ApiRequest { pair_key: None, ..ApiRequest::http(method, path) };
    if let Some(answer) = past(rest, "\n< HTTP/") {
        Some(CallEvent::RoundTrip(request, response(answer)))
    } else if let Some(error) = past(rest, "\n< Error: ") {
        Some(CallEvent::RoundTrip(request, ApiResponse::new(None, None, error)))
    } else {
        let is_request = rest[path.len()..].starts_with(b" HTTP/") && rest.contains_str("\n> ");
        is_request.then_some(CallEvent::Request(request))
    }
}

/// From `2.0 429 Too Many Requests` and the lines below it.
fn response(text: &[u8]) -> ApiResponse<'_> {
    ApiResponse::new(None, past(text, " ").and_then(status), text)
}
