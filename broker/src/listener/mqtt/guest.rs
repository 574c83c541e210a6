//! What a client asks for in its CONNECT, and what it is granted.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use mq_mqtt::{ByteString, ConnAck, Connect, Publish, Reason, ServerPacket, Version, Will};
use mq_routing::check_topic;

use super::{Door, Ending, names, tenancy, translation};
use crate::manager::ASSIGNED_ID;
use crate::security::User;

/// The QoS 1 and 2 messages that a client may have unfinished.
pub(super) const RECEIVE_MAXIMUM: u16 = 1024;
/// In each direction.
pub(super) const TOPIC_ALIASES: u16 = 16;
/// It is every message's source.
const MAX_CLIENT_ID_BYTES: usize = 1024;
const NEVER: u32 = u32::MAX;

#[derive(Debug)]
pub(super) struct Guest {
    pub(super) version: Version,
    pub(super) user: Option<Arc<User>>,
    pub(super) client_id: Arc<str>,
    is_id_assigned: bool,
    pub(super) is_clean: bool,
    /// Whether its session is in RAM alone, as one is that neither takes up an earlier one nor outlasts the connection.
    pub(super) is_temporary: bool,
    pub(super) expiry_seconds: u32,
    /// Whether its DISCONNECT has changed that.
    pub(super) has_new_expiry: bool,
    keep_alive_seconds: u16,
    imposed_keep_alive: Option<u16>,
    /// How many QoS 1 and 2 messages it may be sent ahead of its answers.
    pub(super) window: u16,
    pub(super) max_packet_bytes: usize,
    pub(super) topic_aliases: u16,
    pub(super) wants_problems: bool,
    /// Its message, and its delay in seconds.
    pub(super) will: Option<(Bytes, u32)>,
}

impl Guest {
    pub(super) fn admit(connect: Connect, user: Option<Arc<User>>, door: &Door) -> Result<Self, Ending> {
        let Connect { version, clean_start, keep_alive, .. } = connect;
        let is_id_assigned = connect.client_id.is_empty();
        if connect.client_id.len() > MAX_CLIENT_ID_BYTES
            || (is_id_assigned && !clean_start && version == Version::V311)
        {
            let text = format!("a client identifier has 1 to {MAX_CLIENT_ID_BYTES} bytes");
            return Err(Ending::because(Reason::CLIENT_IDENTIFIER_NOT_VALID, text));
        }
        if connect.auth_method.is_some() {
            return Err(Ending::because(
                Reason::BAD_AUTHENTICATION_METHOD,
                "this broker knows none; leave it out",
            ));
        }
        if let Some((user, will)) = user.as_ref().zip(connect.will.as_ref())
            && !user.may_publish(&will.topic, &door.manager)
        {
            let refusal = user.refusal(format_args!("publish to the topic of its will"), "publish");
            return Err(Ending::because(Reason::NOT_AUTHORIZED, refusal.text));
        }
        let client_id: Arc<str> = match is_id_assigned {
            true => format!("{ASSIGNED_ID}{:016x}", fastrand::u64(..)).into(),
            false => (*connect.client_id).into(),
        };
        let expiry_seconds = match version {
            Version::V311 if !clean_start => NEVER,
            _ => connect.session_expiry.unwrap_or(0),
        };
        // Version 3.1.1 cannot be told of a shorter one.
        let longest = door.settings.max_keepalive_seconds.filter(|_| version == Version::V5);
        let imposed_keep_alive = longest.filter(|&longest| keep_alive == 0 || keep_alive > longest);
        Ok(Self {
            version,
            will: connect.will.map(|will| testament(will, &client_id)).transpose()?,
            user,
            client_id,
            is_id_assigned,
            is_clean: clean_start,
            is_temporary: (clean_start || is_id_assigned) && expiry_seconds == 0,
            expiry_seconds,
            has_new_expiry: false,
            keep_alive_seconds: imposed_keep_alive.unwrap_or(keep_alive),
            imposed_keep_alive,
            window: connect.receive_maximum.unwrap_or(u16::MAX).min(door.settings.in_flight),
            max_packet_bytes: connect.max_packet_size.map_or(usize::MAX, |bytes| bytes as usize),
            topic_aliases: connect.topic_alias_max.min(TOPIC_ALIASES),
            wants_problems: connect.request_problem_info,
        })
    }

    pub(super) fn tenant(&self) -> tenancy::Name {
        (self.user.as_ref().map(|user| user.name.clone()), self.client_id.clone())
    }

    /// Its session's name.
    pub(super) fn session(&self) -> String {
        let name = names::client_session(&self.client_id);
        if self.is_temporary { format!("~{name}") } else { name }
    }

    /// Whether a session of an earlier connection must be ended apart, since its own is of the other kind.
    pub(super) fn displaces_named_session(&self) -> bool {
        self.is_temporary && !self.is_id_assigned
    }

    pub(super) fn change_expiry(&mut self, seconds: u32) {
        (self.expiry_seconds, self.has_new_expiry) = (seconds, true);
    }

    /// A packet with an explanation, unless that would make it longer than the client takes.
    pub(super) fn fitting(
        &self,
        packet: impl Fn(Option<ByteString>) -> ServerPacket,
        text: Option<&str>,
    ) -> ServerPacket {
        let explained = text.map(|text| packet(Some(text.into())));
        explained
            .filter(|own| own.encoded_len(self.version) <= self.max_packet_bytes)
            .unwrap_or_else(|| packet(None))
    }

    pub(super) fn expiry_ms(&self) -> u64 {
        if self.expiry_seconds == NEVER { u64::MAX } else { 1000 * u64::from(self.expiry_seconds) }
    }

    /// For how long it may be silent.
    pub(super) fn patience(&self) -> Duration {
        match self.keep_alive_seconds {
            0 => Duration::MAX,
            seconds => Duration::from_millis(1500 * u64::from(seconds)),
        }
    }

    /// How long its session really lasts with no connection.
    pub(super) fn granted_expiry(&self, door: &Door) -> Duration {
        Duration::from_secs(self.expiry_seconds.into()).min(door.longest_expiry.unwrap_or(Duration::MAX))
    }

    pub(super) fn welcome(&self, session_present: bool, door: &Door) -> ConnAck {
        let granted = self.granted_expiry(door).as_secs() as u32;
        ConnAck {
            session_present,
            session_expiry: (granted != self.expiry_seconds).then_some(granted),
            receive_maximum: Some(RECEIVE_MAXIMUM),
            max_packet_size: Some(door.max_packet_bytes as u32),
            assigned_client_id: self.is_id_assigned.then(|| (*self.client_id).into()),
            topic_alias_max: TOPIC_ALIASES,
            server_keep_alive: self.imposed_keep_alive,
            ..ConnAck::default()
        }
    }
}

fn testament(
    Will { topic, payload, qos, retain, delay, properties }: Will,
    client_id: &str,
) -> Result<(Bytes, u32), Ending> {
    check_topic(&topic).map_err(|error| Ending::because(Reason::TOPIC_NAME_INVALID, error.to_string()))?;
    let publish = Publish { topic, payload, qos, retain, properties, ..Publish::default() };
    Ok((translation::Inward::default().message(&publish, client_id)?, delay))
}
