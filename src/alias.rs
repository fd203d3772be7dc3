//! Finds the program behind the name `terraform`, `tofu` or `terragrunt`.
//!
//! Several things on `PATH` may have that name: an alias (the user's own link to tfwatch), a run's
//! shim, a wrapper script, a version manager, and the real program. Each of the first four looks
//! the name up again, so a call must never go back to one that it has come through.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use bstr::ByteSlice;

use crate::failure::OrLog;
use crate::os::program;
use crate::process::{subcommand, tool_named};

/// Lists the programs that a call has come through, as `CALL|FILE FILE...`.
const PASSED: &str = "TFWATCH_PASSED";

/// The program's file name, if that is a tool's. Atlantis adds a version, as in `terraform1.9.8`.
pub fn tool_name(program: &OsStr) -> Option<&OsStr> {
    let name = Path::new(program).file_name()?;
    tool_named(name.to_str()?).and(Some(name))
}

/// Whether this word is a tool's bare name, or the path of a link to tfwatch.
pub fn needs_lookup(program: &OsStr) -> bool {
    tool_name(program).is_some_and(|name| name == program || is_tfwatch(program.as_ref()))
}

/// Whether the call only prints a version or help, formats files, or completes a word for a shell.
/// Editors and shells make these calls all the time, and they hold no lock or state.
pub fn is_trivial(words: &[OsString]) -> bool {
    let trivial = ["version", "-version", "--version", "-v", "-help", "--help", "-h", "fmt"];
    words.get(1).is_none_or(|word| trivial.iter().any(|it| word == it)) || env::var_os("COMP_LINE").is_some()
}

/// The command for the words that a user gave.
pub fn command(words: &[OsString]) -> Command {
    if needs_lookup(&words[0]) {
        return behind_link(words).unwrap_or_else(|| program::command(words, None));
    }
    program::command(words, program::find(&words[0], &program::search_path()).as_deref())
}

/// Becomes the command. Returns, with an exit code, only if it does not start.
pub fn exec(words: &[OsString]) -> u8 {
    match tool_name(&words[0]).filter(|_| needs_lookup(&words[0])) {
        Some(name) => behind_link(words).map_or_else(|| not_found(name), program::exec),
        None => program::exec(command(words)),
    }
}

/// Says that nothing but tfwatch and its wrappers has this name, and returns the exit code.
pub fn not_found(name: &OsStr) -> u8 {
    let (message, code) = program::cannot_run(name, &io::ErrorKind::NotFound.into());
    writeln!(io::stderr(), "{message}").or_log("write to stderr");
    code
}

/// The first program of this name on `PATH` that is not tfwatch.
pub fn find(name: &OsStr) -> Option<PathBuf> {
    candidates(name).next()
}

/// The command for the next program that has the name of `words[0]`.
pub fn behind_link(words: &[OsString]) -> Option<Command> {
    let name = Path::new(&words[0]).file_name()?;
    let mut found = candidates(name).peekable();
    let mut route = None;
    // The common case needs no look at other processes.
    let next = if found.peek().is_some_and(|first| callers::is_real_tool(first)) {
        found.next()?
    } else {
        let route = route.insert(Route::so_far(name, &words[1..]));
        found.find(|candidate| !route.has_passed(candidate))?
    };
    tracing::debug!(program = %next.display(), "found the program behind {}", name.display());
    let mut command = program::command(words, Some(&next));
    if words[0] != name {
        command.arg0(&next);
    }
    match route {
        Some(route) => command.env(PASSED, route.through(&next)),
        None => command.env_remove(PASSED),
    };
    Some(command)
}

/// The programs of this name, without tfwatch's links. Started through a link, tfwatch looks first
/// at what follows that link on `PATH`, since what comes before it may be the caller.
fn candidates(name: &OsStr) -> impl Iterator<Item = PathBuf> {
    let mut path = program::search_path();
    let started_as = env::args_os().next().unwrap_or_default();
    if tool_name(&started_as) == Some(name)
        && let Some(link) = path.iter().position(|directory| is_own_executable(&directory.join(name)))
    {
        path.rotate_left(link);
    }
    path.into_iter()
        .filter_map(move |directory| program::find(name, &[directory]))
        .filter(|it| !is_tfwatch(it))
}

/// Whether this is a link to this executable, or a run's shim.
fn is_tfwatch(path: &Path) -> bool {
    let is_shim = || {
        let mut start = Vec::new();
        File::open(path).and_then(|file| file.take(512).read_to_end(&mut start)).ok()?;
        Some(start.strip_prefix(b"#!")?.lines().next()?.ends_with(b" --as-shim"))
    };
    is_own_executable(path) || (path.is_file() && is_shim() == Some(true))
}

fn is_own_executable(path: &Path) -> bool {
    file_id(path).is_some_and(|id| env::current_exe().is_ok_and(|own| file_id(&own) == Some(id)))
}

fn file_id(path: &Path) -> Option<String> {
    path.metadata().ok().map(|file| format!("{}.{}", file.dev(), file.ino()))
}

/// The wrappers and version managers that one call has come through.
struct Route {
    /// Tells this call from those that inherit its variables: a wrapper's own `terraform init`, or
    /// the Terraform that a provisioner starts. Those begin again with the first program on `PATH`.
    call: String,
    files: Vec<String>,
}

impl Route {
    fn so_far(name: &OsStr, arguments: &[OsString]) -> Self {
        let subcommand = subcommand(arguments.iter().map(|word| word.as_bytes())).unwrap_or_default();
        let above = callers::above(name, subcommand);
        let call = format!("{} {} {}", name.display(), subcommand.as_bstr(), above.tools);
        let listed = env::var(PASSED).unwrap_or_default();
        let listed = listed.strip_prefix(&format!("{call}|")).unwrap_or_default();
        let mut files: Vec<_> = listed.split_whitespace().map(String::from).collect();
        files.extend(above.scripts.iter().filter_map(|script| file_id(script)));
        Self { call, files }
    }

    fn has_passed(&self, program: &Path) -> bool {
        file_id(program).is_some_and(|id| self.files.contains(&id))
    }

    /// The value of `PASSED` for this program.
    fn through(mut self, program: &Path) -> String {
        self.files.extend(file_id(program));
        format!("{}|{}", self.call, self.files.join(" "))
    }
}

/// What this process's ancestors are doing.
#[derive(Default)]
struct Above {
    /// How many of them are a real Terraform or Terragrunt.
    tools: usize,
    /// The scripts, below the nearest of those, that were called by the same name and subcommand.
    scripts: Vec<PathBuf>,
}

#[cfg(target_os = "linux")]
mod callers {
    use super::*;
    use crate::identify::role_of;
    use crate::process::Role;

    pub fn is_real_tool(program: &Path) -> bool {
        role_of(program) != Role::Other
    }

    pub fn above(name: &OsStr, wanted: &[u8]) -> Above {
        let mut above = Above::default();
        for executable in crate::os::ancestor_executables() {
            if is_real_tool(&executable) {
                above.tools += 1;
            } else if above.tools == 0 {
                above.scripts.extend(script_of(&executable, name, wanted));
            }
        }
        above
    }

    /// An interpreter's command line is its own name, at most one option, the script and its arguments.
    fn script_of(executable: &Path, name: &OsStr, wanted: &[u8]) -> Option<PathBuf> {
        let line = std::fs::read(executable.with_file_name("cmdline")).ok()?;
        let mut words =
            line.split_str("\0").skip(1).skip_while(|word| word.starts_with(b"-") && *word != b"--");
        let script = Path::new(OsStr::from_bytes(words.next()?));
        let is_same_call =
            script.file_name() == Some(name) && subcommand(words).unwrap_or_default() == wanted;
        is_same_call.then(|| executable.with_file_name("cwd").join(script))
    }
}

#[cfg(not(target_os = "linux"))]
mod callers {
    use super::*;

    pub fn is_real_tool(_: &Path) -> bool {
        false
    }

    pub fn above(_: &OsStr, _: &[u8]) -> Above {
        Above::default()
    }
}

#[test]
fn a_tool_is_known_by_its_file_name_alone() {
    for (path, name) in [
        (&b"/opt/caf\xe9/terraform"[..], Some("terraform")),
        (b"bin/terraform1.9.8", Some("terraform1.9.8")),
        (b"/opt/terraform/tfwatch", None),
        (b"terraform-docs", None),
    ] {
        assert_eq!(tool_name(OsStr::from_bytes(path)), name.map(OsStr::new));
    }
}
