//! Gathers the values that a Terraform was given, and passes them from its shim to the supervisor.

use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::Path;

use super::run_directory::{read_json, write_json};
use crate::declared::variables::automatic_files;
use crate::failure::OrLog;
use crate::identify::WorkingDirectory;
use crate::masking::Given;
use crate::state::arguments::{Arguments, flags_in_variable};

const EXTENSION: &str = "given";
const LARGEST_FILE: u64 = 4 << 20;

/// From its arguments, its environment and the files of variables and backend settings that it reads in `directory`.
pub fn gather(
    argv: &[String],
    variables: impl IntoIterator<Item = (OsString, OsString)>,
    directory: &Path,
) -> Given {
    let variables: Vec<_> = variables.into_iter().collect();
    let mut arguments = Arguments::parse(argv).unwrap_or_default();
    for (_, value) in variables.iter().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"TF_CLI_ARGS"))
    {
        arguments.flags.extend(flags_in_variable(&value.to_string_lossy()));
    }

    let mut given = Given::to(argv, variables);
    let named = arguments.values("var-file").chain(arguments.values("backend-config"));
    for name in named.map(str::to_owned).chain(automatic_files(&WorkingDirectory(directory.into()))) {
        let file = directory.join(name);
        // Reading a pipe, as in `-var-file=<(...)`, would take the values away from Terraform.
        if file.metadata().is_ok_and(|it| it.is_file() && it.len() <= LARGEST_FILE)
            && let Some(bytes) = fs::read(file).or_log("read a variable file")
        {
            given.add_variable_file(&String::from_utf8_lossy(&bytes));
        }
    }
    given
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

#[test]
fn a_file_is_read_wherever_it_is_named() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("s.hcl"), b"# caf\xe9\npassword = \"correct horse\"").unwrap();
    for (line, variable, is_read) in [
        ("terraform apply -var-file s.hcl", "", true),
        ("terraform init -backend-config=s.hcl", "", true),
        ("terraform apply", "-lock=false -var-file='s.hcl'", true),
        ("terraform apply", "", false),
    ] {
        let variables = [("TF_CLI_ARGS_apply".into(), variable.into())];
        let given = gather(&shlex::split(line).unwrap(), variables, directory.path());
        assert_eq!(format!("{given:?}").contains("correct horse"), is_read, "{line} {variable}");
    }
}
