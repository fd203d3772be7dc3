//! `tfwatch explain`: feeds a saved log to the pipeline.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::pipeline::Replay;
use crate::record::Record;

/// Small enough to stay in the processor's cache between the read and the parse.
const CHUNK: usize = 128 << 10;

/// Diagnoses a file, or standard input for `-`.
pub fn explain(file: &Path) -> Result<Record> {
    if file == Path::new("-") {
        return replay(io::stdin().lock()).context("cannot explain standard input");
    }
    let record = File::open(file).map_err(Into::into).and_then(replay);
    let record = record.with_context(|| format!("cannot explain {}", file.display()))?;
    Ok(Record { logs: vec![file.to_owned()], ..record })
}

fn replay(log: impl Read) -> Result<Record> {
    let mut text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(log);
    let (mut replay, mut chunk) = (Replay::default(), vec![0; CHUNK]);
    loop {
        match text.read(&mut chunk)? {
            0 => return Ok(replay.finish()?),
            length => replay.read(&chunk[..length])?,
        }
    }
}
