//! Cuts a stream of bytes into lines, the same wherever the reads happened to fall.

use std::ops::Range;

use wide::u8x64;

/// The unfinished line of one stream.
#[derive(Debug)]
pub struct Lines {
    partial: Vec<u8>,
    limit: usize,
    overflowed: bool,
}

impl Lines {
    /// Only the first `limit` bytes of a line are kept.
    pub fn new(limit: usize) -> Self {
        Self { partial: Vec::new(), limit, overflowed: false }
    }

    /// Passes on each line that these bytes complete, without its line ending.
    pub fn feed(&mut self, bytes: &[u8], mut each: impl FnMut(&[u8])) {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', bytes) {
            let line = &bytes[start..end];
            start = end + 1;
            if self.partial.is_empty() && line.len() <= self.limit {
                each(without_returns(line));
            } else {
                self.keep(line);
                each(without_returns(&self.partial));
                self.partial.clear();
                self.partial.shrink_to(64 << 10);
            }
        }
        self.keep(&bytes[start..]);
    }

    pub fn unfinished(&self) -> &[u8] {
        &self.partial
    }

    /// Whether any line so far was longer than the limit.
    pub fn overflowed(&self) -> bool {
        self.overflowed
    }

    fn keep(&mut self, bytes: &[u8]) {
        let room = self.limit - self.partial.len();
        self.overflowed |= bytes.len() > room;
        self.partial.extend_from_slice(&bytes[..bytes.len().min(room)]);
    }
}

/// Where the lines are that end in this text, without their endings. A lone CR ends a line too.
#[inline(always)]
pub fn complete(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut next = 0;
    endings(text).filter_map(move |end| {
        let start = std::mem::replace(&mut next, end + 1);
        let is_rest_of_ending = start == end && text[..start].ends_with(b"\r");
        (!is_rest_of_ending).then_some(start..end)
    })
}

/// Where each LF and CR is. Most lines are so short that a search for each would cost more than reading it.
#[inline(always)]
fn endings(text: &[u8]) -> impl Iterator<Item = usize> {
    let (chunks, rest) = text.as_chunks::<64>();
    let mut last = [0; 64];
    last[..rest.len()].copy_from_slice(rest);
    let (mut read, mut found) = (0, 0_u64);
    std::iter::from_fn(move || {
        while found == 0 {
            let bytes = u8x64::from_array(*chunks.get(read).or((read == chunks.len()).then_some(&last))?);
            found = (bytes.simd_eq(u8x64::splat(b'\n')) | bytes.simd_eq(u8x64::splat(b'\r'))).to_bitmask();
            read += 1;
        }
        let bit = found.trailing_zeros() as usize;
        found &= found - 1;
        Some((read - 1) * 64 + bit)
    })
}

/// A terminal below a terminal doubles the carriage return.
fn without_returns(mut line: &[u8]) -> &[u8] {
    while let [rest @ .., b'\r'] = line {
        line = rest;
    }
    line
}
