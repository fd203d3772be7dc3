//! Where the files of settings are.

use std::env;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use etcetera::base_strategy::Xdg;
use walkdir::{DirEntry, WalkDir};

use crate::failure::OrLog;

const FILE_NAME: &str = "tfwatch.toml";
const COMPANY_FILE: &str = "/etc/tfwatch/config.toml";

/// The file in `TFWATCH_CONFIG`, which has to exist, or else the one in `/etc` if it does.
pub fn company_file() -> Option<PathBuf> {
    match env::var_os("TFWATCH_CONFIG") {
        Some(path) if !path.is_empty() => Some(path.into()),
        _ => Some(PathBuf::from(COMPANY_FILE)).filter(|path| path.exists()),
    }
}

pub fn user_file() -> Option<PathBuf> {
    let path = Xdg::new().or_log("find the home directory")?.config_dir().join("tfwatch/config.toml");
    path.exists().then_some(path)
}

pub fn repository_root(directory: &Path) -> Option<&Path> {
    let is_root = |directory: &&Path| [".git", ".hg", ".jj"].iter().any(|mark| directory.join(mark).exists());
    directory.ancestors().find(is_root)
}

/// The first `tfwatch.toml` from `directory` up to the root of its repository. Outside a repository
/// the search ends at the run's directory. Both paths are canonical.
pub fn nearest_file(directory: &Path, run_directory: &Path) -> Option<PathBuf> {
    let top = match repository_root(directory) {
        Some(root) => root,
        None if directory.starts_with(run_directory) => run_directory,
        None => directory,
    };
    let searched = directory.ancestors().take_while(|above| above.starts_with(top));
    searched.map(|directory| directory.join(FILE_NAME)).find(|path| path.exists())
}

/// How many files and directories `files_below` looks at.
pub const MOST_ENTRIES: usize = 200_000;

/// Each `tfwatch.toml` in the subdirectories of `directory`, and whether all were searched.
/// Hidden directories hold Terraform's and Terragrunt's copies, and are left out.
pub fn files_below(directory: &Path) -> (Vec<PathBuf>, bool) {
    let is_visible = |entry: &DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut entries = WalkDir::new(directory).min_depth(1).into_iter().filter_entry(is_visible).flatten();
    let found =
        entries.by_ref().take(MOST_ENTRIES).filter(|it| it.depth() > 1 && it.file_name() == FILE_NAME);
    let mut files: Vec<_> = found.map(DirEntry::into_path).collect();
    files.sort();
    (files, entries.next().is_none())
}
