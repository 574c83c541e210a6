use std::fmt::{self, Display, Formatter};
use std::io;

use mq_sizing::units::{format_bytes, format_count};

use super::columns::Column;
use super::limits::{MAX_BLANK_LINES, MAX_COLUMNS, MAX_ID_BYTES, MAX_IDS_BYTES, MAX_ROW_BYTES};
use super::time::TimeError;

const MAX_LISTED: usize = 20;

/// Why a trace cannot be used, and where.
#[derive(Debug, thiserror::Error)]
#[error("{file}{}: {cause}", Place(*.line, .column))]
pub(crate) struct TraceError {
    file: String,
    line: Option<u64>,
    column: Option<String>,
    cause: Box<Cause>,
}

impl TraceError {
    pub(super) fn new(file: &str, line: Option<u64>, column: Option<&Column>, cause: Cause) -> Self {
        Self { file: file.into(), line, column: column.map(Column::to_string), cause: cause.into() }
    }

    /// Whether the file or the flags are at fault, and not the device.
    pub(crate) fn is_bad_input(&self) -> bool {
        !matches!(&*self.cause, Cause::Read(error) if error.kind() != io::ErrorKind::IsADirectory)
    }
}

struct Place<'a>(Option<u64>, &'a Option<String>);

impl Display for Place<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|line| write!(out, ", line {line}"))?;
        self.1.iter().try_for_each(|column| write!(out, ", {column}"))
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Cause {
    #[error("cannot open it: {0}; check the path given to --trace")]
    Open(io::Error),
    #[error("cannot read it: {0}")]
    Read(io::Error),
    #[error("the compressed data is damaged or cut short ({0}); copy or compress the file again")]
    Damaged(io::Error),
    #[error("it is {kind}; {fix}")]
    OtherFormat { kind: &'static str, fix: &'static str },
    #[error("it is no xlsx workbook, or a damaged one ({0}); save or extract it as CSV")]
    Workbook(String),
    #[error("the workbook has over {} of {what}; save the sheet as CSV", format_bytes(*.most))]
    LargeWorkbook { what: &'static str, most: u64 },
    #[error("the workbook {problem}; give --sheet with one of {choices}")]
    UnclearSheet { problem: &'static str, choices: String },
    #[error("the JSON is not valid at character {character}; write one whole object on each line")]
    Json { character: usize },
    #[error("it has no rows of data; give a table with a row for each event")]
    NoRows,
    #[error("a quote opens in this row and never closes; close it or remove it")]
    OpenQuote,
    #[error(
        "a quote that opens in this row takes in lines that look like rows; remove it, or the line breaks after it"
    )]
    QuotedRows,
    #[error("the row is longer than {} KiB; look for a quote that does not close", MAX_ROW_BYTES / 1024)]
    LongRow,
    #[error("the row has over {} columns; keep only those that are needed", format_count(MAX_COLUMNS as u64))]
    TooManyColumns,
    #[error("there are over {} rows; use a part of the trace, or raise --max-rows", format_count(*.0))]
    TooManyRows(u64),
    #[error("over {} lines in a row are blank; remove them", format_count(MAX_BLANK_LINES))]
    TooManyBlanks,
    #[error("the row has {found} fields and the table {expected}; quote any value that holds the separator")]
    ExtraFields { found: usize, expected: usize },
    #[error("the value is missing; fill it in or remove the row")]
    Missing,
    #[error("{flag} {name:?} matches no column; choose from {choices}")]
    UnknownColumn { flag: &'static str, name: String, choices: String },
    #[error("{flag} {name:?} matches several columns; give the number of one, counting from 1")]
    RepeatedColumn { flag: &'static str, name: String },
    #[error("cannot tell which column holds the {holds}; give {flag} with one of {choices}")]
    UnclearColumn { flag: &'static str, holds: &'static str, choices: String },
    #[error("it has a column of times and no other; add one that says which object each row is about")]
    NoIds,
    #[error("it cannot hold both the times and the ids; change --time-column or --id-column")]
    SameColumn,
    #[error("{value:?} {error}")]
    Time { value: String, error: TimeError },
    #[error("the id is longer than {MAX_ID_BYTES} bytes; check --id-column")]
    LongId,
    #[error("the id is not text in the encoding of the rows above; give --encoding, such as gbk or latin1")]
    UndecodedId,
    #[error("the different ids take over {} of memory; check --id-column, or use a part of the trace", format_bytes(MAX_IDS_BYTES as u64))]
    TooManyIds,
}

impl From<io::Error> for Cause {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::{InvalidData, InvalidInput, UnexpectedEof};
        match error.kind() {
            InvalidData | InvalidInput | UnexpectedEof => Self::Damaged(error),
            _ => Self::Read(error),
        }
    }
}

/// The start of a value, to quote in a message.
pub(super) fn excerpt(value: &str) -> String {
    match value.char_indices().nth(60) {
        Some((end, _)) => format!("{}…", &value[..end]),
        None => value.into(),
    }
}

/// The first few things to choose from.
pub(super) fn choices(all: impl Iterator<Item = String>) -> String {
    let mut listed: Vec<_> = all.take(MAX_LISTED + 1).collect();
    listed.iter_mut().skip(MAX_LISTED).for_each(|rest| *rest = "…".into());
    listed.join(", ")
}
