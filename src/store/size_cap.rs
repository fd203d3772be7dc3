//! Bounds the disk that a growing log takes, by freeing its middle.

use std::fs::File;

use crate::os;

const KEPT_START: u64 = 4 << 20;
const STEP: u64 = 8 << 20;

pub struct Cap {
    kept_end: u64,
    freed_to: u64,
}

impl Cap {
    /// Keeps the file's start, and this much of its end.
    pub fn keeping(kept_end: u64) -> Self {
        Self { kept_end, freed_to: KEPT_START }
    }

    /// `done_to` is how far every reader of the file has got.
    pub fn apply(&mut self, file: &File, done_to: u64) {
        let free_to = done_to.saturating_sub(self.kept_end);
        if free_to > self.freed_to + STEP {
            os::punch_hole(file, self.freed_to, free_to);
            self.freed_to = free_to;
        }
    }
}

#[test]
fn the_middle_is_freed_and_both_ends_are_kept() {
    use std::os::unix::fs::{FileExt, MetadataExt};
    let file = tempfile::tempfile().unwrap();
    file.write_all_at(&vec![b'x'; 32 << 20], 0).unwrap();
    Cap::keeping(1 << 20).apply(&file, 32 << 20);
    assert!(file.metadata().unwrap().blocks() * 512 < 6 << 20);
    for (offset, expected) in [(0, b'x'), (16 << 20, 0), (31 << 20, b'x')] {
        let mut byte = [1];
        file.read_exact_at(&mut byte, offset).unwrap();
        assert_eq!(byte[0], expected);
    }
}
