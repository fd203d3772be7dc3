//! The entries of a `TF_LOG=JSON` log, and the fields of `-json` output. Both are one flat object a
//! line, written by Go with its keys sorted, so those that start with `@` come first.

use std::borrow::Cow;
use std::sync::LazyLock;

use bstr::{ByteSlice, ByteVec};
use memchr::memmem::Finder;
use serde::de::IgnoredAny;
use serde_json::Deserializer;

use super::go_string;
use super::log_line::{Level, LogLine, is_sdk_step, is_time, names_logger};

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
    Some(text_of(go_string::split(value.trim_ascii_start())?.0))
}

pub fn text_of(bytes: Cow<'_, [u8]>) -> Cow<'_, str> {
    match bytes {
        Cow::Borrowed(text) => text.to_str_lossy(),
        Cow::Owned(text) => text.into_string_lossy().into(),
    }
}

/// The fields that every line has.
#[derive(Default)]
pub struct JsonHead<'a> {
    level: Cow<'a, [u8]>,
    pub message: Cow<'a, [u8]>,
    module: Cow<'a, [u8]>,
    pub timestamp: Cow<'a, [u8]>,
    /// The line from the first other key on.
    rest: &'a [u8],
}

impl<'a> JsonHead<'a> {
    /// A line that was cut still gives the fields before the cut.
    #[inline(always)]
    pub fn of(line: &'a [u8]) -> Self {
        let mut head = Self { rest: line.get(1..).unwrap_or_default(), ..Self::default() };
        while let Some((key, value, rest)) = head.rest.starts_with(b"\"@").then(|| field(head.rest)).flatten()
        {
            head.rest = rest;
            let JsonValue::Text(value) = value else { continue };
            match &*key {
                b"@level" => head.level = value,
                b"@message" => head.message = value,
                b"@module" => head.module = value,
                b"@timestamp" => head.timestamp = value,
                _ => {}
            }
        }
        head
    }
}

type JsonKey<'a> = Cow<'a, [u8]>;

enum JsonValue<'a> {
    Text(Cow<'a, [u8]>),
    /// Anything else, as it is written.
    Literal(&'a [u8]),
}

/// Splits `"key":value,rest`. Going by hand costs a quarter of building a map of the line.
#[inline(always)]
fn field(text: &[u8]) -> Option<(JsonKey<'_>, JsonValue<'_>, &[u8])> {
    let (key, rest) = go_string::split(text)?;
    let rest = rest.strip_prefix(b":")?.trim_ascii_start();
    let (value, rest) = match rest.first()? {
        b'"' => go_string::split(rest).map(|(value, rest)| (JsonValue::Text(value), rest))?,
        first => {
            let length = if matches!(first, b'[' | b'{') {
                let mut values = Deserializer::from_slice(rest).into_iter::<IgnoredAny>();
                values.next()?.ok()?;
                values.byte_offset()
            } else {
                rest.iter().position(|byte| matches!(byte, b',' | b'}'))?
            };
            (JsonValue::Literal(&rest[..length]), &rest[length..])
        }
    };
    Some((key, value, rest.strip_prefix(b",").map_or(rest, <[u8]>::trim_ascii_start)))
}

/// Reads a `TF_LOG=JSON` entry, with `text` as room to rewrite it in. Returns `None` for any other line.
pub fn parse<'a>(line: &[u8], text: &'a mut Vec<u8>) -> Option<LogLine<'a>> {
    starts_entry(line).then(|| JsonHead::of(line))?.to_entry(text)
}

/// The time of an entry in which a provider's SDK logs a step of its own. Those are most of a log, so they
/// are recognised as the SDK writes them, with no decoding. One in any other form is read like the rest.
#[inline(always)]
pub fn sdk_step_time(line: &[u8]) -> Option<&[u8]> {
    let (_, rest) = go_string::split_plain(line.strip_prefix(b"{\"@caller\":")?)?;
    let (message, rest) = go_string::split_plain(
        rest.strip_prefix(b",\"@level\":\"trace\",\"@message\":")
            .or_else(|| rest.strip_prefix(b",\"@level\":\"debug\",\"@message\":"))?,
    )?;
    let (module, stamp) = module_and_time(rest)?;
    (module.starts_with(b"sdk") && is_sdk_step(message) && is_time(stamp)).then_some(stamp)
}

/// The message and the time of an ordinary line of `-json` output, if it is as Terraform writes it.
#[inline(always)]
pub fn output_message(line: &[u8]) -> Option<(Cow<'_, [u8]>, &[u8])> {
    let (message, rest) = go_string::split(line.strip_prefix(b"{\"@level\":\"info\",\"@message\":")?)?;
    let (module, stamp) = module_and_time(rest)?;
    module.ends_with(b".ui").then_some((message, stamp))
}

/// The two fields that follow the message.
#[inline(always)]
fn module_and_time(rest: &[u8]) -> Option<(&[u8], &[u8])> {
    let (module, rest) = go_string::split_plain(rest.strip_prefix(b",\"@module\":")?)?;
    let (stamp, _) = go_string::split_plain(rest.strip_prefix(b",\"@timestamp\":")?)?;
    Some((module, stamp))
}

impl<'a> JsonHead<'a> {
    /// That of a `TF_LOG=JSON` entry, and of no other line.
    #[inline(always)]
    pub fn of_entry(line: &'a [u8]) -> Option<Self> {
        starts_entry(line).then(|| Self::of(line)).filter(Self::is_entry)
    }

    /// `-json` output has the same shape.
    #[inline(always)]
    fn is_entry(&self) -> bool {
        !self.module.ends_with(b".ui") && is_time(&self.timestamp)
    }

    /// The entry, if it is one, with `text` as room to rewrite it in.
    pub fn to_entry<'text>(&self, text: &'text mut Vec<u8>) -> Option<LogLine<'text>> {
        if !self.is_entry() {
            return None;
        }
        text.clear();
        self.rewrite(text);
        LogLine::parse(text)
    }

    /// Appends the entry as the text format would have had it, so that there is one form to read.
    pub fn rewrite(&self, text: &mut Vec<u8>) {
        let level = match &*self.level {
            b"error" => " [ERROR] ",
            b"warn" => " [WARN] ",
            b"info" => " [INFO] ",
            b"debug" => " [DEBUG] ",
            _ => " [TRACE] ",
        };
        append(text, [&self.timestamp, level.as_bytes()]);
        if names_logger(&self.module) {
            append(text, [&self.module, b": "]);
        } else if !self.module.is_empty() {
            // A provider's own module name takes the place of its logger's.
            let address = PROVIDER_ADDRESS.find(self.rest).and_then(|at| field(&self.rest[at..]));
            let name = match &address {
                Some((_, JsonValue::Text(address), _)) => address.rsplit(|&byte| byte == b'/').next(),
                _ => self.module.split(|&byte| byte == b'.').next(),
            };
            append(text, [b"provider.terraform-provider-", name.unwrap_or_default(), b": "]);
        }
        append(text, [&self.message]);
        if !self.rest.starts_with(b"\"") || is_sdk_step(&self.message) {
            return;
        }
        text.push(b':');
        let mut rest = self.rest;
        while let Some((key, value, after)) = field(rest) {
            append_field(text, &key, &value);
            rest = after;
        }
    }
}

static PROVIDER_ADDRESS: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new("\"tf_provider_addr\":"));

fn append_field(text: &mut Vec<u8>, key: &[u8], value: &JsonValue<'_>) {
    match value {
        JsonValue::Literal(word) => append(text, [b" ", key, b"=", word]),
        // It had no escapes.
        JsonValue::Text(Cow::Borrowed(words)) => {
            let quote: &[u8] = if words.is_empty() || words.contains(&b' ') { b"\"" } else { b"" };
            append(text, [b" ", key, b"=", quote, words, quote]);
        }
        JsonValue::Text(block) if block.contains(&b'\n') => {
            append(text, [b"\n  ", key, b"=\n"]);
            block.lines().for_each(|line| append(text, [b"  | ", line, b"\n"]));
            append(text, [b"  "]);
        }
        JsonValue::Text(word) if word.find_byteset(b" \"\\").is_none() => {
            append(text, [b" ", key, b"=", word])
        }
        JsonValue::Text(words) => {
            let quoted = serde_json::Value::from(words.to_str_lossy()).to_string();
            append(text, [b" ", key, b"=", quoted.as_bytes()]);
        }
    }
}

#[inline(always)]
fn append<const N: usize>(text: &mut Vec<u8>, pieces: [&[u8]; N]) {
    for piece in pieces {
        text.extend_from_slice(piece);
    }
}
