//! `mq-size window`: delays and a trace become a report, which is printed as text or JSON and drawn as SVG.

mod curves;
mod flags;
mod recording;
mod report;
mod svg;
mod terminal;
mod text;

pub(crate) use flags::Flags;
pub(crate) use report::Report;
