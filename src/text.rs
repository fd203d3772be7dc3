//! Durations, lists, commands and untrusted text, as tfwatch writes them.

use std::fmt::Write;
use std::time::Duration;

use jiff::Timestamp;

/// A duration as people say it: `45s`, `2m`, `1h 30m`.
pub fn spoken(duration: Duration) -> String {
    let seconds = duration.saturating_add(Duration::from_millis(500)).as_secs();
    let pair = |large: u64, large_unit: &str, small: u64, small_unit: &str| match small {
        0 => format!("{large}{large_unit}"),
        _ => format!("{large}{large_unit} {small}{small_unit}"),
    };
    let minutes = seconds.saturating_add(30) / 60;
    match seconds {
        0 if duration.as_millis() > 0 => format!("{}ms", duration.as_millis()),
        0..60 => format!("{seconds}s"),
        60..600 => pair(seconds / 60, "m", seconds % 60, "s"),
        _ if minutes < 60 => format!("{minutes}m"),
        _ if minutes < 48 * 60 => pair(minutes / 60, "h", minutes % 60, "m"),
        _ => pair(minutes / (24 * 60), "d", minutes / 60 % 24, "h"),
    }
}

/// Text from a trace with its control characters made visible, safe for a terminal.
///
/// It is also safe in a CI log, where a line that starts with `::`, or holds `##[` or `##vso[`, is
/// a command. The escapes are those of HCL and JSON, so an address still names the same resource.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    let indent = text.len() - text.trim_start().len();
    for (at, letter) in text.char_indices() {
        let is_unsafe = match letter {
            ':' => at == indent && text[at..].starts_with("::"),
            '[' => safe.ends_with("##") || safe.ends_with("##vso"),
            // Line separators, and the marks that reorder the text around them.
            '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => true,
            _ => letter.is_control(),
        };
        match letter {
            '\n' => safe.push_str(r"\n"),
            '\r' => safe.push_str(r"\r"),
            '\t' => safe.push_str(r"\t"),
            _ if is_unsafe => drop(write!(safe, r"\u{:04x}", u32::from(letter))),
            _ => safe.push(letter),
        }
    }
    safe
}

/// The time between two moments, or none if a clock was set back.
pub fn between(earlier: Timestamp, later: Timestamp) -> Duration {
    later.duration_since(earlier).try_into().unwrap_or_default()
}

pub fn utc(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}

/// A command as it would be typed.
///
/// Quotes are single throughout, since addresses are full of double ones. A masked value needs none.
pub fn typed(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quoted = words.into_iter().map(|word| {
        let word = word.as_ref();
        let is_plain = |letter: char| letter.is_alphanumeric() || "-_=+./:,@%".contains(letter);
        if !word.is_empty() && word.replace("=***", "=").chars().all(is_plain) {
            word.to_owned()
        } else {
            format!("'{}'", word.replace('\'', r"'\''"))
        }
    });
    printable(&quoted.collect::<Vec<_>>().join(" "))
}

/// `10,000`.
pub fn count(number: usize) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

/// `a, b, c and 37 more`.
pub fn some_of(names: &[impl AsRef<str>], most: usize) -> String {
    let shown: Vec<_> = names.iter().take(most).map(AsRef::as_ref).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {} more", shown.join(", "), count(more)),
    }
}

/// Text cut to a width by taking out its middle, since both ends of an address matter.
pub fn shortened(text: &str, width: usize) -> String {
    let length = text.chars().count();
    if length <= width {
        return text.to_owned();
    }
    let head = width / 4;
    text.chars().take(head).chain(['…']).chain(text.chars().skip(length + head + 1 - width)).collect()
}

/// The name that the JSON record gives to a cause, an outcome or the like.
pub fn name_of(variant: impl serde::Serialize) -> String {
    serde_json::to_value(variant).ok().and_then(|name| name.as_str().map(String::from)).unwrap_or_default()
}

/// Indented JSON that is also safe to print: what a terminal or a CI runner acts on is escaped.
pub fn json(value: &impl serde::Serialize) -> String {
    let text = serde_json::to_string_pretty(value).expect("a record holds only text and numbers") + "\n";
    if text.is_ascii() && !text.contains('\x7f') && !text.contains("##") {
        return text;
    }
    text.lines().map(|line| printable(line) + "\n").collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_spoken_in_two_units_at_most() {
        for (millis, expected) in [
            (0, "0s"),
            (250, "250ms"),
            (2_990, "3s"),
            (59_700, "1m"),
            (150_000, "2m 30s"),
            (1_679_000, "28m"),
            (3_599_000, "1h"),
            (5_400_000, "1h 30m"),
            (86_400_000, "24h"),
            (266_400_000, "3d 2h"),
        ] {
            assert_eq!(spoken(Duration::from_millis(millis)), expected);
        }
        assert!(spoken(Duration::MAX).ends_with('h'));
    }

    #[test]
    fn printable_text_commands_no_terminal_and_no_runner() {
        for (text, expected) in [
            (r#"a.b["ü ::x"]"#, r#"a.b["ü ::x"]"#),
            ("\x1b[2J\u{9b}\n::error::x", r"\u001b[2J\u009b\n::error::x"),
            ("  ::stop-commands::x", r"  \u003a:stop-commands::x"),
            ("a ##[error] ##vso[task", r"a ##\u005berror] ##vso\u005btask"),
            ("\u{202e}cba", r"\u202ecba"),
        ] {
            assert_eq!(printable(text), expected);
            assert_eq!(printable(expected), expected);
        }
    }

    #[test]
    fn shortening_keeps_both_ends() {
        assert_eq!(shortened("module.é.aws_instance.web[3]", 14), "mod…nce.web[3]");
        assert_eq!(shortened("short", 5), "short");
    }
}
