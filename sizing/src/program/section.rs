//! The parts that every report for people is made of.

use std::fmt::{self, Formatter};
use std::time::Duration;

use comfy_table::{CellAlignment, Table, presets};
use mq_sizing::units::{format_duration, format_number};

/// Writes a title, and lines indented below it.
pub(crate) fn section(
    out: &mut Formatter<'_>,
    title: &str,
    lines: impl IntoIterator<Item = String>,
) -> fmt::Result {
    writeln!(out, "{title}")?;
    lines.into_iter().try_for_each(|line| writeln!(out, "  {}", line.trim_end()))
}

/// A term, and the arithmetic that gives it.
pub(crate) fn line(term: &str, working: String) -> String {
    format!("{term:<13} = {working}")
}

/// A [`line`] that lines up with those of a queue's plan.
pub(crate) fn plan_line(term: &str, working: String) -> String {
    format!("{term:<15} = {working}")
}

/// The lines of a table with no rules, aligned to the right.
pub(crate) fn table(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Vec<String> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, 3)).set_cell_alignment(CellAlignment::Right);
    }
    table.lines().collect()
}

/// Four significant digits.
pub(crate) fn rough_number(value: f64) -> String {
    format_number(format!("{value:.3e}").parse().unwrap_or(value))
}

/// A share from 0 to 1, to four significant digits.
pub(crate) fn percent(share: f64) -> String {
    format!("{}%", rough_number(share * 100.0))
}

/// An estimate of a time, so whole seconds are enough from ten up.
pub(crate) fn rough_seconds(seconds: f64) -> String {
    let rounded = if seconds < 10.0 { seconds } else { seconds.round() };
    Duration::try_from_secs_f64(rounded).map_or_else(|_| format!("{seconds:.1e}s"), format_duration)
}
