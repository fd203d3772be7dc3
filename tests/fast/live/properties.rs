//! Properties of the parser, over the corpus and over damaged copies of it.

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use tfwatch::live::Stream;
use tfwatch::parse::saved_line::LineCutter;
use tfwatch::record::Record;
use tfwatch::saved::{Replay, Unreadable};

use super::scene::{SHARED, Scene};

static LOGS: LazyLock<Vec<Vec<u8>>> =
    LazyLock::new(|| crate::corpus::logs().into_iter().map(|path| std::fs::read(path).unwrap()).collect());

/// What a live run and a replay make of a log that arrives in pieces of these sizes.
fn diagnoses(mut log: &[u8], sizes: &[usize]) -> (Result<Record, Unreadable>, Record) {
    let (mut cutter, mut replay, mut scene) =
        (LineCutter::default(), Replay::default(), Scene::new("terraform apply"));
    let mut explain = |piece: &[u8]| replay.read(&cutter.cut(piece, &mut Vec::new()).lines()).unwrap();
    let (whole, now) = (log, scene.now());
    for &size in sizes.iter().cycle() {
        let Some(piece) = log.split_off(..size.min(log.len())).filter(|piece| !piece.is_empty()) else {
            break;
        };
        explain(piece);
        scene.watch.read_trace(SHARED, piece, now);
    }
    explain(&[]);
    whole.chunks(sizes[0]).for_each(|piece| scene.watch.read_output(Stream::Stderr, piece, now));
    let mut live = scene.idle(2).interrupt().record();
    live.timeline = scene.watch.timeline();
    (replay.finish(), live)
}

#[test]
fn a_json_entry_with_a_damaged_time_reads_the_same_however_it_is_split() {
    let entry = |vertex: &str, time: &str| {
        let message =
            format!(r#"vertex \"{vertex}\": starting visit (*terraform.NodeApplyableResourceInstance)"#);
        format!(
            "{{\"@level\":\"trace\",\"@message\":\"{message}\",\"@timestamp\":\"2027-01-02T00:55{time}Z\"}}\n"
        )
    };
    let log = entry("a.first", ":39.091000") + "other\n" + &entry("a.second", "or as retryabl:39.277446");
    assert_eq!(diagnoses(log.as_bytes(), &[61]), diagnoses(log.as_bytes(), &[usize::MAX]));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_split_gives_the_same_diagnosis(log: Index, sizes in prop::collection::vec(1..300usize, 1..20)) {
        let log = log.get(&LOGS);
        prop_assert_eq!(diagnoses(log, &sizes), diagnoses(log, &[usize::MAX]));
    }

    #[test]
    fn damage_never_panics_or_depends_on_the_split(
        log: Index,
        damage in prop::collection::vec((any::<Index>(), 0..200usize, prop::collection::vec(any::<u8>(), 0..4)), 1..60),
    ) {
        let mut log = log.get(&LOGS).clone();
        for (at, length, bytes) in damage {
            let at = at.index(log.len() + 1);
            log.splice(at..log.len().min(at + length), bytes);
        }
        prop_assert_eq!(diagnoses(&log, &[97]), diagnoses(&log, &[usize::MAX]));
    }
}
