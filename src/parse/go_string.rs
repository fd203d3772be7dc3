//! Go's quoted strings, in which Terraform logs names and arguments.

use std::borrow::Cow;

use bstr::{ByteSlice, ByteVec};
use wide::u8x32;

/// Splits `"a \"b\"" rest` into the string's value and the rest.
#[inline(always)]
pub fn split(text: &[u8]) -> Option<(Cow<'_, [u8]>, &[u8])> {
    let rest = text.strip_prefix(b"\"")?;
    let at = quote_or_escape(rest)?;
    if rest[at] == b'"' { Some((Cow::Borrowed(&rest[..at]), &rest[at + 1..])) } else { split_escaped(rest) }
}

/// The same for a string without escapes, and `None` for any other.
#[inline(always)]
pub fn split_plain(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let rest = text.strip_prefix(b"\"")?;
    let (value, rest) = rest.split_at(quote_or_escape(rest)?);
    Some((value, rest.strip_prefix(b"\"")?))
}

/// Most strings are so short that calling a general search would cost more than the search.
#[inline(always)]
fn quote_or_escape(text: &[u8]) -> Option<usize> {
    let (chunks, rest) = text.as_chunks::<32>();
    for (index, chunk) in chunks.iter().enumerate() {
        let bytes = u8x32::from_array(*chunk);
        let found = (bytes.simd_eq(u8x32::splat(b'"')) | bytes.simd_eq(u8x32::splat(b'\\'))).to_bitmask();
        if found != 0 {
            return Some(index * 32 + found.trailing_zeros() as usize);
        }
    }
    Some(chunks.len() * 32 + memchr::memchr2(b'"', b'\\', rest)?)
}

fn split_escaped(mut rest: &[u8]) -> Option<(Cow<'_, [u8]>, &[u8])> {
    let mut value = Vec::with_capacity(rest.len().min(256));
    loop {
        let at = memchr::memchr2(b'"', b'\\', rest)?;
        value.extend_from_slice(&rest[..at]);
        if rest[at] == b'"' {
            return Some((Cow::Owned(value), &rest[at + 1..]));
        }
        rest = unescape(&rest[at + 1..], &mut value)?;
    }
}

fn unescape<'a>(escape: &'a [u8], value: &mut Vec<u8>) -> Option<&'a [u8]> {
    let (&letter, rest) = escape.split_first()?;
    let digits = match letter {
        b'"' | b'\\' => {
            value.push(letter);
            return Some(rest);
        }
        b'x' => 2,
        b'u' => 4,
        b'U' => 8,
        _ => {
            value.push(b"abtnvfr".find_byte(letter).map_or(letter, |index| 7 + index as u8));
            return Some(rest);
        }
    };
    let (hex, rest) = rest.split_at_checked(digits)?;
    let code = u32::from_str_radix(hex.to_str().ok()?, 16).ok()?;
    match letter {
        b'x' => value.push(code as u8),
        _ => value.push_char(char::from_u32(code)?),
    }
    Some(rest)
}

/// The strings of `[]string{"a", "b"}`.
pub fn list(mut text: &[u8]) -> Vec<String> {
    let mut words = Vec::new();
    while let Some((word, rest)) = text.find_byte(b'"').and_then(|start| split(&text[start..])) {
        words.push(word.to_str_lossy().into_owned());
        text = rest;
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn undoes_every_escape() {
        let (value, rest) = split(br#""a[\"q\\\"x\t\u00a0\x41\"]": done"#).unwrap();
        assert_eq!((value.to_str().unwrap(), rest), ("a[\"q\\\"x\t\u{a0}A\"]", &b": done"[..]));
        assert_eq!(split(br#""cut \"#), None);
        assert_eq!(list(br#"[]string{"apply", "", "-var=a=\"b\""}"#), ["apply", "", "-var=a=\"b\""]);
    }
}
