//! Durations as settings, flags and `tfwatch extend` write them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

/// Far above any run, and far below what would overflow a clock.
const LONGEST: Duration = Duration::from_hours(365 * 24);

/// A duration, or `never`, which is longer than any.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Limit {
    After(Duration),
    Never,
}

impl Limit {
    /// `None` for `never`.
    pub fn duration(self) -> Option<Duration> {
        match self {
            Self::After(duration) => Some(duration),
            Self::Never => None,
        }
    }
}

impl FromStr for Limit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let zero = || Err(r#"a duration cannot be zero: for no limit, write "never""#.to_owned());
        let too_long = || Err(format!(r#"{text:?} is more than 365 days: for no limit, write "never""#));
        if text.eq_ignore_ascii_case("never") {
            return Ok(Self::Never);
        }
        match text.parse::<f64>() {
            Ok(0.0) => return zero(),
            Ok(number) if number.is_finite() && number > 0.0 => {
                return Err(format!(r#"{text} has no unit: write "{text}s", "{text}m" or "{text}h""#));
            }
            _ => {}
        }
        for unit in text.split(|letter: char| !letter.is_alphabetic()) {
            if unit == "M" {
                return Err(format!("M means months: for minutes, write {:?}", text.replace('M', "m")));
            }
            if ["month", "months", "y", "yr", "yrs", "year", "years"].contains(&unit) {
                return Err(r#"months and years are not allowed: use s, m, h or d, or write "never""#.into());
            }
        }
        // humantime panics on a sum that just overflows, which takes more digits than this.
        if text.matches(|letter: char| letter.is_ascii_digit()).count() > 13 {
            return too_long();
        }
        match humantime::parse_duration(text) {
            Ok(Duration::ZERO) => zero(),
            Ok(duration) if duration <= LONGEST => Ok(Self::After(duration)),
            Ok(_) | Err(humantime::DurationError::NumberOverflow) => too_long(),
            Err(_) => Err(format!(r#"{text:?} is not a duration: write "90s", "10m", "1h 30m" or "never""#)),
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        const DAY: u64 = 24 * 60 * 60;
        let Self::After(duration) = *self else { return out.write_str("never") };
        // humantime would write 31 days as a month and more, which does not read back.
        let days = duration.as_secs() / DAY;
        let rest = duration - Duration::from_secs(days * DAY);
        match (days, humantime::format_duration(rest)) {
            (0, rest) => write!(out, "{rest}"),
            _ if rest.is_zero() => write!(out, "{days}d"),
            (_, rest) => write!(out, "{days}d {rest}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_and_read_back() {
        let cases = [("90s", 90_000), ("1h 30m", 5_400_000), ("1.5h", 5_400_000), (" 500ms ", 500)];
        for (text, millis) in cases.into_iter().chain([("45d 1s", 3_888_001_000), ("365d", 31_536_000_000)]) {
            let limit = Limit::After(Duration::from_millis(millis));
            assert_eq!(text.parse(), Ok(limit));
            assert_eq!(limit.to_string().parse(), Ok(limit));
        }
        assert_eq!("Never".parse(), Ok(Limit::Never));
    }

    #[test]
    fn mistakes_get_the_likely_fix() {
        for (text, fix) in [
            ("0", "cannot be zero"),
            ("0s", "cannot be zero"),
            ("10", r#""10m""#),
            ("10M", r#"write "10m""#),
            ("1h30M", r#"write "1h30m""#),
            ("1y", "months and years"),
            ("2 months", "months and years"),
            ("366d", "more than 365 days"),
            ("18446744073709551615s", "more than 365 days"),
            ("99999999999999999999999h", "more than 365 days"),
            ("18446744073709551615s 1000ms", "more than 365 days"),
            ("-5m", "not a duration"),
            ("inf", "not a duration"),
            ("", "not a duration"),
        ] {
            let error = text.parse::<Limit>().unwrap_err();
            assert!(error.contains(fix), "{text}: {error}");
        }
    }
}
