//! The entries of a `TF_LOG=JSON` log.

use std::borrow::Cow;
use std::collections::BTreeMap;

use bstr::{ByteSlice, ByteVec};
use serde_json::Value;
use serde_json::value::RawValue;

use super::go_string;
use super::log_line::{Level, LogLine, names_logger};

/// Whether the line starts as an entry does. A line of `-json` output starts the same way.
pub fn starts_entry(line: &[u8]) -> bool {
    line.starts_with(b"{\"@")
}

/// An entry's level and logger, without parsing the rest of it.
pub fn level_and_source(line: &[u8]) -> Option<(Level, &[u8])> {
    if !starts_entry(line) {
        return None;
    }
    let value = |key: &str| Some(line.split_once_str(key)?.1.split_once_str("\"")?.0);
    Some((Level::named(value("\"@level\":\"")?), value("\"@module\":\"").unwrap_or_default()))
}

/// The string after a key, which is given with its quotes and colon. Inside a string quotes are
/// escaped, so only a real key matches.
pub fn string_at<'a>(line: &'a [u8], key: &str) -> Option<Cow<'a, str>> {
    let (_, value) = line.split_once_str(key)?;
    Some(match go_string::split(value.trim_ascii_start())?.0 {
        Cow::Borrowed(text) => text.to_str_lossy(),
        Cow::Owned(text) => text.into_string_lossy().into(),
    })
}

/// Rewrites a `TF_LOG=JSON` record as the text format would have had it, so that there is one
/// form to read. Returns `None` for any other line.
pub fn parse<'a>(line: &[u8], text: &'a mut Vec<u8>) -> Option<LogLine<'a>> {
    if !starts_entry(line) {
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
    LogLine::parse(text)
}

/// A JSON string's text, copied only if it has escapes.
fn string(value: &RawValue) -> Option<Cow<'_, str>> {
    let inside = value.get().strip_prefix('"')?.strip_suffix('"')?;
    if inside.contains('\\') { serde_json::from_str(value.get()).ok() } else { Some(inside.into()) }
}

fn append(text: &mut Vec<u8>, pieces: &[&str]) {
    pieces.iter().for_each(|piece| text.extend_from_slice(piece.as_bytes()));
}
