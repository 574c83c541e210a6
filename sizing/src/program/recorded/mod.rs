//! `mq-size buffer --trace`: sizes a queue by replaying recorded arrivals, and checks the model against them.

mod advice;
mod recording;
mod report;
mod text;
mod warnings;

pub(crate) use recording::Recording;
pub(crate) use report::Report;
