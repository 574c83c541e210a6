//! Readers for flag values that several commands share.

use std::time::Duration;

use mq_client::Error;
use mq_protocol::{Address, NameError, check_name};
use mq_sizing::units::{parse_bytes, parse_duration};

/// The most that any broker's `max_message_size` can be.
pub(crate) const MAX_PAYLOAD_BYTES: usize = 16 << 20;
pub(crate) const UNLIMITED: &str = "unlimited";

pub(crate) fn queue(text: &str) -> Result<String, NameError> {
    Address::parse(text).map(|_| text.into())
}

pub(crate) fn session(text: &str) -> Result<String, String> {
    match Address::parse(text) {
        Err(NameError::Empty) => Err("the name is empty; write NAME or NAME@MANAGER".into()),
        other => other.map(|_| text.into()).map_err(|error| error.to_string()),
    }
}

pub(crate) fn manager(text: &str) -> Result<String, String> {
    match check_name(text) {
        Err(NameError::Empty) => Err("the name is empty; leave the flag out for the first manager".into()),
        other => other.map(|()| text.into()).map_err(|error| error.to_string()),
    }
}

/// Joins a session's address and `--manager`, which may both name the manager if they agree.
pub(crate) fn locate<'a>(
    session: &'a str,
    flag: Option<&'a str>,
) -> Result<(&'a str, Option<&'a str>), Error> {
    match session.split_once('@') {
        None => Ok((session, flag)),
        Some((name, manager)) if flag.is_none_or(|flag| flag == manager) => Ok((name, Some(manager))),
        Some(_) => Err(Error::Invalid(format!("{session} and --manager name different managers; name one"))),
    }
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

pub(crate) fn max_messages(text: &str) -> Result<u64, String> {
    limit(text, |text| text.parse().map_err(|_| format!("write a whole number, or \"{UNLIMITED}\"")))
}

pub(crate) fn max_bytes(text: &str) -> Result<u64, String> {
    limit(text, |text| parse_bytes(text).map_err(|error| error.to_string()))
}

fn limit(text: &str, parse: impl FnOnce(&str) -> Result<u64, String>) -> Result<u64, String> {
    match if text == UNLIMITED { u64::MAX } else { parse(text)? } {
        0 => Err(format!("write a limit above zero, or \"{UNLIMITED}\"")),
        limit => Ok(limit),
    }
}
