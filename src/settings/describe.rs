//! `tfwatch config`: the settings in force as TOML, each with its source in a comment.

use std::path::Path;

use anyhow::Result;

use super::file::{self, Author};
use super::layer::{Layer, STALL_KEYS, WINDOW_KEYS};
use super::{Flags, SettingSources, Settings, is_disabled, layers, search};
use crate::text::{count, printable};

/// The text of `tfwatch config`.
pub fn describe(flags: &Flags) -> Result<String> {
    let (layer, sources) = layers(flags, ".".as_ref())?;
    let mut text = String::new();
    if is_disabled()? {
        text += "# TFWATCH_DISABLE is set, so commands run with no supervision.\n";
    }
    text += "[stall]\n";
    text.extend(STALL_KEYS.map(|key| stall_line(key, &layer)));
    text += &rules(&layer);
    if !layer.hooks.is_empty() {
        text += "\n[hooks]\n";
    }
    for (key, hook) in &layer.hooks {
        let words: Vec<_> = hook.value.iter().map(|word| quoted(word)).collect();
        text += &line(&format!("{key} = [{}]", words.join(", ")), &hook.source);
    }
    text += &alerts(&layer);
    let (files, is_complete) = search::files_below(&sources.directory);
    for path in files.iter().filter(|path| !sources.project_files.contains(path)) {
        text += &own_file(path, &sources);
    }
    if !is_complete {
        let most = count(search::MOST_ENTRIES);
        text += &format!("\n# Only the first {most} files below were searched for a tfwatch.toml.\n");
    }
    Ok(text)
}

fn stall_line(key: &str, layer: &Layer) -> String {
    if key == "warn_only" {
        return match &layer.warn_only {
            Some(set) => line(&format!("{key} = {}", set.value), &set.source),
            None => line(&format!("{key} = false"), "default"),
        };
    }
    match (layer.limits.get(key), Settings::default().limit(key)) {
        (Some(set), _) => line(&format!("{key} = \"{}\"", set.value), &set.source),
        (None, Some(default)) => line(&format!("{key} = \"{default}\""), "default"),
        (None, None) => line("# busy_window", "default: 1h for a read, 24h for a change"),
    }
}

fn rules(layer: &Layer) -> String {
    let mut text = String::new();
    for rule in &layer.rules {
        text += &format!("\n{}", line("[[rule]]", &rule.source));
        for (key, pattern) in [("match", &rule.value.pattern), ("unit", &rule.value.unit)] {
            text.extend(pattern.as_ref().map(|pattern| format!("{key} = {}\n", quoted(pattern))));
        }
        for (key, limit) in [("window", rule.value.window), ("busy_window", rule.value.busy_window)] {
            text.extend(limit.map(|limit| format!("{key} = \"{limit}\"\n")));
        }
    }
    text
}

fn alerts(layer: &Layer) -> String {
    let webhook = layer.webhook.as_ref().map(|set| match &set.value {
        Some(url) if url.is_http() => line("# webhook is set (hidden)", &set.source),
        Some(_) => line("# webhook is set, but does not start with https:// or http://", &set.source),
        None => line("webhook = \"\"", &set.source),
    });
    let otlp = layer.otlp.as_ref().map(|set| line(&format!("otlp = {}", set.value), &set.source));
    let lines: String = webhook.into_iter().chain(otlp).collect();
    if lines.is_empty() { lines } else { format!("\n[alerts]\n{lines}") }
}

/// A subdirectory's file is shown as comments, since it holds only for the Terraforms that work there.
fn own_file(path: &Path, sources: &SettingSources) -> String {
    let text = match file::read(path, Author::Repository) {
        Ok(layer) => own_settings(&Layer::default().over(layer), sources),
        Err(error) => format!("{error:#}\nUntil that is fixed, work there is not interrupted for a stall."),
    };
    let directory = path.parent().and_then(|it| it.strip_prefix(&sources.directory).ok()).unwrap_or(path);
    let lines: String = text.lines().filter(|it| !it.is_empty()).map(|it| format!("#   {it}\n")).collect();
    format!("\n# For work in {}:\n{lines}", printable(&directory.to_string_lossy()))
}

fn own_settings(layer: &Layer, sources: &SettingSources) -> String {
    let mut text = String::new();
    for key in STALL_KEYS {
        if !layer.limits.contains_key(key) && (key != "warn_only" || layer.warn_only.is_none()) {
            continue;
        }
        let remark = if sources.overridden.contains(&key) {
            " (ignored: a flag or a variable sets it)"
        } else if WINDOW_KEYS.contains(&key) || key == "warn_only" {
            ""
        } else {
            " (ignored: it can only be set for a whole run)"
        };
        text += &format!("{}{remark}\n", stall_line(key, layer).trim_end());
    }
    text + &rules(layer)
}

fn line(setting: &str, source: &str) -> String {
    format!("{setting:<26} # {source}\n")
}

/// A TOML string. The escapes that `printable` writes are valid in one.
fn quoted(text: &str) -> String {
    format!("\"{}\"", printable(&text.replace('\\', r"\\").replace('"', "\\\"")))
}
