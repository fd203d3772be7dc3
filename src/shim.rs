//! tfwatch standing in for `terraform` and `tofu` on a wrapper's `PATH`. It gives each Terraform a
//! trace of its own, and lets none start once the run is stopping.

use std::env;
use std::ffi::{CStr, OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::os::program;
use crate::process::Role;
use crate::store::files::create_private_directory;
use crate::store::ledger::Ledger;
use crate::store::run_directory;
use crate::store::run_directory::{RunDirectory, Setup, TraceNote};
use crate::tf_log::levels;
use crate::tf_log::levels::{UserLog, Variables};
use crate::{identify, os};

/// The process name of a shim that has refused to start its Terraform.
pub const AT_THE_GATE: &CStr = c"tfw-gate";

const NAMES: [&str; 2] = ["terraform", "tofu"];

pub fn stands_in_for(program: &OsStr) -> bool {
    Path::new(program).file_name().is_some_and(|name| NAMES.iter().any(|ours| name == *ours))
}

/// Whether tfwatch was started as the interpreter of a run's shim.
pub fn is_entered(words: &[OsString]) -> bool {
    words.len() > 2 && words[1] == "--as-shim"
}

/// Whether this process is part of a live run, even if its environment has been cleared.
pub fn is_inside_run() -> bool {
    RunDirectory::enclosing().is_some() || os::has_ancestor_named(c"tfw-keeper")
}

/// Makes a shim for each name that is on `PATH`, and only those: Terragrunt picks tofu if it finds one.
pub fn install(run: &RunDirectory) -> io::Result<()> {
    create_private_directory(&run.shims())?;
    let (tfwatch, path) = (env::current_exe()?, program::search_path());
    let present = NAMES.iter().filter(|name| program::find(name.as_ref(), &path).is_some());
    present.into_iter().try_for_each(|name| symlink(&tfwatch, run.shims().join(name)))
}

/// Puts the shims first on the command's `PATH`, or leaves them off it where the command is itself
/// a stand-in (a version manager's shim, a script): one that looks for the next `terraform` would
/// find ours, and be run again.
pub fn set_path(command: &mut Command, run: &RunDirectory) {
    let program = Path::new(command.get_program());
    let is_stand_in = stands_in_for(program.as_os_str()) && identify::role_of(program) != Role::Terraform;
    let shims = (!is_stand_in).then(|| run.shims());
    if let Ok(path) = env::join_paths(shims.into_iter().chain(without_shims()))
        && env::var_os("PATH").is_some()
    {
        command.env("PATH", path);
    }
}

fn without_shims() -> Vec<PathBuf> {
    let is_shims = |directory: &PathBuf| {
        directory.ends_with("bin")
            && directory.parent().is_some_and(|run| RunDirectory(run.into()).ledger().exists())
    };
    program::search_path().into_iter().filter(|directory| !is_shims(directory)).collect()
}

/// Gives the command exactly these `TF_LOG*` variables.
pub fn set_log_variables(command: &mut Command, variables: &Variables) {
    for name in levels::current_variables().keys() {
        command.env_remove(name);
    }
    command.envs(variables);
}

/// Becomes the real program. Returns, with an exit code, only if it does not start.
pub fn run(words: &[OsString]) -> u8 {
    let name = Path::new(&words[0]).file_name().unwrap_or_default();
    let own = env::current_exe().ok();
    let mut path = without_shims();
    path.retain(|directory| directory.join(name).canonicalize().ok() != own);
    let Some(real) = program::find(name, &path) else {
        let (message, code) = program::cannot_run(name, &io::ErrorKind::NotFound.into());
        let _ = writeln!(io::stderr(), "{message}");
        return code;
    };
    let mut command = program::command(words, Some(&real));
    if Path::new(&words[0]) != name {
        std::os::unix::process::CommandExt::arg0(&mut command, &real);
    }
    let run = env::var_os(run_directory::VARIABLE).map(|path| RunDirectory(path.into()));
    if run.as_ref().is_some_and(Ledger::says_stopping) {
        let _ = writeln!(io::stderr(), "tfwatch: not starting {}: the run is stopping", name.display());
        // Failing at once would let the wrapper go on to its next command before it is frozen.
        os::name_process(AT_THE_GATE);
        std::thread::sleep(std::time::Duration::from_secs(2));
        return 1;
    }
    match run.and_then(|run| Some((run_directory::read_json::<Setup>(&run.setup()).ok()?, run))) {
        Some((setup, run)) => {
            set_path(&mut command, &run);
            set_log_variables(&mut command, &log_variables(&run, &setup, words));
        }
        None => drop(command.env("PATH", env::join_paths(path).unwrap_or_default())),
    }
    program::exec(command)
}

fn log_variables(run: &RunDirectory, setup: &Setup, words: &[OsString]) -> Variables {
    let mut current = levels::current_variables();
    // Below another shimmed Terraform, the path is that one's trace.
    if current.get(levels::PATH).is_some_and(|path| Path::new(path).starts_with(&run.0)) {
        current.insert(levels::PATH.into(), run.shared_trace().to_string_lossy().into());
    }
    let mut wanted = levels::without_ours(&current, &setup.given, &setup.set);
    wanted.insert(run_directory::VARIABLE.into(), run.0.to_string_lossy().into());
    let here = env::current_dir().unwrap_or_default();
    let unit: PathBuf = here.iter().take_while(|part| *part != ".terragrunt-cache").collect();
    let note = TraceNote {
        pid: Some(std::process::id() as i32),
        directory: Some(identify::working_directory(words).to_string_lossy().into()),
        unit: identify::has_ancestor(Role::Terragrunt).then(|| unit.to_string_lossy().into()),
        argv: words.iter().map(|word| word.to_string_lossy().into()).collect(),
        variables: identify::invocation_variables(env::vars_os()),
        user_log: UserLog::wanted_in(&wanted),
    };
    match crate::store::is_live(&run.0).then(|| run.add_trace(&note)) {
        Some(Ok(trace)) => levels::for_trace(&wanted, &trace, setup.keep_logs),
        _ => wanted,
    }
}
