//! Writing to the standard streams, either of which may be gone.

use std::fmt::Display;
use std::io::{self, Write};
use std::ops::Range;
use std::time::Duration;

use comfy_table::{CellAlignment, Table, presets};
use mq_sizing::units::{format_count, format_duration};
use serde::Serialize;

use crate::failure::Failure;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Text,
    Json,
}

impl Format {
    pub(crate) fn print(self, report: &(impl Serialize + Display)) -> Result<(), Failure> {
        self.print_with(report, || report.to_string())
    }

    pub(crate) fn print_with(
        self,
        report: &impl Serialize,
        for_people: impl FnOnce() -> String,
    ) -> Result<(), Failure> {
        let text = match self {
            Self::Text => for_people(),
            Self::Json => {
                serde_json::to_string_pretty(report).map_err(|error| Failure::Output(error.into()))?
            }
        };
        write_out(format!("{text}\n").as_bytes())
    }
}

/// Writes to standard output and flushes it.
pub(crate) fn write_out(bytes: &[u8]) -> Result<(), Failure> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes).and_then(|()| stdout.flush()).map_err(Failure::Output)
}

/// Text from the broker or its users, which must not steer the terminal or break a line.
pub(crate) fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// A span that a broker has stated, to the second.
pub(crate) fn age(seconds: f64) -> String {
    format_duration(Duration::from_secs(seconds.round() as u64))
}

/// Lays out a table without borders. The columns in `numbers` are aligned to the right.
pub(crate) fn table(header: Vec<&str>, rows: Vec<Vec<String>>, numbers: Range<usize>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        if numbers.contains(&index) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}

/// Writes counts as `5 accepted, 0 acked, 1 shed`. A rare one is left out while it is 0.
pub(crate) fn tally<'a>(
    usual: impl IntoIterator<Item = (&'a str, u64)>,
    rare: impl IntoIterator<Item = (&'a str, u64)>,
) -> String {
    let counts = usual.into_iter().chain(rare.into_iter().filter(|(_, count)| *count > 0));
    counts.map(|(name, count)| format!("{} {name}", format_count(count))).collect::<Vec<_>>().join(", ")
}

/// Writes a line to standard error. If that is gone, the exit status is all that is left.
pub(crate) fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{text}");
}
