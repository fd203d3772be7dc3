//! `tfwatch explain`: reads a saved log and prints its record.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::{Condvar, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use crate::masking;
use crate::parse::saved_line::LineCutter;
use crate::record::Record;
use crate::saved::Replay;

/// Small enough to stay in the processor's cache between the read and the parse.
const CHUNK: usize = 256 << 10;
const PAGE: usize = 4096;

/// Reading and replaying take turns, so more threads than this would only wait.
const MOST_THREADS: usize = 3;

/// How tfwatch starts each record that it writes.
const RECORD_START: &str = "{\n  \"format\":";

/// About as long as a chunk takes.
const LONGEST_SPIN: Duration = Duration::from_micros(300);

const NO_PANIC: &str = "no input makes the replay panic";

/// Diagnoses a file, or standard input for `-`.
pub fn explain(file: &Path) -> Result<Record> {
    if file == Path::new("-") {
        return explain_stream(io::stdin()).context("cannot explain standard input");
    }
    let record = File::open(file).map_err(Into::into).and_then(explain_stream);
    if record.is_err() && file.is_file() && is_record(file) {
        bail!("{} is the record of a run, not a log: use tfwatch report", file.display());
    }
    let record = record.with_context(|| format!("cannot explain {}", file.display()))?;
    Ok(Record { logs: vec![file.to_string_lossy().into_owned().into()], ..record })
}

fn is_record(file: &Path) -> bool {
    let mut start = [0; RECORD_START.len()];
    File::open(file).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == RECORD_START.as_bytes()
}

fn explain_stream(mut log: impl Read + Send) -> Result<Record> {
    let mut magic = Vec::new();
    log.by_ref().take(4).read_to_end(&mut magic)?;
    let log = magic.as_slice().chain(log);
    let mut was_cut = false;
    let replay = match magic[..] {
        [0x1f, 0x8b, ..] => replay(CutShort { reader: MultiGzDecoder::new(log), was_cut: &mut was_cut })?,
        [b'P', b'K', 3, 4] => bail!("it is a zip archive; try `unzip -p ARCHIVE FILE | tfwatch explain -`"),
        _ => replay(log)?,
    };
    for command in replay.commands() {
        masking::learn(masking::Given::to(command, []));
    }
    let mut record = replay.finish()?;
    if was_cut {
        record.notes.push("The gzip file is cut short, so this is only the start of the log.".into());
    }
    masking::hide(&mut record);
    Ok(record)
}

/// Reads a gzip file up to where it was cut.
struct CutShort<'a, R> {
    reader: MultiGzDecoder<R>,
    was_cut: &'a mut bool,
}

impl<R: Read> Read for CutShort<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.reader.read(buffer) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                *self.was_cut = true;
                Ok(0)
            }
            result => result,
        }
    }
}

/// Threads read a chunk each in turn, parse their lines at the same time, and replay them in order.
fn replay(log: impl Read + Send) -> Result<Replay> {
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(log);
    // Each has the number of the chunk that is next. Both are emptied by an error, which stops all threads.
    let source = Mutex::new(Some((0u64, text, LineCutter::default())));
    let (replay, replayed) = (Mutex::new(Some((0u64, Replay::default()))), Condvar::new());
    let work = || -> Result<()> {
        let (mut buffer, mut spare) = (vec![0; CHUNK + PAGE], Vec::new());
        // On AMD processors the kernel copies four times slower to an address just past a page's start.
        let aligned = buffer.as_ptr().align_offset(PAGE);
        let chunk = &mut buffer[aligned..][..CHUNK];
        loop {
            let mut turn = lock_soon(&source, |_| true);
            let Some((number, mut text, mut cutter)) = turn.take() else { return Ok(()) };
            let length = text.read(chunk)?;
            let mut block = cutter.cut(&chunk[..length], &mut spare);
            *turn = (length > 0).then_some((number + 1, text, cutter));
            drop(turn);

            let lines = block.lines();
            let is_early =
                |turn: &mut Option<(u64, Replay)>| turn.as_ref().is_some_and(|(next, _)| *next != number);
            let turn = lock_soon(&replay, |turn| !is_early(turn));
            let mut turn = replayed.wait_while(turn, is_early).expect(NO_PANIC);
            let Some((next, replay)) = &mut *turn else { return Ok(()) };
            *next += 1;
            replayed.notify_all();
            if let Err(reason) = replay.read(&lines) {
                *turn = None;
                return Err(reason.into());
            }
        }
    };
    let threads = thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
    thread::scope(|scope| {
        let others: Vec<_> = (1..threads).map(|_| scope.spawn(work)).collect();
        others.into_iter().fold(work(), |result, other| result.and(other.join().expect(NO_PANIC)))
    })?;
    Ok(replay.into_inner().expect(NO_PANIC).expect("only an error empties it").1)
}

/// Takes the lock, if possible once it `is_ready`. A turn mostly comes sooner than a sleeping thread would wake.
fn lock_soon<T>(mutex: &Mutex<T>, is_ready: impl Fn(&mut T) -> bool) -> MutexGuard<'_, T> {
    let start = Instant::now();
    while start.elapsed() < LONGEST_SPIN {
        if let Ok(mut guard) = mutex.try_lock()
            && is_ready(&mut guard)
        {
            return guard;
        }
        thread::yield_now();
    }
    mutex.lock().expect(NO_PANIC)
}
