//! Reads the values of a time column, and holds them all to the spelling of the first.

use jiff::civil::DateTime;
use jiff::fmt::{strtime, temporal::Pieces};
use jiff::tz::Offset;

use super::Flags;
use super::columns::Column;
use super::number::{Decimal, TimeUnit};

/// Dates that start with the year are never ambiguous.
const YEAR_FIRST: [&str; 4] =
    ["%Y/%m/%d %H:%M:%S%.f", "%Y/%m/%d %H:%M", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M:%S%.f %z"];

#[derive(Clone, Copy)]
pub(crate) struct Time {
    /// A time with no offset is taken as UTC, which leaves its hour as written.
    pub(crate) unix_nanos: i64,
    pub(crate) utc_offset_seconds: i32,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum TimeError {
    #[error(
        "is not a time; write ISO 8601 (2017-03-16T08:30:00) or a number, or describe it with \
         --time-format, such as \"%d/%m/%Y %H:%M:%S\""
    )]
    Malformed,
    #[error("does not match --time-format: {0}")]
    Format(jiff::Error),
    #[error("is a date with no time of day; put both in one column")]
    DateOnly,
    #[error("has a comma that could mark decimals or thousands; write a point, or no separator")]
    Comma,
    #[error("could be seconds or a spreadsheet's date; give --time-unit s or --time-unit d")]
    SecondsOrDays,
    #[error("is too large for seconds and is no Unix time; give --time-unit or --time-format")]
    UnknownUnit,
    #[error("is outside the years 1678 to 2261; correct it, or check --time-unit and --time-format")]
    OutOfRange,
    #[error("is written in {found}, but the rows above are in {expected}; write all the times alike")]
    Mixed { found: String, expected: String },
}

#[derive(Clone, Copy, PartialEq)]
enum Spelling {
    Local,
    WithOffset,
    Unix(TimeUnit),
    Elapsed(TimeUnit),
}

impl Spelling {
    fn describe(self) -> String {
        match self {
            Self::Local => "local time".into(),
            Self::WithOffset => "local time with an offset".into(),
            Self::Unix(unit) => format!("Unix {}", unit.name()),
            Self::Elapsed(unit) => format!("{} from 0", unit.name()),
        }
    }
}

pub(super) struct TimeParser {
    format: Option<String>,
    unit: Option<TimeUnit>,
    utc_offset: Option<i32>,
    decimal_commas: bool,
    first: Option<Spelling>,
}

impl TimeParser {
    pub(super) fn new(flags: &Flags, column: &Column, separator: u8) -> Self {
        Self {
            format: flags.time_format.clone(),
            unit: flags.time_unit.or_else(|| TimeUnit::from_word(column.words().last()?)),
            utc_offset: flags.utc_offset,
            // Semicolons are what spreadsheets write where the comma marks decimals.
            decimal_commas: separator == b';',
            first: None,
        }
    }

    pub(super) fn parse(&mut self, text: &str) -> Result<Time, TimeError> {
        let (unix_nanos, own_offset, spelling) = match Decimal::parse(text) {
            Some(number) if self.format.is_none() => {
                let (nanos, spelling) = self.number(text, number)?;
                (nanos, 0, spelling)
            }
            _ => {
                let (datetime, offset) = date(text, self.format.as_deref())?;
                let instant = offset.unwrap_or(Offset::UTC).to_timestamp(datetime).ok();
                let nanos = instant.and_then(|instant| instant.as_nanosecond().try_into().ok());
                let spelling = if offset.is_some() { Spelling::WithOffset } else { Spelling::Local };
                (nanos.ok_or(TimeError::OutOfRange)?, offset.map_or(0, Offset::seconds), spelling)
            }
        };
        let first = *self.first.get_or_insert(spelling);
        if spelling != first {
            return Err(TimeError::Mixed { found: spelling.describe(), expected: first.describe() });
        }
        Ok(Time { unix_nanos, utc_offset_seconds: self.utc_offset.unwrap_or(own_offset) })
    }

    /// How the times so far were understood.
    pub(super) fn reading(&self) -> String {
        let spelling = self.first.map(Spelling::describe).unwrap_or_default();
        match (self.utc_offset.and_then(|seconds| Offset::from_seconds(seconds).ok()), self.first) {
            (Some(offset), _) => format!("{spelling}, with hours in UTC{offset}"),
            (None, Some(Spelling::Unix(_))) => format!("{spelling}, with hours in UTC"),
            (None, _) => spelling,
        }
    }

    pub(super) fn has_dates(&self) -> bool {
        !matches!(self.first, Some(Spelling::Elapsed(_)))
    }

    fn number(&self, text: &str, number: Decimal) -> Result<(i64, Spelling), TimeError> {
        let could_group = |(whole, rest): (&str, &str)| whole.len() <= 3 && whole != "0" && rest.len() == 3;
        if !self.decimal_commas && text.split_once(',').is_some_and(could_group) {
            return Err(TimeError::Comma);
        }
        if self.first.is_none() && self.unit.is_none() && number.could_be_spreadsheet_date() {
            return Err(TimeError::SecondsOrDays);
        }
        let epoch_unit = number.epoch_unit();
        let unit = self.unit.or(epoch_unit).unwrap_or(TimeUnit::S);
        let overflow = if self.unit.is_some() { TimeError::OutOfRange } else { TimeError::UnknownUnit };
        let nanos = number.nanos(unit).ok_or(overflow)?;
        Ok((nanos, if epoch_unit == Some(unit) { Spelling::Unix(unit) } else { Spelling::Elapsed(unit) }))
    }
}

/// Whether it is a date with a time of day.
pub(super) fn is_date(text: &str, format: Option<&str>) -> bool {
    date(text, format).is_ok()
}

/// Also true of a date in a spelling that cannot be read, so that the error can name its row and the fix.
pub(super) fn looks_like_date(text: &str, format: Option<&str>) -> bool {
    let numbers =
        |text: &str| text.split(|c: char| !c.is_ascii_digit()).filter(|run| !run.is_empty()).count();
    let has_clock = text.split(' ').skip(1).any(|word| word.contains(':') && numbers(word) >= 2);
    (has_clock && numbers(text) >= 4) || is_date(text, format)
}

fn date(text: &str, format: Option<&str>) -> Result<(DateTime, Option<Offset>), TimeError> {
    let formatted = |format| {
        let parts = strtime::parse(format, text)?;
        Ok((parts.to_date()?.to_datetime(parts.to_time()?), parts.offset()))
    };
    if let Some(format) = format {
        return formatted(format).map_err(TimeError::Format);
    }
    let in_utc = text.strip_suffix(" UTC");
    match Pieces::parse(in_utc.unwrap_or(text)) {
        Ok(pieces) => {
            let datetime = pieces.date().to_datetime(pieces.time().ok_or(TimeError::DateOnly)?);
            Ok((datetime, pieces.to_numeric_offset().or(in_utc.map(|_| Offset::UTC))))
        }
        // `%Y` would take the 16 of 16/03/17 for a year.
        Err(_) if !text.bytes().take(4).all(|byte| byte.is_ascii_digit()) => Err(TimeError::Malformed),
        Err(_) => {
            YEAR_FIRST.into_iter().find_map(|format| formatted(format).ok()).ok_or(TimeError::Malformed)
        }
    }
}
