//! The files that another process has opened by name.

use std::fs::File;

use procfs::process::{FDTarget, Process};

use crate::process::Identity;

/// Opens, for reading, a regular file that the process holds and whose name starts so.
pub fn open_held_file(process: Identity, name_start: &str) -> Option<File> {
    let held = Process::new(process.pid).ok()?.fd().ok()?.flatten().find(|open| {
        let FDTarget::Path(path) = &open.target else { return false };
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(name_start.as_bytes()))
    })?;
    let link = format!("/proc/{}/fd/{}", process.pid, held.fd);
    std::fs::metadata(&link).ok()?.is_file().then(|| File::open(link).ok())?
}
