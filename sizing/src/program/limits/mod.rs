//! The inverse questions: flags become a search, whose answer is printed as text or JSON.

mod flags;
mod report;
mod text;
mod traffic;

pub(crate) use flags::Question;
pub(crate) use report::Report;
