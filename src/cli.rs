//! The command line. Help, the man page and completions all come from these definitions.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{CommandFactory, Parser};

use crate::process::tool_named;
use crate::report::Format;
use crate::settings::{Flags, RunArgs};

const LIVE_RUN: &str = "A run id, or the start of one [default: the live run started in this directory]";
const RUN: &str =
    "A run id, or the start of one [default: the live run started in this directory, or else the newest]";

const AFTER_HELP: &str = "\
Examples:
  tfwatch -- terraform apply
  tfwatch --stall 5m --report run.json -- terragrunt run --all plan
  tfwatch start -- tofu apply
  tfwatch status --watch
  tfwatch explain terraform.log

Exit codes: the command's own; 124 after a stall or --timeout; 130 or 143 when you stopped it; \
125 for tfwatch's own error; 126 or 127 for a command that cannot run.";

/// Supervises Terraform, OpenTofu and Terragrunt: ends a hung run with one interrupt, and says why.
#[derive(Debug, Parser)]
#[command(
    version,
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true,
    arg_required_else_help = true,
    override_usage = "tfwatch [OPTIONS] -- <COMMAND>...\n       tfwatch <SUBCOMMAND>",
    subcommand_value_name = "SUBCOMMAND",
    subcommand_help_heading = "Subcommands",
    after_help = AFTER_HELP
)]
pub struct Cli {
    #[command(subcommand)]
    pub action: Option<Subcommand>,
    #[command(flatten)]
    pub run: RunArgs,
}

#[derive(Debug, clap::Subcommand)]
pub enum Subcommand {
    /// Run a command as a systemd user service, print its run id and return
    Start(RunArgs),
    /// Show live and recent runs: how far they are, what is in flight, and the time left
    Status {
        /// Only this run
        run: Option<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
        /// Follow a live run until it ends; q leaves
        #[arg(long, short, conflicts_with = "json")]
        watch: bool,
    },
    /// Wait until a run has ended, and exit with its code
    Wait {
        #[arg(help = RUN)]
        run: Option<String>,
    },
    /// Print the output that was kept of a run
    Logs {
        #[arg(help = RUN)]
        run: Option<String>,
        /// Go on printing until the run ends
        #[arg(long, short)]
        follow: bool,
    },
    /// Show earlier runs: usual and longest times, longest silences, and stalls
    History(HistoryArgs),
    /// Show a run's recent output, then its live terminal, and exit with its code; Ctrl-] detaches
    Attach {
        #[arg(help = RUN)]
        run: Option<String>,
    },
    /// Give a live run more time
    #[command(allow_missing_positional = true)]
    Extend {
        #[arg(help = LIVE_RUN)]
        run: Option<String>,
        /// A duration such as 30m, or "never"
        #[arg(value_name = "DURATION|never")]
        by: String,
    },
    /// Interrupt a live run, once
    Stop {
        #[arg(help = LIVE_RUN)]
        run: Option<String>,
        /// Also end the providers, which can lose a resource from state; given again, kill Terraform
        #[arg(long)]
        force: bool,
    },
    /// Print a run's record, safe to share
    Report {
        /// A run id, or a file that --report wrote [default: the newest run started in this directory]
        run: Option<String>,
        /// How to print it
        #[arg(long, value_enum, default_value_t)]
        format: Format,
        /// Ask your aws CLI for open AWS Health events in the regions of the stuck calls
        #[arg(long)]
        aws_health: bool,
    },
    /// Diagnose a saved CI log, console output or TF_LOG file
    Explain {
        /// The log, or - for stdin
        #[arg(value_name = "FILE|-")]
        file: PathBuf,
        /// How to print it
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Print the settings in force, and where each came from
    Config {
        #[command(flatten)]
        flags: Flags,
    },
    /// Print shell completions
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man,
    /// Supervise a command as the main process of your own systemd unit
    Service(RunArgs),
    #[command(hide = true)]
    TakeHandover { file: PathBuf },
    /// A unit's ExecStopPost: interrupt what survives of its run, once, and wait
    #[command(hide = true)]
    ServiceStopped,
}

#[derive(Debug, clap::Args)]
pub struct HistoryArgs {
    /// Files that --report wrote [default: the runs started in this directory]
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Print settings for tfwatch.toml that would have spared every run that finished
    #[arg(long, conflicts_with = "json")]
    pub rules: bool,
}

/// What was probably meant by these words, which did not parse.
pub fn hint(words: &[OsString]) -> Option<String> {
    let cli = Cli::command();
    let has_separator = words.iter().any(|word| word == "--");
    let own: Vec<_> =
        words.iter().skip(1).take_while(|word| *word != "--").map(|it| it.to_string_lossy()).collect();
    let first = own.first()?;
    let separator = "The command goes after two dashes, as in: tfwatch -- terraform apply".to_owned();
    if let Some(subcommand) = cli.find_subcommand(first.as_ref()) {
        let has_format = subcommand.get_arguments().any(|it| it.get_id() == "format");
        if has_format && own.iter().any(|word| word == "--json") {
            return Some(format!("For JSON, write: tfwatch {first} --format json"));
        }
        return (!has_separator && subcommand.get_arguments().any(clap::Arg::is_last_set))
            .then_some(separator);
    }
    let names = || cli.get_subcommands().filter(|it| !it.is_hide_set()).map(clap::Command::get_name);
    let has_terraform = own.iter().any(|word| tool_named(word).is_some());
    if let Some(name) =
        names().find(|name| first.starts_with('-') && !has_terraform && own.iter().any(|it| it == name))
    {
        return Some(format!("The subcommand goes before its options, as in: tfwatch {name} {first} ..."));
    }
    match names().find(|name| strsim::damerau_levenshtein(first, name) <= name.len() / 4) {
        Some(name) => Some(format!("Did you mean: tfwatch {name}")),
        None => (!has_separator).then_some(separator),
    }
}

/// Hidden subcommands are left out, which the generators would not do by themselves.
pub fn completions(shell: clap_complete::Shell) -> Vec<u8> {
    let full = Cli::command();
    let visible = full.get_subcommands().filter(|it| !it.is_hide_set()).cloned();
    let mut command = clap::Command::new("tfwatch")
        .args(full.get_arguments())
        .subcommands(visible)
        .subcommand_negates_reqs(true)
        .version(env!("CARGO_PKG_VERSION"));
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "tfwatch", &mut script);
    script
}

/// One page: the main command, then a section for each subcommand.
pub fn man_page() -> std::io::Result<Vec<u8>> {
    let mut command = Cli::command().disable_help_subcommand(true);
    command.build();
    let mut page = Vec::new();
    let man = clap_mangen::Man::new(command.clone());
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_options_section(&mut page)?;
    for subcommand in command.get_subcommands().filter(|it| !it.is_hide_set()) {
        let man = clap_mangen::Man::new(subcommand.clone());
        let mut section = Vec::new();
        man.render_synopsis_section(&mut section)?;
        man.render_description_section(&mut section)?;
        man.render_options_section(&mut section)?;
        let section =
            String::from_utf8_lossy(&section).replace(".SH DESCRIPTION", ".PP").replace(".SH OPTIONS\n", "");
        page.extend(
            section
                .replace(".SH SYNOPSIS", &format!(".SH TFWATCH {}", subcommand.get_name().to_uppercase()))
                .bytes(),
        );
    }
    man.render_extra_section(&mut page)?;
    Ok(page)
}
