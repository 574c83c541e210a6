//! Under 3.1.1 a packet has one encoding, so rumqttc must write the same bytes and read them alike.

use bytes::{Bytes, BytesMut};
use mq_mqtt::Version::V311;
use mq_mqtt::*;
use rumqttc::mqttbytes::v4::{self as peer, Packet};
use rumqttc::mqttbytes::{Protocol, QoS};

use crate::arbitrary::Arbitrary;
use crate::encoded;

fn qos(qos: Qos) -> QoS {
    rumqttc::mqttbytes::qos(qos as u8).unwrap()
}

fn connect(c: &Connect) -> Packet {
    Packet::Connect(peer::Connect {
        protocol: Protocol::V4,
        keep_alive: c.keep_alive,
        client_id: c.client_id.to_string(),
        clean_session: c.clean_start,
        last_will: c
            .will
            .as_ref()
            .map(|w| peer::LastWill::new(&*w.topic, &w.payload[..], qos(w.qos), w.retain)),
        login: c.username.as_deref().map(|username| {
            peer::Login::new(username, str::from_utf8(c.password.as_deref().unwrap_or_default()).unwrap())
        }),
    })
}

fn publish(p: &Publish) -> Packet {
    Packet::Publish(peer::Publish {
        dup: p.dup,
        qos: qos(p.qos),
        retain: p.retain,
        topic: p.topic.to_string(),
        pkid: p.packet_id,
        payload: p.payload.clone(),
    })
}

fn client(packet: &ClientPacket) -> Packet {
    match packet {
        ClientPacket::Publish(p) => publish(p),
        ClientPacket::PubAck(a) => Packet::PubAck(peer::PubAck::new(a.packet_id)),
        ClientPacket::PubRec(a) => Packet::PubRec(peer::PubRec::new(a.packet_id)),
        ClientPacket::PubRel(a) => Packet::PubRel(peer::PubRel::new(a.packet_id)),
        ClientPacket::PubComp(a) => Packet::PubComp(peer::PubComp::new(a.packet_id)),
        ClientPacket::Subscribe(s) => Packet::Subscribe(peer::Subscribe {
            pkid: s.packet_id,
            filters: s
                .filters
                .iter()
                .map(|(f, o)| peer::SubscribeFilter::new(f.to_string(), qos(o.qos)))
                .collect(),
        }),
        ClientPacket::Unsubscribe(u) => Packet::Unsubscribe(peer::Unsubscribe {
            pkid: u.packet_id,
            topics: u.filters.iter().map(ByteString::to_string).collect(),
        }),
        ClientPacket::PingReq => Packet::PingReq,
        ClientPacket::Disconnect(_) => Packet::Disconnect,
    }
}

fn server(packet: &ServerPacket) -> Packet {
    use peer::ConnectReturnCode as Code;
    match packet {
        ServerPacket::ConnAck(a) => Packet::ConnAck(peer::ConnAck {
            session_present: a.session_present,
            code: match a.reason {
                Reason::SUCCESS => Code::Success,
                Reason::UNSUPPORTED_PROTOCOL_VERSION => Code::RefusedProtocolVersion,
                Reason::CLIENT_IDENTIFIER_NOT_VALID => Code::BadClientId,
                Reason::BAD_USER_NAME_OR_PASSWORD => Code::BadUserNamePassword,
                Reason::NOT_AUTHORIZED => Code::NotAuthorized,
                _ => Code::ServiceUnavailable,
            },
        }),
        ServerPacket::Publish(p) => publish(p),
        ServerPacket::PubAck(a) => Packet::PubAck(peer::PubAck::new(a.packet_id)),
        ServerPacket::PubRec(a) => Packet::PubRec(peer::PubRec::new(a.packet_id)),
        ServerPacket::PubRel(a) => Packet::PubRel(peer::PubRel::new(a.packet_id)),
        ServerPacket::PubComp(a) => Packet::PubComp(peer::PubComp::new(a.packet_id)),
        ServerPacket::SubAck(a) => Packet::SubAck(peer::SubAck {
            pkid: a.packet_id,
            return_codes: a.reasons.iter().map(|reason| reason.0.try_into().unwrap()).collect(),
        }),
        ServerPacket::UnsubAck(a) => Packet::UnsubAck(peer::UnsubAck::new(a.packet_id)),
        ServerPacket::PingResp => Packet::PingResp,
        ServerPacket::Disconnect(_) => unreachable!("a 3.1.1 server has no DISCONNECT"),
    }
}

/// Gives rumqttc's encoding, having checked it and rumqttc's reading of ours.
fn exchange(theirs: Packet, ours: Bytes) -> Bytes {
    assert_eq!(Packet::read(&mut BytesMut::from(&ours[..]), usize::MAX).unwrap(), theirs);
    let bytes = encoded(|out| assert!(theirs.write(out, usize::MAX).is_ok()));
    assert_eq!(bytes, ours);
    bytes
}

#[test]
fn both_codecs_agree() {
    for seed in 0..5_000 {
        let mut a = Arbitrary::new(V311, seed);
        let p = a.connect();
        assert_eq!(decode_connect(exchange(connect(&p), encoded(|out| p.encode(out)))), Ok(p));
        let p = a.client_packet();
        assert_eq!(decode(V311, exchange(client(&p), encoded(|out| p.encode(V311, out)))), Ok(p));
        let p = a.server_packet();
        assert_eq!(decode_server(V311, exchange(server(&p), encoded(|out| p.encode(V311, out)))), Ok(p));
    }
}
