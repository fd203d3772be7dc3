//! Masks secrets in the `for_each` keys of the addresses in a text. The rest of a key is kept, since
//! it tells one instance from another.

use super::known_values::{self, Secrecy};
use super::patterns::{MASK, known_tokens, mask_ranges, names_secret, url_passwords};

pub(super) fn mask(text: &str) -> String {
    let (mut masked, mut rest) = (String::new(), text);
    while let Some(opening) = rest.find("[\"") {
        let (before, from_key) = rest.split_at(opening + 2);
        let (key, after) = from_key.split_at(closing_quote(from_key));
        masked += before;
        masked += &if before.ends_with("provider[\"") { key.to_owned() } else { mask_key(key) };
        rest = after;
    }
    masked + rest
}

fn closing_quote(text: &str) -> usize {
    let mut is_escaped = false;
    let closes = |letter: char| {
        let closes = letter == '"' && !is_escaped;
        is_escaped = letter == '\\' && !is_escaped;
        closes
    };
    text.find(closes).unwrap_or(text.len())
}

pub(super) fn mask_key(key: &str) -> String {
    let known = known_values::mask(key, Secrecy::Likely);
    let mut secrets = url_passwords(&known);
    // A URL's query, or a connection string.
    let mut start = 0;
    for piece in known.split(['?', '&', ';', ' ']) {
        if let Some((name, value)) = piece.split_once('=')
            && (name == "sig" || names_secret(name) && name != "key")
            && !["", MASK].contains(&value)
        {
            secrets.push(start + name.len() + 1..start + piece.len());
        }
        start += piece.len() + 1;
    }
    known_tokens(&mask_ranges(&known, secrets))
}
