//! Seeded round trips, and damaged or random input.

use bytes::Bytes;
use fastrand::Rng;
use mq_mqtt::*;

use crate::arbitrary::Arbitrary;
use crate::{VERSIONS, encoded, frame};

fn seeds(count: u64) -> impl Iterator<Item = (Version, Arbitrary)> {
    VERSIONS.into_iter().flat_map(move |v| (0..count).map(move |seed| (v, Arbitrary::new(v, seed))))
}

fn check_client(version: Version, packet: &ClientPacket) -> Bytes {
    let bytes = encoded(|out| packet.encode(version, out));
    assert_eq!(packet.encoded_len(version), bytes.len());
    assert_eq!(decode(version, bytes.clone()).as_ref(), Ok(packet));
    bytes
}

fn check_server(version: Version, packet: &ServerPacket) -> Bytes {
    let bytes = encoded(|out| packet.encode(version, out));
    assert_eq!(packet.encoded_len(version), bytes.len());
    assert_eq!(decode_server(version, bytes.clone()).as_ref(), Ok(packet));
    bytes
}

fn check_connect(connect: &Connect) -> Bytes {
    let bytes = encoded(|out| connect.encode(out));
    assert_eq!(decode_connect(bytes.clone()).as_ref(), Ok(connect));
    bytes
}

fn samples(version: Version, a: &mut Arbitrary) -> [Bytes; 3] {
    [
        check_connect(&a.connect()),
        check_client(version, &a.client_packet()),
        check_server(version, &a.server_packet()),
    ]
}

/// Gives the bytes to every decoder, and counts those that accept. What they accept must round-trip.
fn offer(bytes: &Bytes) -> usize {
    let _ = frame_length(bytes);
    let mut results = vec![decode_connect(bytes.clone()).map(|connect| check_connect(&connect))];
    for version in VERSIONS {
        results.push(decode(version, bytes.clone()).map(|packet| check_client(version, &packet)));
        results.push(decode_server(version, bytes.clone()).map(|packet| check_server(version, &packet)));
    }
    results.iter().flatten().count()
}

#[test]
fn every_packet_survives_a_round_trip() {
    for (version, mut a) in seeds(5_000) {
        for bytes in samples(version, &mut a) {
            assert_eq!(frame_length(&bytes), Ok(Some(bytes.len())));
        }
    }
}

#[test]
fn a_head_and_its_payload_make_the_packet() {
    for (version, mut a) in seeds(1_000) {
        let publish = a.publish();
        let joined = [encoded(|out| publish.encode_head(version, out)), publish.payload.clone()].concat();
        assert_eq!(publish.encoded_len(version), joined.len());
        assert_eq!(check_server(version, &ServerPacket::Publish(publish)), joined);
    }
}

#[test]
fn a_packet_cut_short_or_extended_is_refused() {
    for (version, mut a) in seeds(200) {
        for bytes in samples(version, &mut a) {
            for len in 0..bytes.len().min(300) {
                assert_eq!(offer(&bytes.slice(..len)), 0);
                assert!(frame_length(&bytes[..len]).unwrap().is_none_or(|whole| whole == bytes.len()));
            }
            assert_eq!(offer(&[&bytes[..], &[0]].concat().into()), 0);
        }
    }
}

#[test]
fn mutations_never_panic() {
    let (mut offered, mut accepted) = (0, 0);
    for (version, mut a) in seeds(1_000) {
        for bytes in samples(version, &mut a) {
            let header = 2 + bytes[1..].iter().take_while(|&&byte| byte >= 0x80).count();
            for _ in 0..30 {
                let (rng, mut first, mut body) = (&mut a.rng, bytes[0], bytes[header..].to_vec());
                for _ in 0..rng.u8(1..4) {
                    let at = rng.usize(..=body.len());
                    match (rng.u8(..6), at < body.len()) {
                        (0, _) => first ^= 1 << rng.u8(..8),
                        (1, _) => body.truncate(at),
                        (2, true) => body[at] ^= 1 << rng.u8(..8),
                        (3, true) => body[at] = rng.u8(..0x2B),
                        (4, true) => drop(body.remove(at)),
                        _ => body.insert(at, rng.u8(..)),
                    }
                }
                // The length is made right again, or few mutants would get past the fixed header.
                offered += 1;
                accepted += offer(&frame(first, &body)).min(1);
            }
        }
    }
    assert!(accepted > offered / 50 && accepted < offered / 2, "{accepted} of {offered}");
}

#[test]
fn random_bytes_never_panic() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..100_000 {
        // Small bytes make plausible lengths and property identifiers.
        let bytes: Bytes = (0..rng.usize(..24)).map(|_| rng.u8(..) >> rng.u8(..8)).collect();
        offer(&bytes);
        offer(&frame(rng.u8(..), &bytes));
    }
}
