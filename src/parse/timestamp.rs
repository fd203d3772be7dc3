//! The times of a saved log.

use std::time::Duration;

use bstr::ByteSlice;
use jiff::tz::Offset;
use jiff::{Timestamp, civil};

use crate::time::Moment;

/// The length of Terragrunt's times, which have no date.
pub const TIME_OF_DAY: usize = "12:00:01.234".len();

/// Turns a log's times into moments, counted from 1970 in the log's own zone, since old versions
/// mix times that name their zone with times that do not.
#[derive(Debug, Default)]
pub struct LogClock {
    zone: Option<Offset>,
    /// The latest date, hour, minute and zone, and their seconds: most lines share them.
    minute: ([u8; 16], Vec<u8>, Option<u64>),
    /// The latest time and its moment: a millisecond holds many lines.
    latest: (Vec<u8>, Option<Moment>),
}

impl LogClock {
    #[inline]
    pub fn moment(&mut self, stamp: &[u8]) -> Option<Moment> {
        if stamp.is_empty() {
            return None;
        }
        if self.latest.0 != stamp {
            self.latest.1 = self.parse(stamp);
            stamp.clone_into(&mut self.latest.0);
        }
        self.latest.1
    }

    fn parse(&mut self, stamp: &[u8]) -> Option<Moment> {
        if stamp.len() == TIME_OF_DAY {
            return self.parse(&[b"1970-01-01T", stamp].concat());
        }
        let (minute, rest) = stamp.split_first_chunk::<16>()?;
        let (seconds, rest) = rest.split_first_chunk::<3>()?;
        let digits = rest
            .strip_prefix(b".")
            .map_or(0, |rest| 1 + rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
        let (fraction, zone) = rest.split_at(digits);
        if self.minute.0 != *minute || !self.minute.1.iter().eq(zone) {
            self.minute = (*minute, zone.to_vec(), self.seconds_at(minute, zone));
        }
        let millis = fraction.get(1..4).and_then(number).unwrap_or(0);
        Some(Moment(Duration::new(self.minute.2? + u64::from(number(&seconds[1..])?), millis * 1_000_000)))
    }

    pub fn wall(&self, moment: Moment) -> Option<Timestamp> {
        let local = Timestamp::UNIX_EPOCH
            .checked_add(moment.0)
            .ok()
            .filter(|_| moment.0 >= Duration::from_hours(24))?;
        local.checked_sub(jiff::SignedDuration::from(self.zone.unwrap_or(Offset::UTC))).ok()
    }

    fn seconds_at(&mut self, minute: &[u8], zone: &[u8]) -> Option<u64> {
        let text = format!("{}:00{}", minute.to_str().ok()?.replace('/', "-"), zone.to_str().ok()?);
        let local =
            Offset::UTC.to_timestamp(text.get(..19)?.parse::<civil::DateTime>().ok()?).ok()?.as_second();
        let Ok(exact) = text.parse::<Timestamp>() else { return local.try_into().ok() };
        let own = Offset::from_seconds((local - exact.as_second()).try_into().ok()?).ok()?;
        (exact.as_second() + i64::from(self.zone.get_or_insert(own).seconds())).try_into().ok()
    }
}

fn number(digits: &[u8]) -> Option<u32> {
    digits.iter().try_fold(0, |value, &digit| Some(value * 10 + char::from(digit).to_digit(10)?))
}
