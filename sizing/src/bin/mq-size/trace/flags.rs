use std::path::PathBuf;

use jiff::fmt::strtime;

use super::number::TimeUnit;

#[derive(clap::Args)]
#[group(id = "trace-flags")]
#[command(next_help_heading = "Trace")]
pub(crate) struct Flags {
    /// Recorded traffic with a row per event, as CSV or the like; - reads standard input
    #[arg(long, value_name = "FILE")]
    pub(super) trace: Option<PathBuf>,
    /// Name of the column of times, or its number from 1 [default: the obvious one]
    #[arg(long, value_name = "NAME", requires = "trace")]
    pub(super) time_column: Option<String>,
    /// Spelling of times that are neither ISO 8601 nor numbers, such as "%d/%m/%Y %H:%M:%S"
    #[arg(long, value_name = "FORMAT", requires = "trace")]
    pub(super) time_format: Option<String>,
    /// Unit of times that are numbers [default: from the column's name, or the size of a Unix time]
    #[arg(long, value_name = "UNIT", requires = "trace", conflicts_with = "time_format")]
    pub(super) time_unit: Option<TimeUnit>,
    /// Local time's offset, such as -05:00, for a trace kept in UTC [default: the trace's own]
    #[arg(long, value_name = "OFFSET", requires = "trace", value_parser = parse_offset)]
    pub(super) utc_offset: Option<i32>,
}

/// In seconds.
fn parse_offset(text: &str) -> Result<i32, &'static str> {
    let parse = |format| strtime::parse(format, text.trim()).ok()?.offset();
    let offset = ["%:z", "%z", "%:::z"].into_iter().find_map(parse);
    offset
        .map(|offset| offset.seconds())
        .ok_or("not an offset; write a sign, hours and minutes, such as -05:00")
}
