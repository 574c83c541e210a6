//! Reads recorded traffic: a table with a row for each event and a column of times.
//!
//! `records` splits text into fields, `layout` finds the separator and the header, `columns` picks columns
//! and `time` reads their values. [`Reader`] joins them and holds one row at a time. Rows come in the
//! file's order, and a row that cannot be read is an error, never skipped.

mod columns;
mod error;
mod flags;
mod ids;
mod layout;
mod number;
mod reader;
mod records;
mod time;

pub(crate) use error::TraceError;
pub(crate) use flags::Flags;
pub(crate) use ids::Ids;
pub(crate) use reader::Reader;
