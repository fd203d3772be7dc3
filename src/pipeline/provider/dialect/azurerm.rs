//! The azurerm provider and backend: raw dumps with no closing rule, and responses that name their
//! URL. Retries show in go-retryablehttp's dialect.

use bstr::ByteSlice;

use crate::pipeline::provider::dump::Dump;
use crate::pipeline::provider::line::{Line, word};
use crate::pipeline::provider::signal::{Request, Response, Signal};

pub fn read(line: Line<'_>) -> Option<Signal<'_>> {
    let ticket = |url| Request::http(b"", url).ticket;
    if let Some(rest) = line.after("Request to ") {
        let response = Response { ticket: ticket(word(rest)), ..Response::default() };
        return rest.contains_str(" completed with no response").then_some(Signal::Response(response));
    }
    let rest = line.after("AzureRM ").or(line.after("Azure Backend "))?;
    if rest.starts_with(b"Request:") {
        return Some(Signal::Dump(Dump::unruled_request()));
    }
    let url = word(rest.strip_prefix(b"Response for ")?);
    Some(Signal::Dump(Dump::Response(ticket(url.strip_suffix(b":").unwrap_or(url)))))
}
