//! The directories that may hold runs, and whether each can be trusted with secrets.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use etcetera::base_strategy::{BaseStrategy, Xdg};
use nix::unistd::geteuid;

use super::files::create_private_directory;

#[derive(Clone, Debug)]
pub struct Place {
    pub path: PathBuf,
    /// Others can write beside it, and so could have put a link there.
    shared_parent: bool,
}

impl Place {
    pub fn own(path: PathBuf) -> Self {
        Self { path, shared_parent: false }
    }

    /// The state directory, then the fallbacks.
    pub fn all() -> Vec<Self> {
        let user = geteuid();
        let state = Xdg::new().ok().and_then(|xdg| {
            let (home, state) = (xdg.home_dir(), xdg.state_dir().filter(|state| state.is_absolute())?);
            // Root could create a missing home, or leave files of its own in another's under `sudo -E`.
            let is_usable = home.metadata().is_ok_and(|home| !user.is_root() || home.uid() == 0);
            (is_usable || state != home.join(".local/state")).then_some(state)
        });
        let temporary = Some(std::env::temp_dir()).filter(|path| path.is_absolute());
        let mut shared = vec![temporary.unwrap_or("/tmp".into()), "/dev/shm".into()];
        shared.dedup();
        let fallback =
            |parent: PathBuf| Self { path: parent.join(format!("tfwatch-{user}")), shared_parent: true };
        let state = state.map(|state| Self::own(state.join("tfwatch")));
        let places = state.into_iter().chain(shared.into_iter().map(fallback));
        // A run's paths go into variables and into its record, as text.
        places.filter(|place| place.path.to_str().is_some()).collect()
    }

    /// Whether it exists and is this user's.
    pub fn is_ours(&self) -> bool {
        let found =
            if self.shared_parent { fs::symlink_metadata(&self.path) } else { fs::metadata(&self.path) };
        found.is_ok_and(|found| {
            found.is_dir()
                && found.uid() == geteuid().as_raw()
                && !(self.shared_parent && found.mode() & 0o022 != 0)
        })
    }

    /// Makes sure that it exists and is this user's.
    pub fn prepare(&self) -> io::Result<()> {
        match create_private_directory(&self.path) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
            _ if self.is_ours() => Ok(()),
            _ => Err(io::Error::other("it is not a directory of this user's alone")),
        }
    }

    pub fn record(&self, id: &str) -> PathBuf {
        self.path.join(format!("{id}.json"))
    }

    /// The names of its entries.
    pub fn names(&self) -> impl Iterator<Item = String> + use<> {
        fs::read_dir(&self.path)
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|entry| entry.file_name().into_string().ok())
    }
}
