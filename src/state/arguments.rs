//! Terraform's arguments taken apart: to tell what a run was asked to do, and to repeat them in advice.

/// Subcommands that have subcommands of their own.
pub(super) const GROUPS: [&str; 4] = ["state", "workspace", "providers", "metadata"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Arguments {
    /// `apply`, or `state` and `rm`.
    pub subcommand: Vec<String>,
    pub flags: Vec<Flag>,
    pub operands: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Flag {
    pub name: String,
    pub value: Option<String>,
}

/// What a flag decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Whether the plan destroys, only refreshes, or skips the refresh.
    Mode,
    /// Which resources the plan covers or replaces.
    Selection,
    /// The values of variables.
    Input,
    /// Which local file holds state.
    StateFile,
    /// That nobody is asked. `-input=false` and `-json` are here because an apply cannot ask with them.
    Unattended,
    Other,
}

impl Flag {
    pub fn new(name: &str, value: &str) -> Self {
        Self { name: name.to_owned(), value: Some(value.to_owned()) }
    }

    /// `-name`, `-name=value` or the same with two dashes. A value in the next word is taken from `rest`.
    pub fn parse<'a>(
        word: &str,
        takes_value: impl Fn(&str) -> bool,
        rest: &mut impl Iterator<Item = &'a String>,
    ) -> Option<Self> {
        let text = word.strip_prefix('-')?.trim_start_matches('-');
        match text.split_once('=') {
            _ if text.is_empty() => None,
            Some((name, value)) => Some(Self::new(name, value)),
            None if takes_value(text) => Some(Self { name: text.to_owned(), value: rest.next().cloned() }),
            None => Some(Self { name: text.to_owned(), value: None }),
        }
    }

    pub fn effect(&self) -> Effect {
        effect_of(&self.name)
    }

    pub fn words(&self) -> Vec<String> {
        match &self.value {
            Some(value) if self.name == "var" => vec!["-var".into(), value.clone()],
            Some(value) => vec![format!("-{}={value}", self.name)],
            None => vec![format!("-{}", self.name)],
        }
    }
}

pub fn effect_of(name: &str) -> Effect {
    match name {
        "destroy" | "refresh-only" | "refresh" => Effect::Mode,
        "target" | "target-file" | "exclude" | "exclude-file" | "replace" | "invoke" => Effect::Selection,
        "var" | "var-file" => Effect::Input,
        "state" | "state-out" => Effect::StateFile,
        "auto-approve" | "force" | "force-copy" | "input" | "json" => Effect::Unattended,
        _ => Effect::Other,
    }
}

/// Whether a flag of Terraform's takes the next word when it has no `=`.
pub fn takes_value(name: &str) -> bool {
    let others = [
        "backend-config",
        "backup",
        "config",
        "deprecation",
        "filter",
        "from-module",
        "generate-config-out",
        "json-into",
        "junit-xml",
        "lock-timeout",
        "lockfile",
        "out",
        "parallelism",
        "platform",
        "plugin-dir",
        "test-directory",
        "type",
    ];
    matches!(effect_of(name), Effect::Selection | Effect::Input | Effect::StateFile) || others.contains(&name)
}

impl Arguments {
    /// Takes the words after the program. There is no answer without a subcommand.
    pub fn parse(words: &[String]) -> Option<Self> {
        let mut arguments = Self::default();
        let mut words = words.iter();
        while let Some(word) = words.next() {
            match (Flag::parse(word, takes_value, &mut words), arguments.subcommand.as_slice()) {
                (Some(flag), _) if flag.name == "chdir" => {}
                (Some(flag), _) => arguments.flags.push(flag),
                (None, []) => arguments.subcommand.push(word.clone()),
                (None, [group]) if GROUPS.contains(&group.as_str()) => {
                    arguments.subcommand.push(word.clone())
                }
                (None, _) => arguments.operands.push(word.clone()),
            }
        }
        (!arguments.subcommand.is_empty()).then_some(arguments)
    }

    /// Arguments that tfwatch chose: a subcommand such as `state rm`, and its operands.
    pub fn new(subcommand: &str, operands: &[&str]) -> Self {
        Self {
            subcommand: subcommand.split(' ').map(str::to_owned).collect(),
            flags: Vec::new(),
            operands: operands.iter().map(|&operand| operand.to_owned()).collect(),
        }
    }

    pub fn verb(&self) -> &str {
        self.subcommand.first().map_or("", String::as_str)
    }

    pub fn flags_for<'a>(&'a self, effects: &'a [Effect]) -> impl Iterator<Item = Flag> + 'a {
        self.flags.iter().filter(|flag| effects.contains(&flag.effect())).cloned()
    }

    pub fn value(&self, name: &str) -> Option<&str> {
        self.flags.iter().rfind(|flag| flag.name == name)?.value.as_deref()
    }

    /// Each value of a flag that may be given several times.
    pub fn values<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.flags.iter().filter(move |flag| flag.name == name).filter_map(|flag| flag.value.as_deref())
    }

    /// Whether a flag is given, and not as `-name=false`.
    pub fn is_on(&self, name: &str) -> bool {
        self.flags.iter().any(|flag| flag.name == name) && !self.is_off(name)
    }

    /// Whether a flag is given as `-name=false`, in any of Go's spellings.
    pub fn is_off(&self, name: &str) -> bool {
        matches!(self.value(name), Some("false" | "False" | "FALSE" | "f" | "F" | "0"))
    }

    /// How often `-auto-approve` is given.
    pub fn approvals(&self) -> usize {
        self.flags.iter().filter(|flag| flag.name == "auto-approve").count()
    }

    pub fn destroys(&self) -> bool {
        self.verb() == "destroy" || self.is_on("destroy")
    }

    /// Whether it plans or applies resources, and so takes `-parallelism` and `-target`.
    pub fn walks_resources(&self) -> bool {
        matches!(self.verb(), "plan" | "apply" | "destroy" | "refresh")
    }

    /// The plan file that an apply was given.
    pub fn saved_plan(&self) -> Option<&str> {
        self.operands.first().filter(|_| self.verb() == "apply").map(String::as_str)
    }

    /// The same with this flag, in place of any of its name.
    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.flags.retain(|flag| flag.name != name);
        self.flags.push(Flag::new(name, value));
        self
    }

    pub fn turn_on(&mut self, name: &str) {
        self.flags.push(Flag { name: name.to_owned(), value: None });
    }

    /// The same for a person at a terminal, who is asked before anything changes.
    pub fn attended(mut self) -> Self {
        // `-force-copy` both asks for a migration and approves it, but `-reconfigure` rules one out.
        if self.is_on("force-copy") && !self.is_on("migrate-state") && !self.is_on("reconfigure") {
            self.turn_on("migrate-state");
        }
        // What the run changed is in the file that it wrote, not in the one that it read.
        if let Some(written) = self.value("state-out").map(str::to_owned) {
            self = self.with("state", &written);
        }
        self.flags.retain(|flag| flag.effect() != Effect::Unattended && flag.name != "state-out");
        self
    }
}

/// The variables from which Terraform takes more arguments for this subcommand, the earlier first.
pub fn argument_variables(subcommand: &[String]) -> [String; 2] {
    [format!("TF_CLI_ARGS_{}", subcommand.join("_").replace('-', "_")), "TF_CLI_ARGS".to_owned()]
}

/// The flags in the value of such a variable.
pub fn flags_in_variable(value: &str) -> Vec<Flag> {
    let words = shlex::split(&format!("subcommand {value}"));
    words.and_then(|words| Arguments::parse(&words)).map(|arguments| arguments.flags).unwrap_or_default()
}

#[test]
fn a_migration_is_asked_for_only_where_terraform_accepts_that() {
    for (typed, migrates) in [("init -force-copy", true), ("init -reconfigure -force-copy", false)] {
        let attended = Arguments::parse(&shlex::split(typed).unwrap()).unwrap().attended();
        assert_eq!(
            (attended.is_on("migrate-state"), attended.is_on("force-copy")),
            (migrates, false),
            "{typed}"
        );
    }
}
