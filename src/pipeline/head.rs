//! The first line of a log record: its time, level, logger and text.

use std::borrow::Cow;
use std::collections::BTreeMap;

use bstr::ByteSlice;
use serde_json::Value;
use serde_json::value::RawValue;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head<'a> {
    /// Unparsed, since a live run has a clock of its own. Empty if an excerpt has lost it.
    pub stamp: &'a [u8],
    pub is_trace_level: bool,
    /// Empty for Terraform's core.
    pub source: &'a [u8],
    pub text: &'a [u8],
}

impl<'a> Head<'a> {
    /// Reads `2025-01-10T19:38:57.398-0800 [TRACE] ...`, or `2020/07/17 23:44:49 [TRACE] ...`.
    #[inline(always)]
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let start =
            line.first_chunk::<20>().filter(|start| start[0].is_ascii_digit() && start[13] == b':')?;
        let length = match (start[4], start[10]) {
            (b'-', b'T') => 19 + line[19..].iter().take(17).position(|&byte| byte == b' ')?,
            (b'/', b' ') if start[19] == b' ' => 19,
            _ => return None,
        };
        Self::at_level(&line[..length], &line[length + 1..])
    }

    /// Reads what follows the time.
    #[inline(always)]
    pub fn at_level(stamp: &'a [u8], rest: &'a [u8]) -> Option<Self> {
        let (is_trace_level, rest) = match rest.split_first_chunk::<7>()? {
            (b"[TRACE]", rest) => (true, rest),
            (b"[DEBUG]" | b"[ERROR]" | b"[INFO] " | b"[WARN] ", rest) => (false, rest),
            _ => (false, rest.strip_prefix(b"[ERR]")?),
        };
        let (source, text) = split_source(rest.trim_ascii_start());
        Some(Self { stamp, is_trace_level, source, text })
    }
}

fn names_logger(text: &[u8]) -> bool {
    let plugin =
        [&b"provider"[..], b"provisioner", b"plugin"].iter().find_map(|name| text.strip_prefix(*name));
    matches!(plugin, Some([] | [b'.' | b':', ..])) || text.starts_with(b"backend-")
}

#[inline(always)]
pub fn split_source(text: &[u8]) -> (&[u8], &[u8]) {
    if matches!(text.first(), Some(b'p' | b'b'))
        && names_logger(text)
        && let Some(end) = memchr::memchr2(b':', b' ', text).filter(|&end| text[end] == b':')
    {
        let rest = &text[end + 1..];
        return (&text[..end], rest.strip_prefix(b" ").unwrap_or(rest));
    }
    (b"", text)
}

/// Rewrites a `TF_LOG=JSON` record as the text format would have had it, so that there is one
/// form to read. Returns `None` for any other line.
pub fn from_json<'a>(line: &[u8], text: &'a mut Vec<u8>) -> Option<Head<'a>> {
    if !line.starts_with(b"{\"@") {
        return None;
    }
    let fields: BTreeMap<&str, &RawValue> = serde_json::from_str(line.to_str().ok()?).ok()?;
    let field = |name: &str| string(fields.get(name)?);
    let module = field("@module").unwrap_or_default();
    // `-json` output has the same shape.
    if module.ends_with(".ui") {
        return None;
    }
    text.clear();
    append(text, &[&field("@timestamp")?, " [", &field("@level")?.to_ascii_uppercase(), "] "]);
    if names_logger(module.as_bytes()) {
        append(text, &[&module, ": "]);
    } else if !module.is_empty() {
        // A provider's own module name takes the place of its logger's.
        let address = field("tf_provider_addr");
        let name = address.as_ref().map_or(module.split('.').next(), |at| at.rsplit('/').next())?;
        append(text, &["provider.terraform-provider-", name, ": "]);
    }
    append(text, &[&field("@message")?]);
    for (index, (key, value)) in fields.iter().filter(|(key, _)| !key.starts_with('@')).enumerate() {
        append(text, &[if index == 0 { ":" } else { "" }]);
        match string(value) {
            Some(block) if block.contains('\n') => {
                append(text, &["\n  ", key, "=\n"]);
                block.lines().for_each(|line| append(text, &["  | ", line, "\n"]));
                append(text, &["  "]);
            }
            Some(word) if !word.is_empty() && word.as_bytes().find_byteset(b" \"\\").is_none() => {
                append(text, &[" ", key, "=", &word]);
            }
            Some(words) => append(text, &[" ", key, "=", &Value::from(words).to_string()]),
            None => append(text, &[" ", key, "=", value.get()]),
        }
    }
    Head::parse(text)
}

/// A JSON string's text, copied only if it has escapes.
fn string(value: &RawValue) -> Option<Cow<'_, str>> {
    let inside = value.get().strip_prefix('"')?.strip_suffix('"')?;
    if inside.contains('\\') { serde_json::from_str(value.get()).ok() } else { Some(inside.into()) }
}

fn append(text: &mut Vec<u8>, pieces: &[&str]) {
    pieces.iter().for_each(|piece| text.extend_from_slice(piece.as_bytes()));
}
