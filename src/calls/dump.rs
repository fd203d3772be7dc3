//! Raw HTTP messages, as several clients print them. One arrives as a single entry or as one
//! entry a line, depending on the provider's logger.

use bstr::ByteSlice;

use super::event::{ApiRequest, ApiResponse, CallEvent, Operation, TextHash};
use super::message::{past, status, word};

/// How much of a body is kept, to tell one request from another.
const BODY_LIMIT: usize = 2048;
const RULE: &[u8] = b"--------------------";

pub enum Dump {
    Request(Box<Draft>),
    Response(Option<TextHash>),
    /// A response that is reported only if it succeeded, because a later entry says more of a failure.
    Success(Option<TextHash>),
    /// The rest of a failed response, which may hold its error code.
    Failure,
    /// The rest of a message that has been reported.
    Rest,
}

#[derive(Default)]
pub struct Draft {
    /// `ec2/CreateVpc`, if the dump's heading gave it.
    operation: Vec<u8>,
    /// The dump has no closing rule, so it is reported as soon as its host is known.
    unruled: bool,
    start_line: Vec<u8>,
    host: Vec<u8>,
    region: Vec<u8>,
    body: Option<Vec<u8>>,
}

impl Dump {
    /// A request that ends with a rule of dashes. `operation` may be empty.
    pub fn ruled_request(operation: &[u8]) -> Self {
        Self::Request(Box::new(Draft { operation: operation.into(), ..Draft::default() }))
    }

    pub fn unruled_request() -> Self {
        Self::Request(Box::new(Draft { unruled: true, ..Draft::default() }))
    }

    /// Takes the next line, and returns the dump as it then stands, unless that line closed it.
    pub fn read(self, line: &[u8], report: impl FnMut(CallEvent<'_>)) -> Option<Self> {
        Some(self.advance(line, report)).filter(|_| !line.starts_with(RULE))
    }

    fn advance(self, line: &[u8], mut report: impl FnMut(CallEvent<'_>)) -> Self {
        match self {
            Self::Request(mut draft) => {
                if !draft.completed_by(line) {
                    return Self::Request(draft);
                }
                if !draft.start_line.is_empty() {
                    report(CallEvent::Request(draft.request()));
                }
                Self::Rest
            }
            Self::Response(pair_key) | Self::Success(pair_key) => {
                let found = line.strip_prefix(b"HTTP/").and_then(|rest| status(past(rest, " ")?));
                let Some(found) = found else { return self };
                if found >= 400 && matches!(self, Self::Success(_)) {
                    return Self::Rest;
                }
                report(CallEvent::Response(ApiResponse {
                    pair_key,
                    status: Some(found),
                    ..ApiResponse::default()
                }));
                if found >= 400 { Self::Failure } else { Self::Rest }
            }
            Self::Failure => {
                report(CallEvent::ErrorLine(line));
                self
            }
            Self::Rest => self,
        }
    }
}

impl Draft {
    fn completed_by(&mut self, line: &[u8]) -> bool {
        if line.starts_with(RULE) {
            return true;
        }
        let line = &line[..line.len().min(BODY_LIMIT)];
        if self.start_line.is_empty() {
            if line.get(word(line).len()..).is_some_and(|rest| rest.starts_with(b" /")) {
                self.start_line = line.into();
            }
        } else if let Some(body) = &mut self.body {
            body.extend(line.iter().take(BODY_LIMIT - body.len()));
        } else if line.is_empty() {
            self.body = Some(Vec::new());
        } else if let Some(host) = line.strip_prefix(b"Host: ") {
            self.host = host.into();
            return self.unruled;
        } else if let Some(scope) = line.strip_prefix(b"Authorization: AWS4-HMAC-SHA256 Credential=") {
            self.region = scope.split_str("/").nth(2).unwrap_or_default().into();
        }
        false
    }

    fn request(&self) -> ApiRequest<'_> {
        let method = word(&self.start_line);
        let mut request = ApiRequest::http(method, word(&self.start_line[method.len() + 1..]));
        if !self.operation.is_empty() {
            request.target = Operation::named(&self.operation);
            request.pair_key = Some(TextHash::of(request.target));
        }
        let body = self.body.as_deref().unwrap_or_default();
        ApiRequest { host: &self.host, region: &self.region, body, ..request }
    }
}
