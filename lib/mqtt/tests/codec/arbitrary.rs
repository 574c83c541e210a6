//! Valid packets from a seed, holding only what their version can carry.

use bytes::Bytes;
use fastrand::Rng;
use mq_mqtt::*;

// The reason codes that each packet may carry.
pub(crate) const CONNACK: &[u8] = &[
    0, 0x80, 0x81, 0x82, 0x83, 0x84, 0x85, 0x86, 0x87, 0x88, 0x89, 0x8A, 0x8C, 0x90, 0x95, 0x97, 0x99, 0x9A,
    0x9B, 0x9C, 0x9D, 0x9F,
];
pub(crate) const V311_CONNACK: &[u8] = &[0, 0x84, 0x85, 0x88, 0x86, 0x87];
pub(crate) const PUBACK: &[u8] = &[0, 0x10, 0x80, 0x83, 0x87, 0x90, 0x91, 0x97, 0x99];
pub(crate) const PUBREL: &[u8] = &[0, 0x92];
pub(crate) const SUBACK: &[u8] = &[0, 1, 2, 0x80, 0x83, 0x87, 0x8F, 0x91, 0x97, 0x9E, 0xA1, 0xA2];
pub(crate) const SUBACK_ERRORS: &[u8] = SUBACK.split_at(3).1;
pub(crate) const UNSUBACK: &[u8] = &[0, 0x11, 0x80, 0x83, 0x87, 0x8F, 0x91];
pub(crate) const CLIENT_DISCONNECT: &[u8] =
    &[0, 4, 0x80, 0x81, 0x82, 0x83, 0x90, 0x93, 0x94, 0x95, 0x96, 0x97, 0x98, 0x99];
pub(crate) const SERVER_DISCONNECT: &[u8] = &[
    0, 0x80, 0x81, 0x82, 0x83, 0x87, 0x89, 0x8B, 0x8C, 0x8D, 0x8E, 0x8F, 0x90, 0x93, 0x94, 0x95, 0x96, 0x97,
    0x98, 0x99, 0x9A, 0x9B, 0x9C, 0x9D, 0x9E, 0x9F, 0xA0, 0xA1, 0xA2,
];

pub(crate) struct Arbitrary {
    pub(crate) rng: Rng,
    version: Version,
}

impl Arbitrary {
    pub(crate) fn new(version: Version, seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), version }
    }

    fn is_v5(&self) -> bool {
        self.version == Version::V5
    }

    fn maybe<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.rng.bool().then(|| make(self))
    }

    fn property<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        if self.is_v5() { self.maybe(make) } else { None }
    }

    fn list<T>(&mut self, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.rng.usize(1..4)).map(|_| make(self)).collect()
    }

    /// Mostly short, but enough are long for lengths of two and three bytes to occur.
    fn len(&mut self) -> usize {
        match self.rng.u16(..400) {
            0 => self.rng.usize(..16_000),
            1..40 => self.rng.usize(..200),
            _ => self.rng.usize(..8),
        }
    }

    fn text(&mut self) -> ByteString {
        let alphabet = ['a', 'Z', '7', '/', ' ', 'é', '路', '\u{FEFF}', '🚌'];
        (0..self.len()).map(|_| self.rng.choice(alphabet).unwrap()).collect::<String>().into()
    }

    fn name(&mut self) -> ByteString {
        format!("n{}", self.text()).into()
    }

    fn filter(&mut self) -> ByteString {
        format!("{}{}", self.name(), self.rng.choice(["", "/+", "/#"]).unwrap()).into()
    }

    fn binary(&mut self) -> Bytes {
        (0..self.len()).map(|_| self.rng.u8(..)).collect()
    }

    fn flag(&mut self) -> bool {
        self.rng.bool()
    }

    fn short(&mut self) -> u16 {
        self.rng.u16(1..)
    }

    fn long(&mut self) -> u32 {
        self.rng.u32(1..)
    }

    fn varint(&mut self) -> u32 {
        (self.rng.u32(..=MAX_VARINT) >> self.rng.u32(..28)).max(1)
    }

    fn qos(&mut self) -> Qos {
        Qos::from_byte(self.rng.u8(..3)).unwrap()
    }

    fn reason(&mut self, v5: &[u8], v311: &[u8]) -> Reason {
        Reason(*self.rng.choice(if self.is_v5() { v5 } else { v311 }).unwrap())
    }

    fn pairs(&mut self) -> Vec<(ByteString, ByteString)> {
        self.property(|a| a.list(|a| (a.text(), a.text()))).unwrap_or_default()
    }

    fn message_properties(&mut self) -> MessageProperties {
        MessageProperties {
            is_utf8: self.property(Self::flag),
            expiry: self.property(Self::long),
            content_type: self.property(Self::text),
            response_topic: self.property(Self::name),
            correlation_data: self.property(Self::binary),
            user_properties: self.pairs(),
        }
    }

    pub(crate) fn connect(&mut self) -> Connect {
        let clean_start = self.flag();
        let username = self.maybe(Self::name);
        let auth_method = self.property(Self::text);
        Connect {
            version: self.version,
            client_id: if clean_start || self.is_v5() { self.text() } else { self.name() },
            clean_start,
            keep_alive: self.rng.u16(..),
            password: self.maybe(|a| a.name().into_bytes()).filter(|_| username.is_some() || self.is_v5()),
            username,
            will: self.maybe(|a| Will {
                topic: a.name(),
                payload: a.binary(),
                qos: a.qos(),
                retain: a.flag(),
                delay: a.property(Self::long).unwrap_or(0),
                properties: a.message_properties(),
            }),
            session_expiry: self.property(Self::long),
            receive_maximum: self.property(Self::short),
            max_packet_size: self.property(Self::long),
            topic_alias_max: self.property(Self::short).unwrap_or(0),
            request_response_info: self.property(Self::flag).unwrap_or(false),
            request_problem_info: self.property(Self::flag).unwrap_or(true),
            user_properties: self.pairs(),
            auth_data: self.property(Self::binary).filter(|_| auth_method.is_some()),
            auth_method,
        }
    }

    fn connack(&mut self) -> ConnAck {
        let reason = self.maybe(|a| a.reason(CONNACK, V311_CONNACK)).unwrap_or_default();
        ConnAck {
            session_present: !reason.is_error() && self.flag(),
            reason,
            session_expiry: self.property(Self::long),
            receive_maximum: self.property(Self::short),
            max_packet_size: self.property(Self::long),
            assigned_client_id: self.property(Self::name),
            topic_alias_max: self.property(Self::short).unwrap_or(0),
            server_keep_alive: self.property(Self::short),
            reason_string: self.property(Self::text),
            max_qos: self.property(|a| a.qos().min(Qos::AtLeastOnce)),
            retain_available: self.property(Self::flag),
            wildcards_available: self.property(Self::flag),
            subscription_ids_available: self.property(Self::flag),
            shared_available: self.property(Self::flag),
            response_info: self.property(Self::text),
            server_reference: self.property(Self::text),
            user_properties: self.pairs(),
            auth_method: self.property(Self::text),
            auth_data: self.property(Self::binary),
        }
    }

    pub(crate) fn publish(&mut self) -> Publish {
        let qos = self.qos();
        let topic_alias = self.property(Self::short);
        Publish {
            encoded_properties: Default::default(),
            dup: qos > Qos::AtMostOnce && self.flag(),
            qos,
            retain: self.flag(),
            topic: if topic_alias.is_some() { self.text() } else { self.name() },
            packet_id: if qos > Qos::AtMostOnce { self.short() } else { 0 },
            topic_alias,
            subscription_ids: self.property(|a| a.list(Self::varint)).unwrap_or_default(),
            properties: self.message_properties(),
            payload: self.binary(),
        }
    }

    fn ack(&mut self, reasons: &[u8]) -> Ack {
        Ack {
            packet_id: self.short(),
            reason: self.reason(reasons, &[0]),
            reason_string: self.property(Self::text),
        }
    }

    fn suback(&mut self, v5: &[u8], v311: &[u8]) -> SubAck {
        let has_reasons = self.is_v5() || !v311.is_empty();
        SubAck {
            packet_id: self.short(),
            reasons: if has_reasons { self.list(|a| a.reason(v5, v311)) } else { Vec::new() },
            reason_string: self.property(Self::text),
        }
    }

    fn options(&mut self) -> SubscriptionOptions {
        let handlings = [RetainHandling::Always, RetainHandling::IfNew, RetainHandling::Never];
        SubscriptionOptions {
            qos: self.qos(),
            no_local: self.is_v5() && self.flag(),
            retain_as_published: self.is_v5() && self.flag(),
            retain_handling: self.property(|a| a.rng.choice(handlings).unwrap()).unwrap_or_default(),
        }
    }

    pub(crate) fn client_packet(&mut self) -> ClientPacket {
        match self.rng.u8(..11) {
            0 => ClientPacket::PubAck(self.ack(PUBACK)),
            1 => ClientPacket::PubRec(self.ack(PUBACK)),
            2 => ClientPacket::PubRel(self.ack(PUBREL)),
            3 => ClientPacket::PubComp(self.ack(PUBREL)),
            4 => ClientPacket::Subscribe(Subscribe {
                packet_id: self.short(),
                subscription_id: self.property(Self::varint),
                filters: self.list(|a| (a.filter(), a.options())),
                user_properties: self.pairs(),
            }),
            5 => ClientPacket::Unsubscribe(Unsubscribe {
                packet_id: self.short(),
                filters: self.list(Self::filter),
                user_properties: self.pairs(),
            }),
            6 => ClientPacket::PingReq,
            7 => ClientPacket::Disconnect(Disconnect {
                reason: self.reason(CLIENT_DISCONNECT, &[0]),
                session_expiry: self.property(Self::long),
                reason_string: self.property(Self::text),
            }),
            _ => ClientPacket::Publish(Publish { subscription_ids: Vec::new(), ..self.publish() }),
        }
    }

    pub(crate) fn server_packet(&mut self) -> ServerPacket {
        match self.rng.u8(..12) {
            0 => ServerPacket::ConnAck(self.connack()),
            1 => ServerPacket::PubAck(self.ack(PUBACK)),
            2 => ServerPacket::PubRec(self.ack(PUBACK)),
            3 => ServerPacket::PubRel(self.ack(PUBREL)),
            4 => ServerPacket::PubComp(self.ack(PUBREL)),
            5 => ServerPacket::SubAck(self.suback(SUBACK, &[0, 1, 2, 0x80])),
            6 => ServerPacket::UnsubAck(self.suback(UNSUBACK, &[])),
            7 => ServerPacket::PingResp,
            8 if self.is_v5() => ServerPacket::Disconnect(Disconnect {
                reason: self.reason(SERVER_DISCONNECT, &[]),
                session_expiry: None,
                reason_string: self.property(Self::text),
            }),
            _ => ServerPacket::Publish(self.publish()),
        }
    }
}
