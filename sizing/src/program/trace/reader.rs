use std::collections::VecDeque;
use std::io::Read;

use super::columns::Column;
use super::date::DateOrder;
use super::error::{Cause, excerpt};
use super::layout::{self, Layout};
use super::marks::plain;
use super::records::{Record, Rows};
use super::source::{self, Source};
use super::time::{Time, TimeParser};
use super::{Flags, TraceError};
use crate::program::input;

/// How much is held while looking for a date that shows whether the day or the month comes first.
const MAX_AHEAD_BYTES: usize = 128 << 20;

/// A trace, read a row at a time.
pub(crate) struct Reader {
    /// The file's name in messages.
    pub(crate) file: String,
    pub(crate) time_column: Column,
    layout: Layout,
    rows: Box<dyn Rows>,
    /// Rows that were looked at before their turn.
    ahead: VecDeque<Record>,
    row: Record,
    times: TimeParser,
    rows_read: u64,
    max_rows: u64,
}

impl Reader {
    /// `None` if the flags name no trace.
    pub(crate) fn open(flags: &Flags) -> Result<Option<Self>, TraceError> {
        let Some(path) = &flags.trace else { return Ok(None) };
        let file = input::name(path);
        let opened =
            input::open(path).map_err(|error| TraceError::new(&file, None, None, Cause::Open(error)))?;
        Self::new(file, source::with_progress(opened), flags).map(Some)
    }

    pub(crate) fn new(mut file: String, bytes: Box<dyn Read>, flags: &Flags) -> Result<Self, TraceError> {
        let Source { mut rows, separator, sheet } =
            Source::new(bytes, flags).map_err(|cause| TraceError::new(&file, None, None, cause))?;
        file.extend(sheet.map(|sheet| format!(", sheet {sheet:?}")));
        let fail = |line, cause| TraceError::new(&file, line, None, cause);

        let mut row = Record::default();
        let head = layout::head(&mut *rows, &mut row).map_err(|cause| fail(Some(row.line), cause))?;
        let layout = Layout::of(head, flags);
        if layout.sample.is_empty() {
            return Err(fail(None, Cause::NoRows));
        }
        let (name, format) = (flags.time_column.as_deref(), flags.time_format.as_deref());
        let time_column = layout.time_column(name, format).map_err(|cause| fail(None, cause))?;
        let times = TimeParser::new(flags, &layout, &time_column, separator);
        let ahead = layout.sample.iter().cloned().collect();
        let mut reader = Self {
            file,
            time_column,
            layout,
            rows,
            ahead,
            row,
            times,
            rows_read: 0,
            max_rows: flags.max_rows,
        };
        reader.find_date_order()?;
        Ok(reader)
    }

    /// Moves to the next row, and gives its time.
    pub(crate) fn next_row(&mut self) -> Result<Option<Time>, TraceError> {
        if let Some(row) = self.ahead.pop_front() {
            self.row = row;
        } else if !self.read()? {
            return Ok(None);
        }
        self.rows_read += 1;
        if self.rows_read > self.max_rows {
            return Err(self.error_in_row(None, Cause::TooManyRows(self.max_rows)));
        }
        // An unquoted separator may have moved another value into a column that matters.
        let (found, expected) = (self.row.width(), self.layout.columns);
        if found > expected {
            return Err(self.error_in_row(None, Cause::ExtraFields { found, expected }));
        }
        self.field(&self.time_column)?;
        let text = self.time_column.text(&self.row);
        self.times.parse(&plain(&text)).map(Some).map_err(|error| {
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
            same if self.time_column.includes(same.index) => Err(fail(Some(&same), Cause::SameColumn)),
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

    fn read(&mut self) -> Result<bool, TraceError> {
        self.rows.read(&mut self.row).map_err(|cause| self.error_in_row(None, cause))
    }

    /// Reads ahead to a day above 12. If there is none, the first row's error asks for the order.
    fn find_date_order(&mut self) -> Result<(), TraceError> {
        let column = self.time_column.clone();
        if !self.ahead.iter().any(|row| self.times.needs_date_order(&plain(&column.text(row)))) {
            return Ok(());
        }
        let shown = |row: &Record| DateOrder::shown_by(&plain(&column.text(row)));
        let (mut order, mut bytes) = (self.ahead.iter().find_map(shown), 0);
        while order.is_none() && bytes < MAX_AHEAD_BYTES && self.read()? {
            order = shown(&self.row);
            bytes += self.row.memory();
            self.ahead.push_back(self.row.clone());
        }
        self.times.set_date_order(order);
        Ok(())
    }
}
