//! The azapi provider: one `Live traffic` entry for each attempt at a call, among the Azure SDK's
//! own lines about retries and long-running operations.

use bstr::ByteSlice;

use crate::calls::dump::Dump;
use crate::calls::event::{ApiRequest, ApiResponse, CallEvent};
use crate::calls::message::{Message, duration, past, status, word};

/// The length of the time that the SDK's lines start with: `Mar  1 10:00:00.000000 `.
const STAMP_LENGTH: usize = 23;

pub fn read(message: Message<'_>) -> Option<CallEvent<'_>> {
    if let Some(json) = message.after("Live traffic: ") {
        return round_trip(json);
    }
    if message.after("Retrying request due to error").is_some() {
        return Some(CallEvent::Dump(Dump::Rest));
    }
    let (stamp, text) = message.text.split_at_checked(STAMP_LENGTH)?;
    if (stamp[9], stamp[12], stamp[15]) != (b':', b':', b'.') {
        return None;
    }
    if let Some(state) = text.strip_prefix(b"LongRunningOperation: State ") {
        return Some(CallEvent::Polled(word(state)));
    }
    if let Some(rest) = text.strip_prefix(b"Retry: End Try ") {
        return Some(CallEvent::BackOff(duration(past(rest, "Delay=")?)?));
    }
    let repeats_traffic = matches!(word(text), b"Request:" | b"Response:" | b"ResponseError:" | b"Retry:");
    repeats_traffic.then_some(CallEvent::Dump(Dump::Rest))
}

/// The entry is not parsed as JSON, because a long one is cut short.
fn round_trip(json: &[u8]) -> Option<CallEvent<'_>> {
    let string = |key: &str| past(json, key)?.split_str("\"").next();
    let request = ApiRequest::http(string(r#""method":""#)?, string(r#""url":""#)?);
    let response = past(json, r#""statusCode":"#)?;
    let body = past(response, r#""body":""#).unwrap_or_default();
    Some(CallEvent::RoundTrip(request, ApiResponse::new(request.pair_key, status(response), body)))
}
