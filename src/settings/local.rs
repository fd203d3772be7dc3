//! The settings of one Terraform in a run: a Terragrunt unit, or one that a script runs in another directory.

use std::path::{Path, PathBuf};

use super::file::{self, Author};
use super::layer::{Layer, WINDOW_KEYS};
use super::{Settings, search};
use crate::time::Limit;

pub struct LocalSettings {
    pub settings: Settings,
    /// What in its own file could not be followed.
    pub notices: Vec<String>,
}

impl Settings {
    /// The run's settings with this Terraform's own `tfwatch.toml`, and the rules for its unit, applied.
    pub fn for_terraform(&self, directory: Option<&str>, unit: Option<&str>) -> LocalSettings {
        let mut local = LocalSettings { settings: self.clone(), notices: Vec::new() };
        let Some(home) = unit.or(directory) else { return local };
        let home = Path::new(home).canonicalize().unwrap_or_else(|_| PathBuf::from(home));
        let own_file = search::nearest_file(&home, &self.sources.directory);
        if let Some(path) = own_file.filter(|path| !self.sources.project_files.contains(path)) {
            tracing::debug!(file = %path.display(), "reading a directory's own settings");
            match file::read(&path, Author::Repository) {
                Ok(layer) => local.apply(layer),
                // The run has begun, and the file may have asked for a longer window.
                Err(error) => {
                    local.settings.never_stall();
                    local.notices.push(format!(
                        "{error:#}; work in that directory will not be interrupted for a stall"
                    ));
                }
            }
        }
        if unit.is_some() {
            let root = search::repository_root(&home);
            for rule in local.settings.rules.iter_mut().filter(|rule| rule.covers_unit(&home, root)) {
                rule.unit = None;
            }
        }
        local.settings.rules.retain(|rule| rule.unit.is_none());
        local
    }

    fn never_stall(&mut self) {
        self.window = Limit::Never;
        self.change_window = Limit::Never;
        self.busy_window = Some(Limit::Never);
        self.rules.clear();
    }
}

impl LocalSettings {
    fn apply(&mut self, file: Layer) {
        let settings = &mut self.settings;
        let file = Layer::default().over(file);
        settings.rules.splice(..0, file.rules.into_iter().map(|rule| rule.value));
        for (key, limit) in file.limits {
            if settings.sources.overridden.contains(&key) {
                continue;
            }
            if WINDOW_KEYS.contains(&key) {
                settings.set_limit(key, limit.value);
            } else if settings.limit(key) != Some(limit.value) {
                let notice =
                    format!("{}: {key} is ignored, since it can only be set for a whole run", limit.source);
                self.notices.push(notice);
            }
        }
        let is_warn_only = file.warn_only.is_some_and(|set| set.value);
        if is_warn_only && !settings.warn_only && !settings.sources.overridden.contains(&"warn_only") {
            settings.never_stall();
        }
    }
}
