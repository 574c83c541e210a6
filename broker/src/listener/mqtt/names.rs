//! The sessions that clients and groups have, and what a filter asks for.

use mq_protocol::{Address, QUEUE_TOPIC, SHARED_FILTER};
use mq_routing::Filter;

use crate::format::{digest, escaped};
use crate::manager::{GROUP_SESSION, MQTT_SESSION};

/// A longer name ends in a digest, so that it always fits in a session's.
const MAX_PLAIN_BYTES: usize = 80;

pub(super) fn client_session(client_id: &str) -> String {
    name(MQTT_SESSION, client_id)
}

/// For a whole shared filter.
pub(super) fn group_session(filter: &str) -> String {
    name(GROUP_SESSION, &filter[SHARED_FILTER.len()..])
}

/// The subscription that stands for a member in its group's session. No topic matches it.
pub(super) fn membership(client_id: &str) -> String {
    format!("{SHARED_FILTER}{:032x}", u128::from_le_bytes(digest(&client_id)))
}

fn name(kind: &str, text: &str) -> String {
    let mut name = kind.to_owned();
    for byte in text.bytes() {
        if name.len() >= MAX_PLAIN_BYTES {
            return format!("{name}::{:032x}", u128::from_le_bytes(digest(&text)));
        }
        name += &escaped(byte);
    }
    name
}

/// What a subscription's filter stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Wanted<'a> {
    Topics,
    /// A share of the messages that match this.
    Share(&'a str),
    Queue(&'a str),
}

impl<'a> Wanted<'a> {
    pub(super) fn of(filter: &'a str) -> Option<Self> {
        if let Some(name) = filter.strip_prefix(QUEUE_TOPIC) {
            let is_plain = |address: Address<'_>| address.manager.is_none() && !address.is_topics();
            return Address::parse(name).is_ok_and(is_plain).then_some(Self::Queue(name));
        }
        let Some(rest) = filter.strip_prefix(SHARED_FILTER) else { return Some(Self::Topics) };
        let (group, shared) = rest.split_once('/')?;
        let is_sound = !group.is_empty() && !group.contains(['+', '#']) && !shared.starts_with(SHARED_FILTER);
        (is_sound && !shared.starts_with(QUEUE_TOPIC) && Filter::parse(shared).is_ok())
            .then_some(Self::Share(shared))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// What brokers have stored is found by these, so they may never change.
    #[test]
    fn names_are_those_of_format_1() {
        assert_eq!(client_session("a b"), "mqtt:a:20b");
        assert_eq!(
            client_session(&"x".repeat(90)),
            format!("mqtt:{}::e4406dcc2cd2f0c962002956b33ad33f", "x".repeat(75))
        );
        assert_eq!(group_session("$share/depot/bus/#"), "mqtt-share:depot/bus/:23");
        assert_eq!(membership("bus-17"), "$share/a123ca176217e70787ab3ddb261f09f8");
    }

    #[test]
    fn every_client_id_has_a_valid_name_of_its_own() {
        let long = "x".repeat(900);
        let ids = [
            "bus-17",
            "~bus",
            "a:b",
            "a:3Ab",
            "a b@c",
            "收费站",
            &long,
            &format!("{long}y"),
            &"é".repeat(200),
        ];
        let names: BTreeSet<_> = ids.into_iter().map(client_session).collect();
        assert_eq!(names.len(), ids.len());
        assert!(
            names.contains("mqtt:bus-17") && names.iter().all(|name| mq_protocol::check_name(name).is_ok())
        );
    }
}
