//! `mq-size buffer`: flags become a report, which is printed as text or JSON.

mod charts;
mod flags;
mod measured;
mod report;
mod sweep;
mod table;
mod text;
mod verify;
mod warnings;

pub(crate) use flags::{Flags, parse_count, parse_number, parse_small_count};
pub(crate) use measured::read as read_service_times;
pub(crate) use report::Report;
