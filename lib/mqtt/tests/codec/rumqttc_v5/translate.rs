//! Our packets as rumqttc's types, field by field.

use mq_mqtt::*;
use rumqttc::v5::mqttbytes::v5::{self as peer, Packet};
use rumqttc::v5::mqttbytes::{self, QoS};

use crate::arbitrary;

/// rumqttc gives an empty block of properties as none.
macro_rules! block {
    ($name:ident { $($field:ident: $value:expr),* $(,)? }) => {
        Some(peer::$name { $($field: $value),* })
            .filter(|block| *block != peer::$name { $($field: Default::default()),* })
    };
}

/// The variant that stands in the same place as the reason does among the codes.
macro_rules! variant {
    ($reason:expr, $codes:ident, $name:ident: $($variant:ident)*) => {
        [$(peer::$name::$variant),*][arbitrary::$codes.iter().position(|&code| code == $reason.0).unwrap()]
    };
}

macro_rules! ack {
    ($ack:ident, $name:ident, $properties:ident, $($reasons:tt)*) => {
        Packet::$name(peer::$name {
            pkid: $ack.packet_id,
            reason: variant!($ack.reason, $($reasons)*),
            properties: block!($properties { reason_string: text(&$ack.reason_string), user_properties: vec![] }),
        })
    };
}

fn puback(a: &Ack) -> Packet {
    ack!(a, PubAck, PubAckProperties, PUBACK, PubAckReason: Success NoMatchingSubscribers UnspecifiedError
        ImplementationSpecificError NotAuthorized TopicNameInvalid PacketIdentifierInUse QuotaExceeded
        PayloadFormatInvalid)
}

fn pubrec(a: &Ack) -> Packet {
    ack!(a, PubRec, PubRecProperties, PUBACK, PubRecReason: Success NoMatchingSubscribers UnspecifiedError
        ImplementationSpecificError NotAuthorized TopicNameInvalid PacketIdentifierInUse QuotaExceeded
        PayloadFormatInvalid)
}

fn pubrel(a: &Ack) -> Packet {
    ack!(a, PubRel, PubRelProperties, PUBREL, PubRelReason: Success PacketIdentifierNotFound)
}

fn pubcomp(a: &Ack) -> Packet {
    ack!(a, PubComp, PubCompProperties, PUBREL, PubCompReason: Success PacketIdentifierNotFound)
}

fn qos(qos: Qos) -> QoS {
    mqttbytes::qos(qos as u8).unwrap()
}

fn text(text: &Option<ByteString>) -> Option<String> {
    text.as_deref().map(str::to_owned)
}

fn pairs(pairs: &[(ByteString, ByteString)]) -> Vec<(String, String)> {
    pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}

pub(super) fn connect(c: &Connect) -> Packet {
    let connect = peer::Connect {
        keep_alive: c.keep_alive,
        client_id: c.client_id.to_string(),
        clean_start: c.clean_start,
        properties: block!(ConnectProperties {
            session_expiry_interval: c.session_expiry,
            receive_maximum: c.receive_maximum,
            max_packet_size: c.max_packet_size,
            topic_alias_max: (c.topic_alias_max > 0).then_some(c.topic_alias_max),
            request_response_info: c.request_response_info.then_some(1),
            request_problem_info: (!c.request_problem_info).then_some(0),
            user_properties: pairs(&c.user_properties),
            authentication_method: text(&c.auth_method),
            authentication_data: c.auth_data.clone(),
        }),
    };
    let will = c.will.as_ref().map(|w| peer::LastWill {
        topic: w.topic.clone().into_bytes(),
        message: w.payload.clone(),
        qos: qos(w.qos),
        retain: w.retain,
        properties: block!(LastWillProperties {
            delay_interval: (w.delay > 0).then_some(w.delay),
            payload_format_indicator: w.properties.is_utf8.map(u8::from),
            message_expiry_interval: w.properties.expiry,
            content_type: text(&w.properties.content_type),
            response_topic: text(&w.properties.response_topic),
            correlation_data: w.properties.correlation_data.clone(),
            user_properties: pairs(&w.properties.user_properties),
        }),
    });
    let login = block!(Login {
        username: text(&c.username).unwrap_or_default(),
        password: String::from_utf8(c.password.clone().unwrap_or_default().into()).unwrap(),
    });
    Packet::Connect(connect, will, login)
}

fn connack(a: &ConnAck) -> Packet {
    Packet::ConnAck(peer::ConnAck {
        session_present: a.session_present,
        code: variant!(a.reason, CONNACK, ConnectReturnCode: Success UnspecifiedError MalformedPacket
            ProtocolError ImplementationSpecificError UnsupportedProtocolVersion ClientIdentifierNotValid
            BadUserNamePassword NotAuthorized ServerUnavailable ServerBusy Banned BadAuthenticationMethod
            TopicNameInvalid PacketTooLarge QuotaExceeded PayloadFormatInvalid RetainNotSupported
            QoSNotSupported UseAnotherServer ServerMoved ConnectionRateExceeded),
        properties: block!(ConnAckProperties {
            session_expiry_interval: a.session_expiry,
            receive_max: a.receive_maximum,
            max_qos: a.max_qos.map(|qos| qos as u8),
            retain_available: a.retain_available.map(u8::from),
            max_packet_size: a.max_packet_size,
            assigned_client_identifier: text(&a.assigned_client_id),
            topic_alias_max: (a.topic_alias_max > 0).then_some(a.topic_alias_max),
            reason_string: text(&a.reason_string),
            user_properties: pairs(&a.user_properties),
            wildcard_subscription_available: a.wildcards_available.map(u8::from),
            subscription_identifiers_available: a.subscription_ids_available.map(u8::from),
            shared_subscription_available: a.shared_available.map(u8::from),
            server_keep_alive: a.server_keep_alive,
            response_information: text(&a.response_info),
            server_reference: text(&a.server_reference),
            authentication_method: text(&a.auth_method),
            authentication_data: a.auth_data.clone(),
        }),
    })
}

fn publish(p: &Publish) -> Packet {
    Packet::Publish(peer::Publish {
        dup: p.dup,
        qos: qos(p.qos),
        retain: p.retain,
        topic: p.topic.clone().into_bytes(),
        pkid: p.packet_id,
        payload: p.payload.clone(),
        properties: block!(PublishProperties {
            payload_format_indicator: p.properties.is_utf8.map(u8::from),
            message_expiry_interval: p.properties.expiry,
            topic_alias: p.topic_alias,
            response_topic: text(&p.properties.response_topic),
            correlation_data: p.properties.correlation_data.clone(),
            user_properties: pairs(&p.properties.user_properties),
            subscription_identifiers: p.subscription_ids.iter().map(|&id| id as usize).collect(),
            content_type: text(&p.properties.content_type),
        }),
    })
}

fn filter((path, options): &(ByteString, SubscriptionOptions)) -> peer::Filter {
    peer::Filter {
        path: path.to_string(),
        qos: qos(options.qos),
        nolocal: options.no_local,
        preserve_retain: options.retain_as_published,
        retain_forward_rule: match options.retain_handling {
            RetainHandling::Always => peer::RetainForwardRule::OnEverySubscribe,
            RetainHandling::IfNew => peer::RetainForwardRule::OnNewSubscribe,
            RetainHandling::Never => peer::RetainForwardRule::Never,
        },
    }
}

fn subscribed(reason: &Reason) -> peer::SubscribeReasonCode {
    match Qos::from_byte(reason.0) {
        Some(granted) => peer::SubscribeReasonCode::Success(qos(granted)),
        None => variant!(reason, SUBACK_ERRORS, SubscribeReasonCode: Unspecified ImplementationSpecific
            NotAuthorized TopicFilterInvalid PkidInUse QuotaExceeded SharedSubscriptionsNotSupported
            SubscriptionIdNotSupported WildcardSubscriptionsNotSupported),
    }
}

fn unsubscribed(reason: &Reason) -> peer::UnsubAckReason {
    variant!(reason, UNSUBACK, UnsubAckReason: Success NoSubscriptionExisted UnspecifiedError
        ImplementationSpecificError NotAuthorized TopicFilterInvalid PacketIdentifierInUse)
}

fn disconnect(d: &Disconnect) -> Packet {
    Packet::Disconnect(peer::Disconnect {
        reason_code: d.reason.0.try_into().unwrap(),
        properties: block!(DisconnectProperties {
            session_expiry_interval: d.session_expiry,
            reason_string: text(&d.reason_string),
            user_properties: vec![],
            server_reference: None,
        }),
    })
}

pub(super) fn client(packet: &ClientPacket) -> Packet {
    match packet {
        ClientPacket::Publish(p) => publish(p),
        ClientPacket::PubAck(a) => puback(a),
        ClientPacket::PubRec(a) => pubrec(a),
        ClientPacket::PubRel(a) => pubrel(a),
        ClientPacket::PubComp(a) => pubcomp(a),
        ClientPacket::Subscribe(s) => Packet::Subscribe(peer::Subscribe {
            pkid: s.packet_id,
            filters: s.filters.iter().map(filter).collect(),
            properties: block!(SubscribeProperties {
                id: s.subscription_id.map(|id| id as usize),
                user_properties: pairs(&s.user_properties),
            }),
        }),
        ClientPacket::Unsubscribe(u) => Packet::Unsubscribe(peer::Unsubscribe {
            pkid: u.packet_id,
            filters: u.filters.iter().map(ByteString::to_string).collect(),
            properties: block!(UnsubscribeProperties { user_properties: pairs(&u.user_properties) }),
        }),
        ClientPacket::PingReq => Packet::PingReq(peer::PingReq),
        ClientPacket::Disconnect(d) => disconnect(d),
    }
}

pub(super) fn server(packet: &ServerPacket) -> Packet {
    match packet {
        ServerPacket::ConnAck(a) => connack(a),
        ServerPacket::Publish(p) => publish(p),
        ServerPacket::PubAck(a) => puback(a),
        ServerPacket::PubRec(a) => pubrec(a),
        ServerPacket::PubRel(a) => pubrel(a),
        ServerPacket::PubComp(a) => pubcomp(a),
        ServerPacket::SubAck(a) => Packet::SubAck(peer::SubAck {
            pkid: a.packet_id,
            return_codes: a.reasons.iter().map(subscribed).collect(),
            properties: block!(SubAckProperties {
                reason_string: text(&a.reason_string),
                user_properties: vec![]
            }),
        }),
        ServerPacket::UnsubAck(a) => Packet::UnsubAck(peer::UnsubAck {
            pkid: a.packet_id,
            reasons: a.reasons.iter().map(unsubscribed).collect(),
            properties: block!(UnsubAckProperties {
                reason_string: text(&a.reason_string),
                user_properties: vec![]
            }),
        }),
        ServerPacket::PingResp => Packet::PingResp(peer::PingResp),
        ServerPacket::Disconnect(d) => disconnect(d),
    }
}
