//! A record as a file: private from creation, replaced atomically, and read whole or in brief.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use crate::record::{FORMAT, Outcome, Record};
use crate::text::json;

/// What the name of a half-written record starts with.
pub const PARTIAL: &str = ".tfwatch-partial";

/// JSON has no raw newline inside a string, so this can only be the record's own key.
const TIMELINE_KEY: &[u8] = b",\n  \"timeline\":";

/// How much of a record to read.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    Whole,
    WithoutTimeline,
}

pub fn read(path: &Path, extent: Extent) -> Result<Record> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let name = path.display();
    let bytes = if extent == Extent::Whole { fs::read(path) } else { read_head(path) };
    let bytes = bytes.with_context(|| format!("cannot read {name}"))?;
    let record = serde_json::from_slice::<Record>(&bytes);
    let format = match &record {
        Ok(record) => record.format,
        // Another program may have sorted its keys, and so put some after the timeline.
        Err(_) if extent == Extent::WithoutTimeline => {
            return read(path, Extent::Whole).map(|record| Record { timeline: Vec::new(), ..record });
        }
        Err(_) => serde_json::from_slice::<Versioned>(&bytes).map_or(FORMAT, |record| record.format),
    };
    if format > FORMAT {
        bail!("{name} is a format {format} record, and this tfwatch reads up to format {FORMAT}: upgrade it");
    }
    let mut record = record.with_context(|| format!("{name} is damaged, or is no tfwatch record"))?;
    if extent == Extent::WithoutTimeline {
        record.timeline.clear();
    }
    Ok(record)
}

fn read_head(path: &Path) -> io::Result<Vec<u8>> {
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    loop {
        let wanted = bytes.len().max(4096);
        bytes.reserve(wanted);
        let count = (&file).take(wanted as u64).read_to_end(&mut bytes)?;
        if let Some(end) = memchr::memmem::find(&bytes, TIMELINE_KEY) {
            bytes.truncate(end);
            bytes.push(b'}');
            return Ok(bytes);
        }
        if count < wanted {
            return Ok(bytes);
        }
    }
}

/// Puts a record in place of whatever `path` held.
pub fn replace(path: &Path, record: &Record) -> io::Result<()> {
    let directory = path.parent().unwrap_or(Path::new("."));
    let mut file = tempfile::Builder::new().prefix(PARTIAL).tempfile_in(directory)?;
    file.as_file().set_permissions(Permissions::from_mode(0o600))?;
    file.write_all(json(record).as_bytes())?;
    // A live record is soon replaced, and its first save is on the path of every start.
    if record.outcome != Outcome::Running {
        file.as_file().sync_data()?;
    }
    file.persist(path)?;
    Ok(())
}

/// Writes a record to a file of the user's choosing, atomically where it can be replaced.
pub fn write_to(path: &Path, record: &Record) -> Result<()> {
    let write = || {
        let path = std::path::absolute(path)?;
        let path = path.canonicalize().unwrap_or(path);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        match replace(&path, record) {
            // A file mounted into a container, or one in a read-only directory, can only be overwritten.
            Err(error) if path.exists() && error.kind() != ErrorKind::StorageFull => {
                fs::write(&path, json(record))
            }
            done => done,
        }
    };
    write().with_context(|| format!("cannot write the record to {}", path.display()))
}

/// Creates a directory that only its owner can enter, with any parents that it lacks.
pub fn create_private_directory(path: &Path) -> io::Result<()> {
    let create = || DirBuilder::new().mode(0o700).create(path);
    match (create(), path.parent()) {
        (Err(error), Some(parent)) if error.kind() == ErrorKind::NotFound => {
            match create_private_directory(parent) {
                Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
                _ => create()?,
            }
        }
        (done, _) => done?,
    }
    // The umask may have taken the owner's own rights.
    fs::set_permissions(path, Permissions::from_mode(0o700))
}

/// Opens a file to read and append to; a new one is the owner's alone.
pub fn open_private(path: &Path) -> io::Result<File> {
    let file = File::options().read(true).append(true).create(true).mode(0o600).open(path)?;
    // The umask may have taken the owner's own rights.
    file.set_permissions(Permissions::from_mode(0o600))?;
    Ok(file)
}
