//! Durations, sizes and percentiles as people write them, for flags and configuration files alike.
//!
//! Units are explicit: `15` could be seconds or minutes, so it is an error that says what to write. A value
//! may be 256 bytes long.

mod bytes;
mod duration;
mod error;
mod number;
mod percentile;
mod quantity;

pub use bytes::{format_bytes, parse_bandwidth, parse_bytes};
pub use duration::{format_duration, parse_duration};
pub use error::UnitError;
pub use number::{format_count, format_measured, format_number};
pub use percentile::{parse_percentile, percentile};
