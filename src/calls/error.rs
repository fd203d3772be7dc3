//! What is known of why a call failed, and the cause that it amounts to.

use bstr::ByteSlice;

use super::message::{past, word};
use super::safe_text;
use crate::record::{Cause, Connection, ConnectionState};

const THROTTLED: [&str; 7] = [
    "throttl",
    "requestlimitexceeded",
    "ratelimit",
    "toomanyrequests",
    "slowdown",
    "throughputexceeded",
    "priorrequestnotcomplete",
];
const EXPIRED: [&str; 5] =
    ["expiredtoken", "requestexpired", "tokenrefreshrequired", "tokenexpired", "expiredauthenticationtoken"];
const REJECTED: [&str; 6] = [
    "invalidclienttokenid",
    "invalidaccesskeyid",
    "unrecognizedclient",
    "signaturedoesnotmatch",
    "authfailure",
    "authenticationtoken",
];

/// Words in an error's message, and what is shown in their place.
const HINTS: [(&str, &str); 7] = [
    ("failed calling webhook", "an admission webhook does not answer"),
    ("because it is being terminated", "its namespace is being deleted"),
    ("no matches for kind", "the cluster does not know its kind"),
    ("isn't valid for cluster", "the cluster does not know its kind"),
    ("Vault is sealed", "Vault is sealed"),
    ("guest agent is not running", "the guest agent is not running"),
    ("x509: ", "the server's certificate is not accepted"),
];

/// How Go words a connection that did not open.
const DIAL_ERRORS: [(&str, ConnectionState); 5] = [
    ("connection refused", ConnectionState::Refused),
    ("no such host", ConnectionState::Unresolved),
    ("no route to host", ConnectionState::Unreachable),
    ("network is unreachable", ConnectionState::Unreachable),
    ("i/o timeout", ConnectionState::Connecting),
];

#[derive(Clone, Default, PartialEq)]
pub struct CallError {
    pub status: Option<u16>,
    pub code: Option<String>,
    /// The connection that did not open.
    pub connection: Option<Connection>,
    pub hint: Option<&'static str>,
    /// It comes from a notice of a retry, so a missing status does not mean a missing answer.
    pub is_vague: bool,
}

impl CallError {
    /// `text` is the error's raw message, or the body of the response.
    pub fn new(status: Option<u16>, code: Option<String>, text: &[u8]) -> Self {
        let hint = HINTS.iter().find(|(words, _)| text.contains_str(words)).map(|(_, hint)| *hint);
        // A server that answers may quote a connection of its own that failed.
        let connection = if status.is_none() && hint.is_none() { failed_connection(text) } else { None };
        Self { status, code, connection, hint, is_vague: false }
    }

    pub fn cause(&self) -> Cause {
        match self.status {
            status if status == Some(429) || self.mentions(&THROTTLED) => Cause::ApiThrottled,
            status if status == Some(401) || self.is_expiry() || self.mentions(&REJECTED) => {
                Cause::Credentials
            }
            None if !self.is_vague || self.connection.is_some() => Cause::ApiUnanswered,
            _ => Cause::ApiFailing,
        }
    }

    pub fn is_expiry(&self) -> bool {
        self.mentions(&EXPIRED)
    }

    /// Whether more time is unlikely to change it, so that it is worth telling at once.
    pub fn is_certain(&self) -> bool {
        self.cause() == Cause::Credentials || self.connection.as_ref().is_some_and(Connection::has_failed)
    }

    pub fn is_not_found(&self) -> bool {
        matches!(self.status, Some(404 | 410))
            || self.is_refusal()
                && self.mentions(&["notfound", "nosuch", ".unknown", "notexist", "nonexistent"])
    }

    /// The API understood the call and said no. A provider may well expect that, and carry on.
    pub fn is_refusal(&self) -> bool {
        matches!(self.status, Some(400..500)) && self.cause() == Cause::ApiFailing
    }

    /// What it adds to the status and the code, in words.
    pub fn explanation(&self) -> Option<String> {
        let Some(Connection { peer, state }) = &self.connection else {
            let hint = if self.is_expiry() { Some("the credentials have expired") } else { self.hint };
            return hint.map(str::to_owned);
        };
        Some(match state {
            ConnectionState::Refused => format!("{peer} refuses connections"),
            ConnectionState::Unresolved => format!("{peer} does not resolve"),
            ConnectionState::Unreachable => format!("there is no route to {peer}"),
            _ => format!("connections to {peer} do not open"),
        })
    }

    fn mentions(&self, words: &[&str]) -> bool {
        let code = self.code.as_deref().unwrap_or_default().to_ascii_lowercase().replace('_', "");
        words.iter().any(|word| code.contains(word))
    }
}

/// From `dial tcp 10.0.0.1:443: connect: connection refused` or `dial tcp: lookup HOST: no such host`.
pub fn failed_connection(text: &[u8]) -> Option<Connection> {
    let rest = past(text, "dial tcp")?;
    let &(_, state) = DIAL_ERRORS.iter().find(|(words, _)| rest.contains_str(words))?;
    let peer = word(rest.strip_prefix(b": lookup ").or(rest.strip_prefix(b" "))?);
    Some(Connection { peer: safe_text::host(peer.strip_suffix(b":").unwrap_or(peer))?, state })
}
