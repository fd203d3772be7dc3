//! What a log entry can say about a call, whatever its dialect.

use std::hash::{BuildHasher, Hash};
use std::time::Duration;

use bstr::ByteSlice;
use rustc_hash::FxBuildHasher;

use super::dump::Dump;
use super::expected::{AnnouncedSleep, QuietRetry};
use super::safe_text;

pub enum CallEvent<'a> {
    Request(ApiRequest<'a>),
    Response(ApiResponse<'a>),
    /// A request and its response, logged together once the call is over.
    RoundTrip(ApiRequest<'a>, ApiResponse<'a>),
    /// A request by a client that logs no responses. It shows that an earlier one was answered.
    BareRequest(ApiRequest<'a>),
    /// Such a client is about to repeat a request that failed, with this status if it got one.
    Retry {
        request: ApiRequest<'a>,
        status: Option<u16>,
        delay: Duration,
    },
    /// A call that failed is being retried.
    Attempt {
        request: ApiRequest<'a>,
        number: u32,
    },
    /// Why the request that is about to be retried got no response.
    TransportError(&'a [u8]),
    /// A line in the body of the latest failed response, when that comes a line at a time.
    ErrorLine(&'a [u8]),
    /// A call failed and will be retried, and the log does not say which call.
    Failed(UnnamedFailure<'a>),
    /// Such a call has succeeded after all.
    Recovered,
    /// A call that failed waits this long for its next attempt.
    BackOff(Duration),
    /// The provider says that it will do nothing for a while.
    Sleep(AnnouncedSleep),
    /// The same in words that could also be the back-off of a call that fails.
    MentionedSleep(AnnouncedSleep),
    /// An attempt by a retry loop that logs no error.
    QuietRetry(&'static QuietRetry),
    /// A poll succeeded, and found the state that this text starts with.
    Polled(&'a [u8]),
    /// A raw HTTP message follows, in this entry or one line an entry.
    Dump(Dump),
    /// A waiter polled, or began to wait for this state.
    Waiter(Option<&'a [u8]>),
    /// A waiter will poll again after this long.
    Pause(Duration),
    /// The SDK's waiter that repeats a call until it succeeds has started. It wraps failing calls as well as polls.
    RetryLoop,
    /// Work asked for one of its provider's own locks, or got it.
    Mutex {
        key: &'a [u8],
        acquired: bool,
    },
    /// The caller's account, when it comes in an entry of its own.
    Account(String),
    /// Printed around failing calls as much as around healthy ones, so it is no sign of life.
    Noise,
}

/// Raw text from the trace. Only [`super::safe_text`] turns it into anything that is shown.
#[derive(Clone, Copy, Default)]
pub struct ApiRequest<'a> {
    pub target: Operation<'a>,
    pub host: &'a [u8],
    /// The port that its URL's scheme implies.
    pub default_port: Option<u16>,
    pub region: &'a [u8],
    pub body: &'a [u8],
    /// What its response will have in common with it.
    pub pair_key: Option<TextHash>,
}

#[derive(Clone, Copy, Default, Hash)]
pub enum Operation<'a> {
    Named {
        service: &'a [u8],
        action: &'a [u8],
    },
    Http {
        method: &'a [u8],
        path: &'a [u8],
    },
    /// Only its failures are logged.
    #[default]
    Unnamed,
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
            Self::Unnamed => false,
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
        let default_port = match url.split_str("://").next() {
            Some(b"https") => Some(443),
            Some(b"http") => Some(80),
            _ => None,
        };
        let host = authority.rsplit_str("@").next().unwrap_or_default();
        Self {
            target: Operation::Http { method, path },
            host,
            default_port,
            pair_key: Some(TextHash::of(path)),
            ..Self::default()
        }
    }
}

#[derive(Default)]
pub struct ApiResponse<'a> {
    /// Without one, it is taken to answer the newest open request.
    pub pair_key: Option<TextHash>,
    /// `None` if the request failed without an answer.
    pub status: Option<u16>,
    pub code: Option<String>,
    /// Its body, or the error that came in its place. Raw.
    pub body: &'a [u8],
    /// The caller's account, if that is what was asked for.
    pub account: Option<String>,
}

impl<'a> ApiResponse<'a> {
    pub fn new(pair_key: Option<TextHash>, status: Option<u16>, body: &'a [u8]) -> Self {
        let code = if status >= Some(400) { safe_text::code_in(body) } else { None };
        Self { pair_key, status, code, body, account: None }
    }
}

#[derive(Default)]
pub struct UnnamedFailure<'a> {
    pub status: Option<u16>,
    pub code: Option<String>,
    /// What tells it from the failures of other calls, such as the name of its object. Raw.
    pub subject: &'a [u8],
    /// The error's message. Raw.
    pub text: &'a [u8],
}

/// A hash that stands for a piece of text which is only ever compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TextHash(u64);

impl TextHash {
    pub fn of(value: impl Hash) -> Self {
        Self(FxBuildHasher.hash_one(value))
    }
}
