//! The most that a trace may hold. `docs/traces.md` lists these.

/// Unless `--max-rows` says otherwise. The rows' times are all held in memory.
pub(super) const DEFAULT_MAX_ROWS: u64 = 100_000_000;
pub(super) const MAX_ROW_BYTES: usize = 256 << 10;
/// As in a spreadsheet.
pub(super) const MAX_COLUMNS: usize = 16_384;
/// In a row. Twice the lines of a spreadsheet, which may save its empty ones too.
pub(super) const MAX_BLANK_LINES: u64 = 2 << 20;
pub(super) const MAX_ID_BYTES: usize = 1024;
/// For all the different ids together.
pub(super) const MAX_IDS_BYTES: usize = 1 << 30;
/// For each of a workbook's file, its parts when unpacked, and the rows that are read from it.
pub(super) const MAX_WORKBOOK_BYTES: u64 = 1 << 30;
/// A style takes hundreds of times its text in memory, so they have a limit of their own.
pub(super) const MAX_STYLES_BYTES: u64 = 16 << 20;
/// The most sheets that are searched for the one with times.
pub(super) const MAX_SHEETS: usize = 256;
