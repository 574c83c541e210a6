//! Finds what parts the fields of a table of text.

use super::Flags;
use super::columns::names_time;
use super::date::is_date;
use super::layout::{SAMPLE_ROWS, most};
use super::marks::DecimalMark;
use super::records::{Record, Records, Rows};

/// In order of preference: commas come last because they also mark decimals.
const SEPARATORS: [u8; 4] = *b"\t;|,";
/// The separator of a table with one column.
const NO_SEPARATOR: u8 = 0;

/// The one that splits the most rows. Spaces are a last resort, as they also part a date from its time.
pub(super) fn of(head: &[u8], flags: &Flags) -> u8 {
    let time_format = flags.time_format.as_deref();
    let rows_split = |separator| {
        let rows = split(head, separator);
        let count = rows.iter().filter(|row| row.len() > 1).count();
        (count * 2 > rows.len()).then_some((separator, count))
    };
    let lines = split(head, NO_SEPARATOR);
    // A date may hold a comma of its own. `08:00:00,250` is two fields, unless the header is one.
    let is_whole = |line: &Record| line.text(0).rsplit_once(',').is_none_or(|(_, last)| last.contains(':'));
    let mostly_dates = most(&lines, |line| is_date(&line.text(0), time_format));
    if mostly_dates
        && lines.first().is_some_and(is_whole)
        && lines.iter().all(|line| is_whole(line) || is_date(&line.text(0), time_format))
    {
        return NO_SEPARATOR;
    }
    // A lone heading, or the flag, says that `0,5` is one number.
    let has_lone_heading =
        lines.first().is_some_and(|line| !line.text(0).contains(',') && names_time(&line.text(0)));
    if (has_lone_heading || matches!(flags.decimal_mark, Some(DecimalMark::Comma)))
        && most(&lines, |line| is_number(&line.text(0)))
    {
        return NO_SEPARATOR;
    }
    // Of equals, `max_by_key` takes the last.
    match SEPARATORS.into_iter().rev().filter_map(rows_split).max_by_key(|&(_, count)| count) {
        // Padded columns of numbers with decimal commas.
        Some((b',', _)) if most(&lines, is_spaced_numbers) => b' ',
        Some((separator, _)) => separator,
        None if mostly_dates => NO_SEPARATOR,
        None => b' ',
    }
}

fn is_spaced_numbers(line: &Record) -> bool {
    let text = line.text(0);
    text.contains(' ') && text.split_whitespace().all(is_number)
}

/// Digits, perhaps with a decimal comma.
fn is_number(word: &str) -> bool {
    word.splitn(2, ',').all(|digits| !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()))
}

/// Stops at a bad row, which the real reading reports.
fn split(head: &[u8], separator: u8) -> Vec<Record> {
    let (mut records, mut record) = (Records::new(head, separator), Record::default());
    std::iter::from_fn(|| records.read(&mut record).ok()?.then(|| record.clone())).take(SAMPLE_ROWS).collect()
}
