//! `tfwatch explain`: feeds a saved log to the pipeline.

use std::path::Path;

use anyhow::Result;

use crate::record::Record;

pub fn explain(_file: &Path) -> Result<Record> {
    todo!()
}
