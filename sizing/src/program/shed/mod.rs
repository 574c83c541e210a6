//! `mq-size shed`: a file becomes a network, whose plan is printed as text or JSON and drawn as SVG.

mod charts;
mod demand;
mod flags;
mod model;
mod order;
mod report;
mod schema;
mod text;
mod values;

pub(crate) use flags::Flags;
pub(crate) use report::Report;
