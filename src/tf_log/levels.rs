//! Chooses the variables that make Terraform write a trace, and leaves the user their own log.
//!
//! A Terraform writes its trace to `TF_LOG_PATH`. The level is in `TF_LOG_CORE`, since `TF_LOG` makes
//! some providers log whole uploads.
//!
//! In two cases the trace is instead a second sink, `TF_TEMP_LOG_PATH`, which gets every entry at any
//! level. One is a user's own `TF_LOG`, which overrides `TF_LOG_CORE`. The other is an environment
//! that commands inherit: a wrapper's, or that of a Terraform with a provisioner. A command may run
//! Terraform as another user or in a container. One that cannot open a sink goes on in silence, where
//! with `TF_LOG_PATH` it would log to stderr.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::needs::LogNeeds;
use crate::identify;
use crate::parse::log_line::Level;
use crate::process::Role;

pub const PATH: &str = "TF_LOG_PATH";
pub const SINK: &str = "TF_TEMP_LOG_PATH";
const ALL: &str = "TF_LOG";
const CORE: &str = "TF_LOG_CORE";
const PROVIDER: &str = "TF_LOG_PROVIDER";

/// Where the ordinary log goes beside a sink. It has to be on for providers to be heard. Any user can open this
/// file, in a container too, and it refuses all text. With `/dev/null`, a script that runs as root
/// and deletes `$TF_LOG_PATH` would break the machine.
const NOWHERE: &str = "/proc/self/timerslack_ns";

/// Terraform ignores case. The odd one tells these values from the same ones set by a script.
const TRACE: &str = "TracE";
const DEBUG: &str = "DebuG";
const WARN: &str = "WarN";
const JSON: &str = "JsoN";

/// A part of the SDK builds its entries, only to drop them, unless it has a level of its own.
const SDK_PARTS: [&str; 5] =
    ["TF_LOG_SDK", "TF_LOG_SDK_FRAMEWORK", "TF_LOG_SDK_HELPER_SCHEMA", "TF_LOG_SDK_MUX", "TF_LOG_SDK_PROTO"];

/// The `TF_LOG*` variables of an environment. An empty one is as good as unset.
pub type Variables = BTreeMap<String, String>;

pub fn current_variables() -> Variables {
    let text =
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    text.filter(|(name, value)| (name.starts_with(ALL) || name == SINK) && !value.is_empty()).collect()
}

/// The log that the user would get without tfwatch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UserLog {
    pub core: Level,
    pub provider: Level,
    /// From `TF_LOG_PROVIDER_NAME`, by the name in lower case.
    pub by_provider: BTreeMap<String, Level>,
    /// Stderr if absent.
    pub path: Option<PathBuf>,
}

impl UserLog {
    fn read(given: &Variables) -> Self {
        let first = |names: [&str; 2]| {
            names
                .iter()
                .find_map(|name| given.get(*name))
                .map_or(Level::Off, |word| Level::named(word.as_bytes()))
        };
        let by_provider = given.iter().filter_map(|(name, word)| {
            Some((name.strip_prefix("TF_LOG_PROVIDER_")?.to_lowercase(), Level::named(word.as_bytes())))
        });
        Self {
            core: first([ALL, CORE]),
            provider: first([PROVIDER, ALL]),
            by_provider: by_provider.collect(),
            path: given.get(PATH).and_then(|path| std::path::absolute(path).ok()),
        }
    }

    /// The log that tfwatch has to copy out of the trace, because Terraform cannot be left to write it.
    pub fn wanted_in(given: &Variables) -> Option<Self> {
        let log = Self::read(given);
        let is_wanted = log.core.max(log.provider) > Level::Off || log.path.is_some();
        (is_wanted && !log.mutes_nothing()).then_some(log)
    }

    /// Whether the sink gets all that a diagnosis needs at these levels. Below DEBUG a provider's calls
    /// are dropped, and OpenTofu does not say what a vertex waits for.
    fn mutes_nothing(&self) -> bool {
        [self.core, self.provider].iter().chain(self.by_provider.values()).all(|&level| level >= Level::Debug)
    }
}

/// The variables with which `program`, or a Terraform that it starts, writes `trace`. `words` are its
/// command line.
pub fn for_program(
    program: &Path,
    words: &[OsString],
    given: &Variables,
    trace: &Path,
    keep_logs: bool,
) -> Variables {
    let (user, trace) = (UserLog::read(given), trace.to_string_lossy().into_owned());
    let mut variables = given.clone();
    if user.mutes_nothing() {
        variables.insert(SINK.into(), trace);
        return variables;
    }
    // A muted provider would look hung while it polls.
    variables.retain(|name, word| {
        let is_level = [ALL, CORE].contains(&name.as_str()) || name.starts_with("TF_LOG_PROVIDER_");
        name != SINK && (!is_level || Level::named(word.as_bytes()) >= Level::Debug)
    });
    let mut set = |name: &str, value: &str| variables.insert(name.into(), value.into());
    set(PROVIDER, if keep_logs || user.provider == Level::Trace { TRACE } else { DEBUG });
    // These only silence providers, so they give way to anyone who would read those entries.
    if !keep_logs && user.provider == Level::Off {
        for part in SDK_PARTS {
            set(part, WARN);
        }
    }
    let is_json = given.get(ALL).or(given.get(CORE)).is_some_and(|word| word.eq_ignore_ascii_case("json"));
    let is_terraform = identify::role_of(program) == Role::Terraform;
    // A sink is never JSON.
    if is_json || is_terraform && is_old(program) || !can_discard() {
        set(ALL, if is_json { JSON } else { TRACE });
        set(PATH, &trace);
        return variables;
    }
    let keeps_own_level = given.contains_key(ALL) && user.core >= Level::Debug;
    let needs = if is_terraform { LogNeeds::of(words) } else { LogNeeds::default() };
    let level = if keep_logs || needs.wants_tf_log { ALL } else { CORE };
    if is_terraform && !keeps_own_level && !needs.runs_commands {
        set(level, TRACE);
        set(PATH, &trace);
    } else {
        set(PATH, NOWHERE);
        set(SINK, &trace);
        if user.core < Level::Debug {
            set(level, DEBUG);
        }
    }
    variables
}

/// Up to 1.0, Terraform starts itself again through panicwrap, and takes no sink. Up to 0.14 it knows
/// only `TF_LOG`.
fn is_old(terraform: &Path) -> bool {
    identify::has_go_dependency(terraform, "github.com/mitchellh/panicwrap")
}

fn can_discard() -> bool {
    File::options().read(true).append(true).open(NOWHERE).is_ok()
}

/// What `current` would be without tfwatch, which turned `given` into `set` at the launch, and may
/// have set more for a Terraform that this process runs below.
pub fn without_ours(current: &Variables, given: &Variables, set: &Variables) -> Variables {
    let traces = set.get(SINK).or(set.get(PATH)).and_then(|trace| Path::new(trace).parent());
    let is_ours = |value: &String| {
        [TRACE, DEBUG, WARN, JSON, NOWHERE].contains(&value.as_str())
            || traces.is_some_and(|traces| Path::new(value).starts_with(traces))
    };
    let untouched =
        |name: &String| current.get(name) == set.get(name) || current.get(name).is_some_and(is_ours);
    let inherited = given.iter().filter(|(name, _)| untouched(name));
    let changed_since = current.iter().filter(|(name, _)| !untouched(name));
    inherited.chain(changed_since).map(|(name, value)| (name.clone(), value.clone())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variables(text: &str) -> Variables {
        text.split_whitespace()
            .map(|pair| pair.split_once('=').unwrap())
            .map(|(a, b)| (a.into(), b.into()))
            .collect()
    }

    fn for_script(given: &Variables, trace: &str, keep_logs: bool) -> Variables {
        for_program(Path::new("/bin/sh"), &[], given, Path::new(trace), keep_logs)
    }

    #[test]
    fn levels_are_never_below_what_either_side_needs() {
        for (given, keep_logs, expected) in [
            ("TF_LOG=info", false, "TF_LOG_CORE=DebuG TF_LOG_PROVIDER=DebuG"),
            ("TF_LOG=DEBUG TF_LOG_PROVIDER_AWS=off", false, "TF_LOG=DEBUG TF_LOG_PROVIDER=DebuG"),
            ("TF_LOG_PATH=mine", true, "TF_LOG=DebuG TF_LOG_PROVIDER=TracE"),
        ] {
            let expected = variables(&format!("{expected} {PATH}={NOWHERE} {SINK}=/run/t"));
            assert_eq!(for_script(&variables(given), "/run/t", keep_logs), expected, "{given}");
            assert!(UserLog::wanted_in(&variables(given)).is_some());
        }
    }

    #[test]
    fn a_log_at_debug_or_above_is_left_to_terraform() {
        for given in ["TF_LOG=DEBUG", "TF_LOG=1 TF_LOG_PATH=mine", "TF_LOG=json"] {
            let expected = variables(&format!("{given} {SINK}=/run/t"));
            assert_eq!(for_script(&variables(given), "/run/t", false), expected);
            assert_eq!(UserLog::wanted_in(&variables(given)), None);
        }
    }

    #[test]
    fn a_scripts_own_variables_are_told_from_ours() {
        let given = variables("TF_LOG_PATH=/mine TF_LOG_PROVIDER_AWS=off");
        let set = for_script(&given, "/run/t", false);
        assert_eq!(without_ours(&set, &given, &set), given);
        assert_eq!(without_ours(&for_script(&given, "/run/nested", true), &given, &set), given);
        let mut current = set.clone();
        current.insert("TF_LOG".into(), "TRACE".into());
        current.remove("TF_LOG_PATH");
        assert_eq!(without_ours(&current, &given, &set), variables("TF_LOG=TRACE TF_LOG_PROVIDER_AWS=off"));
    }
}
