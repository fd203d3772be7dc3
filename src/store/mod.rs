//! Where runs are kept: `ID.json` is a run's record, and the directory `ID` holds its raw logs.

pub mod files;
#[cfg(target_os = "linux")]
pub mod followed;
#[cfg(target_os = "linux")]
pub mod given;
pub mod history;
#[cfg(target_os = "linux")]
pub mod ledger;
mod place;
#[cfg(target_os = "linux")]
pub mod room;
#[cfg(target_os = "linux")]
pub mod run_directory;
#[cfg(target_os = "linux")]
pub mod size_cap;

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Error, Result, bail};

use crate::failure::OrLog;
use crate::record::{Outcome, Record};
use crate::text::printable;
use files::Extent;
use place::Place;

const KEEP_LOGS: Duration = Duration::from_hours(7 * 24);
const KEEP_RECORDS: Duration = Duration::from_hours(90 * 24);
const LIVE: &str = "live";

#[derive(Clone, Debug)]
pub struct Store {
    /// Never empty.
    places: Vec<Place>,
}

/// A new run's private directory.
#[derive(Debug)]
pub struct NewRun {
    pub id: String,
    pub directory: PathBuf,
    /// Locked for as long as the run is live, by every process that inherits it.
    pub live: File,
}

/// Every run, newest first and without timelines.
#[derive(Debug, Default)]
pub struct Listing {
    pub records: Vec<Record>,
    pub unreadable: Vec<Error>,
}

impl Store {
    /// The state directory or, where that cannot be written, a private temporary one.
    /// Nothing is created until a run is.
    pub fn open() -> Self {
        Self { places: Place::all() }
    }

    /// A store in this one directory.
    pub fn at(directory: PathBuf) -> Self {
        Self { places: vec![Place::own(directory)] }
    }

    /// Makes a run in the first place that has room and can be written.
    #[cfg(target_os = "linux")]
    pub fn create_run(&self) -> Result<NewRun> {
        let mut failures = Vec::new();
        let mut places: Vec<_> = self.places.iter().collect();
        places.sort_by_cached_key(|place| room::crowding(&place.path));
        for place in places {
            match place.prepare().and_then(|()| create_run_in(place)) {
                Ok(run) => return Ok(run),
                Err(error) => failures.push(format!("{}: {error}", place.path.display())),
            }
        }
        bail!(
            "found nowhere to keep the run ({}): set XDG_STATE_HOME to a writable directory",
            failures.join("; ")
        )
    }

    pub fn run_directory(&self, id: &str) -> PathBuf {
        self.place_of(id).path.join(id)
    }

    pub fn save(&self, record: &Record) -> Result<()> {
        let place = self.place_of(&record.id);
        let path = place.record(&record.id);
        let saved = place.prepare().and_then(|()| files::replace(&path, record));
        saved.with_context(|| format!("cannot save the record {}", path.display()))
    }

    /// Deletes a run's record, if it has one.
    pub fn forget(&self, id: &str) {
        fs::remove_file(self.place_of(id).record(id)).or_log("delete a record");
    }

    /// The whole record. One that says `running` but is not live reads `lost`.
    pub fn load(&self, id: &str) -> Result<Record> {
        read(self.place_of(id), id, Extent::Whole)
    }

    /// The same, without its timeline.
    pub fn load_brief(&self, id: &str) -> Result<Record> {
        read(self.place_of(id), id, Extent::WithoutTimeline)
    }

    pub fn list(&self) -> Listing {
        let mut listing = Listing::default();
        for (place, id) in self.ids() {
            match read(place, &id, Extent::WithoutTimeline) {
                Ok(record) => listing.records.push(Record { id, ..record }),
                // A run with nothing to record has just ended.
                Err(_) if !place.record(&id).exists() => {}
                Err(error) => listing.unreadable.push(error),
            }
        }
        listing.records.sort_unstable_by(|a, b| (b.started_at, &b.id).cmp(&(a.started_at, &a.id)));
        listing
    }

    /// The id of the named run, or of the newest one started in this directory.
    pub fn find(&self, run: Option<&str>) -> Result<String> {
        let Some(name) = run else {
            let newest = self.started_here()?.into_iter().next();
            return newest.context("no run was started in this directory: `tfwatch status` lists all runs");
        };
        let mut ids = self.named(name)?;
        match ids.len() {
            1 => Ok(ids.remove(0)),
            _ => bail!("{} fits {}: give more of the id", printable(name), several(&ids)),
        }
    }

    /// The id of the named live run, or of the only live one started in this directory.
    pub fn find_live(&self, run: Option<&str>) -> Result<String> {
        let ids = run.map_or_else(|| self.started_here(), |name| self.named(name))?;
        let mut live: Vec<_> = ids.iter().filter(|id| is_live(&self.run_directory(id))).cloned().collect();
        match (live.len(), run, ids.as_slice()) {
            (1, ..) => Ok(live.remove(0)),
            (0, Some(_), [id]) => bail!("run {id} has ended: `tfwatch report {id}` tells how"),
            (0, Some(name), _) => {
                bail!("no live run is called {}: `tfwatch status` lists all runs", printable(name))
            }
            (0, None, _) => {
                bail!("no live run was started in this directory: `tfwatch status` lists all runs")
            }
            _ => bail!("{} are live: name one", several(&live)),
        }
    }

    /// Deletes old logs and records, never a live run's.
    pub fn prune(&self) {
        let now = SystemTime::now();
        let age = |path: &Path| {
            let changed = path.symlink_metadata().and_then(|found| found.modified()).ok()?;
            Some(now.duration_since(changed).unwrap_or_default())
        };
        for place in self.places.iter().filter(|place| place.is_ours()) {
            for name in place.names() {
                let path = place.path.join(&name);
                let older_than = |limit| age(&path).is_some_and(|age| age > limit);
                if let Some(id) = name.strip_suffix(".json") {
                    // A file that the user put here is theirs to delete.
                    let is_record = || is_id(id) || read_stored(&path, Extent::WithoutTimeline).is_ok();
                    if older_than(KEEP_RECORDS) && !is_live(&place.path.join(id)) && is_record() {
                        fs::remove_file(&path).or_log("delete an old record");
                    }
                } else if older_than(KEEP_LOGS) {
                    // The days count from the run's end, which is when its record was last saved.
                    let ended_long_ago =
                        age(&place.record(&name)).map_or(is_id(&name), |age| age > KEEP_LOGS);
                    if name.starts_with(files::PARTIAL) {
                        fs::remove_file(&path).or_log("delete a half-written record");
                    } else if ended_long_ago && !is_live(&path) {
                        fs::remove_dir_all(&path).or_log("delete old logs");
                    }
                }
            }
        }
    }

    fn place_of(&self, id: &str) -> &Place {
        let ours = || self.places.iter().filter(|place| place.is_ours());
        let holder = ours().find(|place| place.record(id).exists() || place.path.join(id).exists());
        holder.or_else(|| ours().next()).unwrap_or(&self.places[0])
    }

    fn ids(&self) -> impl Iterator<Item = (&Place, String)> {
        self.places.iter().filter(|place| place.is_ours()).flat_map(|place| {
            place.names().filter_map(move |name| Some((place, name.strip_suffix(".json")?.to_owned())))
        })
    }

    fn started_here(&self) -> Result<Vec<String>> {
        let here = std::env::current_dir().context("cannot tell the working directory: name a run")?;
        let is_here = |record: &Record| record.directory.as_deref() == Some(&here.to_string_lossy());
        Ok(self.list().records.into_iter().filter(is_here).map(|record| record.id).collect())
    }

    /// The runs that an id, the start of one or a unit's name fits: at least one.
    fn named(&self, name: &str) -> Result<Vec<String>> {
        let unit = name.trim_end_matches(".service");
        let start = unit.strip_prefix("tfwatch-").unwrap_or(unit);
        let fits = |id: &String| !start.is_empty() && id.starts_with(start);
        let mut ids: Vec<_> = self.ids().map(|(_, id)| id).filter(fits).collect();
        if ids.iter().any(|id| id == start) {
            return Ok(vec![start.to_owned()]);
        }
        if ids.is_empty() {
            // A unit of the user's own has run many times, and means its newest run.
            let of_unit = |record: &Record| {
                record.service.as_ref().is_some_and(|own| own.trim_end_matches(".service") == unit)
            };
            ids.extend(self.list().records.into_iter().find(of_unit).map(|record| record.id));
        }
        if ids.is_empty() {
            bail!("no run is called {:?}: `tfwatch status` lists all runs", name);
        }
        ids.sort_unstable_by(|a, b| b.cmp(a));
        Ok(ids)
    }
}

fn several(ids: &[String]) -> String {
    let rest = if ids.len() > 5 { ", ..." } else { "" };
    format!("{} runs ({}{rest})", ids.len(), ids[..ids.len().min(5)].join(", "))
}

/// Crockford's base 32, which has no letters that pass for digits.
const ID_LETTERS: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
const ID_LENGTH: usize = 8;

fn is_id(name: &str) -> bool {
    name.len() == ID_LENGTH && name.bytes().all(|letter| ID_LETTERS.contains(&letter))
}

/// An id is the time in hundredths of a second, or the next one that is free.
#[cfg(target_os = "linux")]
fn create_run_in(place: &Place) -> io::Result<NewRun> {
    let mut tick = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() / 10;
    loop {
        let letter = |position| char::from(ID_LETTERS[(tick >> (5 * position)) as usize % 32]);
        let id: String = (0..ID_LENGTH).rev().map(letter).collect();
        let directory = place.path.join(&id);
        tick += 1;
        match files::create_private_directory(&directory) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            Err(error) => return Err(error),
            Ok(()) if place.record(&id).exists() => fs::remove_dir(&directory)?,
            Ok(()) => {
                let live = hold_live(&directory).inspect_err(|_| {
                    fs::remove_dir_all(&directory).or_log("delete a run's directory");
                })?;
                return Ok(NewRun { id, directory, live });
            }
        }
    }
}

/// Takes a run's `live` lock, waiting for any other holder to let go.
pub fn hold_live(run_directory: &Path) -> io::Result<File> {
    let file = files::open_private(&run_directory.join(LIVE))?;
    file.lock()?;
    Ok(file)
}

/// Whether some process still holds the `live` lock in this run directory.
pub fn is_live(run_directory: &Path) -> bool {
    // Probes take the lock shared, so one never mistakes another for the run.
    // Opening a FIFO would wait for its writer.
    File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(run_directory.join(LIVE))
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// A user may name a pipe as a record; among the stored ones, it would be waited on for ever.
fn read_stored(path: &Path, extent: Extent) -> Result<Record> {
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        bail!("{} is no file, and so no tfwatch record", path.display());
    }
    files::read(path, extent)
}

fn read(place: &Place, id: &str, extent: Extent) -> Result<Record> {
    let path = place.record(id);
    let record = read_stored(&path, extent)?;
    if record.outcome != Outcome::Running || is_live(&place.path.join(id)) {
        return Ok(record);
    }
    // The run may have ended in good order between the read and the probe.
    let record = read_stored(&path, extent)?;
    Ok(match record.outcome {
        Outcome::Running => Record {
            outcome: Outcome::Lost,
            seconds_left: None,
            seconds_expected: None,
            progress: None,
            ..record
        },
        _ => record,
    })
}
