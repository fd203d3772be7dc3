//! How much of a disk tfwatch may take. Terraform may need the same disk for its state.

use std::cmp::Reverse;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::failure::OrLog;
use crate::os::disk::{self, Space};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Room {
    /// What is left is Terraform's: no log is written.
    None,
    /// Logs are freed as soon as they have been read.
    Short,
    Ample,
}

impl Room {
    /// A disk that cannot be measured is taken to have room.
    pub fn beside(file: &File) -> Self {
        disk::space(file).or_log("measure a disk").map_or(Self::Ample, Self::of)
    }

    /// The room at a path, which need not exist yet.
    pub fn at(path: &Path) -> Self {
        nearest_directory(path).or_log("find a disk").map_or(Self::None, |it| Self::beside(&it))
    }

    /// The lower limit is several times what Terraform can log between two looks at its trace.
    fn of(space: Space) -> Self {
        if space.bytes < 16 << 20 || space.files < 64 {
            Self::None
        } else if space.bytes < 256 << 20 || space.files < 1024 {
            Self::Short
        } else {
            Self::Ample
        }
    }
}

/// The path, or the nearest directory above it that can be opened.
pub(super) fn nearest_directory(path: &Path) -> io::Result<File> {
    let opened = path.ancestors().filter(|it| it.is_dir()).find_map(|it| File::open(it).ok());
    opened.ok_or_else(|| io::ErrorKind::NotFound.into())
}

/// How much a run in this directory would be in Terraform's way; the least is best. Where room is
/// short, a disk other than the working directory's is better.
pub fn crowding(directory: &Path) -> impl Ord + use<> {
    let room = Room::at(directory);
    let device = |path: &Path| nearest_directory(path).and_then(|it| it.metadata()).map(|it| it.dev()).ok();
    let is_shared = room != Room::Ample && device(directory) == device(Path::new("."));
    (Reverse(room), is_shared)
}
