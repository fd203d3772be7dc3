//! Takes a terminal's escape sequences out of a line.

use bstr::ByteSlice;

const ESCAPE: u8 = 0x1b;

/// Jenkins keeps its notes on a line as concealed text.
const CONCEALED: &[u8] = b"8";

/// What editors, pagers and web pages show in place of the escape character.
const SHOWN_ESCAPES: [&str; 3] = ["\u{fffd}", "\u{241b}", "←"];

/// Appends the line without its escape sequences. Terraform puts four or more on most lines, so
/// plain colours are skipped here, and only other sequences go to a full parser.
pub fn strip_into(mut line: &[u8], plain: &mut Vec<u8>) {
    while let Some(at) = if line.first() == Some(&ESCAPE) { Some(0) } else { line.find_byte(ESCAPE) } {
        plain.extend_from_slice(&line[..at]);
        let Some((code, rest)) = split_colour(&line[at + 1..]) else {
            return anstream::adapter::strip_bytes(&line[at..]).for_each(|it| plain.extend_from_slice(it));
        };
        line = if code == CONCEALED { &rest[rest.find_byte(ESCAPE).unwrap_or(rest.len())..] } else { rest };
    }
    plain.extend_from_slice(line);
}

/// What follows the colours that the text starts with.
#[inline(always)]
pub fn skip(mut text: &[u8]) -> &[u8] {
    while let Some((code, rest)) = text.strip_prefix(&[ESCAPE]).and_then(split_colour)
        && code != CONCEALED
    {
        text = rest;
    }
    text
}

/// The text without the colour resets at its end.
#[inline(always)]
pub fn without_final_resets(mut text: &[u8]) -> &[u8] {
    while let Some(rest) = text.strip_suffix(b"\x1b[0m") {
        text = rest;
    }
    text
}

/// The line without colours that have lost their escape character.
pub fn strip_pasted(mut line: &[u8]) -> Vec<u8> {
    let mut plain = Vec::with_capacity(line.len());
    while let Some(at) = line.find_byte(b'[') {
        // `[1m10s elapsed]` starts like a colour.
        match split_colour(&line[at..]).filter(|(_, rest)| !starts_with_seconds(rest)) {
            Some((_, rest)) => {
                let mut shown = SHOWN_ESCAPES.iter().filter_map(|it| line[..at].strip_suffix(it.as_bytes()));
                plain.extend_from_slice(shown.next().unwrap_or(&line[..at]));
                line = rest;
            }
            None => {
                // `cat -v` shows the escape character as `^[`.
                let is_caret = line[..at].ends_with(b"^") && split_colour(&line[at + 1..]).is_some();
                plain.extend_from_slice(if is_caret { &line[..at - 1] } else { &line[..=at] });
                line = &line[at + 1..];
            }
        }
    }
    plain.extend_from_slice(line);
    plain
}

/// Splits `[1;31mrest` into its code and the rest.
#[inline(always)]
fn split_colour(text: &[u8]) -> Option<(&[u8], &[u8])> {
    if let [b'[', b'0'..=b'9', b'm', rest @ ..] = text {
        return Some((&text[1..2], rest));
    }
    let text = text.strip_prefix(b"[")?;
    let (code, rest) = text.split_at(text.iter().position(|byte| !matches!(byte, b'0'..=b'9' | b';'))?);
    Some((code, rest.strip_prefix(b"m").filter(|_| !code.is_empty())?))
}

fn starts_with_seconds(text: &[u8]) -> bool {
    matches!(text, [b'0'..=b'9', b's', ..] | [b'0'..=b'9', b'0'..=b'9', b's', ..])
}
