use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::columns::Column;
use super::error::{Cause, excerpt};
use super::layout::Layout;
use super::records::{MAX_RECORD_BYTES, Record, Records};
use super::time::{Time, TimeParser};
use super::{Flags, TraceError};

/// Enough for a header and a row of the greatest length.
const HEAD_BYTES: u64 = 2 * MAX_RECORD_BYTES as u64;

/// A trace, read a row at a time.
pub(crate) struct Reader {
    /// The file's name in messages.
    pub(crate) file: String,
    pub(crate) time_column: Column,
    layout: Layout,
    records: Records<Box<dyn BufRead>>,
    row: Record,
    times: TimeParser,
}

impl Reader {
    /// `None` if the flags name no trace.
    pub(crate) fn open(flags: &Flags) -> Result<Option<Self>, TraceError> {
        let Some(path) = &flags.trace else { return Ok(None) };
        let is_stdin = path == Path::new("-");
        let file = if is_stdin { "standard input".into() } else { path.display().to_string() };
        let fail = |line, cause| TraceError::new(&file, line, None, cause);
        let source: Box<dyn Read> = match is_stdin {
            true => Box::new(io::stdin()),
            false => Box::new(File::open(path).map_err(|error| fail(None, Cause::Open(error)))?),
        };
        let mut text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
        let mut head = Vec::new();
        text.by_ref().take(HEAD_BYTES).read_to_end(&mut head).map_err(|error| fail(None, error.into()))?;

        let (name, format) = (flags.time_column.as_deref(), flags.time_format.as_deref());
        let layout = Layout::of(&head, name, format).map_err(|cause| fail(None, cause))?;
        let input: Box<dyn BufRead> = Box::new(Cursor::new(head).chain(BufReader::new(text)));
        let (mut records, mut row) = (Records::new(input, layout.separator), Record::default());
        // An empty sample may mean a first row that cannot be read, and then reading it tells why.
        let rows_above = layout.titles + usize::from(layout.header.is_some());
        for _ in 0..rows_above + usize::from(layout.sample.is_empty()) {
            records.read(&mut row).map_err(|cause| fail(Some(row.line), cause))?;
        }
        if layout.sample.is_empty() {
            return Err(fail(None, Cause::NoRows));
        }
        let time_column = layout.time_column(name, format).map_err(|cause| fail(None, cause))?;
        let times = TimeParser::new(flags, &time_column, layout.separator);
        Ok(Some(Self { file, time_column, layout, records, row, times }))
    }

    /// Moves to the next row, and gives its time.
    pub(crate) fn next_row(&mut self) -> Result<Option<Time>, TraceError> {
        if !self.records.read(&mut self.row).map_err(|cause| self.error_in_row(None, cause))? {
            return Ok(None);
        }
        // An unquoted separator may have moved another value into a column that matters.
        let (found, expected) = (self.row.width(), self.layout.columns);
        if found > expected {
            return Err(self.error_in_row(None, Cause::ExtraFields { found, expected }));
        }
        self.field(&self.time_column)?;
        let text = self.row.text(self.time_column.index);
        self.times.parse(text.trim()).map(Some).map_err(|error| {
            self.error_in_row(Some(&self.time_column), Cause::Time { value: excerpt(&text), error })
        })
    }

    /// How the times so far were understood, in a few words.
    pub(crate) fn time_reading(&self) -> String {
        self.times.reading()
    }

    /// Whether the times are dates, and not counted from the start of the recording.
    pub(crate) fn has_dates(&self) -> bool {
        self.times.has_dates()
    }

    /// The rows above the table that were taken for titles.
    pub(crate) fn title_rows(&self) -> usize {
        self.layout.titles
    }

    pub(super) fn id_column(&self, name: Option<&str>) -> Result<Column, TraceError> {
        let fail = |column: Option<&Column>, cause| TraceError::new(&self.file, None, column, cause);
        match self.layout.id_column(name, &self.time_column).map_err(|cause| fail(None, cause))? {
            same if same.index == self.time_column.index => Err(fail(Some(&same), Cause::SameColumn)),
            column => Ok(column),
        }
    }

    /// The current row's value, which must not be empty.
    pub(super) fn field(&self, column: &Column) -> Result<&[u8], TraceError> {
        match self.row.field(column.index) {
            [] => Err(self.error_in_row(Some(column), Cause::Missing)),
            value => Ok(value),
        }
    }

    pub(super) fn error_in_row(&self, column: Option<&Column>, cause: Cause) -> TraceError {
        TraceError::new(&self.file, Some(self.row.line), column, cause)
    }
}
