//! Dates and times of day as people write them.

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

use super::flags::parse_offset;
use super::number::Decimal;
use super::time::TimeError;

/// The year comes first or the month has a name, so these are never ambiguous.
const PLAIN: [&str; 13] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%Y年%m月%d日",
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%d/%b/%Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%b %d %Y",
    "%B %d %Y",
    "%a, %d %b %Y",
];

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum DateOrder {
    /// 16/03/2017 or 16/03/17
    Dmy,
    /// 03/16/2017 or 03/16/17
    Mdy,
    /// 17/03/16
    Ymd,
}

impl DateOrder {
    const ALL: [Self; 3] = [Self::Dmy, Self::Mdy, Self::Ymd];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Dmy => "day first",
            Self::Mdy => "month first",
            Self::Ymd => "year first",
        }
    }

    /// The only order in which `text` can be read, if it needs one and has a year of four digits.
    pub(super) fn shown_by(text: &str) -> Option<Self> {
        let mut numbers = text.split(|c: char| !c.is_ascii_digit());
        let (first, second): (u8, u8) = (numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?);
        match (first, second, numbers.next()?.len()) {
            (13..=31, 1..=12, 4) => Some(Self::Dmy),
            (1..=12, 13..=31, 4) => Some(Self::Mdy),
            _ => None,
        }
    }

    fn formats(self) -> &'static [&'static str] {
        match self {
            Self::Dmy => {
                &["%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y", "%d/%m/%y", "%d.%m.%y", "%d-%m-%y", "%d-%b-%y"]
            }
            Self::Mdy => &["%m/%d/%Y", "%m.%d.%Y", "%m-%d-%Y", "%m/%d/%y", "%m.%d.%y", "%m-%d-%y"],
            Self::Ymd => &["%y/%m/%d", "%y.%m.%d", "%y-%m-%d"],
        }
    }
}

/// What a value states. It has a date, a time of day or both.
pub(super) struct Written {
    pub(super) date: Option<Date>,
    pub(super) time: Option<Time>,
    pub(super) offset: Option<Offset>,
}

#[derive(Default)]
pub(super) struct DateParser {
    pub(super) format: Option<String>,
    pub(super) order: Option<DateOrder>,
    /// The spelling of the last date, which is tried first.
    usual: Option<&'static str>,
}

impl DateParser {
    pub(super) fn new(format: Option<&str>, order: Option<DateOrder>) -> Self {
        Self { format: format.map(Into::into), order, usual: None }
    }

    pub(super) fn parse(&mut self, text: &str) -> Result<Written, TimeError> {
        if let Some(format) = &self.format {
            return formatted(format, text).map_err(TimeError::Format);
        }
        if let Some(written) = self.usual.and_then(|format| spelt(format, text)).or_else(|| iso(text)) {
            return Ok(written);
        }
        if let Some((time, offset)) = clock(text) {
            return Ok(Written { date: None, time: Some(time), offset });
        }
        for &format in self.order.map_or(&[][..], DateOrder::formats).iter().chain(&PLAIN) {
            if let Some(written) = spelt(format, text) {
                self.usual = Some(format);
                return Ok(written);
            }
        }
        Err(match (self.order, in_any_order(text)) {
            (_, None) => TimeError::Malformed,
            (None, Some(_)) => TimeError::DayOrMonth,
            (Some(order), Some(_)) => TimeError::OtherOrder(order.name()),
        })
    }
}

/// Reads it whatever the order of day and month, to tell what kind of value it is.
pub(super) fn kind_of(text: &str, format: Option<&str>) -> Option<Written> {
    match numbers(text) {
        0 => return None,
        // Most values are such, and of all the spellings only 20170316 could fit them.
        count if format.is_none() && (count == 1 || Decimal::parse(text).is_some()) => {
            return (text.len() >= 8).then(|| iso(text))?;
        }
        _ => {}
    }
    let written = DateParser::new(format, None).parse(text).ok();
    written.or_else(|| in_any_order(text).filter(|_| format.is_none()))
}

/// Whether it is a date with a time of day.
pub(super) fn is_date(text: &str, format: Option<&str>) -> bool {
    kind_of(text, format).is_some_and(|written| written.date.is_some() && written.time.is_some())
}

/// Also true of a date in a spelling that cannot be read, so that the error can name its row and the fix.
pub(super) fn looks_like_date(text: &str, format: Option<&str>) -> bool {
    let has_clock = text.split(' ').skip(1).any(|word| word.contains(':') && numbers(word) >= 2);
    (has_clock && numbers(text) >= 4) || is_date(text, format)
}

/// Its runs of digits.
fn numbers(text: &str) -> usize {
    text.split(|c: char| !c.is_ascii_digit()).filter(|run| !run.is_empty()).count()
}

fn in_any_order(text: &str) -> Option<Written> {
    DateOrder::ALL.into_iter().flat_map(DateOrder::formats).find_map(|format| spelt(format, text))
}

fn formatted(format: &str, text: &str) -> Result<Written, jiff::Error> {
    let parts = strtime::parse(format, text)?;
    Ok(Written { date: Some(parts.to_date()?), time: Some(parts.to_time()?), offset: parts.offset() })
}

fn iso(text: &str) -> Option<Written> {
    let pieces = Pieces::parse(text).ok()?;
    Some(Written { date: Some(pieces.date()), time: pieces.time(), offset: pieces.to_numeric_offset() })
}

/// A date in `format`, and then any time of day.
fn spelt(format: &str, text: &str) -> Option<Written> {
    let (parts, length) = BrokenDownTime::parse_prefix(format, text).ok()?;
    // `%Y` would take the 16 of 16/03/17 for a year.
    let date = parts.to_date().ok().filter(|date| date.year() >= 1000)?;
    let (time, offset) = match text.get(length..)? {
        "" => (None, None),
        rest if rest.starts_with(|c: char| c.is_ascii_digit()) && !format.ends_with('日') => return None,
        rest => clock(rest.trim_start_matches([' ', 'T', ':', ',', '_']))
            .map(|(time, zone)| (Some(time), zone))?,
    };
    Some(Written { date: Some(date), time, offset })
}

/// `8:30`, `08:30:00,250 +01:00`, `8:30:00 PM` or `下午 8:30:00`.
fn clock(text: &str) -> Option<(Time, Option<Offset>)> {
    let (before, text) = text.split_at(text.find(|c: char| c.is_ascii_digit())?);
    let end = text.find(|c: char| !matches!(c, '0'..='9' | ':' | '.' | ',')).unwrap_or(text.len());
    let (digits, after) = (&text[..end], text[end..].trim_start());
    let format = if digits.matches(':').count() == 1 { "%H:%M" } else { "%H:%M:%S%.f" };
    let time = strtime::parse(format, digits.replace(',', ".")).ok()?.to_time().ok()?;

    let half = |name: &str| after.get(..2).is_some_and(|start| start.eq_ignore_ascii_case(name));
    let (is_afternoon, zone) = match before.trim() {
        "上午" => (Some(false), after),
        "下午" => (Some(true), after),
        "" if half("am") || half("pm") => (Some(half("pm")), after[2..].trim_start()),
        "" => (None, after),
        _ => return None,
    };
    let hour = match is_afternoon {
        Some(_) if time.hour() > 12 => return None,
        Some(is_afternoon) => time.hour() % 12 + 12 * i8::from(is_afternoon),
        None => time.hour(),
    };
    let offset = match zone {
        "" => None,
        "Z" | "UTC" | "GMT" => Some(Offset::UTC),
        _ => {
            let offset = zone.trim_start_matches("UTC").trim_start_matches("GMT");
            Some(Offset::from_seconds(parse_offset(offset).ok()?).ok()?)
        }
    };
    Some((time.with().hour(hour).build().ok()?, offset))
}

/// Nanoseconds since 1970, with a time that has no offset taken as UTC.
pub(super) fn unix_nanos(datetime: DateTime, offset: Option<Offset>) -> Option<i64> {
    offset.unwrap_or(Offset::UTC).to_timestamp(datetime).ok()?.as_nanosecond().try_into().ok()
}
