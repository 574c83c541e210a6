//! Under version 5 the order of properties is free, so each codec must read what the other writes.

mod translate;

use bytes::{Bytes, BytesMut};
use mq_mqtt::Version::V5;
use mq_mqtt::*;
use rumqttc::v5::mqttbytes::v5::Packet;

use crate::arbitrary::Arbitrary;
use crate::encoded;

const SEEDS: u64 = 5_000;

fn read(bytes: Bytes) -> Packet {
    Packet::read(&mut BytesMut::from(&bytes[..]), None).unwrap_or_else(|e| panic!("{bytes:?}: {e}"))
}

fn write(packet: &Packet) -> Bytes {
    let mut bytes = encoded(|out| assert!(packet.write(out, None).is_ok()));
    // After a bare reason, rumqttc 0.25 writes a property length that it did not count.
    if matches!(bytes[..], [0xE0, 1, _, 0]) {
        bytes.truncate(3);
    }
    bytes
}

#[test]
fn both_codecs_agree_on_connect() {
    for seed in 0..SEEDS {
        let ours = Arbitrary::new(V5, seed).connect();
        let theirs = translate::connect(&ours);
        assert_eq!(read(encoded(|out| ours.encode(out))), theirs);
        assert_eq!(decode_connect(write(&theirs)), Ok(ours));
    }
}

#[test]
fn both_codecs_agree_on_what_clients_send() {
    for seed in 0..SEEDS {
        let ours = Arbitrary::new(V5, seed).client_packet();
        let theirs = translate::client(&ours);
        assert_eq!(read(encoded(|out| ours.encode(V5, out))), theirs);
        assert_eq!(decode(V5, write(&theirs)), Ok(ours));
    }
}

#[test]
fn both_codecs_agree_on_what_servers_send() {
    for seed in 0..SEEDS {
        let mut ours = Arbitrary::new(V5, seed).server_packet();
        // rumqttc does not know this code in a DISCONNECT.
        if matches!(&ours, ServerPacket::Disconnect(d) if d.reason == Reason::BAD_AUTHENTICATION_METHOD) {
            continue;
        }
        assert_eq!(decode_server(V5, write(&translate::server(&ours))).as_ref(), Ok(&ours));
        // rumqttc 0.25 counts a byte too many for each identifier it reads, so with several it can
        // take the last property for payload.
        if let ServerPacket::Publish(publish) = &mut ours {
            publish.subscription_ids.truncate(1);
        }
        assert_eq!(read(encoded(|out| ours.encode(V5, out))), translate::server(&ours));
    }
}
