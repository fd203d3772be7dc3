//! Masks secrets in the few pieces of free text that a record holds.

use std::ops::Range;

pub(super) const MASK: &str = "***";
const LINE_LENGTH: usize = 200;
/// A script quoted more deeply than this is masked whole.
const DEEPEST_SCRIPT: usize = 8;

/// A command line with the values of `-var`, `-backend-config` and their like masked.
pub fn command(words: &[String]) -> Vec<String> {
    let before = |index: usize| index.checked_sub(1).map_or("", |index| words[index].as_str());
    words.iter().enumerate().map(|(index, word)| argument(before(index), word, 0)).collect()
}

/// One short line of output, with anything that looks like a credential masked.
pub fn line(text: &str) -> String {
    let plain = anstream::adapter::strip_str(&text[..text.floor_char_boundary(4096)]).to_string();
    let mut masked = tokens(&urls(&script(&labelled(plain.trim()), 0)));
    if let Some((end, _)) = masked.char_indices().nth(LINE_LENGTH) {
        masked.replace_range(end.., "...");
    }
    masked
}

/// A URL without its user, password, query and fragment.
pub fn url(text: &str) -> String {
    let (scheme, rest) = text.split_at(text.find("://").map_or(0, |at| at + 3));
    if scheme.contains(['?', '#']) {
        return url(text.split(['?', '#']).next().unwrap_or_default());
    }
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    // What follows a colon and is no port is a password, which may hold an unescaped slash.
    let is_cut_short = !authority.contains(['@', '['])
        && authority.split_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err());
    let user_end = if is_cut_short { rest.rfind('@') } else { authority.rfind('@') };
    let bare = rest[user_end.map_or(0, |at| at + 1)..].split(['?', '#']).next().unwrap_or_default();
    // Webhooks and signed URLs carry their secret in the path.
    let segments: Vec<_> = bare.split('/').map(tokens).collect();
    format!("{scheme}{}", segments.join("/"))
}

/// One word of a command, which is judged together with the word before it.
fn argument(before: &str, word: &str, depth: usize) -> String {
    let option = before.strip_prefix('-').map(|name| name.trim_start_matches('-'));
    if let Some(masked) = option.filter(|name| !name.contains('=')).and_then(|name| option_value(name, word))
    {
        return masked;
    }
    let is_script = option
        .is_some_and(|name| name == "command" || name.len() <= 6 && name.ends_with(['c', 'S']))
        && word.contains(char::is_whitespace);
    if !is_script && let Some((name, value)) = word.split_once('=') {
        let masked = match name.strip_prefix('-') {
            Some(option) if is_name(option) => {
                option_value(option.trim_start_matches('-'), value).or_else(|| assignment(value))
            }
            _ => is_name(name.trim_end_matches([':', '+', '?'])).then(|| MASK.to_owned()),
        };
        if let Some(masked) = masked {
            return format!("{name}={masked}");
        }
        if name.starts_with('-') && is_name(name) && depth < DEEPEST_SCRIPT {
            return format!("{name}={}", argument("", value, depth + 1));
        }
    }
    if word.contains(char::is_whitespace) {
        return if depth < DEEPEST_SCRIPT { script(&labelled_header(word), depth + 1) } else { MASK.into() };
    }
    known_tokens(&urls(word))
}

/// The masked value of an option that may hold a secret.
fn option_value(option: &str, value: &str) -> Option<String> {
    let after_name =
        |separator| value.split_once(separator).map(|(name, _)| format!("{name}{separator}{MASK}"));
    match option {
        "var" => after_name('=').or(Some(MASK.into())),
        // Without a `=`, it names a file.
        "backend-config" => after_name('='),
        "u" | "user" | "H" | "header" => after_name(':'),
        _ if is_name(option) && names_secret(option) && !value.starts_with('-') => Some(MASK.into()),
        _ => None,
    }
}

fn assignment(word: &str) -> Option<String> {
    word.split_once('=')
        .filter(|(name, _)| is_name(name) && !name.starts_with('-'))
        .map(|(name, _)| format!("{name}={MASK}"))
}

pub(super) fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|letter| letter.is_alphanumeric() || "_-.".contains(letter))
}

pub(super) fn names_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let last = name.rsplit(['_', '-', '.']).next().unwrap_or_default();
    let endings = ["password", "passwd", "passphrase", "secret", "token", "key", "authorization", "cookie"];
    endings.iter().any(|ending| last.ends_with(ending))
        || ["pass", "pw", "pwd", "auth", "signature"].contains(&last)
}

/// Shell text with each word masked in place, so that the rest reads as it was written.
fn script(text: &str, depth: usize) -> String {
    let (mut masked, mut copied, mut before) = (String::new(), 0, String::new());
    for range in shell_words(text, depth > 0) {
        let written = &text[range.clone()];
        let word = match shlex::split(written) {
            Some(parts) if !parts.is_empty() => parts.join(" "),
            _ => written.replace(['"', '\''], ""),
        };
        let safe = if depth > 0 && written.starts_with('#') {
            format!("#{MASK}")
        } else {
            argument(&before, &word, depth)
        };
        if safe != word {
            let quote = if safe.contains(char::is_whitespace) { "'" } else { "" };
            masked.extend([&text[copied..range.start], quote, &safe, quote]);
            copied = range.end;
        }
        before = word;
    }
    masked + &text[copied..]
}

/// Where each word lies. Quotes and `$(...)` hold a word together, up to the end if never closed.
fn shell_words(text: &str, has_comments: bool) -> Vec<Range<usize>> {
    let (mut words, mut open, mut start) = (Vec::new(), Vec::new(), 0);
    let mut letters = text.char_indices().peekable();
    while let Some((at, letter)) = letters.next() {
        match (open.last().copied(), letter) {
            (Some(close), _) if close == letter => drop(open.pop()),
            (Some('\''), _) => {}
            // An apostrophe in a comment opens no quote.
            (None, '#') if has_comments && at == start => {
                while letters.next_if(|(_, next)| *next != '\n').is_some() {}
            }
            (None, '\\') if at == start && letters.next_if(|(_, next)| *next == '\n').is_some() => {
                start = at + 2
            }
            (_, '\\') => drop(letters.next()),
            (_, '$') if letters.next_if(|(_, next)| *next == '(').is_some() => open.push(')'),
            (Some('"'), _) => {}
            (_, '"' | '\'' | '`') => open.push(letter),
            // An unquoted query is meant as part of its URL.
            (None, '&') if text[start..at].contains("://") => {}
            (None, _) if letter.is_whitespace() || ";&|()<>".contains(letter) => {
                words.push(start..at);
                start = at + letter.len_utf8();
            }
            _ => {}
        }
    }
    words.push(start..text.len());
    words.retain(|word| !word.is_empty());
    words
}

/// An argument such as `Authorization: Bearer x`, where a script would have begun with a program.
fn labelled_header(word: &str) -> String {
    if word.split_once(": ").is_some_and(|(name, _)| is_name(name)) {
        labelled(word)
    } else {
        word.to_owned()
    }
}

/// Masks all that follows a label such as `password:`, `"token" =` or `Bearer`.
fn labelled(text: &str) -> String {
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
fn urls(text: &str) -> String {
    let is_end = |letter: char| letter.is_whitespace() || "\"<>".contains(letter);
    let clean = |piece: &str| {
        let word = piece.trim_end_matches(is_end);
        let has_password =
            word.split_once('@').is_some_and(|(user, _)| user.contains(':') && !user.contains('/'));
        if word.contains("://") || has_password { url(word) + &piece[word.len()..] } else { piece.to_owned() }
    };
    text.split_inclusive(is_end).map(clean).collect()
}

/// Masks the tokens that their issuers mark with a prefix.
fn known_tokens(text: &str) -> String {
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
fn tokens(text: &str) -> String {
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
