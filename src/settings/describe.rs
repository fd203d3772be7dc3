//! `tfwatch config`: the settings in force as TOML, each with its source in a comment.

use anyhow::Result;

use super::layer::{Layer, STALL_KEYS};
use super::{Flags, Settings, layers};
use crate::text::printable;
use crate::time::Limit;

/// The text of `tfwatch config`.
pub fn describe(flags: &Flags) -> Result<String> {
    let layer = layers(flags, ".".as_ref())?;
    let mut text = format!("[stall]\n{}", STALL_KEYS.map(|key| stall_line(key, &layer)).concat());
    for rule in &layer.rules {
        text += &format!("\n{}match = {}\n", line("[[rule]]", &rule.source), quoted(&rule.value.pattern));
        for (key, limit) in [("window", rule.value.window), ("busy_window", rule.value.busy_window)] {
            text.extend(limit.map(|limit| format!("{key} = \"{limit}\"\n")));
        }
    }
    if !layer.hooks.is_empty() {
        text += "\n[hooks]\n";
    }
    for (key, hook) in &layer.hooks {
        let words: Vec<_> = hook.value.iter().map(|word| quoted(word)).collect();
        text += &line(&format!("{key} = [{}]", words.join(", ")), &hook.source);
    }
    Ok(text)
}

fn stall_line(key: &str, layer: &Layer) -> String {
    let set = |limit: Limit, source: &str| line(&format!("{key} = \"{limit}\""), source);
    let default = Settings::default();
    match (key, layer.limits.get(key), &layer.warn_only) {
        (_, Some(limit), _) => set(limit.value, &limit.source),
        ("window", ..) => set(default.window, "default"),
        ("change_window", ..) => set(default.change_window, "default"),
        ("busy_window", ..) => line("# busy_window", "default: 1h for a read, 24h for a change"),
        ("warn_after", ..) => set(default.warn_after, "default"),
        ("grace", ..) => set(default.grace, "default"),
        ("timeout", ..) => set(default.timeout, "default"),
        ("force_after", ..) => set(default.force_after, "default"),
        (_, _, Some(flag)) => line(&format!("{key} = {}", flag.value), &flag.source),
        (_, _, None) => line(&format!("{key} = {}", default.warn_only), "default"),
    }
}

fn line(setting: &str, source: &str) -> String {
    format!("{setting:<26} # {source}\n")
}

/// The escapes of `printable` are also TOML's.
fn quoted(text: &str) -> String {
    format!("\"{}\"", printable(&text.replace('\\', r"\\").replace('"', "\\\"")))
}
