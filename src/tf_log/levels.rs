//! Chooses Terraform's log levels: what tfwatch needs, raised to whatever the user asked for.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::parse::log_line::Level;

pub const PATH: &str = "TF_LOG_PATH";
const CORE: &str = "TF_LOG";
const PROVIDER: &str = "TF_LOG_PROVIDER";

/// The least that a diagnosis needs. Terraform ignores case; the odd one tells these values from
/// the same ones set by a script below tfwatch.
const OURS: [(&str, &str); 7] = [
    (CORE, "Trace"),
    (PROVIDER, "Debug"),
    ("TF_LOG_SDK", "Warn"),
    // A part of the SDK builds its records, only to drop them, unless it has a level of its own.
    ("TF_LOG_SDK_FRAMEWORK", "Warn"),
    ("TF_LOG_SDK_HELPER_SCHEMA", "Warn"),
    ("TF_LOG_SDK_MUX", "Warn"),
    ("TF_LOG_SDK_PROTO", "Warn"),
];

/// The `TF_LOG*` variables of an environment. An empty one is as good as unset.
pub type Variables = BTreeMap<String, String>;

pub fn current_variables() -> Variables {
    let text =
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    text.filter(|(name, value)| name.starts_with(CORE) && !value.is_empty()).collect()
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
            core: first([CORE, "TF_LOG_CORE"]),
            provider: first([PROVIDER, CORE]),
            by_provider: by_provider.collect(),
            path: given.get(PATH).and_then(|path| std::path::absolute(path).ok()),
        }
    }

    pub fn wanted_in(given: &Variables) -> Option<Self> {
        Some(Self::read(given)).filter(|log| log.core.max(log.provider) > Level::Off || log.path.is_some())
    }
}

/// The variables that make Terraform write `trace`, with all that tfwatch and the user need in it.
pub fn for_trace(given: &Variables, trace: &Path, keep_logs: bool) -> Variables {
    let user = UserLog::read(given);
    let mut set = given.clone();
    // A muted provider would look hung while it polls.
    set.retain(|name, word| {
        !name.starts_with("TF_LOG_PROVIDER_") || Level::named(word.as_bytes()) >= Level::Debug
    });
    let is_json = [CORE, "TF_LOG_CORE"]
        .iter()
        .find_map(|name| given.get(*name))
        .is_some_and(|word| word.eq_ignore_ascii_case("json"));
    for (name, ours) in OURS {
        let value = match name {
            CORE if is_json => "Json",
            PROVIDER if keep_logs || user.provider == Level::Trace => "Trace",
            CORE | PROVIDER => ours,
            // The rest only silence providers, so they give way to anyone who would read those lines.
            _ if keep_logs || user.provider > Level::Off => continue,
            _ => ours,
        };
        set.insert(name.to_owned(), value.to_owned());
    }
    set.insert(PATH.to_owned(), trace.to_string_lossy().into_owned());
    set
}

/// What `current` would be without tfwatch, which turned `given` into `set` further up.
pub fn without_ours(current: &Variables, given: &Variables, set: &Variables) -> Variables {
    let untouched = |name: &String| current.get(name) == set.get(name);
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

    #[test]
    fn levels_are_never_below_what_either_side_needs() {
        for (given, keep_logs, expected) in [
            ("TF_LOG=info", false, "TF_LOG=Trace TF_LOG_PROVIDER=Debug"),
            ("TF_LOG=1", false, "TF_LOG=Trace TF_LOG_PROVIDER=Trace"),
            ("TF_LOG=json", false, "TF_LOG=Json TF_LOG_PROVIDER=Trace"),
            ("TF_LOG=DEBUG TF_LOG_PROVIDER_AWS=off", false, "TF_LOG=Trace TF_LOG_PROVIDER=Debug"),
            ("TF_LOG_PATH=mine", true, "TF_LOG=Trace TF_LOG_PROVIDER=Trace"),
        ] {
            let set = for_trace(&variables(given), Path::new("/t"), keep_logs);
            assert_eq!(set, variables(&format!("{expected} TF_LOG_PATH=/t")), "{given}");
        }
    }

    #[test]
    fn a_scripts_own_variables_are_told_from_ours() {
        let given = variables("TF_LOG_PATH=/mine TF_LOG_PROVIDER_AWS=off");
        let set = for_trace(&given, Path::new("/t"), false);
        assert_eq!(without_ours(&set, &given, &set), given);
        let mut current = set.clone();
        current.insert("TF_LOG".into(), "TRACE".into());
        current.remove("TF_LOG_PATH");
        assert_eq!(without_ours(&current, &given, &set), variables("TF_LOG=TRACE TF_LOG_PROVIDER_AWS=off"));
    }
}
