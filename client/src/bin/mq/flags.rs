//! Readers for flag values that several commands share.

use std::time::Duration;

use mq_protocol::{Address, NameError};
use mq_sizing::units::parse_duration;

/// The most that any broker's `max_message_size` can be.
pub(crate) const MAX_PAYLOAD_BYTES: usize = 16 << 20;

pub(crate) fn queue(text: &str) -> Result<String, NameError> {
    Address::parse(text).map(|_| text.into())
}

pub(crate) fn positive_duration(text: &str) -> Result<Duration, String> {
    match parse_duration(text) {
        Ok(Duration::ZERO) => Err("write a time above zero, such as \"2s\"".into()),
        other => other.map_err(|error| error.to_string()),
    }
}

/// A number of messages that are held in memory at once.
pub(crate) fn window(text: &str) -> Result<u32, &'static str> {
    let in_range = |count: &u32| (1..=1_000_000).contains(count);
    text.parse().ok().filter(in_range).ok_or("write a whole number from 1 to 1000000")
}
