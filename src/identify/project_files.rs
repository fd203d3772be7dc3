//! Reads the files of the directory that a Terraform works in.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::declared::configuration::ProjectFiles;
use crate::failure::OrLog;

/// A larger configuration or variables file is not read.
const MAX_FILE: u64 = 16 << 20;

pub struct WorkingDirectory(pub PathBuf);

impl WorkingDirectory {
    /// Opens only plain files. To read a pipe, such as `-var-file=<(...)`, would take from its reader,
    /// and `/dev/stdin` is another file here than in Terraform.
    pub fn open(&self, path: &Path) -> Option<File> {
        let path = self.0.join(path);
        let is_descriptor = ["/dev/fd", "/dev/stdin", "/proc"].iter().any(|place| path.starts_with(place));
        if is_descriptor || !path.is_file() {
            None
        } else {
            File::open(path).or_log("open a file of Terraform's")
        }
    }
}

impl ProjectFiles for WorkingDirectory {
    fn read(&self, path: &Path) -> Option<String> {
        let file = self.open(path)?;
        if file.metadata().ok()?.len() > MAX_FILE {
            return None;
        }
        let text = std::io::read_to_string(file).or_log("read a file of Terraform's")?;
        Some(text.trim_start_matches('\u{feff}').to_owned())
    }

    fn list(&self, directory: &Path) -> Vec<String> {
        let entries =
            fs::read_dir(self.0.join(directory)).or_log("list a module's files").into_iter().flatten();
        entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok()).collect()
    }
}
