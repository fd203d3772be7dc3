//! `tfwatch report`: prints a stored record.

use std::path::Path;

use anyhow::Result;

use crate::integrations::aws_health;
use crate::report::{Format, render};
use crate::store::Store;
use crate::store::files::{self, Extent};

/// The text of `tfwatch report`. `run` may also be a file that `--report` wrote.
pub fn report(run: Option<&str>, format: Format, aws_health: bool) -> Result<String> {
    let mut record = match run.filter(|name| name.contains('/') || name.ends_with(".json")) {
        Some(file) => files::read(Path::new(file), Extent::Whole)?,
        None => {
            let store = Store::open();
            store.load(&store.find(run)?)?
        }
    };
    if aws_health {
        record.aws_health = Some(aws_health::check(&record));
    }
    Ok(render(&record, format))
}
