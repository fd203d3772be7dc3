//! Cuts a stream of bytes into lines, the same wherever the reads happened to fall.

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

/// The lines that end in this text, without the spaces at their ends. A lone CR ends a line too.
pub fn complete(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut next = 0;
    memchr::memchr2_iter(b'\n', b'\r', text).filter_map(move |end| {
        let start = std::mem::replace(&mut next, end + 1);
        let is_rest_of_ending = start == end && text[..start].ends_with(b"\r");
        (!is_rest_of_ending).then(|| text[start..end].trim_ascii_end())
    })
}

/// A terminal below a terminal doubles the carriage return.
fn without_returns(mut line: &[u8]) -> &[u8] {
    while let [rest @ .., b'\r'] = line {
        line = rest;
    }
    line
}
