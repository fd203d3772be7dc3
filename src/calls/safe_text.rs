//! The only ways in which text from a provider's log reaches a notice or a record. Each admits one
//! narrow shape, and nothing that looks random.

use bstr::ByteSlice;

use super::event::{ApiRequest, Operation};
use super::message::past;
use crate::record::Api;

const MAX_SEGMENTS: usize = 16;
/// Whatever follows one of these in a path is masked, whatever it looks like.
const BEFORE_SECRETS: [&str; 7] = ["token", "secret", "key", "password", "hook", "credential", "auth"];

/// How much of a body is searched for a state.
const STATE_SEARCH_LIMIT: usize = 8192;
const PASSING_STATES: [&str; 20] = [
    "pending",
    "pending_validation",
    "creating",
    "provisioning",
    "starting",
    "updating",
    "modifying",
    "upgrading",
    "backing-up",
    "inprogress",
    "in_progress",
    "create_in_progress",
    "update_in_progress",
    "delete_in_progress",
    "draining",
    "detaching",
    "in-use",
    "stopping",
    "deleting",
    "terminating",
];

/// What may be shown of a request. A URL that the user wrote, unlike an API's own, can hold a
/// secret of any shape, so only its first segment is kept.
pub fn api(request: &ApiRequest<'_>, users_url: bool) -> Api {
    let host = host(request.host).map(|host| match request.default_port {
        Some(port) if host.ends_with(']') || !host.contains(':') => format!("{host}:{port}"),
        _ => host,
    });
    let mut api = Api { host, region: name(request.region), ..Api::default() };
    match request.target {
        Operation::Unnamed => {}
        Operation::Named { service, action } => {
            let operation = [service, b"/", action].concat();
            api.operation = made_of(&operation, 100, b"/ -");
        }
        Operation::Http { method, path: raw } => {
            let method = made_of(method, 10, b"").unwrap_or_default();
            api.operation = Some(format!("{method} {}", path(raw, if users_url { 1 } else { MAX_SEGMENTS })));
            if !users_url {
                let following = |parent: &str| past(raw, parent)?.split_str("/").next();
                let region = ["/regions/", "/zones/", "/locations/"].into_iter().find_map(following);
                api.region = api.region.or(region.and_then(name));
                let subscription = raw.starts_with(b"/subscriptions/").then(|| following("/subscriptions/"));
                api.account =
                    subscription.flatten().and_then(uuid).or(following("/projects/").and_then(name));
            }
        }
    }
    api
}

pub fn path(raw: &[u8], keep: usize) -> String {
    let mut shown = String::new();
    let mut after_secret = false;
    for (index, segment) in raw.split_str("/").filter(|segment| !segment.is_empty()).enumerate() {
        if index == keep {
            return shown + "/...";
        }
        let segment = name(segment).filter(|_| !after_secret);
        let lower = segment.as_deref().unwrap_or_default().to_ascii_lowercase();
        after_secret = BEFORE_SECRETS.iter().any(|word| lower.trim_end_matches('s').ends_with(word));
        shown.push('/');
        shown += segment.as_deref().unwrap_or("*");
    }
    if shown.is_empty() { "/".into() } else { shown }
}

/// Words joined by dots, dashes or underscores: `eu-west-1`, `Microsoft.Network`, `v1beta1`.
pub fn name(text: &[u8]) -> Option<String> {
    text.split(|byte| b".-_".contains(byte)).all(is_word).then(|| made_of(text, 64, b".-_"))?
}

fn is_word(text: &[u8]) -> bool {
    let count = |class: fn(&u8) -> bool| text.iter().filter(|byte| class(byte)).count();
    let (digits, capitals) = (count(u8::is_ascii_digit), count(u8::is_ascii_uppercase));
    let letters = text.trim_end_with(|letter| letter.is_ascii_digit());
    let is_version = matches!(text, [b'v', b'0'..=b'9', ..]) && text.len() <= 9;
    let is_humped = capitals <= 1 + text.len() / 5 && (capitals > 0 || text.len() <= 20);
    text.len() <= 32
        && digits <= 4
        && is_humped
        && (is_version || letters.iter().all(u8::is_ascii_alphabetic))
}

/// The code that `text` starts with, such as `InvalidVpcID.NotFound` or `RESOURCE_EXHAUSTED`.
pub fn code(text: &[u8]) -> Option<String> {
    let end = text.iter().position(|byte| !byte.is_ascii_alphanumeric() && !b"._".contains(byte));
    let code = &text[..end.unwrap_or(text.len())];
    let count = |class: fn(&u8) -> bool| code.iter().filter(|byte| class(byte)).count();
    let fits = match (count(u8::is_ascii_lowercase), count(u8::is_ascii_digit)) {
        (0, digits) => digits == 0,
        (small, digits) => 2 * small >= code.len() && digits <= 2,
    };
    (fits && code.first()?.is_ascii_alphabetic()).then(|| made_of(code, 80, b"._"))?
}

/// The error code in the XML or JSON body of a failed response, whose quotes may be escaped.
pub fn code_in(body: &[u8]) -> Option<String> {
    let member = |key: &str| {
        let value = past(body, key)?.trim_start_with(|mark| mark == '\\').strip_prefix(b"\"")?;
        let value = value.trim_ascii_start().strip_prefix(b":")?;
        let value = value.trim_start_with(|mark| mark == '\\' || mark == ' ').strip_prefix(b"\"")?;
        let value = &value[..value.find_byte(b'"')?];
        let value = value.rsplit_str("#").next()?.trim_end_with(|mark| mark == '\\');
        code(value).filter(|code| code.len() == value.len())
    };
    let element = || past(body, "<Code>").and_then(code);
    element().or_else(|| ["\"__type", "\"error_code", "\"code", "\"reason"].into_iter().find_map(member))
}

/// The state in the body of a poll's response, if it is one that things pass through.
pub fn passing_state(body: &[u8]) -> Option<String> {
    let body = body[..body.len().min(STATE_SEARCH_LIMIT)].to_ascii_lowercase();
    let is_mark = |letter: char| !letter.is_ascii_alphanumeric() && !"-_".contains(letter);
    let words: Vec<_> = body.fields_with(is_mark).collect();
    words.array_windows().find_map(|[key, value]| {
        let is_key = ["state", "status", "phase"].iter().any(|end| key.ends_with_str(end));
        let state = PASSING_STATES.iter().find(|state| is_key && state.as_bytes() == *value)?;
        Some((*state).to_owned())
    })
}

/// The account in STS's answer to `GetCallerIdentity`.
pub fn aws_account(body: &[u8]) -> Option<String> {
    let account = past(body, "<Account>")?.get(..13)?.strip_suffix(b"<")?;
    account.iter().all(u8::is_ascii_digit).then(|| account.to_str_lossy().into())
}

pub fn host(text: &[u8]) -> Option<String> {
    made_of(text, 255, b".-:[]_")
}

fn uuid(text: &[u8]) -> Option<String> {
    let fits = text.len() == 36 && text.iter().all(|byte| byte.is_ascii_hexdigit() || *byte == b'-');
    fits.then(|| text.to_str_lossy().into())
}

fn made_of(text: &[u8], longest: usize, marks: &[u8]) -> Option<String> {
    let fits = text.iter().all(|byte| byte.is_ascii_alphanumeric() || marks.contains(byte));
    (fits && (1..=longest).contains(&text.len())).then(|| text.to_str_lossy().into())
}
