//! Shortens the paths of Terragrunt units, which a record holds whole.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::Path;

use crate::record::Record;

fn unit_paths(record: &mut Record) -> impl Iterator<Item = &mut String> {
    let Record { blockers, unconfirmed, errors, stalls, timeline, units, .. } = record;
    let optional = (blockers.iter_mut().map(|it| &mut it.unit))
        .chain(unconfirmed.iter_mut().map(|it| &mut it.unit))
        .chain(errors.iter_mut().map(|it| &mut it.unit))
        .chain(stalls.iter_mut().map(|it| &mut it.unit))
        .chain(timeline.iter_mut().map(|it| &mut it.unit));
    optional.flatten().chain(units.iter_mut().map(|it| &mut it.unit))
}

/// The record with each unit below the run's directory named from there, as its commands name it.
/// A unit that is that directory gets its last name.
pub fn with_short_units(record: &Record) -> Cow<'_, Record> {
    let Some(here) = record.directory.as_deref().map(Path::new) else { return Cow::Borrowed(record) };
    let mut short = record.clone();
    let whole: BTreeSet<_> = unit_paths(&mut short).map(|path| path.clone()).collect();
    let own_name = here.file_name().filter(|name| !whole.contains(&*here.join(name).to_string_lossy()));
    for path in unit_paths(&mut short) {
        match Path::new(path).strip_prefix(here) {
            Ok(below) if below.as_os_str().is_empty() => {
                *path = own_name.map_or(".".into(), |name| name.to_string_lossy().into());
            }
            Ok(below) => *path = below.to_string_lossy().into(),
            Err(_) => {}
        }
    }
    Cow::Owned(short)
}
