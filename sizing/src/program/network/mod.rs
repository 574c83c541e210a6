//! `mq-size network`: a file becomes a network of managers, whose sizes are printed as text or JSON.

mod flags;
mod report;
pub(crate) mod schema;
mod text;
mod values;

pub(crate) use flags::Flags;
pub(crate) use report::Report;
