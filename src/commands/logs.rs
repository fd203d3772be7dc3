//! `tfwatch logs`: prints the output that was kept of a run.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::say;
use crate::store::followed::FollowedRun;

const CHUNK: u64 = 64 << 10;
const FOLLOW_PAUSE: Duration = Duration::from_millis(100);

pub fn logs(run: Option<&str>, follow: bool) -> Result<u8> {
    let run = FollowedRun::find(run)?;
    let Some(mut output) = KeptOutput::open(&run)? else { bail!("{}", not_kept(&run)) };
    loop {
        // Asked before the reading, so that nothing written before the end is missed.
        let goes_on = follow && run.is_live();
        if !output.print_rest()? || !goes_on {
            return Ok(0);
        }
        std::thread::sleep(FOLLOW_PAUSE);
    }
}

/// Prints the last whole lines of a run's output, or says that none was kept.
pub(super) fn print_end(run: &FollowedRun) -> Result<()> {
    let Some(KeptOutput { mut file, .. }) = KeptOutput::open(run)? else {
        say(&not_kept(run));
        return Ok(());
    };
    let start = file.metadata()?.len().saturating_sub(CHUNK);
    file.seek(SeekFrom::Start(start))?;
    let mut end = Vec::new();
    file.read_to_end(&mut end)?;
    let first_line = if start == 0 { 0 } else { memchr::memchr(b'\n', &end).map_or(0, |cut| cut + 1) };
    super::print(&end[first_line..])?;
    Ok(())
}

fn not_kept(run: &FollowedRun) -> String {
    format!(
        "no output was kept of run {}. Output stays for 7 days after a service, a stall, a timeout or a lost \
         supervisor; to keep that of any run, give it --keep-logs",
        run.id
    )
}

/// A long output has a gap, where its middle was freed. That reads as zeros.
struct KeptOutput {
    file: File,
    is_in_gap: bool,
}

impl KeptOutput {
    fn open(run: &FollowedRun) -> Result<Option<Self>> {
        let path = run.directory().output();
        match File::open(&path) {
            Ok(file) => Ok(Some(Self { file, is_in_gap: false })),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
        }
    }

    /// Prints all that has not been printed. Tells whether stdout still has a reader.
    fn print_rest(&mut self) -> Result<bool> {
        let mut chunk = Vec::new();
        loop {
            chunk.clear();
            if (&self.file).take(CHUNK).read_to_end(&mut chunk)? == 0 {
                return Ok(true);
            }
            let zeros = chunk.iter().take_while(|&&byte| byte == 0).count();
            let was_in_gap = std::mem::replace(&mut self.is_in_gap, zeros as u64 == CHUNK);
            if self.is_in_gap && !was_in_gap {
                say("the middle of the output was not kept; to keep all of a run's, give it --keep-logs");
            }
            let bytes = if self.is_in_gap || was_in_gap { &chunk[zeros..] } else { &chunk };
            match io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()) {
                Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(false),
                written => written?,
            }
        }
    }
}
