//! Tells a command that reports progress from one that only repeats itself.

use std::hash::Hasher;
use std::time::Duration;

use bstr::ByteSlice;
use rustc_hash::{FxHashSet, FxHasher};

use crate::time::Moment;

/// A loop that prints more lines than this in one turn is taken for progress.
const MAX_LINES: usize = 512;

/// One or two lines that come again are no loop yet.
const LEAST_REPEATS: u32 = 3;

/// A process that works for this long is no attempt in a retry loop.
const LONGEST_TURN: Duration = Duration::from_mins(1);

/// How far a printed Unix time may be from where the clock puts it, in seconds.
const MOST_DRIFT: u64 = 30;

/// Why the signs of life of a command may mean nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LifeInDoubt {
    pub kind: DoubtKind,
    pub since: Moment,
    /// When it was last seen to hold.
    pub latest: Moment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DoubtKind {
    /// It prints the same lines, times aside.
    SameLines,
    /// Its lines differ only in their numbers, which may count attempts or real steps.
    OnlyNumbers,
    /// It runs as another user, so nothing shows whether it works.
    Hidden,
}

/// The lines that did not differ from earlier ones, since the last that did.
#[derive(Clone, Debug, Default)]
struct Streak {
    seen: FxHashSet<u64>,
    since: Moment,
    length: u32,
}

impl Streak {
    fn add(&mut self, line: u64, now: Moment) {
        if self.seen.len() >= MAX_LINES {
            self.seen.clear();
        }
        if self.seen.insert(line) {
            self.end(now);
        } else {
            self.length = self.length.saturating_add(1);
        }
    }

    fn end(&mut self, now: Moment) {
        self.since = now;
        self.length = 0;
    }
}

/// Keeps only hashes of the lines, which may hold secrets.
#[derive(Clone, Debug, Default)]
pub struct Repetition {
    /// The Unix time at the run's start, by the first number that could be one.
    epoch: Option<i64>,
    without_times: Streak,
    without_numbers: Streak,
    last_line_at: Moment,
}

/// All that puts one command's life in doubt.
#[derive(Clone, Debug, Default)]
pub struct Doubts {
    pub repetition: Repetition,
    /// Set while nothing shows but that it runs as another user.
    pub hidden: Option<LifeInDoubt>,
}

impl Doubts {
    pub fn current(&self) -> Option<LifeInDoubt> {
        self.repetition.doubt().or(self.hidden)
    }
}

impl Repetition {
    /// Returns whether the line had been printed before, times aside.
    pub fn read(&mut self, line: &[u8], now: Moment) -> bool {
        // Terraform prints this in place of each line of a provisioner that has a sensitive value.
        if line.contains_str("(output suppressed due to ") {
            return false;
        }
        let (without_times, without_numbers) = hashes(line, |digits| self.keeps_time(digits, now));
        self.without_times.add(without_times, now);
        self.without_numbers.add(without_numbers, now);
        self.last_line_at = now;
        self.without_times.length > 0
    }

    /// Whether these ten digits move with the clock. A count of bytes or rows can look like a Unix time too.
    fn keeps_time(&mut self, digits: &[u8], now: Moment) -> bool {
        let seconds = digits.iter().fold(0, |value, digit| value * 10 + i64::from(digit - b'0'));
        let epoch = seconds - now.0.as_secs() as i64;
        digits[0] == b'1' && self.epoch.get_or_insert(epoch).abs_diff(epoch) <= MOST_DRIFT
    }

    /// A process that began at this moment is doing real work. That outweighs what the command prints,
    /// unless the process is only one turn of a loop, which it is if the repeating began before it did.
    pub fn saw_work(&mut self, process_began: Moment, now: Moment) {
        for streak in [&mut self.without_times, &mut self.without_numbers] {
            if process_began <= streak.since || now.since(process_began) >= LONGEST_TURN {
                streak.end(now);
            }
        }
    }

    pub fn doubt(&self) -> Option<LifeInDoubt> {
        let latest = self.last_line_at;
        let (same, similar) = (&self.without_times, &self.without_numbers);
        // A loop may print several fixed lines between two that count.
        let is_lasting = latest.since(same.since) >= (latest.since(similar.since) / 2).min(LONGEST_TURN);
        if same.length >= LEAST_REPEATS && is_lasting {
            Some(LifeInDoubt { kind: DoubtKind::SameLines, since: same.since, latest })
        } else if similar.length >= LEAST_REPEATS {
            Some(LifeInDoubt { kind: DoubtKind::OnlyNumbers, since: similar.since, latest })
        } else {
            None
        }
    }
}

/// The hash of a line without its times, and without any of its numbers. Spaces count in neither.
fn hashes(line: &[u8], mut is_unix_time: impl FnMut(&[u8]) -> bool) -> (u64, u64) {
    let (mut without_times, mut without_numbers) = (FxHasher::default(), FxHasher::default());
    let mut rest = line;
    while let Some(&byte) = rest.first() {
        let mut length = 1;
        if !byte.is_ascii_digit() {
            if !byte.is_ascii_whitespace() {
                without_times.write_u8(byte);
                without_numbers.write_u8(byte);
            }
        } else if let Some(time) = time_length(rest, &mut is_unix_time) {
            length = time;
        } else {
            length = count(rest, |byte| byte.is_ascii_digit() || byte == b'.');
            without_times.write(&rest[..length]);
        }
        rest = &rest[length..];
    }
    (without_times.finish(), without_numbers.finish())
}

fn count(text: &[u8], belongs: impl Fn(u8) -> bool) -> usize {
    text.iter().take_while(|&&byte| belongs(byte)).count()
}

/// The length of the time of day, Unix time or duration that starts the text. A date is a number like
/// any other: it changes in a backfill, and hardly ever in a retry loop.
fn time_length(text: &[u8], is_unix_time: impl FnOnce(&[u8]) -> bool) -> Option<usize> {
    const UNITS: [&str; 16] = [
        "ns", "us", "ms", "s", "sec", "secs", "second", "seconds", "m", "min", "mins", "minute", "minutes",
        "h", "hours", "d",
    ];
    let digits = count(text, |byte| byte.is_ascii_digit());
    let field = count(text.get(digits + 1..).unwrap_or_default(), |byte| byte.is_ascii_digit());
    let is_clock = digits <= 2 && text.get(digits) == Some(&b':') && field == 2;
    if is_clock || (matches!(digits, 10 | 13) && is_unix_time(&text[..10])) {
        return Some(count(text, |byte| byte.is_ascii_digit() || b":.,".contains(&byte)));
    }
    let number = count(text, |byte| byte.is_ascii_digit() || byte == b'.');
    let start = number + usize::from(text.get(number) == Some(&b' '));
    let end = start + count(&text[start..], |byte| byte.is_ascii_alphabetic());
    UNITS.iter().any(|unit| unit.as_bytes() == &text[start..end]).then_some(end)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn times_are_no_progress_and_other_numbers_may_be() {
        use DoubtKind::{OnlyNumbers, SameLines};
        for (pattern, expected) in [
            ("waiting for db", Some(SameLines)),
            ("Sat Jan  2 08:52:# UTC 2027 not ready", Some(SameLines)),
            ("2027-01-02T08:52:#.1#Z connection refused", Some(SameLines)),
            ("2027/01/02 08:#:00 retrying", Some(SameLines)),
            ("17988799# no answer", Some(SameLines)),
            ("Failed to connect to 10.0.0.1 port 80 after # ms", Some(SameLines)),
            ("web-0   0/1   Pending   0   4m#s", Some(SameLines)),
            ("waited #.5 seconds", Some(SameLines)),
            ("attempt #", Some(OnlyNumbers)),
            ("copied # MB", Some(OnlyNumbers)),
            ("copied 10000#096 bytes", Some(OnlyNumbers)),
            ("17988799#123 no answer", Some(SameLines)),
            ("reached 10.0.0.#:22", Some(OnlyNumbers)),
            ("08:52:# migrated # rows", Some(OnlyNumbers)),
            ("backfilled 2027-01-#", Some(OnlyNumbers)),
            ("migrated table @", None),
            ("(output suppressed due to sensitive value in config)", None),
        ] {
            let mut repetition = Repetition::default();
            for (second, letter) in (10..30).zip('a'..) {
                let line = pattern.replace('#', &second.to_string()).replace('@', &letter.to_string());
                repetition.read(line.as_bytes(), Moment(Duration::from_secs(second)));
            }
            assert_eq!(repetition.doubt().map(|doubt| doubt.kind), expected, "{pattern}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 200,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_line_repeats_itself(line in "[0-9:./ Tmsé-]{0,24}") {
            let mut repetition = Repetition::default();
            prop_assert!(!repetition.read(line.as_bytes(), Moment::default()));
            prop_assert!(repetition.read(line.as_bytes(), Moment::default()));
        }
    }
}
