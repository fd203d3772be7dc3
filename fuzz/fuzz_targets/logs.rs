//! No bytes make a parser or a decision panic, and how they are split never changes what `explain`
//! says. The same bytes are read as a saved log, as a live trace and as a live run's output.
#![no_main]

use std::time::Duration;

use tfwatch::live::{Attention, LiveRun, Stream};
use tfwatch::parse::saved_line::LineCutter;
use tfwatch::process::{Process, ProcessTree, Role};
use tfwatch::record::{Outcome, Record};
use tfwatch::saved::Replay;
use tfwatch::settings::Settings;
use tfwatch::state::Origin;
use tfwatch::time::Moment;

fn explain(log: &[u8], size: usize) -> Option<Record> {
    let (mut cutter, mut replay) = (LineCutter::default(), Replay::default());
    for piece in log.chunks(size).chain([&[][..]]) {
        replay.read(&cutter.cut(piece, &mut Vec::new()).lines()).ok()?;
    }
    replay.finish().ok()
}

fn supervise(log: &[u8]) {
    let mut run = LiveRun::new(Settings::default(), &["terraform".into()], "run");
    let trace = run.add_trace(Origin::default());
    let terraform = Process { trace: Some(trace), role: Role::Terraform, ..Process::default() };
    let mut processes = ProcessTree::default();
    processes.members.push(terraform);
    let mut now = Moment::default();
    for piece in log.chunks(500) {
        now.0 += Duration::from_mins(3);
        run.read_trace(trace, piece, now);
        run.read_output(Stream::Stdout, piece, now);
        run.observe(&processes, now);
        run.tick(Attention::NotNeeded, now);
    }
    run.interrupted(now);
    run.kill_risk(trace);
    let mut record = Record { outcome: Outcome::Failed, ..Record::default() };
    run.diagnose(&mut record, now, jiff::Timestamp::UNIX_EPOCH);
    run.conclude(&mut record);
    run.timeline();
}

libfuzzer_sys::fuzz_target!(|log: &[u8]| {
    assert_eq!(explain(log, 61), explain(log, usize::MAX));
    supervise(log);
});
