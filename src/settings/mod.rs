//! The settings in force, resolved once from flags, variables and TOML files.

mod alerts;
mod describe;
mod file;
mod flags;
mod layer;
mod local;
mod rule;
mod search;

use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use crate::time::Limit;
use file::Author;
use layer::Layer;

pub use alerts::{AlertSettings, WebhookUrl};
pub use describe::describe;
pub use flags::{Flags, RunArgs};
pub use local::LocalSettings;
pub use rule::Rule;

#[derive(Clone, Debug)]
pub struct Settings {
    pub window: Limit,
    pub change_window: Limit,
    /// The user chose `window`, so it also applies within their `-lock-timeout`.
    pub window_chosen: bool,
    pub busy_window: Option<Limit>,
    pub warn_after: Limit,
    pub grace: Limit,
    pub timeout: Limit,
    pub force_after: Limit,
    pub warn_only: bool,
    /// The project's, then the user's, then the company's. The first match wins.
    pub rules: Vec<Rule>,
    pub hooks: Hooks,
    pub alerts: AlertSettings,
    pub sources: SettingSources,
}

/// What `for_terraform` needs to know about how a run's settings were found.
#[derive(Clone, Debug, Default)]
pub struct SettingSources {
    /// Where the search for the run's `tfwatch.toml` began.
    directory: PathBuf,
    /// The run's `tfwatch.toml`, and the file that `--config` put in its place.
    project_files: Vec<PathBuf>,
    /// The keys that a flag or a variable sets, which no file can change.
    overridden: Vec<&'static str>,
}

#[derive(Clone, Debug, Default)]
pub struct Hooks {
    pub on_warn: Vec<String>,
    pub on_stall: Vec<String>,
    pub on_exit: Vec<String>,
}

/// The limits for one piece of work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Windows {
    pub window: Limit,
    pub busy_window: Limit,
}

impl Default for Settings {
    fn default() -> Self {
        let minutes = |count| Limit::After(Duration::from_mins(count));
        Self {
            window: minutes(10),
            change_window: minutes(30),
            window_chosen: false,
            busy_window: None,
            warn_after: minutes(2),
            grace: minutes(1),
            timeout: Limit::Never,
            force_after: Limit::Never,
            warn_only: false,
            rules: Vec::new(),
            hooks: Hooks::default(),
            alerts: AlertSettings::default(),
            sources: SettingSources::default(),
        }
    }
}

impl Settings {
    /// Resolves all the layers. `directory` is where Terraform will work.
    pub fn load(flags: &Flags, directory: &Path) -> Result<Self> {
        let (layer, sources) = layers(flags, directory)?;
        let hook = |key| layer.hooks.get(key).map(|hook| hook.value.clone()).unwrap_or_default();
        let mut settings = Self {
            warn_only: layer.warn_only.is_some_and(|set| set.value),
            rules: layer.rules.into_iter().map(|rule| rule.value).collect(),
            hooks: Hooks { on_warn: hook("on_warn"), on_stall: hook("on_stall"), on_exit: hook("on_exit") },
            alerts: AlertSettings {
                webhook: layer.webhook.and_then(|set| set.value),
                otlp: layer.otlp.is_some_and(|set| set.value),
            },
            sources,
            ..Self::default()
        };
        for (key, limit) in layer.limits {
            settings.set_limit(key, limit.value);
        }
        Ok(settings)
    }

    /// The limits for a vertex, or for work outside the graph, with rules applied.
    pub fn windows(&self, vertex: Option<&str>, is_change: bool) -> Windows {
        let (window, busy_hours) = if is_change { (self.change_window, 24) } else { (self.window, 1) };
        let busy_window = self.busy_window.unwrap_or(Limit::After(Duration::from_hours(busy_hours)));
        let rule = self.rule_for(vertex);
        Windows {
            window: rule.and_then(|rule| rule.window).unwrap_or(window),
            busy_window: rule.and_then(|rule| rule.busy_window).unwrap_or(busy_window),
        }
    }

    /// The first rule that matches. One that names a unit is in force only after `for_terraform`.
    pub fn rule_for(&self, vertex: Option<&str>) -> Option<&Rule> {
        self.rules.iter().find(|rule| rule.unit.is_none() && rule.covers_vertex(vertex))
    }

    /// The duration that a key of `[stall]` has.
    fn limit(&self, key: &str) -> Option<Limit> {
        match key {
            "window" => Some(self.window),
            "change_window" => Some(self.change_window),
            "busy_window" => self.busy_window,
            "warn_after" => Some(self.warn_after),
            "grace" => Some(self.grace),
            "timeout" => Some(self.timeout),
            "force_after" => Some(self.force_after),
            _ => None,
        }
    }

    fn set_limit(&mut self, key: &str, limit: Limit) {
        match key {
            "window" => {
                self.window = limit;
                self.window_chosen = true;
            }
            "change_window" => self.change_window = limit,
            "busy_window" => self.busy_window = Some(limit),
            "warn_after" => self.warn_after = limit,
            "grace" => self.grace = limit,
            "timeout" => self.timeout = limit,
            "force_after" => self.force_after = limit,
            _ => unreachable!("{key} is not a duration"),
        }
    }
}

/// Whether `TFWATCH_DISABLE` asks for the command to be run with no supervision.
pub fn is_disabled() -> Result<bool> {
    const NAME: &str = "TFWATCH_DISABLE";
    layer::switch(NAME, &env::var_os(NAME).unwrap_or_default().to_string_lossy())
}

/// The flags, the variables, and the project's, the user's and the company's files, as one layer.
fn layers(flags: &Flags, directory: &Path) -> Result<(Layer, SettingSources)> {
    let mut merged =
        Layer::default().over(Layer::from_flags(flags)).over(Layer::from_variables(env::vars_os())?);
    let mut overridden: Vec<_> = merged.limits.keys().copied().collect();
    if merged.warn_only.is_some() {
        overridden.push("warn_only");
    }
    let (nearest, directory) = match directory.canonicalize() {
        Ok(directory) => (search::nearest_file(&directory, &directory), directory),
        Err(_) => (None, directory.to_owned()),
    };
    let project = match &flags.config {
        Some(path) => (Some(path.clone()), Author::User),
        None => (nearest.clone(), Author::Repository),
    };
    let files = [project, (search::user_file(), Author::User), (search::company_file(), Author::User)];
    let mut read = Vec::new();
    for (path, author) in files {
        if let Some(path) = path.filter(|path| !read.contains(path)) {
            merged = merged.over(file::read(&path, author)?);
            read.push(path);
        }
    }
    let named = flags.config.as_ref().and_then(|path| path.canonicalize().ok());
    let project_files = nearest.into_iter().chain(named).collect();
    Ok((merged, SettingSources { directory, project_files, overridden }))
}
