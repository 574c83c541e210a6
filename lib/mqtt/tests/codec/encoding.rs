//! What happens to values that the wire, or one version of it, cannot hold.

use bytes::Bytes;
use mq_mqtt::Version::{V5, V311};
use mq_mqtt::*;

use crate::arbitrary::Arbitrary;
use crate::{VERSIONS, encoded, frame};

fn wire(version: Version, packet: ServerPacket) -> Bytes {
    let bytes = encoded(|out| packet.encode(version, out));
    assert_eq!(packet.encoded_len(version), bytes.len());
    bytes
}

#[test]
fn version_3_maps_reasons_and_drops_properties() {
    let reason_string = Some(ByteString::from("why"));
    for (reason, code) in [(Reason::BANNED, 5), (Reason::QUOTA_EXCEEDED, 3), (Reason::SERVER_BUSY, 3)] {
        let ack = ConnAck { session_present: true, reason, topic_alias_max: 9, ..Default::default() };
        assert_eq!(wire(V311, ServerPacket::ConnAck(ack))[..], [0x20, 2, 0, code]);
    }
    let reasons = vec![Reason::granted(Qos::ExactlyOnce), Reason::NOT_AUTHORIZED];
    let ack = SubAck { packet_id: 7, reasons, reason_string: reason_string.clone() };
    assert_eq!(wire(V311, ServerPacket::SubAck(ack.clone()))[..], [0x90, 4, 0, 7, 2, 0x80]);
    assert_eq!(wire(V311, ServerPacket::UnsubAck(ack))[..], [0xB0, 2, 0, 7]);
    let ack = Ack { packet_id: 7, reason: Reason::NO_MATCHING_SUBSCRIBERS, reason_string };
    assert_eq!(wire(V311, ServerPacket::PubAck(ack))[..], [0x40, 2, 0, 7]);
    assert!(wire(V311, ServerPacket::Disconnect(Disconnect::default())).is_empty());

    for seed in 0..100 {
        let full = Publish { topic: "a".into(), ..Arbitrary::new(V5, seed).publish() };
        let bare = Publish {
            topic_alias: None,
            subscription_ids: Vec::new(),
            properties: Default::default(),
            ..full.clone()
        };
        assert_eq!(
            decode_server(V311, wire(V311, ServerPacket::Publish(full))),
            Ok(ServerPacket::Publish(bare))
        );
    }
}

#[test]
fn what_a_server_must_not_say_is_left_out() {
    let ack = ConnAck { max_qos: Some(Qos::ExactlyOnce), ..Default::default() };
    assert_eq!(wire(V5, ServerPacket::ConnAck(ack))[..], [0x20, 3, 0, 0, 0]);
    let disconnect = Disconnect { session_expiry: Some(1), ..Default::default() };
    assert_eq!(wire(V5, ServerPacket::Disconnect(disconnect))[..], [0xE0, 2, 0, 0]);
    let publish = Publish { dup: true, packet_id: 7, topic: "a".into(), ..Default::default() };
    assert_eq!(wire(V5, ServerPacket::Publish(publish))[..], [0x30, 4, 0, 1, b'a', 0]);
}

#[test]
fn success_has_a_short_form() {
    assert_eq!(wire(V5, ServerPacket::PubAck(Ack::new(7)))[..], [0x40, 2, 0, 7]);
    for body in [&[][..], &[0], &[0, 0], b"\0\x05\x26\0\0\0\0"] {
        assert_eq!(decode(V5, frame(0xE0, body)), Ok(ClientPacket::Disconnect(Disconnect::default())));
        assert_eq!(decode(V5, frame(0x40, &[&[0, 7], body].concat())), Ok(ClientPacket::PubAck(Ack::new(7))));
    }
}

#[test]
fn fields_are_cut_to_what_the_wire_can_hold() {
    let ack = |text: String| ServerPacket::PubAck(Ack { reason_string: Some(text.into()), ..Ack::new(1) });
    for (given, sent) in [("é".repeat(40_000), "é".repeat(32_767)), ("a\0b".into(), "a".into())] {
        assert_eq!(decode_server(V5, wire(V5, ack(given))), Ok(ack(sent)));
    }
    let connect = |len| Connect { password: Some(vec![0xFF; len].into()), ..Default::default() };
    assert_eq!(decode_connect(encoded(|out| connect(70_000).encode(out))), Ok(connect(MAX_FIELD_BYTES)));
}

#[test]
fn a_packet_too_long_for_any_header_is_not_written() {
    // These pages are never touched, so they cost no memory.
    let zeros = Bytes::from(vec![0; MAX_VARINT as usize - 2]);
    let longest = Publish { topic: "a".into(), payload: zeros.slice(1..), ..Default::default() };
    assert_eq!(longest.encoded_len(V311), MAX_PACKET_BYTES);
    assert_eq!(encoded(|out| longest.encode_head(V311, out)), b"\x30\xFF\xFF\xFF\x7F\0\x01a"[..]);

    let over = Publish { payload: zeros, ..longest };
    assert!(over.encoded_len(V311) > MAX_PACKET_BYTES);
    assert!(encoded(|out| over.encode_head(V311, out)).is_empty());
    assert!(encoded(|out| ServerPacket::Publish(over).encode(V311, out)).is_empty());
}

#[test]
fn decoding_borrows_from_the_packet() {
    for version in VERSIONS {
        let publish = Publish { topic: "a/b".into(), payload: "hello".into(), ..Default::default() };
        let bytes = wire(version, ServerPacket::Publish(publish));
        let Ok(ClientPacket::Publish(publish)) = decode(version, bytes.clone()) else {
            panic!("not a PUBLISH")
        };
        assert!(bytes.as_ptr_range().contains(&publish.topic.as_ptr()));
        assert!(bytes.as_ptr_range().contains(&publish.payload.as_ptr()));
    }
}

#[test]
fn each_valid_options_byte_round_trips() {
    let valid = (0..=u8::MAX).filter_map(|byte| Some((byte, SubscriptionOptions::from_byte(byte)?)));
    assert_eq!(valid.inspect(|(byte, options)| assert_eq!(options.to_byte(), *byte)).count(), 3 * 2 * 2 * 3);
}

#[test]
fn reasons_display_by_name() {
    assert_eq!(Reason::QUOTA_EXCEEDED.to_string(), "quota exceeded");
    assert_eq!(Reason(0xFE).to_string(), "unknown reason 0xfe");
}
