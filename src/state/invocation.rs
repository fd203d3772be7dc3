//! What one Terraform was asked to do, from its command line and its variables.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::SignedDuration;

pub const DEFAULT_PARALLELISM: usize = 10;

#[derive(Clone, Debug, Default)]
pub struct Invocation {
    /// Its whole command line. Raw: it may hold secrets.
    pub argv: Vec<String>,
    /// The subcommand and what follows, with what `TF_CLI_ARGS` adds.
    pub arguments: Vec<String>,
    /// The variables that [`shapes_invocation`](crate::process::shapes_invocation) picks. Raw: those of
    /// `TF_VAR_*` and `TF_CLI_ARGS*` may hold secrets.
    pub variables: BTreeMap<String, String>,
}

/// What a subcommand may do to state outside an apply walk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// `plan`, `apply`, `destroy`, `refresh` and `import`: lock, read, walk a graph, perhaps save.
    Operation,
    /// `init`, `get` and `providers`.
    Install,
    /// `output`, `show`, `state pull` and their like.
    Inspect,
    /// `test`, which has to destroy what it made.
    Test,
    /// `state rm`, `taint` and their like: lock, read, write and unlock, with no graph.
    Edit,
    Unknown,
}

impl Invocation {
    /// Works out the arguments as Terraform does: those in variables go right after the subcommand.
    pub fn new(argv: Vec<String>, variables: BTreeMap<String, String>) -> Self {
        let mut arguments: Vec<_> =
            argv.iter().skip(1).skip_while(|word| word.starts_with("-chdir=")).cloned().collect();
        let has_two_words =
            matches!(arguments.first().map(String::as_str), Some("state" | "workspace" | "providers"))
                && arguments.get(1).is_some_and(|word| !word.starts_with('-'));
        let length = arguments.len().min(1 + usize::from(has_two_words));
        let own = format!("TF_CLI_ARGS_{}", arguments[..length].join("_").replace('-', "_"));
        let added = [&own, "TF_CLI_ARGS"].into_iter().filter_map(|name| shlex::split(variables.get(name)?));
        arguments.splice(length..length, added.flatten());
        Self { argv, arguments, variables }
    }

    pub fn subcommand(&self) -> &str {
        self.arguments.first().map_or("", String::as_str)
    }

    pub fn purpose(&self) -> Purpose {
        match (self.subcommand(), self.arguments.get(1).map_or("", String::as_str)) {
            ("plan" | "apply" | "destroy" | "refresh" | "import" | "query", _) => Purpose::Operation,
            ("init" | "get" | "providers", _) => Purpose::Install,
            (
                "output" | "show" | "validate" | "graph" | "console" | "version" | "modules" | "metadata",
                _,
            )
            | ("state", "pull" | "list" | "show" | "identities")
            | ("workspace", "list" | "show") => Purpose::Inspect,
            ("test", _) => Purpose::Test,
            ("state" | "workspace" | "taint" | "untaint" | "force-unlock", _) => Purpose::Edit,
            _ => Purpose::Unknown,
        }
    }

    pub fn chdir(&self) -> Option<&str> {
        self.argv.iter().find_map(|word| word.strip_prefix("-chdir="))
    }

    pub fn parallelism(&self) -> usize {
        self.values("parallelism").last().and_then(|count| count.parse().ok()).unwrap_or(DEFAULT_PARALLELISM)
    }

    pub fn lock_timeout(&self) -> Option<Duration> {
        self.values("lock-timeout").last()?.parse::<SignedDuration>().ok()?.try_into().ok()
    }

    pub fn locks(&self) -> bool {
        self.values("lock").last() != Some("false")
    }

    /// Each value of an option, given as `-name=value`, `-name value` or with two dashes.
    pub fn values<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.arguments.iter().enumerate().filter_map(move |(index, word)| {
            match word.strip_prefix('-')?.trim_start_matches('-').strip_prefix(name)? {
                "" => self.arguments.get(index + 1).map(String::as_str),
                rest => rest.strip_prefix('='),
            }
        })
    }
}
