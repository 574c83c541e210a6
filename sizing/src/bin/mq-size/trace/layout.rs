//! Finds the separator, the header and the first row of data from the start of a file.

use super::columns::same_name;
use super::error::Cause;
use super::number::Decimal;
use super::records::{Record, Records};
use super::time::{is_date, looks_like_date};

/// In order of preference: commas come last because they also mark decimals.
const SEPARATORS: [u8; 4] = *b"\t;|,";
/// The separator of a table with one column.
const NO_SEPARATOR: u8 = 0;
const SAMPLE_ROWS: usize = 200;

pub(super) struct Layout {
    pub(super) separator: u8,
    /// Rows of titles and comments above the table.
    pub(super) titles: usize,
    pub(super) header: Option<Record>,
    /// The first rows of data.
    pub(super) sample: Vec<Record>,
    pub(super) columns: usize,
}

impl Layout {
    /// `time_column` and `time_format` are the flags of those names, which help to tell a header from data.
    pub(super) fn of(
        head: &[u8],
        time_column: Option<&str>,
        time_format: Option<&str>,
    ) -> Result<Self, Cause> {
        refuse_other_formats(head)?;
        let separator = separator(head, time_format);
        let mut rows = split(head, separator);

        let mut widths: Vec<_> = rows.iter().map(Record::width).collect();
        widths.sort_unstable();
        let usual_width = widths.get(widths.len() / 2).copied().unwrap_or(0);
        let is_time = |text: &str| Decimal::parse(text).is_some() || looks_like_date(text, time_format);
        let is_data = |row: &Record| row.texts().any(|text| is_time(&text));
        let is_comment = |row: &Record| row.field(0).starts_with(b"#") && row.width() != usual_width;
        let is_title = |row: &Record| {
            let filled = row.texts().filter(|text| !text.is_empty()).count();
            filled * 2 <= usual_width || is_comment(row)
        };
        let names_time = |row: &Record| {
            let name = time_column.filter(|name| name.parse::<usize>().is_err());
            name.is_some_and(|name| row.texts().any(|text| same_name(&text, name)))
        };
        let header_at = rows.iter().position(|row| names_time(row) && !is_title(row)).or_else(|| {
            let first = rows.iter().position(|row| !is_title(row))?;
            (!is_data(&rows[first])).then_some(first)
        });
        let titles = header_at.unwrap_or_else(|| {
            let is_remark = |row: &&Record| is_comment(row) || (is_title(row) && !is_data(row));
            rows.iter().take_while(is_remark).count()
        });

        let sample = rows.split_off(titles + usize::from(header_at.is_some()));
        let header = header_at.and_then(|_| rows.pop());
        let columns = header.as_ref().or(sample.first()).map_or(0, Record::len);
        Ok(Self { separator, titles, header, sample, columns })
    }
}

/// Whether `test` holds for more than half of the rows.
pub(super) fn most(rows: &[Record], test: impl Fn(&Record) -> bool) -> bool {
    rows.iter().filter(|row| test(row)).count() * 2 > rows.len()
}

/// The one that splits the most rows. Spaces are a last resort, as they also part a date from its time.
fn separator(head: &[u8], time_format: Option<&str>) -> u8 {
    let rows_split = |separator| {
        let rows = split(head, separator);
        let count = rows.iter().filter(|row| row.len() > 1).count();
        (count * 2 > rows.len()).then_some((separator, count))
    };
    // Of equals, `max_by_key` takes the last.
    match SEPARATORS.into_iter().rev().filter_map(rows_split).max_by_key(|&(_, count)| count) {
        Some((separator, _)) => separator,
        None if most(&split(head, NO_SEPARATOR), |line| is_date(&line.text(0), time_format)) => NO_SEPARATOR,
        None => b' ',
    }
}

/// Stops at a bad row, which the real reading reports.
fn split(head: &[u8], separator: u8) -> Vec<Record> {
    let (mut records, mut record) = (Records::new(head, separator), Record::default());
    std::iter::from_fn(|| records.read(&mut record).ok()?.then(|| record.clone())).take(SAMPLE_ROWS).collect()
}

fn refuse_other_formats(head: &[u8]) -> Result<(), Cause> {
    let (kind, fix) = match head.trim_ascii_start() {
        [0x1f, 0x8b, ..] => ("compressed", "pipe it through zcat into --trace -"),
        [b'P', b'K', 3, 4, ..] => ("a workbook or an archive", "save or extract it as CSV"),
        [b'{', ..] | [b'[', b'{' | b'\n' | b'\r', ..] => ("JSON", "convert it to CSV"),
        text if text.iter().take(16).any(|&byte| byte == 0) => {
            ("binary, or UTF-16 without a byte-order mark", "save it as CSV in UTF-8")
        }
        _ => return Ok(()),
    };
    Err(Cause::NotText { kind, fix })
}
