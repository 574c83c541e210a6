//! The rows of one sheet of an xlsx workbook, with each cell as text.

use std::io::{Cursor, Read};

use calamine::{Data, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx, XlsxError};

use super::Flags;
use super::columns::same_name;
use super::error::Cause;
use super::layout::{Layout, SAMPLE_ROWS};
use super::records::Record;

/// A zip file is read from its end, so a workbook is held in memory, and then its rows too.
const MAX_BYTES: usize = 1 << 30;

type Workbook = Xlsx<Cursor<Vec<u8>>>;

/// The sheet that `--sheet` names, or else the only one with times: its name and its rows.
pub(super) fn read(input: impl Read, flags: &Flags) -> Result<(String, Vec<Record>), Cause> {
    let mut bytes = Vec::new();
    if input.take(MAX_BYTES as u64).read_to_end(&mut bytes)? == MAX_BYTES {
        return Err(Cause::LargeWorkbook);
    }
    let mut workbook = Xlsx::new(Cursor::new(bytes))?;
    let name = match &flags.sheet {
        Some(name) => named(&workbook, name)?,
        None => with_times(&mut workbook, flags)?,
    };
    let rows = rows(&mut workbook, &name, usize::MAX)?;
    Ok((name, rows))
}

fn named(workbook: &Workbook, name: &str) -> Result<String, Cause> {
    let names = workbook.sheet_names();
    let found =
        names.iter().find(|own| *own == name).or_else(|| names.iter().find(|own| same_name(own, name)));
    found.cloned().ok_or_else(|| Cause::UnclearSheet { problem: "has no such sheet", choices: list(&names) })
}

fn with_times(workbook: &mut Workbook, flags: &Flags) -> Result<String, Cause> {
    let (mut longest, mut with_times) = (None, Vec::new());
    for sheet in workbook.sheets_metadata().to_vec() {
        if sheet.typ != SheetType::WorkSheet || sheet.visible != SheetVisible::Visible {
            continue;
        }
        let head = rows(workbook, &sheet.name, SAMPLE_ROWS)?;
        longest = longest.max(Some((head.len(), sheet.name.clone())));
        if Layout::of(head, flags).has_times(flags) {
            with_times.push(sheet.name);
        }
    }
    if with_times.len() > 1 {
        return Err(Cause::UnclearSheet {
            problem: "has several sheets with times",
            choices: list(&with_times),
        });
    }
    // If none has times, reading the likeliest tells why.
    with_times.pop().or(longest.map(|(_, name)| name)).ok_or(Cause::NoRows)
}

fn list(names: &[String]) -> String {
    names.iter().map(|name| format!("{name:?}")).collect::<Vec<_>>().join(", ")
}

/// Goes cell by cell: a whole range would take memory for every empty cell up to a stray distant one.
fn rows(workbook: &mut Workbook, sheet: &str, limit: usize) -> Result<Vec<Record>, Cause> {
    let (mut cells, mut rows, mut bytes) = (workbook.worksheet_cells_reader(sheet)?, Vec::<Record>::new(), 0);
    while let Some(cell) = cells.next_cell()? {
        let text = text(cell.get_value().clone().into());
        if text.trim().is_empty() {
            continue;
        }
        let (line, column) = (u64::from(cell.get_position().0) + 1, cell.get_position().1 as usize);
        if rows.last().is_none_or(|row| row.line != line) {
            if rows.len() == limit {
                break;
            }
            rows.push(Record::on_line(line));
        }
        let Some(row) = rows.last_mut() else { continue };
        bytes += text.len() + (column.saturating_sub(row.len()) + 1) * size_of::<usize>();
        if bytes > MAX_BYTES {
            return Err(Cause::LargeWorkbook);
        }
        (row.len()..column).for_each(|_| row.push(""));
        row.push(&text);
    }
    Ok(rows)
}

fn text(value: Data) -> String {
    match value {
        Data::DateTime(time) => time_text(time),
        other => other.to_string(),
    }
}

fn time_text(time: ExcelDateTime) -> String {
    let days = time.as_f64();
    if time.is_duration() {
        return format!("{:.3}", days * 86_400.0);
    }
    if !(0.0..3e6).contains(&days) {
        return days.to_string();
    }
    let (year, month, day, hour, minute, second, milli) = time.to_ymd_hms_milli();
    let clock = format!("{hour:02}:{minute:02}:{second:02}.{milli:03}");
    if days < 1.0 { clock } else { format!("{year:04}-{month:02}-{day:02}T{clock}") }
}

impl From<XlsxError> for Cause {
    fn from(error: XlsxError) -> Self {
        Self::Workbook(error.to_string())
    }
}
