//! Bounds the disk that a growing log takes, by freeing its middle.

use std::fs::File;

use super::room::Room;
use crate::failure::OrLog;
use crate::os::disk;

const KEPT_START: u64 = 4 << 20;
/// How far a log grows between two freeings.
const STEP: u64 = 2 << 20;
/// On a disk that is short of room, all three of the start, the end and the step.
const WHEN_SHORT: u64 = 256 << 10;

pub struct Cap {
    /// `None` keeps all of it while there is room.
    kept_end: Option<u64>,
    freed_to: u64,
}

impl Cap {
    /// Keeps the file's start, and this much of its end.
    pub fn keeping(kept_end: Option<u64>) -> Self {
        Self { kept_end, freed_to: 0 }
    }

    /// `done_to` is how far every reader of the file has got.
    pub fn apply(&mut self, file: &File, done_to: u64, room: Room) {
        let (kept_start, kept_end, step) = match (room, self.kept_end) {
            (Room::Ample, None) => return,
            (Room::Ample, Some(kept_end)) => (KEPT_START, kept_end, STEP),
            (Room::Short | Room::None, _) => (WHEN_SHORT, WHEN_SHORT, WHEN_SHORT),
        };
        let free_to = done_to.saturating_sub(kept_end);
        if free_to > self.freed_to.max(kept_start) + step {
            disk::free_range(file, kept_start, free_to).or_log("free the middle of a log");
            self.freed_to = free_to;
        }
    }
}

#[test]
fn the_middle_is_freed_and_both_ends_are_kept() {
    use std::os::unix::fs::{FileExt, MetadataExt};
    let file = tempfile::tempfile().unwrap();
    file.write_all_at(&vec![b'x'; 32 << 20], 0).unwrap();
    let mut cap = Cap::keeping(Some(1 << 20));
    for (room, most) in [(Room::Ample, 6 << 20), (Room::Short, 1 << 20)] {
        cap.apply(&file, 32 << 20, room);
        assert!(file.metadata().unwrap().blocks() * 512 < most);
        for (offset, expected) in [(0, b'x'), (16 << 20, 0), ((32 << 20) - 1, b'x')] {
            let mut byte = [1];
            file.read_exact_at(&mut byte, offset).unwrap();
            assert_eq!(byte[0], expected);
        }
    }
}
