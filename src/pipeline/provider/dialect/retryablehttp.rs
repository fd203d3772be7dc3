//! go-retryablehttp, plain or structured: Crusoe, the `http` provider and backend, and many small
//! providers. It logs requests and retries, and never a response.

use bstr::ByteSlice;

use crate::pipeline::provider::line::{Line, past, status, word};
use crate::pipeline::provider::signal::{Request, Signal};

pub fn read(line: Line<'_>) -> Option<Signal<'_>> {
    if line.after("performing request").is_some() {
        let [method, url] = line.fields(["method", "url"]);
        return (!url.is_empty()).then(|| Signal::BareRequest(Request::http(method, url)));
    }
    if line.after("retrying request:").is_some() {
        let [description] = line.fields(["request"]);
        return described(description).map(|(request, rest)| retry(request, rest));
    }
    if line.after("request failed:").is_some() {
        return Some(Signal::Noise);
    }
    let (request, rest) = described(line.text)?;
    if rest.contains_str(" retrying in ") {
        Some(retry(request, rest))
    } else if rest.starts_with(b" request failed") {
        Some(Signal::Noise)
    } else {
        (rest.trim_ascii().is_empty() || rest.starts_with(b" timestamp="))
            .then_some(Signal::BareRequest(request))
    }
}

/// Splits `GET https://host/path` from what follows it.
fn described(text: &[u8]) -> Option<(Request<'_>, &[u8])> {
    let length =
        text.iter().take(8).position(|byte| !byte.is_ascii_uppercase()).filter(|&length| length > 2)?;
    let (method, rest) = text.split_at(length);
    let url = word(rest.starts_with(b" http").then(|| &rest[1..])?);
    Some((Request::http(method, url.strip_suffix(b":").unwrap_or(url)), &rest[1 + url.len()..]))
}

fn retry<'a>(request: Request<'a>, rest: &[u8]) -> Signal<'a> {
    Signal::Retry(request, past(rest, "(status: ").and_then(status))
}
