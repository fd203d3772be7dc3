//! The azurerm provider and backend, and azuread: raw dumps with no closing rule, and responses that name their
//! URL. Retries show in go-retryablehttp's dialect.

use bstr::ByteSlice;

use crate::calls::dump::Dump;
use crate::calls::event::{ApiRequest, ApiResponse, CallEvent};
use crate::calls::message::{Message, method, word};

pub fn read(message: Message<'_>) -> Option<CallEvent<'_>> {
    let pair_key = |url| ApiRequest::http(b"", url).pair_key;
    if let Some(rest) = message.after("Request to ") {
        let response = ApiResponse { pair_key: pair_key(word(rest)), ..ApiResponse::default() };
        return rest.contains_str(" completed with no response").then_some(CallEvent::Response(response));
    }
    if let Some(heading) = message.after("====") {
        let rest = heading.trim_start_with(|mark| mark == '=').strip_prefix(b" Begin AzureAD Re")?;
        if rest.starts_with(b"quest") {
            return Some(CallEvent::Dump(Dump::unruled_request()));
        }
        let request_line = rest.lines().nth(1).and_then(method);
        return Some(CallEvent::Dump(Dump::Response(request_line.and_then(|(_, url)| pair_key(word(url))))));
    }
    let rest = message.after("AzureRM ").or(message.after("Azure Backend "))?;
    if rest.starts_with(b"Request:") {
        return Some(CallEvent::Dump(Dump::unruled_request()));
    }
    let url = word(rest.strip_prefix(b"Response for ")?);
    Some(CallEvent::Dump(Dump::Response(pair_key(url.strip_suffix(b":").unwrap_or(url)))))
}
