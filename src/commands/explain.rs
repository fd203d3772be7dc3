//! `tfwatch explain`: feeds a saved log to the pipeline.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Mutex;
use std::thread;

use anyhow::{Context, Result};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::parse::prefix::LineReader;
use crate::record::Record;
use crate::saved::Replay;

/// Small enough to stay in the processor's cache between the read and the parse.
const CHUNK: usize = 512 << 10;
const PAGE: usize = 4096;

const NO_PANIC: &str = "no input makes the pipeline panic";

/// Diagnoses a file, or standard input for `-`.
pub fn explain(file: &Path) -> Result<Record> {
    if file == Path::new("-") {
        return replay(io::stdin()).context("cannot explain standard input");
    }
    let record = File::open(file).map_err(Into::into).and_then(replay);
    let record = record.with_context(|| format!("cannot explain {}", file.display()))?;
    Ok(Record { logs: vec![file.to_owned()], ..record })
}

/// Two threads take turns, each framing a chunk while the other replays the one before.
fn replay(log: impl Read + Send) -> Result<Record> {
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(log);
    let (source, replay) = (Mutex::new(Some((text, LineReader::default()))), Mutex::new(Replay::default()));
    let take_turns = || -> Result<()> {
        let (mut buffer, mut spare) = (vec![0; CHUNK + PAGE], Vec::new());
        // On AMD processors the kernel copies four times slower to an address just past a page's start.
        let aligned = buffer.as_ptr().align_offset(PAGE);
        let chunk = &mut buffer[aligned..][..CHUNK];
        loop {
            let mut turn = source.lock().expect(NO_PANIC);
            // Left empty after an error or the log's end, which stops the other thread too.
            let Some((mut text, mut framer)) = turn.take() else { return Ok(()) };
            let length = text.read(chunk)?;
            let lines = framer.frame(&chunk[..length], &mut spare)?;
            *turn = (length > 0).then_some((text, framer));
            // Taking this lock before giving up the other keeps the chunks in order.
            let mut replay = replay.lock().expect(NO_PANIC);
            drop(turn);
            replay.read(&lines)?;
        }
    };
    thread::scope(|scope| {
        let other = scope.spawn(take_turns);
        take_turns().and(other.join().expect(NO_PANIC))
    })?;
    Ok(replay.into_inner().expect(NO_PANIC).finish()?)
}
