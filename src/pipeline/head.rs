//! The first line of a log record: its time, level, logger and text.

use std::io::Write;

use bstr::ByteSlice;
use serde_json::{Map, Value};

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
    let fields: Map<String, Value> = serde_json::from_slice(line).ok()?;
    let field = |name: &str| fields.get(name).and_then(Value::as_str);
    let module = field("@module").unwrap_or_default();
    // `-json` output has the same shape.
    if module.ends_with(".ui") {
        return None;
    }
    text.clear();
    let level = field("@level")?.to_ascii_uppercase();
    write!(text, "{} [{level}] ", field("@timestamp")?).ok()?;
    if names_logger(module.as_bytes()) {
        write!(text, "{module}: ").ok()?;
    } else if !module.is_empty() {
        // A provider's own module name takes the place of its logger's.
        let name = field("tf_provider_addr").map_or(module.split('.').next(), |at| at.rsplit('/').next())?;
        write!(text, "provider.terraform-provider-{name}: ").ok()?;
    }
    text.extend_from_slice(field("@message")?.as_bytes());
    let keys = fields.iter().filter(|(key, _)| !key.starts_with('@'));
    for (index, (key, value)) in keys.enumerate() {
        text.extend_from_slice(if index == 0 { b":" } else { b"" });
        write_key(text, key, value).ok()?;
    }
    Head::parse(text)
}

fn write_key(text: &mut Vec<u8>, key: &str, value: &Value) -> std::io::Result<()> {
    match value.as_str() {
        Some(block) if block.contains('\n') => {
            write!(text, "\n  {key}=\n")?;
            block.lines().try_for_each(|line| writeln!(text, "  | {line}"))?;
            write!(text, "  ")
        }
        Some(word) if !word.is_empty() && word.as_bytes().find_byteset(b" \"\\").is_none() => {
            write!(text, " {key}={word}")
        }
        _ => write!(text, " {key}={value}"),
    }
}
