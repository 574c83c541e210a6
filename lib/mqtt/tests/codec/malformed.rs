//! Each rule broken alone, with the reason and the field that its error must give.

use std::fmt::Debug;

use bytes::Bytes;
use mq_mqtt::Version::{V5, V311};
use mq_mqtt::*;

use crate::{VERSIONS, arbitrary, encoded, frame};

const MALFORMED: Reason = Reason::MALFORMED_PACKET;
const PROTOCOL: Reason = Reason::PROTOCOL_ERROR;
const BAD_TOPIC: Reason = Reason::TOPIC_NAME_INVALID;
const UNSUPPORTED: Reason = Reason::UNSUPPORTED_PROTOCOL_VERSION;

/// A version, a first byte and a body; then the reason and field expected.
type Case = (Version, u8, &'static [u8], Reason, &'static str);

#[track_caller]
fn check<T: Debug>(
    packet: Bytes,
    decode: impl Fn(Bytes) -> Result<T, Error>,
    reason: Reason,
    field: &str,
) -> Error {
    let error = decode(packet.clone()).expect_err(&format!("{packet:?}"));
    assert_eq!(error.reason, reason, "{packet:?}: {error}");
    assert!(error.to_string().starts_with(&format!("{field}: ")), "{packet:?}: {error}");
    error
}

const FROM_CLIENTS: &[Case] = &[
    (V5, 0x00, b"", MALFORMED, "packet type"),
    (V5, 0x10, b"\0\x04MQTT\x05\x02\0\0\0\0\0", PROTOCOL, "packet type"),
    (V5, 0x20, b"\0\0\0", PROTOCOL, "packet type"),
    (V5, 0x90, b"\0\x01\0\0", PROTOCOL, "packet type"),
    (V311, 0xB0, b"\0\x01", PROTOCOL, "packet type"),
    (V311, 0xD0, b"", PROTOCOL, "packet type"),
    (V5, 0xF0, b"", PROTOCOL, "packet type"),
    (V311, 0x42, b"\0\x01", MALFORMED, "fixed header"),
    (V311, 0x60, b"\0\x01", MALFORMED, "fixed header"),
    (V311, 0x80, b"\0\x01\0\x01a\0", MALFORMED, "fixed header"),
    (V311, 0xAA, b"\0\x01\0\x01a", MALFORMED, "fixed header"),
    (V5, 0xE1, b"", MALFORMED, "fixed header"),
    (V5, 0xC0, b"\0", MALFORMED, "packet"),
    // PUBLISH
    (V311, 0x36, b"\0\x01a\0\x01", MALFORMED, "QoS"),
    (V311, 0x38, b"\0\x01a", MALFORMED, "DUP flag"),
    (V311, 0x32, b"\0\x01a\0\0", PROTOCOL, "packet identifier"),
    (V311, 0x30, b"\0\x02a", MALFORMED, "topic name"),
    (V311, 0x30, b"\0\x02a\0", MALFORMED, "topic name"),
    (V311, 0x30, b"\0\x02\xC0\x80", MALFORMED, "topic name"),
    (V311, 0x30, b"\0\x03\xED\xA0\x80", MALFORMED, "topic name"),
    (V311, 0x30, b"\0\x03a/+", BAD_TOPIC, "topic name"),
    (V5, 0x30, b"\0\x01#\0", BAD_TOPIC, "topic name"),
    (V311, 0x30, b"\0\0", PROTOCOL, "topic name"),
    (V5, 0x30, b"\0\0\0", PROTOCOL, "topic name"),
    (V5, 0x30, b"\0\x01a", MALFORMED, "property length"),
    (V5, 0x30, b"\0\x01a\x80\0", MALFORMED, "property length"),
    (V5, 0x30, b"\0\x01a\x03\x01\0", MALFORMED, "properties"),
    (V5, 0x30, b"\0\x01a\x02\x02\0\0\0\0", MALFORMED, "message expiry interval"),
    (V5, 0x30, b"\0\x01a\x02\x7F\0", MALFORMED, "property"),
    (V5, 0x30, b"\0\x01a\x03\x81\0\0", MALFORMED, "property"),
    (V5, 0x30, b"\0\x01a\x05\x18\0\0\0\x01", MALFORMED, "will delay interval"),
    (V5, 0x30, b"\0\x01a\x02\x01\x02", PROTOCOL, "payload format indicator"),
    (V5, 0x30, b"\0\x01a\x04\x01\0\x01\0", PROTOCOL, "payload format indicator"),
    (V5, 0x30, b"\0\x01a\x03\x23\0\0", Reason::TOPIC_ALIAS_INVALID, "topic alias"),
    (V5, 0x30, b"\0\x01a\x02\x0B\x01", PROTOCOL, "subscription identifier"),
    (V5, 0x30, b"\0\x01a\x04\x08\0\x01#", PROTOCOL, "response topic"),
    (V5, 0x30, b"\0\x01a\x03\x08\0\0", PROTOCOL, "response topic"),
    (V5, 0x30, b"\0\x01a\x06\x26\0\0\0\x01\0", MALFORMED, "user property"),
    // Acknowledgements
    (V5, 0x40, b"\0\0", PROTOCOL, "packet identifier"),
    (V311, 0x40, b"\0\x01\0", MALFORMED, "packet"),
    (V5, 0x50, b"\0\x01\0\0\0", MALFORMED, "packet"),
    (V5, 0x62, b"\0\x01\0\x06\x1F\0\0\x1F\0\0", PROTOCOL, "reason string"),
    (V5, 0x70, b"\0\x01\0\x06\x26\0\x01\xFF\0\0", MALFORMED, "user property"),
    // SUBSCRIBE and UNSUBSCRIBE
    (V311, 0x82, b"\0\x01", PROTOCOL, "topic filters"),
    (V5, 0xA2, b"\0\x01\0", PROTOCOL, "topic filters"),
    (V311, 0x82, b"\0\0\0\x01a\0", PROTOCOL, "packet identifier"),
    (V311, 0xA2, b"\0\0\0\x01a", PROTOCOL, "packet identifier"),
    (V311, 0x82, b"\0\x01\0\x01a", MALFORMED, "subscription options"),
    (V311, 0x82, b"\0\x01\0\x01a\x03", MALFORMED, "subscription options"),
    (V311, 0x82, b"\0\x01\0\x01a\x04", MALFORMED, "subscription options"),
    (V5, 0x82, b"\0\x01\0\0\x01a\x40", MALFORMED, "subscription options"),
    (V5, 0x82, b"\0\x01\0\0\x01a\x03", PROTOCOL, "subscription options"),
    (V5, 0x82, b"\0\x01\0\0\x01a\x30", PROTOCOL, "subscription options"),
    (V5, 0x82, b"\0\x01\0\0\x0A$share/g/a\x04", PROTOCOL, "no local"),
    (V5, 0x82, b"\0\x01\x02\x0B\0\0\x01a\0", PROTOCOL, "subscription identifier"),
    (V5, 0x82, b"\0\x01\x04\x0B\x01\x0B\x02\0\x01a\0", PROTOCOL, "subscription identifier"),
    (V5, 0xA2, b"\0\x01\x02\x0B\x01\0\x01a", MALFORMED, "subscription identifier"),
    // DISCONNECT
    (V311, 0xE0, b"\0", MALFORMED, "packet"),
    (V5, 0xE0, b"\0\x03\x23\0\x01", MALFORMED, "topic alias"),
];

const FROM_SERVERS: &[Case] = &[
    (V5, 0xC0, b"", PROTOCOL, "packet type"),
    (V311, 0xE0, b"", PROTOCOL, "packet type"),
    (V311, 0x20, b"\x02\0", MALFORMED, "acknowledge flags"),
    (V311, 0x20, b"\x01\x05", PROTOCOL, "acknowledge flags"),
    (V311, 0x20, b"\0\x06", PROTOCOL, "return code"),
    (V5, 0x20, b"\0\0\x02\x24\x02", PROTOCOL, "maximum QoS"),
    (V5, 0x30, b"\0\x01a\x02\x0B\0", PROTOCOL, "subscription identifier"),
    (V311, 0x90, b"\0\x01\x87", PROTOCOL, "reason code"),
    (V5, 0x90, b"\0\x01\0", PROTOCOL, "reason codes"),
    (V311, 0xB0, b"\0\x01\0", MALFORMED, "packet"),
    (V5, 0xE0, b"\0\x05\x11\0\0\0\x01", PROTOCOL, "session expiry interval"),
];

/// Each body starts at the connect flags.
const CONNECTS: &[(Version, &[u8], Reason, &str)] = &[
    (V311, b"\x03\0\0\0\x01c", MALFORMED, "connect flags"),
    (V311, b"\x0A\0\0\0\x01c", MALFORMED, "connect flags"),
    (V5, b"\x22\0\0\0\0\x01c", MALFORMED, "connect flags"),
    (V311, b"\x42\0\0\0\x01c\0\x01p", MALFORMED, "connect flags"),
    (V311, b"\x1E\0\0\0\x01c\0\x01t\0\0", MALFORMED, "will QoS"),
    (V311, b"\x06\0\0\0\x01c", MALFORMED, "will topic"),
    (V311, b"\x06\0\0\0\x01c\0\x01#\0\0", BAD_TOPIC, "will topic"),
    (V5, b"\x06\0\0\0\0\x01c\0\0\0\0\0", BAD_TOPIC, "will topic"),
    (V5, b"\x06\0\0\0\0\x01c\x03\x23\0\x01\0\x01t\0\0", MALFORMED, "topic alias"),
    (V311, b"\x82\0\0\0\x01c", MALFORMED, "user name"),
    (V311, b"\x02\0\0\0\x01c\0\x01u", MALFORMED, "packet"),
    (V311, b"\x02\0\0\0\x01\0", MALFORMED, "client identifier"),
    (V311, b"\0\0\0\0\0", Reason::CLIENT_IDENTIFIER_NOT_VALID, "client identifier"),
    (V5, b"\x02\0\0\x03\x21\0\0\0\0", PROTOCOL, "receive maximum"),
    (V5, b"\x02\0\0\x05\x27\0\0\0\0\0\0", PROTOCOL, "maximum packet size"),
    (V5, b"\x02\0\0\x02\x17\x02\0\0", PROTOCOL, "request problem information"),
    (V5, b"\x02\0\0\x06\x22\0\0\x22\0\0\0\0", PROTOCOL, "topic alias maximum"),
    (V5, b"\x02\0\0\x03\x16\0\0\0\0", PROTOCOL, "authentication data"),
    (V5, b"\x02\0\0\x02\x01\0\0\0", MALFORMED, "payload format indicator"),
];

#[test]
fn a_bad_packet_gives_its_reason_and_field() {
    for &(version, first, body, reason, field) in FROM_CLIENTS {
        let error = check(frame(first, body), |packet| decode(version, packet), reason, field);
        assert_eq!(error.version, Some(version));
    }
    for &(version, first, body, reason, field) in FROM_SERVERS {
        check(frame(first, body), |packet| decode_server(version, packet), reason, field);
    }
}

fn refusal(error: &Error) -> Option<Vec<u8>> {
    error.refusal().map(|(version, packet)| encoded(|out| packet.encode(version, out)).to_vec())
}

#[test]
fn a_bad_connect_is_answered_as_its_version_allows() {
    for &(version, rest, reason, field) in CONNECTS {
        let body = [b"\0\x04MQTT", &[if version == V5 { 5 } else { 4 }][..], rest].concat();
        let error = check(frame(0x10, &body), decode_connect, reason, field);
        assert_eq!(error.version, Some(version));
        let expected = match (version, reason) {
            (V5, _) => Some(vec![0x20, 3, 0, reason.0, 0]),
            (V311, Reason::CLIENT_IDENTIFIER_NOT_VALID) => Some(vec![0x20, 2, 0, 2]),
            (V311, _) => None,
        };
        assert_eq!(refusal(&error), expected);
    }
}

#[test]
fn other_versions_are_told_so_and_other_protocols_are_not_answered() {
    for (first, body, reason, field) in [
        (0x10, &b"\0\x06MQIsdp\x03\x02\0\0\0\x01c"[..], UNSUPPORTED, "protocol level"),
        (0x10, b"\0\x04MQTT\x03", UNSUPPORTED, "protocol level"),
        (0x10, b"\0\x04MQTT\x06", UNSUPPORTED, "protocol level"),
        (0x10, b"\0\x04HTTP\x04\x02\0\0\0\x01c", PROTOCOL, "protocol name"),
        (0x11, b"\0\x04MQTT\x04\x02\0\0\0\x01c", MALFORMED, "fixed header"),
        (0xC0, b"", PROTOCOL, "packet type"),
    ] {
        let error = check(frame(first, body), decode_connect, reason, field);
        assert_eq!(error.version, None);
        assert_eq!(refusal(&error), (reason == UNSUPPORTED).then(|| vec![0x20, 2, 0, 1]));
    }
}

#[test]
fn a_length_is_known_from_the_fixed_header_alone() {
    for incomplete in [&b""[..], b"\x30", b"\x30\x80", b"\x30\xFF\xFF\xFF"] {
        assert_eq!(frame_length(incomplete), Ok(None));
    }
    assert_eq!(frame_length(b"\xC0\0\xC0\0"), Ok(Some(2)));
    assert_eq!(frame_length(b"\x30\x7F"), Ok(Some(129)));
    assert_eq!(frame_length(b"\x30\x80\x01"), Ok(Some(131)));
    assert_eq!(frame_length(b"\x30\xFF\xFF\xFF\x7F"), Ok(Some(MAX_PACKET_BYTES)));
    for bad in [&b"\x30\x80\0"[..], b"\x30\xFF\x80\0", b"\x30\xFF\xFF\xFF\xFF"] {
        check(bad.into(), |bytes| frame_length(&bytes), MALFORMED, "remaining length");
    }
}

#[test]
fn a_packet_takes_its_own_reason_codes_and_no_others() {
    for code in 0..=u8::MAX {
        for (first, body, allowed) in [
            (0x40, &[0, 1, code][..], arbitrary::PUBACK),
            (0x50, &[0, 1, code], arbitrary::PUBACK),
            (0x62, &[0, 1, code], arbitrary::PUBREL),
            (0x70, &[0, 1, code], arbitrary::PUBREL),
            (0xE0, &[code], arbitrary::CLIENT_DISCONNECT),
        ] {
            let refused = decode(V5, frame(first, body)).err().map(|e| e.reason);
            assert_eq!(refused, (!allowed.contains(&code)).then_some(PROTOCOL), "{first:#x} {code:#x}");
        }
        for (first, body, allowed) in [
            (0x20, &[0, code, 0][..], arbitrary::CONNACK),
            (0x90, &[0, 1, 0, code], arbitrary::SUBACK),
            (0xB0, &[0, 1, 0, code], arbitrary::UNSUBACK),
            (0xE0, &[code], arbitrary::SERVER_DISCONNECT),
        ] {
            let refused = decode_server(V5, frame(first, body)).err().map(|e| e.reason);
            assert_eq!(refused, (!allowed.contains(&code)).then_some(PROTOCOL), "{first:#x} {code:#x}");
        }
    }
}

#[test]
fn lists_are_bounded() {
    for (count, refused) in [(MAX_LIST_ITEMS, None), (MAX_LIST_ITEMS + 1, Some(Reason::QUOTA_EXCEEDED))] {
        let properties =
            MessageProperties { user_properties: vec![Default::default(); count], ..Default::default() };
        for packet in [
            ClientPacket::Publish(Publish { topic: "a".into(), properties, ..Default::default() }),
            ClientPacket::Subscribe(Subscribe {
                packet_id: 1,
                filters: vec![Default::default(); count],
                ..Default::default()
            }),
            ClientPacket::Unsubscribe(Unsubscribe {
                packet_id: 1,
                filters: vec![Default::default(); count],
                ..Default::default()
            }),
        ] {
            assert_eq!(decode(V5, encoded(|out| packet.encode(V5, out))).err().map(|e| e.reason), refused);
        }
    }
}

#[test]
fn filter_syntax_is_left_to_the_broker() {
    for version in VERSIONS {
        let filters = ["", "a/#/b", "a+", "$share/"].map(|filter| (filter.into(), Default::default())).into();
        let packet = ClientPacket::Subscribe(Subscribe { packet_id: 1, filters, ..Default::default() });
        assert_eq!(decode(version, encoded(|out| packet.encode(version, out))), Ok(packet));
    }
}
