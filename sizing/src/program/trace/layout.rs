//! Finds the header and the first row of data among the first rows of a table.

use super::Flags;
use super::columns::{Column, names_time, same_name};
use super::date::{kind_of, looks_like_date};
use super::error::Cause;
use super::limits::MAX_COLUMNS;
use super::marks::plain;
use super::number::{Decimal, TimeUnit};
use super::records::{Record, Rows};

pub(super) const SAMPLE_ROWS: usize = 200;
/// Each value in the sample is tried in every spelling, so a very wide table gives fewer rows.
const SAMPLE_VALUES: usize = 50_000;
const MIN_SAMPLE_ROWS: usize = 10;

/// The first rows of a table, from which its layout is told. An error leaves its line in `row`.
pub(super) fn head(rows: &mut dyn Rows, row: &mut Record) -> Result<Vec<Record>, Cause> {
    let (mut head, mut values) = (Vec::new(), 0);
    while head.len() < if values < SAMPLE_VALUES { SAMPLE_ROWS } else { MIN_SAMPLE_ROWS } && rows.read(row)? {
        if row.len() > MAX_COLUMNS {
            return Err(Cause::TooManyColumns);
        }
        values += row.width();
        head.push(row.clone());
    }
    Ok(head)
}

pub(super) struct Layout {
    /// Rows of titles, comments and units above the data, the header apart.
    pub(super) titles: usize,
    pub(super) header: Option<Record>,
    /// A row under the header that gives each column's unit.
    pub(super) units: Option<Record>,
    /// The first rows of data.
    pub(super) sample: Vec<Record>,
    pub(super) columns: usize,
}

impl Layout {
    pub(super) fn of(mut rows: Vec<Record>, flags: &Flags) -> Self {
        let shape = Shape::of(&rows, flags);
        let header_at = shape.header(&rows);
        let units_at = header_at.map(|at| at + 1).filter(|&at| rows.get(at).is_some_and(gives_units));
        let data_at = units_at.or(header_at).map_or_else(|| shape.remarks(&rows), |at| at + 1);

        let sample = rows.split_off(data_at);
        let [header, units] = [header_at, units_at].map(|at| at.map(|at| rows[at].clone()));
        let columns = header.as_ref().or(sample.first()).map_or(0, Record::len);
        Self { titles: data_at - usize::from(header.is_some()), header, units, sample, columns }
    }

    /// Whether it could be a trace, unlike a sheet of notes.
    pub(super) fn has_times(&self, flags: &Flags) -> bool {
        let format = flags.time_format.as_deref();
        let holds_times =
            |column: Column| most(&self.sample, |row| is_value(&row.text(column.index), format));
        self.sample.len() > 1 && self.time_column(flags.time_column.as_deref(), format).is_ok_and(holds_times)
    }
}

/// What most rows are like.
struct Shape<'a> {
    flags: &'a Flags,
    width: usize,
    filled: usize,
    /// The columns of numbers or times.
    values: Vec<usize>,
}

impl<'a> Shape<'a> {
    fn of(rows: &[Record], flags: &'a Flags) -> Self {
        // The later rows, as a short table may have more titles than data.
        let rows = &rows[rows.len() / 2..];
        let median = |measure: fn(&Record) -> usize| {
            let mut sizes: Vec<_> = rows.iter().map(measure).collect();
            sizes.sort_unstable();
            sizes.get(sizes.len() / 2).copied().unwrap_or(0)
        };
        let (width, format) = (median(Record::width), flags.time_format.as_deref());
        let values = (0..width).filter(|&index| most(rows, |row| is_value(&row.text(index), format)));
        Self { flags, width, filled: median(filled), values: values.collect() }
    }

    /// Of the rows of words above the data, the last that names a time, or else the last.
    fn header(&self, rows: &[Record]) -> Option<usize> {
        let is_usual = |row: &Record| {
            self.values.iter().all(|&index| self.is_value(&row.text(index))) && !self.is_title(row)
        };
        // One such row may be a note, such as the date of an export.
        let data_at = rows.windows(2).position(|pair| pair.iter().all(is_usual));
        let flag = self.flags.time_column.as_deref().filter(|name| name.parse::<usize>().is_err());
        let named = |row: &Record| flag.is_some_and(|name| row.texts().any(|text| same_name(&text, name)));
        let Some(data_at) = data_at.filter(|_| !self.values.is_empty()) else {
            let first = rows.iter().position(|row| !self.is_title(row))?;
            return (named(&rows[first]) || !self.is_data(&rows[first])).then_some(first);
        };

        let above = &rows[..data_at];
        let is_words = |row: &Record| !self.is_data(row) && !gives_units(row);
        let has_time = |row: &Record| is_words(row) && row.texts().any(|text| names_time(&text));
        // A bad first row, such as `N/A,time out`, has its words in the wrong column.
        let heads_times =
            |row: &Record| is_words(row) && self.values.iter().any(|&index| names_time(&row.text(index)));
        let found = (above.iter().rfind(|row| named(row) && !self.is_title(row)))
            .or_else(|| {
                above.iter().rfind(|row| heads_times(row) && row.len() >= self.width && !self.is_title(row))
            })
            .or_else(|| {
                above.iter().rfind(|row| has_time(row) && row.len() >= self.width && !self.is_title(row))
            })
            .or_else(|| above.iter().rfind(|row| is_words(row) && !self.is_title(row)))
            .or_else(|| above.last().filter(|row| !self.is_data(row) && row.width() == self.width))?;
        // If the header is repeated, the rows between are data.
        above.iter().position(|row| row.texts().eq(found.texts()))
    }

    /// The rows above a table with no header.
    fn remarks(&self, rows: &[Record]) -> usize {
        rows.iter()
            .take_while(|row| self.is_comment(row) || (self.is_title(row) && !self.is_data(row)))
            .count()
    }

    fn is_value(&self, text: &str) -> bool {
        is_value(text, self.flags.time_format.as_deref())
    }

    fn is_data(&self, row: &Record) -> bool {
        row.texts().any(|text| self.is_value(&text))
    }

    fn is_comment(&self, row: &Record) -> bool {
        row.field(0).starts_with(b"#") && row.width() != self.width
    }

    fn is_title(&self, row: &Record) -> bool {
        filled(row) * 2 <= self.filled || self.is_comment(row)
    }
}

/// Whether `test` holds for more than half of the rows.
pub(super) fn most(rows: &[Record], test: impl Fn(&Record) -> bool) -> bool {
    rows.iter().filter(|row| test(row)).count() * 2 > rows.len()
}

fn filled(row: &Record) -> usize {
    row.texts().filter(|text| !text.is_empty()).count()
}

/// Whether it is a number, a date or a time of day.
fn is_value(text: &str, format: Option<&str>) -> bool {
    let text = plain(text);
    Decimal::parse_grouped(&text).is_some()
        || kind_of(&text, format).is_some()
        || looks_like_date(&text, format)
}

fn gives_units(row: &Record) -> bool {
    let is_unit = |text: &str| {
        TimeUnit::from_cell(text).is_some() || (text.starts_with(['(', '[']) && text.ends_with([')', ']']))
    };
    let has_digits = row.texts().any(|text| text.contains(|c: char| c.is_ascii_digit()));
    let is_dashes = row.texts().all(|text| text.bytes().all(|byte| byte == b'-'));
    is_dashes || (!has_digits && row.texts().any(|text| is_unit(&text)))
}
