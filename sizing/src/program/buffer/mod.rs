//! `mq-size buffer`: flags become a report, which is printed as text or JSON.

mod charts;
mod flags;
pub(crate) mod measured;
mod report;
pub(crate) mod sweep;
mod table;
mod text;
mod verify;
mod warnings;

pub(crate) use flags::Flags;
pub(crate) use report::Report;
