//! `tfwatch report`: prints a stored record.

use std::path::Path;

use anyhow::{Result, anyhow};

use crate::integrations::aws_health;
use crate::record::Record;
use crate::report::{Format, render};
use crate::store::Store;
use crate::store::files::{self, Extent};

/// The text of `tfwatch report`. `run` may also be a file that `--report` wrote.
pub fn report(run: Option<&str>, format: Format, aws_health: bool) -> Result<String> {
    let mut record = match run.filter(|name| name.contains('/') || name.ends_with(".json")) {
        Some(file) => read(file)?,
        None => {
            let store = Store::open();
            match (store.find(run), run.filter(|name| Path::new(name).is_file())) {
                (Err(_), Some(file)) => read(file)?,
                (id, _) => store.load(&id?)?,
            }
        }
    };
    if aws_health {
        record.aws_health = Some(aws_health::check(&record));
    }
    Ok(render(&record, format))
}

fn read(file: &str) -> Result<Record> {
    files::read(Path::new(file), Extent::Whole).map_err(|error| match error.is::<serde_json::Error>() {
        true => anyhow!("{error:#}. For a log or saved output, use: tfwatch explain"),
        false => error,
    })
}
