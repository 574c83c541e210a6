//! `mq-size buffer`: flags become a report, which is printed as text or JSON.

mod flags;
mod report;
mod text;
mod warnings;

pub(crate) use flags::Flags;
pub(crate) use report::Report;
