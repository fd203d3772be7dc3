//! Reads one TOML file of settings. Every refusal names the file, the line and the likely fix.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Error, Result, anyhow, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

use super::layer::{ALERT_KEYS, HOOK_KEYS, Layer, STALL_KEYS, Sourced, likely};
use super::{Rule, WebhookUrl};
use crate::text::printable;
use crate::time::Limit;

const MOST_BYTES: u64 = 1 << 20;
const MOST_RULES: usize = 1000;
const SECTIONS: [&str; 4] = ["stall", "rule", "hooks", "alerts"];
const RULE_KEYS: [&str; 4] = ["match", "unit", "window", "busy_window"];

type TomlKey<'a> = Spanned<DeString<'a>>;
type Value<'a> = Spanned<DeValue<'a>>;

/// Who chose a file's content. Checking out a repository must not be enough to run its programs,
/// or to send it news of a run.
#[derive(Clone, Copy, PartialEq)]
pub enum Author {
    User,
    Repository,
}

pub fn read(path: &Path, author: Author) -> Result<Layer> {
    let name = printable(&path.to_string_lossy());
    let mut bytes = Vec::new();
    File::open(path)
        .map(|file| DecodeReaderBytesBuilder::new().strip_bom(true).build(file))
        .and_then(|text| text.take(MOST_BYTES + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read the settings in {name}"))?;
    ensure!(bytes.len() as u64 <= MOST_BYTES, "{name}: a settings file may hold at most 1 MiB");
    ensure!(!bytes.contains(&0), "{name}: this is not text, or is UTF-16 with no BOM: save it as UTF-8");
    let text = String::from_utf8_lossy(&bytes);
    let line_ends = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
    Source { path, name, text: &text, line_ends, author }.layer()
}

struct Source<'a> {
    path: &'a Path,
    name: String,
    text: &'a str,
    line_ends: Vec<usize>,
    author: Author,
}

impl Source<'_> {
    fn layer(&self) -> Result<Layer> {
        let document = DeTable::parse(self.text).map_err(|error| self.syntax_error(&error))?;
        let mut layer = Layer::default();
        for (key, value) in document.get_ref() {
            match (self.known(key, &SECTIONS)?, value.get_ref()) {
                ("stall", DeValue::Table(table)) => self.stall(table, &mut layer)?,
                ("hooks", DeValue::Table(table)) => self.hooks(table, &mut layer)?,
                ("alerts", DeValue::Table(table)) => self.alerts(table, &mut layer)?,
                ("rule", DeValue::Array(rules)) => {
                    if let Some(extra) = rules.get(MOST_RULES) {
                        let problem = format!("more than {MOST_RULES} rules: cover several addresses with *");
                        return Err(self.error(extra.span(), &problem));
                    }
                    layer.rules = rules.iter().map(|rule| self.rule(rule)).collect::<Result<_>>()?;
                }
                ("rule", _) => return Err(self.error(key.span(), "start each rule with [[rule]]")),
                (name, _) => {
                    return Err(self.error(key.span(), &format!("write [{name}], with its keys below it")));
                }
            }
        }
        Ok(layer)
    }

    fn stall(&self, table: &DeTable, layer: &mut Layer) -> Result<()> {
        for (key, value) in table {
            match self.known(key, &STALL_KEYS)? {
                name @ "warn_only" => {
                    layer.warn_only = Some(self.sourced(key.span(), self.switch(name, value)?))
                }
                name => {
                    layer.limits.insert(name, self.sourced(key.span(), self.limit(name, value)?));
                }
            }
        }
        Ok(())
    }

    fn rule(&self, entry: &Value) -> Result<Sourced<Rule>> {
        let mut rule = Rule::default();
        for (key, value) in entry.get_ref().as_table().into_iter().flatten() {
            match self.known(key, &RULE_KEYS)? {
                "match" => rule.pattern = Some(self.pattern("match", value)?),
                "unit" => rule.unit = Some(self.pattern("unit", value)?),
                "window" => rule.window = Some(self.limit("window", value)?),
                name => rule.busy_window = Some(self.limit(name, value)?),
            }
        }
        let problem = if rule.pattern.is_none() && rule.unit.is_none() {
            r#"this rule needs a pattern, such as match = "aws_db_instance.*" or unit = "prod/db""#
        } else if rule.window.or(rule.busy_window).is_none() {
            r#"this rule sets nothing: add window = "90m" or busy_window = "6h""#
        } else {
            return Ok(self.sourced(entry.span(), rule));
        };
        Err(self.error(entry.span(), problem))
    }

    fn hooks(&self, table: &DeTable, layer: &mut Layer) -> Result<()> {
        for (key, value) in table {
            self.refuse_from_repository(key, "hooks", "run programs")?;
            let name = self.known(key, &HOOK_KEYS)?;
            let words = value.get_ref().as_array().and_then(|words| {
                words.iter().map(|word| word.get_ref().as_str().map(String::from)).collect::<Option<Vec<_>>>()
            });
            let Some(mut argv) = words else {
                let problem =
                    format!(r#"{name} is a list of words: write {name} = ["./notify.sh", "ARGUMENT"]"#);
                return Err(self.error(value.span(), &problem));
            };
            if let Some(program) = argv.first_mut().filter(|program| program.contains('/')) {
                *program = self.locate(program)?;
            }
            layer.hooks.insert(name, self.sourced(key.span(), argv));
        }
        Ok(())
    }

    fn alerts(&self, table: &DeTable, layer: &mut Layer) -> Result<()> {
        for (key, value) in table {
            self.refuse_from_repository(key, "alerts", "send data elsewhere")?;
            match (self.known(key, &ALERT_KEYS)?, value.get_ref().as_str()) {
                ("webhook", Some(url)) => {
                    layer.webhook = Some(self.sourced(key.span(), WebhookUrl::new(url)))
                }
                ("webhook", None) => {
                    return Err(self.error(value.span(), "webhook: write one URL, in quotes"));
                }
                (name, _) => layer.otlp = Some(self.sourced(key.span(), self.switch(name, value)?)),
            }
        }
        Ok(())
    }

    fn refuse_from_repository(&self, key: &TomlKey, section: &str, effect: &str) -> Result<()> {
        if self.author == Author::User {
            return Ok(());
        }
        let problem = format!(
            "{section} {effect}, so they are never taken from a repository's file: move [{section}] to \
            ~/.config/tfwatch/config.toml or, if you trust this file, name it with --config"
        );
        Err(self.error(key.span(), &problem))
    }

    fn switch(&self, name: &str, value: &Value) -> Result<bool> {
        let problem = || self.error(value.span(), &format!("{name}: write true or false, without quotes"));
        value.get_ref().as_bool().ok_or_else(problem)
    }

    fn pattern(&self, name: &str, value: &Value) -> Result<String> {
        match value.get_ref().as_str() {
            None | Some("") => {
                Err(self.error(value.span(), &format!(r#"write one pattern, as in {name} = "*db*""#)))
            }
            Some(pattern) => Ok(pattern.to_owned()),
        }
    }

    /// A relative program is looked for beside this file, since a repository controls the working directory.
    fn locate(&self, program: &str) -> Result<String> {
        let path = match (program.strip_prefix("~/"), std::env::home_dir()) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => self.path.with_file_name(program),
        };
        Ok(std::path::absolute(path)?.to_string_lossy().into_owned())
    }

    fn limit(&self, name: &str, value: &Value) -> Result<Limit> {
        // A bare number is parsed from its source text, so that the error says that it needs a unit.
        let text = value.get_ref().as_str().or(self.text.get(value.span())).unwrap_or_default();
        text.parse().map_err(|problem| self.error(value.span(), &format!("{name}: {problem}")))
    }

    fn known(&self, key: &TomlKey, known: &[&'static str]) -> Result<&'static str> {
        let name: &str = key.get_ref();
        if let Some(found) = known.iter().find(|known| **known == name) {
            return Ok(found);
        }
        let homes = [
            ("[stall]", &STALL_KEYS[..]),
            ("[hooks]", &HOOK_KEYS),
            ("[alerts]", &ALERT_KEYS),
            ("[[rule]]", &RULE_KEYS),
        ];
        let home = homes.iter().find(|(_, keys)| keys.contains(&name)).map(|(section, _)| section);
        let problem = match (home, likely(name, known)) {
            _ if name == "change_window" && known == RULE_KEYS => {
                "a rule's window covers changes too, so write window for change_window".to_owned()
            }
            (Some(section), _) if known == SECTIONS => {
                format!("{name} belongs under {section}: add that line above it")
            }
            (Some(section), _) => format!("{name} belongs under {section}; here use {}", known.join(", ")),
            (None, Some(meant)) => format!("unknown key {name}: did you mean {meant}?"),
            (None, None) => format!("unknown key {name}: use one of {}", known.join(", ")),
        };
        Err(self.error(key.span(), &problem))
    }

    fn syntax_error(&self, error: &toml::de::Error) -> Error {
        let span = error.span().unwrap_or_default();
        let line = self.text.lines().nth(self.line(&span) - 1).unwrap_or_default();
        let fix = match line.split_once('=').map(|(key, value)| (key.trim(), value.trim())) {
            _ if line.contains(['“', '”', '‘', '’']) => ": use straight quotes".to_owned(),
            Some(("match", value)) if value.matches('"').count() > 2 => {
                r#": put an address that holds quotes in single ones, as in match = 'a.b["key"]'"#.to_owned()
            }
            Some(("webhook", _)) => ": put the URL in quotes".to_owned(),
            Some((key, value)) => {
                let value = value.split('#').next().unwrap_or_default().trim();
                let unquoted = matches!(key, "match" | "unit") && !value.starts_with(['"', '\''])
                    || value.parse::<Limit>().is_ok();
                if unquoted { format!(": write {key} = {value:?}") } else { String::new() }
            }
            None => String::new(),
        };
        self.error(span, &format!("{}{fix}", error.message()))
    }

    fn line(&self, span: &Range<usize>) -> usize {
        self.line_ends.partition_point(|end| *end < span.start) + 1
    }

    fn sourced<T>(&self, span: Range<usize>, value: T) -> Sourced<T> {
        Sourced { value, source: format!("{}:{}", self.name, self.line(&span)) }
    }

    fn error(&self, span: Range<usize>, problem: &str) -> Error {
        anyhow!("{}:{}: {}", self.name, self.line(&span), printable(problem))
    }
}
