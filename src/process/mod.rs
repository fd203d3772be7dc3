//! The processes of a run, as data. `os` and `identify` sample them.

pub mod details;
pub mod repetition;
mod tree;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::record::{ProcessState, Program};

use details::ProcessDetails;

pub use tree::{ProcessTree, Subtree};

/// One of a run's trace files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TraceId(pub usize);

/// A process id with its start time, so that a reused id is never taken for the same process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    pub pid: i32,
    pub started: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Process {
    pub id: Identity,
    pub parent: i32,
    pub group: i32,
    pub session: i32,
    /// The name that `ps` shows.
    pub short_name: String,
    pub threads: i64,
    /// For a Terraform, the trace that it holds open, if that is one of ours.
    pub trace: Option<TraceId>,
    /// Raw: it may hold secrets.
    pub argv: Vec<String>,
    /// For a Terraform, those of its variables that [`shapes_invocation`] picks. Raw.
    pub variables: BTreeMap<String, String>,
    pub role: Role,
    pub state: ProcessState,
    /// How long it has existed.
    pub age: Duration,
    /// CPU time so far, with that of the children it has reaped.
    pub cpu: Duration,
    /// Bytes read and written so far, with those of the children it has reaped.
    pub read: u64,
    pub written: u64,
    /// A count that grows whenever it reaps a child.
    pub reaped: u64,
    /// It runs as another user, so `read` and `written` are unknown.
    pub is_hidden: bool,
    /// The device number of its controlling terminal, or zero.
    pub terminal: i32,
    pub details: Option<Box<ProcessDetails>>,
}

impl Process {
    /// Its program's name, which is safe to show.
    pub fn name(&self) -> &str {
        let Some((path, arguments)) = self.argv.split_first() else { return "a command" };
        // A program can rewrite its arguments into one, which then holds its whole command line.
        let is_rewritten = arguments.iter().all(String::is_empty);
        let path = path.split_whitespace().next().filter(|_| is_rewritten).unwrap_or(path);
        path.rsplit('/').next().and_then(|name| name.split_whitespace().next()).unwrap_or("a command")
    }

    pub fn is_terraform(&self) -> bool {
        self.role == Role::Terraform
    }

    /// Also true of the outer of the two processes that Terraform was up to 1.0.
    pub fn is_terraform_or_outer(&self) -> bool {
        matches!(self.role, Role::Terraform | Role::OuterTerraform)
    }

    /// For a Terraform, what it was asked to do.
    pub fn subcommand(&self) -> &str {
        subcommand(self.argv.iter().skip(1).map(String::as_str)).unwrap_or_default()
    }

    /// The part of it that may be shown: never its arguments.
    pub fn program(&self) -> Program {
        Program {
            name: self.name().to_owned(),
            pid: Some(self.id.pid),
            state: Some(self.state),
            ..Program::default()
        }
    }

    pub fn is_shell(&self) -> bool {
        matches!(self.name(), "sh" | "bash" | "dash" | "ash" | "zsh" | "ksh")
    }

    /// The name of the script that it interprets, without its directory.
    pub fn script(&self) -> Option<&str> {
        let language = self.name().trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
        if !self.is_shell() && !matches!(language, "python" | "node" | "ruby" | "perl") {
            return None;
        }
        // After any other option, such as `-c`, the next word may be code or a secret.
        let is_plain_option = |word: &&String| {
            word.strip_prefix('-').is_some_and(|flags| {
                let harmless = if self.is_shell() { "eux" } else { "u" };
                !flags.is_empty() && flags.chars().all(|flag| harmless.contains(flag))
            })
        };
        let path = self.argv.iter().skip(1).find(|word| !is_plain_option(word))?;
        if path.starts_with(['-', '+']) {
            None
        } else {
            path.rsplit('/').next().filter(|name| !name.is_empty())
        }
    }

    /// It only starts the command that it is given.
    fn is_launcher(&self) -> bool {
        self.is_shell()
            || matches!(self.name(), "env" | "nice" | "nohup" | "sudo" | "time" | "timeout" | "xargs")
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    Terraform,
    /// It only relays for the Terraform that is its child, as Terraform did up to 1.0.
    OuterTerraform,
    Terragrunt,
    /// A plugin that Terraform started.
    Provider,
    #[default]
    Other,
}

/// The first of a tool's arguments that is no option.
pub fn subcommand<'a, Word: AsRef<[u8]> + ?Sized>(
    mut arguments: impl Iterator<Item = &'a Word>,
) -> Option<&'a Word> {
    arguments.find(|word| !word.as_ref().starts_with(b"-"))
}

/// A program's name as a person types it. GitHub's setup actions run it as `terraform-bin`, behind a wrapper.
pub fn typed_name(program: &str) -> &str {
    let file = program.rsplit(['/', '\\']).next().unwrap_or_default();
    file.trim_end_matches(".exe").trim_end_matches("-bin")
}

/// Which tool a program is, also under a name such as `terraform-1.5` or `terraform-bin`.
pub fn tool_named(program: &str) -> Option<&'static str> {
    let name = typed_name(program);
    let is_version =
        |rest: &str| rest.chars().all(|letter| letter.is_ascii_digit() || "-_.v".contains(letter));
    ["terraform", "tofu", "terragrunt"]
        .into_iter()
        .find(|tool| name.strip_prefix(tool).is_some_and(is_version))
}

/// Whether a variable changes what a Terraform command line means.
pub fn shapes_invocation(name: &str) -> bool {
    let is_terragrunts =
        name.starts_with("TERRAGRUNT_") || name.starts_with("TG_") && !name.starts_with("TG_CTX_");
    matches!(name, "TF_WORKSPACE" | "TF_DATA_DIR" | "AWS_PROFILE")
        || is_terragrunts
        || name.starts_with("TF_CLI_ARGS")
        || name.starts_with("TF_VAR_")
}

/// Up to 0.14, Terraform runs its provisioners as plugins from its own executable.
pub fn is_provisioner(argv: &[String]) -> bool {
    argv.iter().take(2).any(|word| word == "internal-plugin")
}

#[test]
fn a_name_holds_no_argument() {
    for (argv, name) in [
        (&["/opt/my tools/psql", "-c", "x"][..], "psql"),
        (&["npm exec deploy https://hooks.test/s3cret", "", ""], "npm"),
        (&[], "a command"),
    ] {
        let argv = argv.iter().map(ToString::to_string).collect();
        assert_eq!(Process { argv, ..Process::default() }.name(), name);
    }
}

#[test]
fn a_script_is_named_and_code_is_not() {
    for (line, script) in [
        ("/bin/bash ./scripts/wait-for-db.sh hunter2", Some("wait-for-db.sh")),
        ("sh -eu /opt/up.sh", Some("up.sh")),
        ("python3.12 -u migrate.py", Some("migrate.py")),
        ("sh -ec hunter2", None),
        ("node -e hunter2", None),
        ("python3 - hunter2", None),
        ("psql hunter2", None),
    ] {
        let argv = line.split(' ').map(str::to_owned).collect();
        assert_eq!(Process { argv, ..Process::default() }.script(), script, "{line}");
    }
}
