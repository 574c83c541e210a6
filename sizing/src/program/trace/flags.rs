use std::path::PathBuf;

use encoding_rs::Encoding;
use jiff::fmt::strtime;

use super::date::DateOrder;
use super::limits::DEFAULT_MAX_ROWS;
use super::marks::DecimalMark;
use super::number::TimeUnit;
use crate::program::arguments::parse_count;

#[derive(clap::Args)]
#[group(id = "trace-flags")]
#[command(next_help_heading = "Trace")]
pub(crate) struct Flags {
    /// Recorded traffic with a row per event, as CSV or the like, JSON Lines or xlsx, gzipped or not; - reads standard input
    #[arg(long, value_name = "FILE")]
    pub(super) trace: Option<PathBuf>,
    /// Name of the column of times, its number from 1, or DATE+TIME for two columns [default: the obvious one]
    #[arg(long, value_name = "NAME", requires = "trace")]
    pub(super) time_column: Option<String>,
    /// Spelling of times that are not understood without it, such as "%d/%m/%Y %H:%M:%S"
    #[arg(long, value_name = "FORMAT", requires = "trace")]
    pub(super) time_format: Option<String>,
    /// Unit of times that are numbers [default: from the column's name, or the size of a Unix time]
    #[arg(long, value_name = "UNIT", requires = "trace", conflicts_with = "time_format")]
    pub(super) time_unit: Option<TimeUnit>,
    /// Local time's offset, such as -05:00, for a trace kept in UTC [default: the trace's own]
    #[arg(long, value_name = "OFFSET", requires = "trace", value_parser = parse_offset)]
    pub(super) utc_offset: Option<i32>,
    /// Order of day, month and year in dates such as 03/04/2017 [default: what a day above 12 shows]
    #[arg(
        long,
        value_name = "ORDER",
        requires = "trace",
        conflicts_with = "time_format",
        ignore_case = true
    )]
    pub(super) date_order: Option<DateOrder>,
    /// What marks decimals in times such as 1,234 [default: what the other times show]
    #[arg(long, value_name = "MARK", requires = "trace", ignore_case = true)]
    pub(super) decimal_mark: Option<DecimalMark>,
    /// Encoding of the text, such as gbk or latin1 [default: detected]
    #[arg(long, value_name = "NAME", requires = "trace", value_parser = parse_encoding)]
    pub(super) encoding: Option<&'static Encoding>,
    /// Sheet of a workbook [default: the only one with times]
    #[arg(long, value_name = "NAME", requires = "trace")]
    pub(super) sheet: Option<String>,
    /// Most rows to read, since all their times are held in memory
    #[arg(long, value_name = "COUNT", requires = "trace", default_value_t = DEFAULT_MAX_ROWS, value_parser = parse_count)]
    pub(super) max_rows: u64,
}

fn parse_encoding(name: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(name.as_bytes())
        .ok_or("not an encoding; write one such as utf-8, utf-16le, gbk or latin1")
}

/// In seconds.
pub(super) fn parse_offset(text: &str) -> Result<i32, &'static str> {
    let parse = |format| strtime::parse(format, text.trim()).ok()?.offset();
    let offset = ["%:z", "%z", "%:::z"].into_iter().find_map(parse);
    offset
        .map(|offset| offset.seconds())
        .ok_or("not an offset; write a sign, hours and minutes, such as -05:00")
}
