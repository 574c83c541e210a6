//! Splits text into rows of fields, in bounded memory, keeping count of the lines.

use std::borrow::Cow;
use std::io::BufRead;

use csv_core::ReadRecordResult;

use super::error::Cause;
use super::limits::{MAX_BLANK_LINES, MAX_ROW_BYTES};

/// One row. Fields stay bytes, so that a stray one in a column that is not used does no harm.
#[derive(Clone, Default)]
pub(super) struct Record {
    /// The line it starts on, from 1.
    pub(super) line: u64,
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

/// A table, in any format.
pub(super) trait Rows {
    /// Reads the next row that is not blank, and tells if there was one. An error leaves its line in `record`.
    fn read(&mut self, record: &mut Record) -> Result<bool, Cause>;
}

impl Rows for std::vec::IntoIter<Record> {
    fn read(&mut self, record: &mut Record) -> Result<bool, Cause> {
        Ok(self.next().map(|next| *record = next).is_some())
    }
}

impl Record {
    pub(super) fn on_line(line: u64) -> Self {
        Self { line, ..Self::default() }
    }

    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
    }

    pub(super) fn push(&mut self, field: &str) {
        self.bytes.extend_from_slice(field.as_bytes());
        self.ends.push(self.bytes.len());
    }

    /// Roughly what a copy takes, in bytes.
    pub(super) fn memory(&self) -> usize {
        size_of::<Self>() + self.bytes.len() + size_of_val(self.ends.as_slice())
    }

    pub(super) fn len(&self) -> usize {
        self.ends.len()
    }

    /// Without the spaces around it. Empty if the row is too short.
    pub(super) fn field(&self, index: usize) -> &[u8] {
        let Some(&end) = self.ends.get(index) else { return &[] };
        let start = index.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        match self.bytes[start..end].trim_ascii() {
            // The parser leaves the quotes on a field that starts with a space.
            [b'"', inside @ .., b'"'] => inside,
            field => field,
        }
    }

    pub(super) fn text(&self, index: usize) -> Cow<'_, str> {
        String::from_utf8_lossy(self.field(index))
    }

    pub(super) fn texts(&self) -> impl Iterator<Item = Cow<'_, str>> {
        (0..self.len()).map(|index| self.text(index))
    }

    /// The number of fields up to the last that holds something.
    pub(super) fn width(&self) -> usize {
        (0..self.len()).rfind(|&index| !self.field(index).is_empty()).map_or(0, |last| last + 1)
    }
}

pub(super) struct Records<R> {
    input: R,
    parser: csv_core::Reader,
    separator: u8,
    lines: LineCounter,
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl<R: BufRead> Records<R> {
    /// A run of spaces is one separator.
    pub(super) fn new(input: R, separator: u8) -> Self {
        let parser = csv_core::ReaderBuilder::new().delimiter(separator).build();
        let (bytes, ends) = (vec![0; 1024], vec![0; 64]);
        Self { input, parser, separator, lines: LineCounter::default(), bytes, ends }
    }

    /// Blank lines may go on as far as `last_line`.
    fn read_any(&mut self, record: &mut Record, last_line: u64) -> Result<bool, Cause> {
        let (mut bytes, mut fields, mut started) = (0, 0, false);
        loop {
            let input = self.input.fill_buf()?;
            let at_end = input.is_empty();
            // The parser would close an open quote at the end, hiding the rows inside it. A line end does not.
            let input = if at_end { b"\n" } else { input };
            let (result, read, written, ended) =
                self.parser.read_record(input, &mut self.bytes[bytes..], &mut self.ends[fields..]);
            for &byte in &input[..read] {
                if !started && !matches!(byte, b'\r' | b'\n') {
                    (record.line, started) = (self.lines.ended + 1, true);
                }
                self.lines.count(byte);
            }
            self.input.consume(if at_end { 0 } else { read });
            (bytes, fields) = (bytes + written, fields + ended);
            if !started {
                record.line = self.lines.ended;
            }
            if record.line > last_line {
                return Err(Cause::TooManyBlanks);
            }
            match result {
                ReadRecordResult::Record => break,
                ReadRecordResult::OutputFull => grow(&mut self.bytes)?,
                ReadRecordResult::OutputEndsFull => grow(&mut self.ends)?,
                _ if at_end && started => return Err(Cause::OpenQuote),
                _ if at_end => return Ok(false),
                _ => {}
            }
        }
        if self.swallows_rows(bytes, fields) {
            return Err(Cause::QuotedRows);
        }
        self.bytes[..bytes].clone_into(&mut record.bytes);
        self.ends[..fields].clone_into(&mut record.ends);
        if self.separator == b' ' {
            record.ends.retain(|&end| end > 0);
            record.ends.dedup();
        }
        Ok(true)
    }

    /// Whether a quoted value holds a line that is shaped like the row itself, as when two stray quotes pair up.
    fn swallows_rows(&self, bytes: usize, fields: usize) -> bool {
        let starts_with_digit = |text: &[u8]| text.first().is_some_and(u8::is_ascii_digit);
        let text = &self.bytes[..bytes];
        let is_like_row = |line: &[u8]| {
            line.iter().filter(|&&byte| byte == self.separator).count() + 1 >= fields
                && starts_with_digit(line) == starts_with_digit(text)
                && line.iter().any(u8::is_ascii_digit)
        };
        text.contains(&b'\n') && text.split(|&byte| byte == b'\n').skip(1).any(is_like_row)
    }
}

fn grow<T: Clone + Default>(buffer: &mut Vec<T>) -> Result<(), Cause> {
    if buffer.len() >= MAX_ROW_BYTES {
        return Err(Cause::LongRow);
    }
    buffer.resize(MAX_ROW_BYTES.min(buffer.len() * 2), T::default());
    Ok(())
}

impl<R: BufRead> Rows for Records<R> {
    fn read(&mut self, record: &mut Record) -> Result<bool, Cause> {
        let last_line = self.lines.ended + MAX_BLANK_LINES + 1;
        while self.read_any(record, last_line)? {
            if record.width() > 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Counts LF, CRLF and a lone CR alike. The parser's own count knows only LF.
#[derive(Default)]
struct LineCounter {
    ended: u64,
    previous: u8,
}

impl LineCounter {
    fn count(&mut self, byte: u8) {
        self.ended += u64::from(byte == b'\r' || (byte == b'\n' && self.previous != b'\r'));
        self.previous = byte;
    }
}
