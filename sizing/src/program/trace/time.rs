//! Reads the values of a time column, and holds them all to the spelling of the first.

use jiff::civil::{Date, date};
use jiff::tz::Offset;

use super::Flags;
use super::columns::Column;
use super::date::{DateOrder, DateParser, Written, unix_nanos};
use super::layout::Layout;
use super::marks::{DecimalMark, could_group, plain};
use super::number::{Decimal, TimeUnit};

/// The day given to a time that has none.
const DAY_ZERO: Date = date(1970, 1, 1);
const HALF_A_DAY_NANOS: u64 = 43_200_000_000_000;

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
         --time-format, such as \"%d/%m/%Y %H:%M:%S\"; remove a total or a repeated header"
    )]
    Malformed,
    #[error("does not match --time-format: {0}")]
    Format(jiff::Error),
    #[error("has a day and a month that could be either way round; give --date-order dmy, mdy or ymd")]
    DayOrMonth,
    #[error("cannot be read {0} like the other dates; correct it, or check --date-order")]
    OtherOrder(&'static str),
    #[error("is a date with no time of day; if another column has that, give --time-column DATE+TIME")]
    DateOnly,
    #[error(
        "has no date and is over 12 hours from the row above, so midnight may have passed; \
         add dates, and give --time-column DATE+TIME if they have a column of their own"
    )]
    Midnight,
    #[error("has a comma that could mark decimals or thousands; give --decimal-mark comma or point")]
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
    TimeOfDay,
    Unix(TimeUnit),
    Elapsed(TimeUnit),
}

impl Spelling {
    fn describe(self) -> String {
        match self {
            Self::Local => "local time".into(),
            Self::WithOffset => "local time with an offset".into(),
            Self::TimeOfDay => "time of day".into(),
            Self::Unix(unit) => format!("Unix {}", unit.name()),
            Self::Elapsed(unit) => format!("{} from 0", unit.name()),
        }
    }
}

pub(super) struct TimeParser {
    dates: DateParser,
    unit: Option<TimeUnit>,
    utc_offset: Option<i32>,
    mark: Option<DecimalMark>,
    first: Option<Spelling>,
    previous_nanos: Option<i64>,
}

impl TimeParser {
    pub(super) fn new(flags: &Flags, layout: &Layout, column: &Column, separator: Option<u8>) -> Self {
        let shown = || layout.sample.iter().find_map(|row| DecimalMark::shown_by(&plain(&column.text(row))));
        let has_comma = layout.sample.iter().any(|row| column.text(row).contains(','));
        // Semicolons are what spreadsheets write where the comma marks decimals.
        let implied = (separator == Some(b';') && has_comma).then_some(DecimalMark::Comma);
        let in_row_of_units = || TimeUnit::from_cell(&layout.units.as_ref()?.text(column.index));
        Self {
            dates: DateParser::new(flags.time_format.as_deref(), flags.date_order),
            unit: (flags.time_unit.or_else(in_row_of_units))
                .or_else(|| TimeUnit::from_word(column.words().last()?)),
            utc_offset: flags.utc_offset,
            mark: flags.decimal_mark.or_else(shown).or(implied),
            first: None,
            previous_nanos: None,
        }
    }

    pub(super) fn needs_date_order(&mut self, text: &str) -> bool {
        matches!(self.dates.parse(text), Err(TimeError::DayOrMonth))
    }

    pub(super) fn set_date_order(&mut self, order: Option<DateOrder>) {
        self.dates.order = order;
    }

    pub(super) fn parse(&mut self, text: &str) -> Result<Time, TimeError> {
        let (unix_nanos, own_offset, spelling) = match self.decimal(text)? {
            Some(number) => {
                let (nanos, spelling) = self.number(number)?;
                (nanos, 0, spelling)
            }
            None => self.date(text)?,
        };
        let first = *self.first.get_or_insert(spelling);
        if spelling != first {
            return Err(TimeError::Mixed { found: spelling.describe(), expected: first.describe() });
        }
        let previous = self.previous_nanos.replace(unix_nanos).unwrap_or(unix_nanos);
        if spelling == Spelling::TimeOfDay && previous.abs_diff(unix_nanos) > HALF_A_DAY_NANOS {
            return Err(TimeError::Midnight);
        }
        Ok(Time { unix_nanos, utc_offset_seconds: self.utc_offset.unwrap_or(own_offset) })
    }

    /// How the times so far were understood.
    pub(super) fn reading(&self) -> String {
        let mut spelling = self.first.map(Spelling::describe).unwrap_or_default();
        spelling.extend(self.dates.order.map(|order| format!(", {}", order.name())));
        match (self.utc_offset.and_then(|seconds| Offset::from_seconds(seconds).ok()), self.first) {
            (Some(offset), _) => format!("{spelling}, with hours in UTC{offset}"),
            (None, Some(Spelling::Unix(_))) => format!("{spelling}, with hours in UTC"),
            (None, _) => spelling,
        }
    }

    pub(super) fn has_dates(&self) -> bool {
        !matches!(self.first, Some(Spelling::Elapsed(_) | Spelling::TimeOfDay))
    }

    /// `None` if it is not a number.
    fn decimal(&self, text: &str) -> Result<Option<Decimal>, TimeError> {
        if self.dates.format.is_some() || text.as_bytes().contains(&b':') {
            return Ok(None);
        }
        let ungrouped = |mark: DecimalMark| Decimal::parse(&mark.ungrouped(text)?);
        Ok(match self.mark {
            None if could_group(text, ',') && Decimal::parse(text).is_some() => return Err(TimeError::Comma),
            Some(mark @ DecimalMark::Point) if could_group(text, ',') => ungrouped(mark),
            Some(mark @ DecimalMark::Comma) if could_group(text, '.') => ungrouped(mark),
            _ => Decimal::parse_grouped(text),
        })
    }

    fn date(&mut self, text: &str) -> Result<(i64, i32, Spelling), TimeError> {
        let Written { date, time, offset } = self.dates.parse(text)?;
        let datetime = date.unwrap_or(DAY_ZERO).to_datetime(time.ok_or(TimeError::DateOnly)?);
        let spelling = match (date, offset) {
            (None, _) => Spelling::TimeOfDay,
            (_, None) => Spelling::Local,
            _ => Spelling::WithOffset,
        };
        let nanos = unix_nanos(datetime, offset).ok_or(TimeError::OutOfRange)?;
        Ok((nanos, offset.map_or(0, Offset::seconds), spelling))
    }

    fn number(&self, number: Decimal) -> Result<(i64, Spelling), TimeError> {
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
