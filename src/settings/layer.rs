//! What one source of settings says: the flags, the variables or a file.

use std::collections::BTreeMap;
use std::ffi::OsString;

use anyhow::{Result, anyhow, bail};

use super::{Flags, Rule, WebhookUrl};
use crate::time::Limit;

/// The keys of `[stall]`.
pub const STALL_KEYS: [&str; 8] =
    ["window", "change_window", "busy_window", "warn_after", "grace", "timeout", "force_after", "warn_only"];
/// The keys of `[stall]` that can differ from one Terraform of a run to the next.
pub const WINDOW_KEYS: [&str; 3] = ["window", "change_window", "busy_window"];
pub const ALERT_KEYS: [&str; 2] = ["webhook", "otlp"];
pub const HOOK_KEYS: [&str; 3] = ["on_warn", "on_stall", "on_exit"];

/// A setting, and the flag, variable or line that it came from.
#[derive(Clone, Debug)]
pub struct Sourced<T> {
    pub value: T,
    pub source: String,
}

#[derive(Debug, Default)]
pub struct Layer {
    pub limits: BTreeMap<&'static str, Sourced<Limit>>,
    pub warn_only: Option<Sourced<bool>>,
    pub rules: Vec<Sourced<Rule>>,
    pub hooks: BTreeMap<&'static str, Sourced<Vec<String>>>,
    pub webhook: Option<Sourced<Option<WebhookUrl>>>,
    pub otlp: Option<Sourced<bool>>,
}

impl Layer {
    pub fn from_flags(flags: &Flags) -> Self {
        let mut layer = Self::default();
        for (key, flag, value) in [
            ("window", "--stall", flags.stall),
            ("timeout", "--timeout", flags.timeout),
            ("grace", "--grace", flags.grace),
            ("force_after", "--force-after", flags.force_after),
        ] {
            layer.limits.extend(value.map(|value| (key, Sourced { value, source: flag.into() })));
        }
        layer.warn_only = flags.warn_only.then(|| Sourced { value: true, source: "--warn-only".into() });
        layer
    }

    /// An empty variable counts as unset, which is how CI systems pass one that has no value.
    pub fn from_variables(variables: impl Iterator<Item = (OsString, OsString)>) -> Result<Self> {
        let mut layer = Self::default();
        for (name, text) in variables {
            let Some(key) = name.to_str().and_then(|name| name.strip_prefix("TFWATCH_")) else { continue };
            let key = key.to_lowercase();
            let source = name.display().to_string();
            let text = text.to_string_lossy();
            match STALL_KEYS.into_iter().chain(ALERT_KEYS).find(|known| *known == key) {
                _ if text.is_empty() => {}
                Some("warn_only") => {
                    layer.warn_only = Some(Sourced { value: switch(&source, &text)?, source })
                }
                Some("otlp") => layer.otlp = Some(Sourced { value: switch(&source, &text)?, source }),
                Some("webhook") => layer.webhook = Some(Sourced { value: WebhookUrl::new(&text), source }),
                Some(key) => {
                    let value = text.parse().map_err(|problem| anyhow!("{source}: {problem}"))?;
                    layer.limits.insert(key, Sourced { value, source });
                }
                // Other TFWATCH_ variables exist, so only one that holds a duration is taken for a slip.
                None => {
                    if let (Ok(_), Some(meant)) = (text.parse::<Limit>(), likely(&key, &STALL_KEYS)) {
                        bail!("{source} is not a setting: did you mean TFWATCH_{}?", meant.to_uppercase());
                    }
                }
            }
        }
        Ok(layer)
    }

    /// Fills what the layers so far leave open from the next one down.
    pub fn over(mut self, mut lower: Self) -> Self {
        if let Some(window) = lower.limits.get("window").cloned() {
            lower.limits.entry("change_window").or_insert(window);
        }
        lower.limits.append(&mut self.limits);
        lower.hooks.append(&mut self.hooks);
        self.rules.append(&mut lower.rules);
        Self {
            rules: self.rules,
            warn_only: self.warn_only.or(lower.warn_only),
            webhook: self.webhook.or(lower.webhook),
            otlp: self.otlp.or(lower.otlp),
            ..lower
        }
    }
}

/// The value of a variable that switches something on or off.
pub fn switch(name: &str, text: &str) -> Result<bool> {
    match text.trim().to_lowercase().as_str() {
        "true" | "1" | "yes" | "on" => Ok(true),
        "false" | "0" | "no" | "off" | "" => Ok(false),
        _ => bail!("{name}: write true or false"),
    }
}

/// The known key that an unknown one was probably meant to be.
pub fn likely(unknown: &str, known: &[&'static str]) -> Option<&'static str> {
    let unknown = unknown.to_lowercase();
    if ["stall", "stall_window"].contains(&unknown.as_str()) && known.contains(&"window") {
        return Some("window");
    }
    let scored = known.iter().map(|key| (strsim::jaro_winkler(&unknown, key), *key));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, key)| key)
}
