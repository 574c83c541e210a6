//! Which messages to drop: the least useful, judged by one value that each carries.

mod describe;
mod entry;
mod error;
mod grid;
mod histogram;
mod line;
mod predicate;
mod table;

pub use entry::{Reading, UtilityEntry};
pub use error::TableError;
pub use histogram::ValueHistogram;
pub use predicate::Predicate;
pub use table::{Cell, UtilityTable};

/// The most entries that a [`UtilityTable`] takes.
pub const MAX_ENTRIES: usize = 256;

/// The number of utility bands.
pub const BANDS: u8 = 16;
