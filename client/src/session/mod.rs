//! Sessions: consumers of topics, whose subscriptions and backlog the broker keeps.

mod builder;
mod consumer;

pub use builder::SessionBuilder;
pub use consumer::Session;
use mq_protocol::Address;

use crate::{Error, Result};

pub(crate) fn check_address(session: &str) -> Result<()> {
    let cause = match Address::parse(session) {
        Ok(address) if !address.is_topics() => return Ok(()),
        Ok(_) => "it is where topics are published; choose another name".to_owned(),
        Err(error) => error.to_string(),
    };
    Err(Error::Invalid(format!("{session:?} cannot name a session: {cause}")))
}
