//! Reads recorded traffic: a table with a row for each event and a column of times.
//!
//! `source` turns a file into rows, by way of `records` for text, `json` or `workbook`. `layout` finds the
//! header, `columns` picks columns and `time` reads their values. [`Reader`] joins them. Rows come in the
//! file's order, and a row that cannot be read is an error, never skipped.

mod columns;
mod date;
mod error;
mod flags;
mod ids;
mod json;
mod layout;
mod limits;
mod marks;
mod number;
mod reader;
mod records;
mod separator;
mod source;
mod time;
mod workbook;

pub(crate) use error::TraceError;
pub(crate) use flags::Flags;
pub(crate) use ids::Ids;
pub(crate) use reader::Reader;
