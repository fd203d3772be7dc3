//! The values that a run was given, which no pattern would know for secrets if a command printed them.

use std::cmp::Reverse;
use std::ffi::OsString;

use super::patterns::{MASK, is_name, names_secret};
use crate::record::Record;

/// Shorter values, such as `prod` or `true`, are all over ordinary output.
const SHORTEST: usize = 6;
const DEEPEST_SCRIPT: usize = 4;

pub struct Secrets {
    /// Longest first, since one may hold another.
    values: Vec<String>,
}

impl Secrets {
    /// The values of `-var`, `-backend-config` and `NAME=value` in a raw command, and those of the
    /// variables that are Terraform's inputs or are named like secrets.
    pub fn new(command: &[String], variables: impl Iterator<Item = (OsString, OsString)>) -> Self {
        let mut secrets = Self { values: Vec::new() };
        command.iter().for_each(|word| secrets.add_word(word, 0));
        for (name, value) in variables {
            match (name.to_string_lossy().as_ref(), value.to_string_lossy().as_ref()) {
                ("PWD", _) => {}
                (name, value) if name.starts_with("TF_CLI_ARGS") => secrets.add_word(value, 0),
                (name, value)
                    if name.starts_with("TF_VAR_") || name.starts_with("TF_TOKEN_") || names_secret(name) =>
                {
                    secrets.add(value);
                }
                _ => {}
            }
        }
        secrets.values.sort_by_key(|value| Reverse(value.len()));
        secrets
    }

    /// Masks them in the output that a record quotes.
    pub fn hide(&self, record: &mut Record) {
        let programs = record.blockers.iter_mut().filter_map(|blocker| blocker.process.as_mut());
        for line in programs.filter_map(|program| program.last_output.as_mut()) {
            for value in &self.values {
                *line = line.replace(value, MASK);
                // A long line was cut, perhaps inside a value.
                let Some(kept) = line.strip_suffix("...").filter(|kept| kept.chars().count() > 80) else {
                    continue;
                };
                if let Some((at, _)) = kept.char_indices().find(|(at, _)| value.starts_with(&kept[*at..])) {
                    line.replace_range(at.., &format!("{MASK}..."));
                }
            }
        }
    }

    fn add_word(&mut self, word: &str, depth: usize) {
        let options = ["var=", "backend-config="];
        let bare = options.iter().find_map(|option| word.trim_start_matches('-').strip_prefix(option));
        if let Some((name, value)) = bare.unwrap_or(word).split_once('=')
            && is_name(name)
            && (!name.starts_with('-') || names_secret(name))
        {
            self.add(value);
        }
        if depth < DEEPEST_SCRIPT && word.contains(char::is_whitespace) {
            for word in shlex::split(word).unwrap_or_default() {
                self.add_word(word.trim_end_matches(';'), depth + 1);
            }
        }
    }

    /// A map, a list or a text of many lines may be printed a piece at a time.
    fn add(&mut self, value: &str) {
        let pieces = value.split(['"', '\n']).map(str::trim).filter(|piece| piece.len() >= SHORTEST);
        self.values.extend(pieces.map(String::from));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{Blocker, Program};

    #[test]
    fn what_a_run_was_given_is_masked_where_a_command_prints_it() {
        let command = r#"sh -c 'terraform apply -lock-timeout=60000s -var=a=hunter2 -var env=prod -var "m={k=\"in a map\"}"'"#;
        let variables = [("TF_VAR_b", "swordfish"), ("DB_PASSWORD", "letmein"), ("PWD", "/srv/infra")];
        let variables = variables.map(|(name, value)| (name.into(), value.into()));
        let secrets = Secrets::new(&shlex::split(command).unwrap(), variables.into_iter());
        for (line, expected) in [
            ("hunter2, swordfish, letmein, in a map", "***, ***, ***, ***"),
            (&format!("{:194}swordf...", "cut"), &format!("{:194}***...", "cut")),
            ("waiting for pods...", "waiting for pods..."),
            ("prod in /srv/infra for 60000s", "prod in /srv/infra for 60000s"),
        ] {
            let process = Some(Program { last_output: Some(line.into()), ..Program::default() });
            let mut record =
                Record { blockers: vec![Blocker { process, ..Blocker::default() }], ..Record::default() };
            secrets.hide(&mut record);
            assert_eq!(record.blockers[0].process.as_ref().unwrap().last_output.as_deref(), Some(expected));
        }
    }
}
