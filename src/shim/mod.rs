//! tfwatch standing in for `terraform` and `tofu` on a wrapper's `PATH`. It gives each Terraform a
//! trace of its own, keeps the wrapper's signals from it, and lets none start during a stop.

mod resident;
mod spare_reader;
mod terminal;
mod unit;

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use bstr::ByteSlice;

use crate::identify::SHIM_ARGUMENT;
use crate::os::program;
use crate::process::Role;
use crate::store::files::create_private_directory;
use crate::store::ledger::Ledger;
use crate::store::run_directory::{self, RunDirectory, Setup, TraceNote};
use crate::tf_log::levels::{self, UserLog, Variables};
use crate::{alias, identify, os, store};

const NAMES: [&str; 2] = ["terraform", "tofu"];

/// The longest interpreter path that every Linux reads from a script's first line, with its argument.
const LONGEST_INTERPRETER: usize = 110;

pub fn stands_in_for(program: &OsStr) -> bool {
    Path::new(program).file_name().is_some_and(|name| NAMES.iter().any(|ours| name == *ours))
}

/// Whether tfwatch was started as the interpreter of a run's shim.
pub fn is_entered(words: &[OsString]) -> bool {
    words.len() > 2 && words[1] == SHIM_ARGUMENT
}

/// Whether this process is part of a live run, even if its environment has been cleared.
pub fn is_inside_run() -> bool {
    RunDirectory::enclosing().is_some() || os::has_ancestor_named(c"tfw-keeper")
}

/// Makes a shim for each name that is on `PATH`, and only those: Terragrunt picks tofu if it finds one.
///
/// A shim is a script that names the real program. Unlike a link to tfwatch, it still runs
/// Terraform after a wrapper has resolved or copied what `command -v` finds.
pub fn install(run: &RunDirectory) -> io::Result<()> {
    create_private_directory(&run.shims())?;
    let fits = |path: &Path| {
        let bytes = path.as_os_str().as_bytes();
        bytes.len() <= LONGEST_INTERPRETER && !bytes.iter().any(u8::is_ascii_whitespace)
    };
    let mut interpreter = env::current_exe()?;
    if !fits(&interpreter) {
        let link = run.shims().join(".tfwatch");
        symlink(&interpreter, &link)?;
        interpreter = link;
    }
    if !fits(&interpreter) {
        return Err(io::Error::other("a script cannot name tfwatch's path as its interpreter"));
    }
    for name in NAMES {
        let Some(real) = alias::find(name.as_ref()) else { continue };
        let real = std::path::absolute(real)?;
        let (interpreter, real) = (interpreter.as_os_str().as_bytes(), real.as_os_str().as_bytes());
        let script = [b"#!", interpreter, b" ", SHIM_ARGUMENT.as_bytes(), b"\n", real].concat();
        let mut file =
            fs::File::options().write(true).create_new(true).mode(0o700).open(run.shims().join(name))?;
        file.write_all(&script).or_else(|error| fs::remove_file(run.shims().join(name)).and(Err(error)))?;
    }
    Ok(())
}

/// Puts the shims first on the command's `PATH`, or leaves them off it where the command is itself
/// a stand-in (a version manager's shim, a script): one that looks for the next `terraform` would
/// find ours, and be run again.
pub fn set_path(command: &mut Command, run: &RunDirectory) {
    let program = Path::new(command.get_program());
    let is_stand_in = stands_in_for(program.as_os_str()) && identify::role_of(program) != Role::Terraform;
    let shims = (!is_stand_in).then(|| run.shims());
    let others = program::search_path().into_iter().filter(|directory| run_of_shims(directory).is_none());
    if let Ok(path) = env::join_paths(shims.into_iter().chain(others))
        && env::var_os("PATH").is_some()
    {
        command.env("PATH", path);
    }
}

/// The run whose shims are in this directory.
fn run_of_shims(directory: &Path) -> Option<RunDirectory> {
    let run = RunDirectory(directory.parent()?.into());
    (run.shims() == directory && run.ledger().exists()).then_some(run)
}

/// Gives the command exactly these `TF_LOG*` variables.
pub fn set_log_variables(command: &mut Command, variables: &Variables) {
    for name in levels::current_variables().keys() {
        command.env_remove(name);
    }
    command.envs(variables);
}

/// Runs the real program, and returns its exit code. `words` are those of a shim's interpreter, or
/// a command line that starts with `terraform` or `tofu`.
pub fn run(words: &[OsString]) -> u8 {
    let named = env::var_os(run_directory::VARIABLE).map(|path| RunDirectory(path.into()));
    if !is_entered(words) {
        return stand_in(words, named, None);
    }
    let script = fs::canonicalize(&words[2]).unwrap_or_else(|_| words[2].clone().into());
    let words = [&[script.file_name().unwrap_or_default().to_owned()], &words[3..]].concat();
    let real = program_named_in(&script);
    match script.parent().and_then(run_of_shims) {
        // The variable has the directory as the supervisor spells it, with any links unresolved.
        Some(run) if named.as_ref().is_some_and(|it| it.0.file_name() == run.0.file_name()) => {
            stand_in(&words, named, real)
        }
        Some(run) => stand_in(&words, Some(run), real),
        // A copy of a shim, which stands for a copy of the program.
        None => {
            real.map_or_else(|| alias::not_found(&words[0]), |real| program::exec(as_named(&real, &words)))
        }
    }
}

/// The program that was on `PATH` when this shim was made.
fn program_named_in(script: &Path) -> Option<PathBuf> {
    let text = fs::read(script).ok()?;
    let real = PathBuf::from(OsStr::from_bytes(text.split_once_str("\n")?.1));
    // A copy that has replaced the program would run itself for ever.
    (real.canonicalize().ok()? != script).then_some(real)
}

fn as_named(real: &Path, words: &[OsString]) -> Command {
    let mut command = Command::new(real);
    command.args(&words[1..]);
    command
}

/// `real` is for a wrapper that found the shim earlier, and has since taken the program off `PATH`.
fn stand_in(words: &[OsString], run: Option<RunDirectory>, real: Option<PathBuf>) -> u8 {
    let Some(mut command) = alias::behind_link(words).or_else(|| Some(as_named(&real?, words))) else {
        return alias::not_found(Path::new(&words[0]).file_name().unwrap_or_default());
    };
    let setup = run.as_ref().and_then(|run| run_directory::read_json::<Setup>(&run.setup()).ok());
    let Some((run, setup)) = run.zip(setup) else { return program::exec(command) };
    set_path(&mut command, &run);
    let variables = log_variables(&run, &setup, words, Path::new(command.get_program()));
    set_log_variables(&mut command, &variables);
    match Ledger::of(&run) {
        Ok(ledger) if store::is_live(&run.0) => resident::run(command, ledger),
        _ => program::exec(command),
    }
}

fn log_variables(run: &RunDirectory, setup: &Setup, words: &[OsString], program: &Path) -> Variables {
    let mut wanted = levels::without_ours(&levels::current_variables(), &setup.given, &setup.set);
    wanted.insert(run_directory::VARIABLE.into(), run.0.to_string_lossy().into());
    let note = TraceNote {
        pid: Some(std::process::id() as i32),
        directory: Some(identify::working_directory(words).to_string_lossy().into()),
        unit: unit::find().map(|unit| unit.to_string_lossy().into()),
        argv: words.iter().map(|word| word.to_string_lossy().into()).collect(),
        variables: identify::invocation_variables(env::vars_os()),
        user_log: UserLog::wanted_in(&wanted),
    };
    match store::is_live(&run.0).then(|| run.add_trace(&note)) {
        Some(Ok(trace)) => levels::for_program(program, words, &wanted, &trace, setup.keep_logs),
        _ => wanted,
    }
}
