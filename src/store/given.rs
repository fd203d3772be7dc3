//! Gathers the values that a Terraform was given, and passes them from its shim to the supervisor.

use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::run_directory::{read_json, write_json};
use crate::failure::OrLog;
use crate::masking::Given;

const EXTENSION: &str = "given";
const LARGEST_FILE: u64 = 4 << 20;

/// From its arguments, its environment and the variable files that it reads in `directory`.
pub fn gather(
    argv: &[String],
    variables: impl IntoIterator<Item = (OsString, OsString)>,
    directory: &Path,
) -> Given {
    let mut given = Given::to(argv, variables);
    // Reading a pipe, as in `-var-file=<(...)`, would take the values away from Terraform.
    let is_plain = |file: &PathBuf| file.metadata().is_ok_and(|it| it.is_file() && it.len() <= LARGEST_FILE);
    for file in variable_files(argv, directory).filter(is_plain) {
        if let Some(text) = fs::read(&file).or_log("read a variable file") {
            given.add_variable_file(&String::from_utf8_lossy(&text));
        }
    }
    given
}

fn variable_files(argv: &[String], directory: &Path) -> impl Iterator<Item = PathBuf> {
    let named = argv.iter().enumerate().filter_map(|(index, word)| {
        match word.trim_start_matches('-').strip_prefix("var-file")? {
            "" => argv.get(index + 1).map(String::as_str),
            rest => rest.strip_prefix('='),
        }
    });
    let is_automatic = |name: &OsString| {
        let name = name.to_string_lossy();
        let name = name.trim_end_matches(".json");
        name == "terraform.tfvars" || name.ends_with(".auto.tfvars")
    };
    let automatic = fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.file_name());
    named.map(OsString::from).chain(automatic.filter(is_automatic)).map(move |name| directory.join(name))
}

/// Leaves them beside a trace.
pub(super) fn leave(trace: &Path, given: &Given) -> io::Result<()> {
    if given.is_empty() { Ok(()) } else { write_json(&trace.with_extension(EXTENSION), given) }
}

/// Takes what was left beside a trace. The file holds credentials, so it is deleted.
pub fn take(trace: &Path) -> Given {
    let file = trace.with_extension(EXTENSION);
    let Ok(given) = read_json(&file) else { return Given::default() };
    fs::remove_file(file).or_log("delete a Terraform's values");
    given
}
