//! Masks secrets in command lines, in scripts inside them, and in a shell's own trace.

use std::ops::Range;

use super::known_values::{self, Secrecy};
use super::patterns::{MASK, is_name, known_tokens, labelled, names_secret, urls};
use crate::address;

/// A script quoted more deeply than this is masked whole.
const DEEPEST_SCRIPT: usize = 8;

/// The options of `import` whose value may be the next word.
const IMPORT_OPTIONS: [&str; 10] = [
    "var",
    "var-file",
    "config",
    "state",
    "state-out",
    "backup",
    "lock-timeout",
    "parallelism",
    "provider",
    "working-dir",
];

/// The words of one command so far, as far as they tell that a later one is secret.
#[derive(Default)]
pub(super) struct Words {
    before: String,
    context: Context,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Context {
    #[default]
    Ordinary,
    /// After `import`, and before its address.
    Import,
    /// After the address of an `import`. The id of a `random_password` is the password.
    ImportId,
    /// After a program whose `-p` takes a password.
    TakesPassword,
}

impl Words {
    /// Takes the next word, and returns the part of it that its position shows to be secret.
    pub(super) fn secret_in<'a>(&mut self, word: &'a str) -> Option<&'a str> {
        let before = std::mem::replace(&mut self.before, word.to_owned());
        let is_option_value =
            before.starts_with('-') && IMPORT_OPTIONS.contains(&before.trim_start_matches('-'));
        let program = word.rsplit('/').next().unwrap_or(word);
        match self.context {
            Context::ImportId => return Some(word),
            Context::Import if !word.starts_with('-') && !is_option_value && word.contains('.') => {
                self.context = Context::ImportId;
            }
            Context::TakesPassword if before == "-p" && !word.starts_with('-') => return Some(word),
            Context::TakesPassword => return word.strip_prefix("-p").filter(|password| !password.is_empty()),
            Context::Ordinary if word == "import" => self.context = Context::Import,
            Context::Ordinary if is_password_program(program) || word == "login" => {
                self.context = Context::TakesPassword;
            }
            Context::Import | Context::Ordinary => {}
        }
        None
    }

    /// Takes the next word, and returns it masked.
    pub(super) fn mask(&mut self, word: &str, depth: usize) -> String {
        let before = self.before.clone();
        match self.secret_in(word) {
            Some(secret) => format!("{}{MASK}", &word[..word.len() - secret.len()]),
            None => argument(&before, word, depth),
        }
    }
}

fn is_password_program(name: &str) -> bool {
    ["mysql", "mysqladmin", "mysqldump", "mariadb", "mongo", "mongosh", "sshpass"].contains(&name)
}

/// A line of `set -x` up to the end of its program's name. Any other line is returned whole.
pub(super) fn without_traced_arguments(line: &str) -> &str {
    // Terraform and Terragrunt put words of their own before a command's output.
    let after_label = || {
        line.find(": +").map(|at| at + 2).filter(|&at| line[at..].trim_start_matches('+').starts_with(' '))
    };
    let Some(start) = line.starts_with('+').then_some(0).or_else(after_label) else { return line };
    let traced = line[start..].trim_start_matches('+');
    let is_program = |word: &Range<usize>| {
        let text = &traced[word.clone()];
        let is_assignment = text.split_once('=').is_some_and(|(name, _)| is_name(name));
        // A custom `PS4` puts a place or a time first.
        let is_prompt = text.contains(':') || text.starts_with(|letter: char| letter.is_ascii_digit());
        !is_assignment && !is_prompt
    };
    let program = shell_words(traced, false).into_iter().find(is_program);
    program.map_or(line, |program| &line[..line.len() - traced.len() + program.end])
}

/// One word of a command, which is judged together with the word before it.
fn argument(before: &str, word: &str, depth: usize) -> String {
    let option = before.strip_prefix('-').map(|name| name.trim_start_matches('-'));
    if let Some(masked) = option.filter(|name| !name.contains('=')).and_then(|name| option_value(name, word))
    {
        return masked;
    }
    if is_address(word) {
        return super::sentence(word);
    }
    let is_script = is_script_option(before) && word.contains(char::is_whitespace);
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
            return format!("{name}={}", argument(name, value, depth + 1));
        }
    }
    if word.contains(char::is_whitespace) {
        return if depth < DEEPEST_SCRIPT { script(&labelled_header(word), depth + 1) } else { MASK.into() };
    }
    // A directory or a file must keep its name, or the command could not be repeated.
    let is_path = matches!(option, Some("chdir" | "var-file" | "out"));
    if !before.is_empty() && !is_path && known_values::contains_exactly(word, Secrecy::Likely) {
        return MASK.into();
    }
    known_tokens(&urls(word))
}

/// An option such as the `-c` of `sh -c`.
fn is_script_option(word: &str) -> bool {
    let name = word.trim_start_matches('-');
    word.starts_with('-') && (name == "command" || name.len() <= 6 && name.ends_with(['c', 'S']))
}

/// A resource's address with a key in it.
fn is_address(word: &str) -> bool {
    let before_key = word.split('[').next().unwrap_or_default();
    word.contains("[\"") && is_name(before_key) && address::split(word).1.is_empty()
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

/// Shell text with each word masked in place, so that the rest reads as it was written.
pub(super) fn script(text: &str, depth: usize) -> String {
    let (mut masked, mut copied) = (String::new(), 0);
    let (mut command, mut word_end) = (Words::default(), 0);
    for range in shell_words(text, depth > 0) {
        let gap = &text[word_end..range.start];
        if gap.replace("\\\n", "").contains([';', '&', '|', '\n']) {
            command = Words { before: command.before, ..Words::default() };
        }
        word_end = range.end;
        let written = &text[range.clone()];
        let word = match shlex::split(written) {
            Some(parts) if !parts.is_empty() => parts.join(" "),
            _ => written.replace(['"', '\''], ""),
        };
        let safe = if depth > 0 && written.starts_with('#') {
            format!("#{MASK}")
        } else {
            command.mask(&word, depth)
        };
        if safe != word {
            let quote = if safe.contains(char::is_whitespace) { "'" } else { "" };
            masked.extend([&text[copied..range.start], quote, &safe, quote]);
            copied = range.end;
        }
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
