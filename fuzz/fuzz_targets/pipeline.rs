//! No bytes make the pipeline panic, and how they are split never changes what `explain` says.
#![no_main]

use std::time::{Duration};

use tfwatch::live::{Attention, LiveRun, Stream};
use tfwatch::parse::prefix::{LineReader};
use tfwatch::process::{Process, ProcessTree, Role};
use tfwatch::record::{Record};
use tfwatch::saved::{Replay};
use tfwatch::settings::{Settings};
use tfwatch::state::{Origin};
use tfwatch::time::{Moment};



fn explain(log: &[u8], size: usize) -> Option<Record> {
    let (mut framer, mut replay) = (LineReader::default(), Replay::default());
    for piece in log.chunks(size).chain([&[][..]]) {
        replay.read(&framer.frame(piece, &mut Vec::new()).ok()?).ok()?;
    }
    replay.finish().ok()
}

fn supervise(log: &[u8]) {
    let mut watch = LiveRun::new(Settings::default(), &["terraform".into()], "run");
    let trace = watch.add_trace(Origin::default());
    let terraform = Process { trace: Some(trace), role: Role::Terraform, ..Process::default() };
let processes = ProcessTree { members: vec![terraform] };
let mut now = Moment::default();
    for piece in log.chunks(500) {
        now.0 += Duration::from_mins(3);
        watch.read_trace(trace, piece, now);
        watch.read_output(Stream::Stdout, piece, now);
        watch.observe(&processes, now);
watch.tick(Attention::NotNeeded, now);
    }
    watch.interrupted(now);
    watch.kill_risk(trace);
    watch.diagnose(&mut Record::default(), now, jiff::Timestamp::UNIX_EPOCH);
    watch.timeline();
}

libfuzzer_sys::fuzz_target!(|log: &[u8]| {
    assert_eq!(explain(log, 61), explain(log, usize::MAX));
    supervise(log);
});
