//! Times written as numbers, read in integers: a float would blur a Unix time by a quarter of a microsecond,
//! and turn a gap of exactly one window into a miss.

use std::ops::Range;

use super::marks::DecimalMark;

/// 1990 to 2255, in seconds.
const LIKELY_UNIX_TIMES: Range<f64> = 6.3e8..9e9;
/// 2000 to 2049, in days from 1900.
const LIKELY_SPREADSHEET_DATES: Range<f64> = 36_526.0..54_789.0;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum TimeUnit {
    Ns,
    Us,
    Ms,
    S,
    /// Days, as spreadsheets count them
    D,
}

impl TimeUnit {
    /// The unit that a word in a column's name stands for, as in `time_ms`.
    pub(super) fn from_word(word: &str) -> Option<Self> {
        Some(match word {
            "ns" | "nanos" | "nanoseconds" | "纳秒" => Self::Ns,
            "us" | "\u{b5}s" | "\u{3bc}s" | "usec" | "micros" | "microseconds" | "微秒" => Self::Us,
            "ms" | "msec" | "millis" | "milliseconds" | "毫秒" => Self::Ms,
            "s" | "sec" | "secs" | "seconds" | "秒" => Self::S,
            _ => return None,
        })
    }

    /// The unit that a cell such as `(ms)` gives.
    pub(super) fn from_cell(text: &str) -> Option<Self> {
        Self::from_word(text.trim_matches(|c: char| !c.is_alphanumeric()))
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Ns => "nanoseconds",
            Self::Us => "microseconds",
            Self::Ms => "milliseconds",
            Self::S => "seconds",
            Self::D => "days",
        }
    }

    fn nanos(self) -> i128 {
        match self {
            Self::Ns => 1,
            Self::Us => 1_000,
            Self::Ms => 1_000_000,
            Self::S => 1_000_000_000,
            Self::D => 86_400_000_000_000,
        }
    }
}

/// `digits` × 10^`exponent`.
#[derive(Clone, Copy)]
pub(super) struct Decimal {
    digits: i128,
    exponent: i32,
}

impl Decimal {
    /// Reads `-12`, `12.5`, `12,5` or `1.25e1`.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let unsigned = number.strip_prefix(['-', '+']).unwrap_or(number);
        let (whole, decimals) = unsigned.split_once(['.', ',']).unwrap_or((unsigned, ""));
        if whole.is_empty() && decimals.is_empty() {
            return None;
        }
        let append = |sum: i128, digit: char| sum.checked_mul(10)?.checked_add(digit.to_digit(10)?.into());
        let digits = whole.chars().chain(decimals.chars()).try_fold(0, append)?;
        let exponent = i32::from(exponent.parse::<i8>().ok()?) - i32::try_from(decimals.len()).ok()?;
        Some(Self { digits: if number.starts_with('-') { -digits } else { digits }, exponent })
    }

    /// Also reads `1,234.5` and `1 234,5`.
    pub(super) fn parse_grouped(text: &str) -> Option<Self> {
        let ungrouped = || DecimalMark::Point.ungrouped(text).or_else(|| DecimalMark::Comma.ungrouped(text));
        Self::parse(text).or_else(|| Self::parse(&ungrouped()?))
    }

    pub(super) fn rough(self) -> f64 {
        self.digits as f64 * 10f64.powi(self.exponent)
    }

    /// The unit in which this is a Unix time of our era, if there is one.
    pub(super) fn epoch_unit(self) -> Option<TimeUnit> {
        let billions = self.rough() / 1e9;
        let fits = |unit: &TimeUnit| LIKELY_UNIX_TIMES.contains(&(billions * unit.nanos() as f64));
        [TimeUnit::S, TimeUnit::Ms, TimeUnit::Us, TimeUnit::Ns].into_iter().find(fits)
    }

    pub(super) fn could_be_spreadsheet_date(self) -> bool {
        self.exponent < 0 && LIKELY_SPREADSHEET_DATES.contains(&self.rough())
    }

    /// To the nearest nanosecond, or `None` if that overflows.
    pub(super) fn nanos(self, unit: TimeUnit) -> Option<i64> {
        let (scaled, power) =
            (self.digits.checked_mul(unit.nanos())?, 10i128.checked_pow(self.exponent.unsigned_abs())?);
        let nanos = match self.exponent {
            0.. => scaled.checked_mul(power)?,
            _ => scaled.checked_add(power / 2)?.div_euclid(power),
        };
        let nanos = i64::try_from(nanos).ok()?;
        match unit {
            // A spreadsheet keeps milliseconds; what is finer comes of writing them as a fraction of a day.
            TimeUnit::D => nanos.checked_add(500_000).map(|nanos| nanos / 1_000_000 * 1_000_000),
            _ => Some(nanos),
        }
    }
}
