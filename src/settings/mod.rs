//! The settings in force, resolved once from flags, variables and TOML files.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

/// A duration, or `never`, which is longer than any.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Limit {
    After(Duration),
    Never,
}

impl std::str::FromStr for Limit {
    type Err = String;

    fn from_str(_text: &str) -> Result<Self, String> {
        todo!()
    }
}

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
            hooks: Hooks::default(),
        }
    }
}

impl Settings {
    /// Resolves all four layers. `command` may name another directory with `-chdir`.
    pub fn load(_flags: &Flags, _command: &[OsString]) -> Result<Self> {
        todo!()
    }

    /// The limits for a vertex, or for work outside the graph, with rules applied.
    pub fn windows(&self, _vertex: Option<&str>, is_change: bool) -> Windows {
        let (window, busy_hours) = if is_change { (self.change_window, 24) } else { (self.window, 1) };
        let busy_window = self.busy_window.unwrap_or(Limit::After(Duration::from_hours(busy_hours)));
        Windows { window, busy_window }
    }
}

/// The text of `tfwatch config`.
pub fn describe(_flags: &Flags) -> Result<String> {
    todo!()
}
