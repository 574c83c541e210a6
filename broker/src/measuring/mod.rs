//! What a queue measures of its traffic and its consumers. Sizing, shedding and status all read it.

mod averages;
mod meter;
mod recording;
mod service;
mod spreads;
mod survey;

pub(crate) use self::averages::{Mean, Rate, fading};
pub(crate) use self::meter::{Attendance, Meter};
pub(crate) use self::recording::Recording;
pub(crate) use self::service::{Pace, Servers, Service};
pub(crate) use self::spreads::Allowance;
pub(crate) use self::survey::Survey;
