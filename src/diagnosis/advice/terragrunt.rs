//! A Terragrunt command line, parted into Terragrunt's own flags and what it passes to Terraform.

use std::collections::BTreeMap;
use std::path::Path;

use crate::state::arguments::{self, Arguments, Effect, Flag};

/// The subcommands that every Terragrunt passes on without `run --`.
const SHORTCUTS: [&str; 12] = [
    "apply",
    "destroy",
    "force-unlock",
    "import",
    "init",
    "output",
    "plan",
    "refresh",
    "show",
    "state",
    "test",
    "validate",
];

/// Flags with a value that decide how a unit is run, whichever units are chosen. Here and below,
/// names are without the `terragrunt-` that they used to start with.
const UNIT_VALUES: [&str; 17] = [
    "auth-provider-cmd",
    "config",
    "download-dir",
    "experiment",
    "feature",
    "iam-assume-role",
    "iam-assume-role-duration",
    "iam-assume-role-session-name",
    "iam-assume-role-web-identity-token",
    "iam-role",
    "iam-web-identity-token",
    "provider-cache-dir",
    "source",
    "source-map",
    "tf-path",
    "tfpath",
    "version-manager-file-name",
];

/// The other flags that take a value.
const RUN_VALUES: [&str; 28] = [
    "cas-clone-depth",
    "exclude-dir",
    "excludes-file",
    "filter",
    "filters-file",
    "graph-root",
    "include-dir",
    "json-out-dir",
    "log-custom-format",
    "log-format",
    "log-level",
    "modules-that-include",
    "no-tip",
    "out-dir",
    "parallelism",
    "provider-cache-hostname",
    "provider-cache-port",
    "provider-cache-registry-names",
    "provider-cache-token",
    "queue-exclude-dir",
    "queue-excludes-file",
    "queue-include-dir",
    "queue-include-units-reading",
    "report-file",
    "report-format",
    "report-schema-file",
    "strict-control",
    "working-dir",
];

/// The flags that make one command run in several units.
const MANY_UNITS: [&str; 5] = ["a", "all", "graph", "filter", "filter-affected"];

/// How a Terragrunt takes a subcommand that has no shortcut.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Syntax {
    /// `terragrunt run -- untaint`
    Run,
    /// `terragrunt untaint`, beside `run-all` and `--terragrunt-*`.
    Old,
    /// The command line does not show. It is written for a Terragrunt that has `run`.
    #[default]
    Unknown,
}

/// What a line or a setting is about.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reach {
    #[default]
    Unit,
    /// Which units are run, and from where.
    Run,
}

#[derive(Clone, Debug, Default)]
pub struct TerragruntLine {
    pub syntax: Syntax,
    pub reach: Reach,
    /// The flags that variables such as `TG_ALL` stand for.
    from_variables: Vec<Flag>,
    /// Terragrunt's own subcommand, such as `run-all` or `stack run`. Empty for a shortcut.
    verbs: Vec<String>,
    flags: Vec<Flag>,
    pub passed_on: Option<Arguments>,
}

fn bare(name: &str) -> &str {
    name.strip_prefix("terragrunt-").unwrap_or(name)
}

/// `working-dir` for `TG_WORKING_DIR`.
fn flag_of_variable(name: &str) -> Option<String> {
    let rest = name.strip_prefix("TG_").or(name.strip_prefix("TERRAGRUNT_"))?;
    Some(rest.to_lowercase().replace('_', "-"))
}

/// There is no answer for a variable that is not Terragrunt's.
pub fn variable_reach(name: &str) -> Option<Reach> {
    let flag = flag_of_variable(name)?;
    let chooses_units = MANY_UNITS.contains(&flag.as_str()) || flag == "working-dir";
    Some(if chooses_units { Reach::Run } else { Reach::Unit })
}

fn takes_value(name: &str) -> bool {
    UNIT_VALUES.contains(&bare(name)) || RUN_VALUES.contains(&bare(name))
}

/// Both programs take one dash or two, but by custom Terragrunt's flags have two.
fn is_terraforms(word: &str) -> bool {
    let name = word.trim_start_matches('-').split('=').next().unwrap_or_default();
    let is_known = arguments::effect_of(name) != Effect::Other || arguments::takes_value(name);
    match word.starts_with("--") {
        true => is_known && !takes_value(name),
        false => is_known || !(takes_value(name) || matches!(bare(name), "a" | "all" | "non-interactive")),
    }
}

impl TerragruntLine {
    /// Takes the words after the program.
    pub fn parse(words: &[String], variables: &BTreeMap<String, String>) -> Self {
        let set = variables.iter().filter(|(_, value)| *value != "false");
        let from_variables =
            set.filter_map(|(name, value)| Some(Flag::new(&flag_of_variable(name)?, value))).collect();
        let mut line = Self { reach: Reach::Run, from_variables, ..Self::default() };
        let mut passed_on = Vec::new();
        let mut words = words.iter();
        while let Some(word) = words.next() {
            if word == "--" {
                passed_on.extend(words.by_ref().cloned());
            } else if !word.starts_with('-') {
                let is_own =
                    matches!(word.as_str(), "run" | "run-all" | "stack" | "graph") && passed_on.is_empty();
                if is_own { &mut line.verbs } else { &mut passed_on }.push(word.clone());
            } else if is_terraforms(word) {
                passed_on.extend(
                    Flag::parse(word, arguments::takes_value, &mut words).iter().flat_map(Flag::words),
                );
            } else {
                line.flags.extend(Flag::parse(word, takes_value, &mut words));
            }
        }
        line.passed_on = Arguments::parse(&passed_on);
        let has_verb = |verb: &str| line.verbs.iter().any(|own| own == verb);
        line.syntax = if has_verb("run-all") || line.flags.iter().any(|flag| flag.name != bare(&flag.name)) {
            Syntax::Old
        } else if has_verb("run") || !line.flags.is_empty() {
            Syntax::Run
        } else {
            Syntax::Unknown
        };
        line
    }

    fn flag(&self, name: &str) -> Option<&Flag> {
        self.flags.iter().chain(&self.from_variables).find(|flag| bare(&flag.name) == name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.flag(name).is_some()
    }

    pub fn working_directory(&self) -> Option<&str> {
        self.flag("working-dir")?.value.as_deref()
    }

    pub fn runs_many_units(&self) -> bool {
        self.verbs.iter().any(|verb| verb != "run") || MANY_UNITS.iter().any(|name| self.has(name))
    }

    /// The line for one unit, to be run in its directory. `here` is where the whole was run.
    pub fn for_one_unit(&self, here: Option<&str>) -> Self {
        let anchored = |flag: &Flag| {
            let value = flag.value.as_deref().unwrap_or_default();
            let is_path = match bare(&flag.name) {
                "download-dir" | "provider-cache-dir" => true,
                "tf-path" | "tfpath" | "source" => value.starts_with('.'),
                _ => false,
            };
            match here {
                Some(here) if is_path => {
                    Flag::new(&flag.name, &Path::new(here).join(value).to_string_lossy())
                }
                _ => flag.clone(),
            }
        };
        let flags = self.flags.iter().filter(|flag| UNIT_VALUES.contains(&bare(&flag.name)));
        Self { reach: Reach::Unit, verbs: Vec::new(), flags: flags.map(anchored).collect(), ..self.clone() }
    }

    pub fn needs_run(&self, subcommand: &str) -> bool {
        self.syntax != Syntax::Old && !SHORTCUTS.contains(&subcommand)
    }

    /// The words that go before Terraform's arguments, and those that go after them.
    pub fn around(&self, subcommand: &str) -> (Vec<String>, Vec<String>) {
        let flags = self.flags.iter().filter(|flag| bare(&flag.name) != "non-interactive");
        let flags = flags.map(|flag| match &flag.value {
            Some(value) => format!("--{}={value}", flag.name),
            None if flag.name == "a" => "--all".to_owned(),
            None => format!("--{}", flag.name),
        });
        let (mut before, flags): (_, Vec<_>) = (self.verbs.clone(), flags.collect());
        if self.syntax == Syntax::Old
            || (before.is_empty() && flags.is_empty() && !self.needs_run(subcommand))
        {
            return (before, flags);
        }
        if before.is_empty() {
            before.push("run".into());
        }
        before.extend(flags);
        before.push("--".into());
        (before, Vec::new())
    }
}
