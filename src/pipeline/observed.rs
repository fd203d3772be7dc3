//! What the supervisor tells the pipeline about the world, beside the bytes of traces and output.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TraceId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    /// Also both streams, when they are the same file or terminal.
    Stdout,
    Stderr,
}

/// Who writes a trace.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// Terraform's working directory. Unknown for the trace that any Terraform may share.
    pub directory: Option<String>,
    /// The Terragrunt unit's directory.
    pub unit: Option<String>,
}

/// Whether the run is waiting for a person.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Attention {
    #[default]
    NotNeeded,
    /// Something reads the terminal, and someone is at it.
    Prompt,
    /// Something reads a terminal that one has to attach to.
    DetachedPrompt,
    /// Ctrl-Z, or output blocked by a slow reader.
    Held,
}

/// Every process of the run at one moment.
#[derive(Clone, Debug, Default)]
pub struct Sample {
    pub terraforms: Vec<TerraformSample>,
    /// Wrappers, hooks and a script's other steps: all that is not at or below a Terraform.
    pub others: Vec<Process>,
}

#[derive(Clone, Debug)]
pub struct TerraformSample {
    /// The trace that it holds open, if that is one of ours.
    pub trace: Option<TraceId>,
    pub process: Process,
    /// Parents before children. A nested Terraform is listed here too.
    pub descendants: Vec<Process>,
}

#[derive(Clone, Debug, Default)]
pub struct Process {
    pub pid: i32,
    pub parent: i32,
    /// Raw: it may hold secrets.
    pub argv: Vec<String>,
    pub role: Role,
    /// The kernel's letter: `R`, `S`, `D`, `T`.
    pub state: char,
    /// How long it has existed.
    pub age: Duration,
    /// CPU time so far, with that of the children it has reaped.
    pub cpu: Duration,
    /// Bytes read and written so far, with those of the children it has reaped and of its open connections.
    pub read: u64,
    pub written: u64,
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

    pub fn is_shell(&self) -> bool {
        matches!(self.name(), "sh" | "bash" | "dash" | "ash" | "zsh" | "ksh")
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    Terraform,
    Terragrunt,
    /// A plugin that Terraform started.
    Provider,
    #[default]
    Other,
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
