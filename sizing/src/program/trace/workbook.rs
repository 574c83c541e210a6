//! The rows of one sheet of an xlsx workbook, with each cell as text.

use std::io::{self, Cursor, Read};

use calamine::{Data, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx, XlsxError};
use zip::ZipArchive;
use zip::result::ZipError;

use super::Flags;
use super::columns::same_name;
use super::error::{Cause, choices, excerpt};
use super::layout::{self, Layout, SAMPLE_ROWS};
use super::limits::{MAX_ROW_BYTES, MAX_SHEETS, MAX_STYLES_BYTES, MAX_WORKBOOK_BYTES};
use super::records::Record;

type Workbook = Xlsx<Cursor<Vec<u8>>>;

/// The sheet that `--sheet` names, or else the only one with times: its name and its rows.
pub(super) fn read(input: impl Read, flags: &Flags) -> Result<(String, Vec<Record>), Cause> {
    // A zip file is read from its end, so it is held in memory.
    let mut bytes = Vec::new();
    within(MAX_WORKBOOK_BYTES, "data", input.take(MAX_WORKBOOK_BYTES + 1).read_to_end(&mut bytes)? as u64)?;
    check_parts(&bytes)?;
    let mut workbook = Xlsx::new(Cursor::new(bytes))?;
    let name = match &flags.sheet {
        Some(name) => named(&workbook, name)?,
        None => with_times(&mut workbook, flags)?,
    };
    let rows = rows(&mut workbook, &name, usize::MAX)?;
    Ok((name, rows))
}

fn within(most: u64, what: &'static str, bytes: u64) -> Result<(), Cause> {
    if bytes > most { Err(Cause::LargeWorkbook { what, most }) } else { Ok(()) }
}

/// The workbook's parser unpacks whatever there is, and keeps all the shared strings and the styles.
fn check_parts(bytes: &[u8]) -> Result<(), Cause> {
    let (mut archive, mut total) = (ZipArchive::new(Cursor::new(bytes))?, 0u64);
    for index in 0..archive.len() {
        let part = archive.by_index(index)?;
        let size = part.size();
        total = total.saturating_add(size);
        within(MAX_WORKBOOK_BYTES, "data when unpacked", total)?;
        if part.name_raw().to_ascii_lowercase().ends_with(b"styles.xml") {
            within(MAX_STYLES_BYTES, "styles", size)?;
        }
        if io::copy(&mut part.take(size + 1), &mut io::sink())? > size {
            return Err(Cause::Workbook("a part is larger than it says".into()));
        }
    }
    Ok(())
}

fn named(workbook: &Workbook, name: &str) -> Result<String, Cause> {
    let names = workbook.sheet_names();
    let found =
        names.iter().find(|own| *own == name).or_else(|| names.iter().find(|own| same_name(own, name)));
    found.cloned().ok_or_else(|| Cause::UnclearSheet { problem: "has no such sheet", choices: list(&names) })
}

fn with_times(workbook: &mut Workbook, flags: &Flags) -> Result<String, Cause> {
    if workbook.sheets_metadata().len() > MAX_SHEETS {
        let choices = list(&workbook.sheet_names());
        return Err(Cause::UnclearSheet { problem: "has too many sheets to search", choices });
    }
    let (mut longest, mut with_times) = (None, Vec::new());
    for sheet in workbook.sheets_metadata().to_vec() {
        if sheet.typ != SheetType::WorkSheet || sheet.visible != SheetVisible::Visible {
            continue;
        }
        let mut rows = rows(workbook, &sheet.name, SAMPLE_ROWS)?.into_iter();
        let head = layout::head(&mut rows, &mut Record::default())?;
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
    choices(names.iter().map(|name| format!("{:?}", excerpt(name))))
}

/// Goes cell by cell: a whole range would take memory for every empty cell up to a stray distant one.
fn rows(workbook: &mut Workbook, sheet: &str, limit: usize) -> Result<Vec<Record>, Cause> {
    let (mut cells, mut rows, mut bytes) = (workbook.worksheet_cells_reader(sheet)?, Vec::<Record>::new(), 0);
    while let Some(cell) = cells.next_cell()? {
        let text = text(cell.get_value().clone().into());
        if text.len() > MAX_ROW_BYTES {
            return Err(Cause::LargeWorkbook { what: "text in one cell", most: MAX_ROW_BYTES as u64 });
        }
        // A shared string counts each time that it is used, blank or not.
        bytes += text.len();
        within(MAX_WORKBOOK_BYTES, "rows", bytes as u64)?;
        if text.trim().is_empty() {
            continue;
        }
        let (line, column) = (u64::from(cell.get_position().0) + 1, cell.get_position().1 as usize);
        if rows.last().is_none_or(|row| row.line != line) {
            if rows.len() == limit {
                break;
            }
            rows.push(Record::on_line(line));
            bytes += size_of::<Record>();
        }
        let Some(row) = rows.last_mut() else { continue };
        bytes += (column.saturating_sub(row.len()) + 1) * size_of::<usize>();
        within(MAX_WORKBOOK_BYTES, "rows", bytes as u64)?;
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

impl From<ZipError> for Cause {
    fn from(error: ZipError) -> Self {
        Self::Workbook(error.to_string())
    }
}
