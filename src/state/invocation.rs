//! What one Terraform was asked to do, from its command line and its variables.

use std::collections::BTreeMap;
use std::time::Duration;

use super::arguments::{Arguments, GROUPS, argument_variables};
use crate::time::go_duration;

pub const DEFAULT_PARALLELISM: usize = 10;

#[derive(Clone, Debug, Default)]
pub struct Invocation {
    /// Its whole command line. Raw: it may hold secrets.
    pub argv: Vec<String>,
    /// The subcommand and what follows, with what `TF_CLI_ARGS` adds.
    pub arguments: Vec<String>,
    /// The same, taken apart.
    pub parsed: Arguments,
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
        let has_two_words = matches!(&arguments[..], [first, second, ..] if GROUPS.contains(&first.as_str()) && !second.starts_with('-'));
        let length = arguments.len().min(1 + usize::from(has_two_words));
        let added = argument_variables(&arguments[..length]).map(|name| shlex::split(variables.get(&name)?));
        arguments.splice(length..length, added.into_iter().flatten().flatten());
        Self { argv, variables, ..Self::default() }.with_arguments(arguments)
    }

    /// The same with these arguments, such as those that Terraform has logged.
    pub fn with_arguments(self, arguments: Vec<String>) -> Self {
        Self { parsed: Arguments::parse(&arguments).unwrap_or_default(), arguments, ..self }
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
        self.parsed.value("parallelism").and_then(|count| count.parse().ok()).unwrap_or(DEFAULT_PARALLELISM)
    }

    pub fn lock_timeout(&self) -> Option<Duration> {
        go_duration(self.parsed.value("lock-timeout")?)
    }

    pub fn locks(&self) -> bool {
        !self.parsed.is_off("lock")
    }
}

#[test]
fn the_lock_is_off_however_go_spells_that() {
    for (flags, locks) in
        [("", true), ("-lock", true), ("-lock=0", false), ("--lock=False", false), ("-lock=f -lock=1", true)]
    {
        let variables = [("TF_CLI_ARGS_state_rm".to_owned(), flags.to_owned())].into();
        let invocation =
            Invocation::new(["terraform", "state", "rm", "a.b"].map(String::from).into(), variables);
        let logged = Invocation::default().with_arguments(invocation.arguments.clone());
        assert_eq!((invocation.locks(), logged.locks()), (locks, locks), "{flags}");
    }
}
