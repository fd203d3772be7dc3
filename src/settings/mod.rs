//! The settings in force, resolved once from flags, variables and TOML files.

mod describe;
mod file;
mod layer;
mod rule;

use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use crate::time::Limit;
use file::Author;
use layer::Layer;

pub use describe::describe;
pub use rule::Rule;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Flags {
    /// Interrupt after this long with no sign of life [default: 10m; 30m inside a change]
    #[arg(long, value_name = "D")]
    pub stall: Option<Limit>,
    /// Interrupt the run when it has taken this long in all
    #[arg(long, value_name = "D")]
    pub timeout: Option<Limit>,
    /// After the interrupt, wait this long before ending a read that ignores it [default: 1m]
    #[arg(long, value_name = "D")]
    pub grace: Option<Limit>,
    /// This long after the interrupt, end the providers even inside a change
    #[arg(long, value_name = "D")]
    pub force_after: Option<Limit>,
    /// Report a stall, but never interrupt for one
    #[arg(long)]
    pub warn_only: bool,
    /// Read this file in place of the nearest tfwatch.toml
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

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
    /// The project's, then the user's. The first match wins.
    pub rules: Vec<Rule>,
    pub hooks: Hooks,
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
        }
    }
}

impl Settings {
    /// Resolves all four layers. `directory` is where Terraform will work.
    pub fn load(flags: &Flags, directory: &Path) -> Result<Self> {
        let Layer { limits, warn_only, rules, hooks } = layers(flags, directory)?;
        let limit = |key| limits.get(key).map(|limit| limit.value);
        let hook = |key| hooks.get(key).map(|hook| hook.value.clone()).unwrap_or_default();
        let default = Self::default();
        Ok(Self {
            window: limit("window").unwrap_or(default.window),
            change_window: limit("change_window").unwrap_or(default.change_window),
            window_chosen: limit("window").is_some(),
            busy_window: limit("busy_window"),
            warn_after: limit("warn_after").unwrap_or(default.warn_after),
            grace: limit("grace").unwrap_or(default.grace),
            timeout: limit("timeout").unwrap_or(default.timeout),
            force_after: limit("force_after").unwrap_or(default.force_after),
            warn_only: warn_only.is_some_and(|set| set.value),
            rules: rules.into_iter().map(|rule| rule.value).collect(),
            hooks: Hooks { on_warn: hook("on_warn"), on_stall: hook("on_stall"), on_exit: hook("on_exit") },
        })
    }

    /// The limits for a vertex, or for work outside the graph, with rules applied.
    pub fn windows(&self, vertex: Option<&str>, is_change: bool) -> Windows {
        let (window, busy_hours) = if is_change { (self.change_window, 24) } else { (self.window, 1) };
        let busy_window = self.busy_window.unwrap_or(Limit::After(Duration::from_hours(busy_hours)));
        let rule = vertex.and_then(|vertex| self.rules.iter().find(|rule| rule.matches(vertex)));
        Windows {
            window: rule.and_then(|rule| rule.window).unwrap_or(window),
            busy_window: rule.and_then(|rule| rule.busy_window).unwrap_or(busy_window),
        }
    }
}

/// The four layers as one.
fn layers(flags: &Flags, directory: &Path) -> Result<Layer> {
    let project = match &flags.config {
        Some(path) => Some((path.clone(), Author::User)),
        None => nearest_file(directory).map(|path| (path, Author::Repository)),
    };
    let user = xdg_directory("XDG_CONFIG_HOME")
        .or_else(|| Some(env::home_dir()?.join(".config")))
        .map(|directory| directory.join("tfwatch/config.toml"))
        .filter(|path| path.exists() && flags.config.as_ref() != Some(path));
    let mut merged =
        Layer::default().over(Layer::from_flags(flags)).over(Layer::from_variables(env::vars_os())?);
    for (path, author) in project.into_iter().chain(user.map(|path| (path, Author::User))) {
        merged = merged.over(file::read(&path, author)?);
    }
    Ok(merged)
}

/// The directory that an `XDG_` variable names. The specification has a relative one ignored.
pub(crate) fn xdg_directory(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute())
}

/// The first `tfwatch.toml` from where Terraform will work up to the root of its repository.
fn nearest_file(directory: &Path) -> Option<PathBuf> {
    let start = directory.canonicalize().ok()?;
    let is_root = |directory: &Path| [".git", ".hg", ".jj"].iter().any(|mark| directory.join(mark).exists());
    let levels = start.ancestors().position(is_root).unwrap_or(0);
    start
        .ancestors()
        .take(levels + 1)
        .map(|directory| directory.join("tfwatch.toml"))
        .find(|path| path.exists())
}
