//! Masks what looks like a secret, whether or not the run is known to have been given it.

use std::ops::Range;

pub const MASK: &str = "***";

/// The endings of names that are given to secrets.
pub(super) const SECRET_NAMES: [&str; 8] =
    ["password", "passwd", "passphrase", "secret", "token", "key", "authorization", "cookie"];

/// A URL without its user, password, query and fragment.
pub(super) fn bare_url(text: &str) -> String {
    let (scheme, rest) = text.split_at(text.find("://").map_or(0, |at| at + 3));
    if scheme.contains(['?', '#']) {
        return bare_url(text.split(['?', '#']).next().unwrap_or_default());
    }
    let bare = rest[user_end(rest).map_or(0, |at| at + 1)..].split(['?', '#']).next().unwrap_or_default();
    // Webhooks and signed URLs carry their secret in the path.
    let segments: Vec<_> = bare.split('/').map(tokens).collect();
    format!("{scheme}{}", segments.join("/"))
}

/// Where the password of each URL in a text lies. A user name with no password is often a token,
/// and counts as one unless it is short, like `git`.
pub(super) fn url_passwords(text: &str) -> Vec<Range<usize>> {
    let password_after = |start: usize| {
        let rest = text[start..].split(|letter: char| letter.is_whitespace() || letter == '"').next()?;
        let user = &rest[..user_end(rest)?];
        let end = start + user.len();
        match user.find(':') {
            Some(colon) => Some(start + colon + 1..end),
            None => (user.len() >= 16).then_some(start..end),
        }
    };
    let found = text.match_indices("://").filter_map(|(at, _)| password_after(at + 3));
    found.filter(|password| !password.is_empty()).collect()
}

/// The `@` that ends the user and password, in a URL without its scheme.
fn user_end(rest: &str) -> Option<usize> {
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    // What follows a colon and is no port is a password, which may hold an unescaped slash.
    let is_cut_short = !authority.contains(['@', '['])
        && authority.split_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err());
    if is_cut_short { rest.rfind('@') } else { authority.rfind('@') }
}

/// Puts one mask in place of each range, or of each group of ranges that overlap.
pub(super) fn mask_ranges(text: &str, mut ranges: Vec<Range<usize>>) -> String {
    ranges.sort_unstable_by_key(|range| range.start);
    let (mut masked, mut copied) = (String::with_capacity(text.len()), 0);
    for range in ranges {
        if range.start >= copied {
            masked.extend([&text[copied..range.start], MASK]);
        }
        copied = copied.max(range.end);
    }
    masked + &text[copied..]
}

/// Whether a CI runner would take the line for a command, such as `::add-mask::VALUE`.
pub(super) fn is_runner_command(line: &str) -> bool {
    ["::add-mask::", "::set-output ", "::set-env ", "::save-state ", "##vso[", "##[", "##teamcity["]
        .iter()
        .any(|mark| line.contains(mark))
        || line.strip_prefix("::").is_some_and(|rest| {
            rest.starts_with(|letter: char| letter.is_ascii_alphabetic()) && rest.contains("::")
        })
}

pub(super) fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|letter| letter.is_alphanumeric() || "_-.".contains(letter))
}

pub(super) fn names_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let last = name.rsplit(['_', '-', '.']).next().unwrap_or_default();
    // Lists of `secrets` and `keys` mostly hold their names.
    SECRET_NAMES.iter().chain(&["passwords", "tokens"]).any(|ending| last.ends_with(ending))
        || ["pass", "pw", "pwd", "auth", "signature"].contains(&last)
}

/// Masks all that follows a label such as `password:`, `"token" =` or `Bearer`.
pub(super) fn labelled(text: &str) -> String {
    let mut start = 0;
    for piece in text.split_inclusive(|letter: char| !letter.is_alphanumeric() && !"_-".contains(letter)) {
        let name = piece.trim_end_matches(|letter: char| !letter.is_alphanumeric());
        let after = text[start + name.len()..].trim_start_matches(['"', '\'', '\\', ' ']);
        let value = match after.strip_prefix([':', '=']).or(after.strip_prefix("is ")) {
            Some(value) if names_secret(name) => value,
            _ if ["Bearer", "bearer", "Basic"].contains(&name) => after,
            _ => "",
        };
        if !value.trim().is_empty() {
            return format!("{}{MASK}", &text[..text.len() - value.trim_start().len()]);
        }
        start += piece.len();
    }
    text.to_owned()
}

/// Cleans every URL in a text.
pub(super) fn urls(text: &str) -> String {
    let is_end = |letter: char| letter.is_whitespace() || "\"<>".contains(letter);
    let clean = |piece: &str| {
        let word = piece.trim_end_matches(is_end);
        let has_password =
            word.split_once('@').is_some_and(|(user, _)| user.contains(':') && !user.contains('/'));
        if word.contains("://") || has_password {
            bare_url(word) + &piece[word.len()..]
        } else {
            piece.to_owned()
        }
    };
    text.split_inclusive(is_end).map(clean).collect()
}

/// Masks the tokens that their issuers mark with a prefix.
pub(super) fn known_tokens(text: &str) -> String {
    const PREFIXES: [&str; 16] = [
        "AKIA",
        "ASIA",
        "AIza",
        "ya29.",
        "ghp_",
        "gho_",
        "ghs_",
        "ghu_",
        "github_pat_",
        "glpat-",
        "xoxb-",
        "xoxp-",
        "hvs.",
        "sk-",
        "sk_live_",
        "eyJ",
    ];
    mask_runs(text, "_-.", |run| {
        run.len() >= 16
            && (PREFIXES.iter().any(|prefix| run.starts_with(prefix)) || run.contains(".atlasv1."))
    })
}

/// Masks known tokens, and long runs that change between cases and digits more often than words do.
pub(super) fn tokens(text: &str) -> String {
    let turns = |run: &str| {
        let is_turn = |pair: &&[u8]| {
            pair[0].is_ascii_digit() != pair[1].is_ascii_digit()
                || pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase()
        };
        run.as_bytes().windows(2).filter(is_turn).count()
    };
    let is_base64 =
        |run: &str| run.len() >= 40 && turns(run) * if run.starts_with('/') { 3 } else { 6 } >= run.len();
    let masked = mask_runs(&known_tokens(text), "+/", is_base64);
    mask_runs(&masked, "", |run| run.len() >= 20 && turns(run) * 4 >= run.len())
}

/// Masks each run of letters, digits and `also` that `is_secret` picks.
fn mask_runs(text: &str, also: &str, is_secret: impl Fn(&str) -> bool) -> String {
    let is_end = |letter: char| !letter.is_ascii_alphanumeric() && !also.contains(letter);
    let mut masked = String::with_capacity(text.len());
    for piece in text.split_inclusive(is_end) {
        let run = piece.trim_end_matches(is_end);
        masked.extend([if is_secret(run) { MASK } else { run }, &piece[run.len()..]]);
    }
    masked
}
