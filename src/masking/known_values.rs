//! The values that a run was given, which no pattern would know for secrets if a command printed them.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::patterns::{SECRET_NAMES, is_name, mask_ranges, names_secret, url_passwords};
use super::shell::Words;
use crate::failure::OrLog;

/// Shorter values, such as `prod` or `true`, are all over ordinary output. One that is named like a
/// password is masked all the same, where it stands as a word of its own.
const SHORTEST: usize = 6;
const SHORTEST_PASSWORD: usize = 3;
const DEEPEST_SCRIPT: usize = 4;
/// How much of one value in a variable file is read.
const LONGEST_VALUE: usize = 256 << 10;

/// How sure it is that a value is a secret. Masking `production` in an address or a path would
/// leave the advice useless, so each kind of text has its own threshold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Secrecy {
    /// An input that reads like a name.
    Possible,
    /// It is named like a secret, or mixes letters and digits.
    Likely,
    /// It is both, or looks like no name at all.
    Certain,
}

/// The values that a command was given, each in the forms in which it may be printed.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Given(BTreeMap<String, Secrecy>);

struct KnownValues {
    values: BTreeMap<String, Secrecy>,
    /// Built when it is next needed, with the secrecy of each of its patterns.
    searcher: Option<(AhoCorasick, Vec<Secrecy>)>,
}

static KNOWN: Mutex<KnownValues> = Mutex::new(KnownValues { values: BTreeMap::new(), searcher: None });

fn known() -> MutexGuard<'static, KnownValues> {
    KNOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// From now on this process masks these values.
pub fn learn(given: Given) {
    let mut known = known();
    for (value, secrecy) in given.0 {
        if known.values.get(&value) < Some(&secrecy) {
            known.values.insert(value, secrecy);
            known.searcher = None;
        }
    }
}

pub(super) fn contains_exactly(text: &str, least: Secrecy) -> bool {
    known().values.get(text) >= Some(&least)
}

/// Masks the known values of at least this secrecy.
pub(super) fn mask(text: &str, least: Secrecy) -> String {
    let KnownValues { values, searcher } = &mut *known();
    if searcher.is_none() {
        let mut builder = AhoCorasick::builder();
        let built = builder.kind(Some(AhoCorasickKind::ContiguousNFA)).build(values.keys());
        *searcher = built.or_log("index the known values").zip(Some(values.values().copied().collect()));
    }
    let Some((searcher, secrecies)) = searcher else { return super::MASK.into() };
    let stands_alone = |range: &Range<usize>| {
        !text[..range.start].ends_with(char::is_alphanumeric)
            && !text[range.end..].starts_with(char::is_alphanumeric)
    };
    let found = searcher.find_overlapping_iter(text).filter(|found| secrecies[found.pattern()] >= least);
    let ranges =
        found.map(|found| found.range()).filter(|range| range.len() >= SHORTEST || stands_alone(range));
    mask_ranges(text, ranges.collect())
}

/// Masks the start of a value at the end of a line, and its end at the start: output is read in
/// pieces, and long lines are cut.
pub(super) fn mask_cut_ends(line: &str) -> String {
    let kept = line.strip_suffix("...").unwrap_or(line);
    if kept.len() < SHORTEST {
        return line.to_owned();
    }
    let bytes = kept.as_bytes();
    let [first, last] = [&bytes[..SHORTEST], &bytes[bytes.len() - SHORTEST..]].map(memmem::Finder::new);
    let mut ranges = Vec::new();
    for value in known().values.keys().map(String::as_bytes) {
        let ends = first.find_iter(value).map(|at| &value[at..]);
        ranges.extend(ends.filter(|end| bytes.starts_with(end)).map(|end| 0..end.len()));
        let starts = last.find_iter(value).map(|at| &value[..at + SHORTEST]);
        ranges.extend(
            starts.filter(|start| bytes.ends_with(start)).map(|start| bytes.len() - start.len()..bytes.len()),
        );
    }
    mask_ranges(line, ranges)
}

impl Given {
    /// The values of `-var`, `-backend-config` and `NAME=value` in a raw command, the id of its
    /// `import`, the variables that are Terraform's inputs or are named like secrets, and the
    /// password of any URL.
    pub fn to(command: &[String], variables: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        let mut given = Self::default();
        given.add_words(command, 0);
        for (name, value) in variables {
            let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
            if name.starts_with("TF_CLI_ARGS") {
                given.add_words(&shlex::split(&value).unwrap_or_default(), 0);
            } else if name.starts_with("TF_TOKEN_") || name.contains("WEBHOOK") {
                given.add("token", &value);
            } else if name.starts_with("TF_VAR_") || (names_secret(&name) && name != "PWD") {
                given.add(&name, &value);
            } else {
                given.add_url_passwords(&value);
            }
        }
        given
    }

    /// The values that this output asks a CI runner to mask.
    pub fn marked_in(output: &[u8]) -> Self {
        let mut given = Self::default();
        for mark in ["::add-mask::", "##vso[task.setsecret]", "ecret=true]", "ecret=true;]"] {
            for at in memmem::find_iter(output, mark) {
                let rest = &output[at + mark.len()..];
                let value = &rest[..memchr::memchr(b'\n', rest).unwrap_or(rest.len())];
                given.add("secret", &String::from_utf8_lossy(value));
            }
        }
        given
    }

    /// Adds the texts in a `.tfvars` file, HCL or JSON, whose names are those of secrets, and the password
    /// of any URL. Its other values are the names of things, which a diagnosis needs.
    pub fn add_variable_file(&mut self, text: &str) {
        text.split(['"', '\n']).for_each(|piece| self.add_url_passwords(piece));
        for (at, _) in text.match_indices(['=', ':']) {
            let before = text[..at].trim_end_matches([' ', '\t', '"']);
            let name =
                before.rsplit(|letter: char| !letter.is_alphanumeric() && !"_-".contains(letter)).next();
            let Some(name) = name.filter(|name| names_secret(name)) else { continue };
            let rest = text[at + 1..].trim_start();
            if let Some((marker, body)) = rest.strip_prefix("<<").and_then(|rest| rest.split_once('\n')) {
                self.add(name, body.split(marker.trim_start_matches('-').trim()).next().unwrap_or_default());
            } else {
                strings_in_value(rest).iter().for_each(|value| self.add(name, value));
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn add_words(&mut self, words: &[String], depth: usize) {
        let (mut command, mut before) = (Words::default(), "");
        for written in words {
            let word = if depth > 0 { written.trim_end_matches(';') } else { written };
            if ["&&", "||", "|"].contains(&word)
                || word.trim_start_matches(['1', '2']).starts_with(['<', '>'])
            {
                command = Words::default();
            } else if let Some(secret) = command.secret_in(word) {
                self.add("secret", secret);
            } else if before.starts_with('-')
                && is_name(before)
                && names_secret(before)
                && !word.starts_with('-')
            {
                self.add(before, word);
            }
            if written.ends_with(';') {
                command = Words::default();
            }
            self.add_assignment(word);
            self.add_url_passwords(word);
            if depth < DEEPEST_SCRIPT && word.contains(char::is_whitespace) {
                self.add_script(word, depth + 1);
            }
            before = word;
        }
    }

    fn add_script(&mut self, script: &str, depth: usize) {
        let mut command = String::new();
        for line in script.split_inclusive('\n') {
            command += line;
            // A quote or a backslash carries a command on to the next line.
            if !line.ends_with("\\\n")
                && let Some(words) = shlex::split(&command)
            {
                self.add_words(&words, depth);
                command.clear();
            }
        }
    }

    fn add_assignment(&mut self, word: &str) {
        let options = ["var=", "backend-config="];
        let bare = options.iter().find_map(|option| word.trim_start_matches('-').strip_prefix(option));
        if let Some((name, value)) = bare.unwrap_or(word).split_once('=')
            && is_name(name)
            && (!name.starts_with('-') || names_secret(name))
        {
            self.add(name, value);
        }
    }

    fn add_url_passwords(&mut self, text: &str) {
        for password in url_passwords(text) {
            self.add_piece("password", &text[password]);
        }
    }

    /// A map, a list or a text of many lines may also be printed a piece at a time.
    fn add(&mut self, name: &str, value: &str) {
        self.add_piece(name, value.trim());
        self.add_url_passwords(value);
        let pieces = value.split(|letter: char| letter == '"' || letter.is_control()).map(str::trim);
        for piece in pieces.filter(|piece| piece.len() >= SHORTEST) {
            self.add_piece(name, piece);
        }
    }

    fn add_piece(&mut self, name: &str, piece: &str) {
        let is_named = names_secret(name);
        let is_password = is_named && !name.to_ascii_lowercase().ends_with("key");
        // Masking a label would hide that what follows it is a secret.
        let is_one_of = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(piece));
        if piece.len() < if is_password { SHORTEST_PASSWORD } else { SHORTEST }
            || is_one_of(&SECRET_NAMES)
            || is_one_of(&["bearer", "true", "false", "null", "none", super::MASK])
        {
            return;
        }
        let secrecy = match (secrecy_of_shape(piece), is_named) {
            _ if piece.len() < SHORTEST => Secrecy::Likely,
            (Secrecy::Possible, true) => Secrecy::Likely,
            (Secrecy::Likely, true) => Secrecy::Certain,
            (shape, _) => shape,
        };
        for form in printed_forms(piece, secrecy) {
            let known = self.0.entry(form).or_insert(secrecy);
            *known = secrecy.max(*known);
        }
    }
}

/// The strings in the string, list or map that this text starts with, apart from a map's keys.
fn strings_in_value(text: &str) -> Vec<String> {
    let mut rest = &text[..text.floor_char_boundary(LONGEST_VALUE)];
    let (mut strings, mut depth) = (Vec::new(), 0);
    while let Some(first) = rest.chars().next() {
        let mut length = first.len_utf8();
        match first {
            '[' | '{' => depth += 1,
            ']' | '}' => depth -= 1,
            '"' => {
                let mut quoted = serde_json::Deserializer::from_str(rest).into_iter::<String>();
                let Some(Ok(string)) = quoted.next() else { break };
                length = quoted.byte_offset();
                if depth == 0 || !rest[length..].trim_start().starts_with([':', '=']) {
                    strings.push(string);
                }
            }
            _ => {}
        }
        if depth <= 0 {
            break;
        }
        rest = &rest[length..];
    }
    strings
}

fn secrecy_of_shape(value: &str) -> Secrecy {
    let words: Vec<_> = value.split([' ', '-', '_', '.', '/', ':', ',']).collect();
    let of_word = |word: &&str| {
        let has_digit = word.contains(|letter: char| letter.is_ascii_digit());
        let humps = word
            .as_bytes()
            .windows(2)
            .filter(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
        let is_mixed = (has_digit && word.contains(char::is_alphabetic)) || humps.count() >= 3;
        let is_hex = word.chars().all(|letter| letter.is_ascii_hexdigit());
        match word.len() {
            _ if !word.chars().all(char::is_alphanumeric) => Secrecy::Certain,
            _ if !is_mixed => Secrecy::Possible,
            // `ec2` and `web01`; the end of `subnet-0a1b2c3d4e5f60718`.
            ..SHORTEST => Secrecy::Possible,
            ..=17 if is_hex && words.len() > 1 => Secrecy::Possible,
            12.. if !is_hex => Secrecy::Certain,
            _ => Secrecy::Likely,
        }
    };
    words.iter().map(of_word).max().unwrap_or(Secrecy::Possible)
}

/// As it is; inside the quotes of JSON, Go or a shell; and as part of a URL.
fn printed_forms(value: &str, secrecy: Secrecy) -> Vec<String> {
    let json = serde_json::Value::from(value).to_string();
    let mut forms = vec![value.to_owned(), json[1..json.len() - 1].to_owned()];
    forms.extend(forms.clone().iter().map(|form| form.replace('\'', r"'\''")));
    if secrecy > Secrecy::Possible {
        let encode = |byte: u8| match byte {
            _ if byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) => char::from(byte).to_string(),
            _ => format!("%{byte:02X}"),
        };
        forms.push(value.bytes().map(encode).collect());
    }
    forms
}
