//! What a log record can say about a call, whatever its dialect.

use std::hash::{BuildHasher, Hash};

use bstr::ByteSlice;
use rustc_hash::FxBuildHasher;

use super::dump::Dump;

pub enum CallEvent<'a> {
    Request(ApiRequest<'a>),
    Response(ApiResponse),
    /// A request by a client that logs no responses. It shows that an earlier one was answered.
    BareRequest(ApiRequest<'a>),
    /// Such a client is about to repeat a request that failed, with this status if it got one.
    Retry(ApiRequest<'a>, Option<u16>),
    /// The error code of the latest failed response, when it comes in a later record.
    Code(String),
    /// The client holds back all its requests until a rate limit is lifted.
    RateLimited,
    /// A raw HTTP message follows, in this record or one line a record.
    Dump(Dump),
    /// A waiter polled, or began to wait for this state.
    Waiter(Option<&'a [u8]>),
    /// Work asked for one of its provider's own locks, or got it.
    Mutex {
        key: &'a [u8],
        acquired: bool,
    },
    /// The caller's account, when it comes in a record of its own.
    Account(String),
    /// Printed around failing calls as much as around healthy ones, so it is no sign of life.
    Noise,
}

/// Raw text from the trace. Only [`super::safe_text`] turns it into anything that is shown.
#[derive(Clone, Copy, Default)]
pub struct ApiRequest<'a> {
    pub target: Operation<'a>,
    pub host: &'a [u8],
    pub region: &'a [u8],
    pub body: &'a [u8],
    /// What its response will have in common with it.
    pub pair_key: Option<TextHash>,
}

#[derive(Clone, Copy, Hash)]
pub enum Operation<'a> {
    Named { service: &'a [u8], action: &'a [u8] },
    Http { method: &'a [u8], path: &'a [u8] },
}

impl Default for Operation<'_> {
    fn default() -> Self {
        Self::Named { service: b"", action: b"" }
    }
}

impl<'a> Operation<'a> {
    /// From `EC2/CreateVpc`.
    pub fn named(operation: &'a [u8]) -> Self {
        let (service, action) = operation.split_once_str("/").unwrap_or((b"", operation));
        Self::Named { service, action }
    }

    pub fn is_read(self) -> bool {
        const READS: [&str; 7] = ["Describe", "Get", "List", "Head", "Lookup", "Search", "BatchGet"];
        match self {
            Self::Named { action, .. } => READS.iter().any(|verb| action.starts_with_str(verb)),
            Self::Http { method, .. } => matches!(method, b"GET" | b"HEAD"),
        }
    }
}

impl<'a> ApiRequest<'a> {
    /// From a whole URL, or a path. The user, password and query are dropped here.
    pub fn http(method: &'a [u8], url: &'a [u8]) -> Self {
        let url = &url[..url.find_byteset(b"?#").unwrap_or(url.len())];
        let (authority, path) = match url.split_once_str("://") {
            Some((_, rest)) if !url.starts_with(b"/") => {
                rest.split_at(rest.find_byte(b'/').unwrap_or(rest.len()))
            }
            _ => (&b""[..], url),
        };
        let host = authority.rsplit_str("@").next().unwrap_or_default();
        Self {
            target: Operation::Http { method, path },
            host,
            pair_key: Some(TextHash::of(path)),
            ..Self::default()
        }
    }
}

#[derive(Default)]
pub struct ApiResponse {
    /// Without one, it is taken to answer the newest open request.
    pub pair_key: Option<TextHash>,
    /// `None` if the request failed without an answer.
    pub status: Option<u16>,
    pub code: Option<String>,
    /// The caller's account, if that is what was asked for.
    pub account: Option<String>,
}

/// A hash that stands for a piece of text which is only ever compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TextHash(u64);

impl TextHash {
    pub fn of(value: impl Hash) -> Self {
        Self(FxBuildHasher.hash_one(value))
    }
}
