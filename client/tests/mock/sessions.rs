//! Just enough of sessions for the [`Broker`](super::Broker). Their messages wait in queues of their names.

use std::collections::BTreeMap;

use bytes::Bytes;
use mq_protocol::frame::Subscription;
use mq_protocol::status::SessionsQuery;
use mq_protocol::{ErrorCode, Fault, Message};
use serde_json::json;

/// Fewer than a client asks for, as a broker may give.
const PAGE_SESSIONS: usize = 400;

/// A filter matches itself, or with a final `#` all that begins alike. Every selector is true, but `bad`.
#[derive(Default)]
pub(super) struct Sessions(pub(super) BTreeMap<String, Vec<Subscription>>);

impl Sessions {
    /// Creates the session if need be.
    pub(super) fn change(&mut self, name: &str, add: Vec<Subscription>, remove: &[String]) -> Option<Fault> {
        if add.iter().any(|new| new.selector == "bad") {
            return Some(Fault::new(ErrorCode::BadSelector, "position 3".into()));
        }
        let known = self.0.entry(name.into()).or_default();
        known.retain(|old| !remove.contains(&old.filter) && add.iter().all(|new| new.filter != old.filter));
        known.extend(add);
        None
    }

    /// The sessions that want this message.
    pub(super) fn route(&self, message: &Bytes) -> Vec<String> {
        let topic = Message::decode(message.clone()).unwrap().topic.unwrap();
        let matches = |Subscription { filter, .. }: &Subscription| {
            filter.strip_suffix('#').map_or(*filter == topic, |start| topic.starts_with(start))
        };
        self.0.iter().filter(|(_, known)| known.iter().any(matches)).map(|(name, _)| name.clone()).collect()
    }

    pub(super) fn page(&self, arguments: &[u8]) -> Bytes {
        let SessionsQuery { name: only, after, limit, .. } = serde_json::from_slice(arguments).unwrap();
        let mut listed = self.0.keys().filter(|&name| {
            only.as_ref().is_none_or(|only| name == only) && after.as_ref().is_none_or(|after| name > after)
        });
        let limit = limit.map_or(PAGE_SESSIONS, |limit| PAGE_SESSIONS.min(limit as usize));
        let names: Vec<_> = listed.by_ref().take(limit).collect();
        let sessions: Vec<_> = names.iter().map(|name| json!({"manager": "main", "name": name})).collect();
        json!({"sessions": sessions, "next": listed.next().and(names.last())}).to_string().into()
    }
}
