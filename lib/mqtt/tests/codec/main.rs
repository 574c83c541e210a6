//! The codec against its own output, the specifications' rules and an independent implementation.

mod arbitrary;
mod encoding;
mod malformed;
mod random;
mod rumqttc_v311;
mod rumqttc_v5;

use bytes::{Bytes, BytesMut};
use mq_mqtt::Version;

const VERSIONS: [Version; 2] = [Version::V311, Version::V5];

fn encoded(encode: impl FnOnce(&mut BytesMut)) -> Bytes {
    let mut out = BytesMut::new();
    encode(&mut out);
    out.freeze()
}

/// Frames a body without the codec's help.
fn frame(first: u8, body: &[u8]) -> Bytes {
    let mut packet = vec![first];
    let mut len = body.len();
    while len > 127 {
        packet.push((len % 128 + 128) as u8);
        len /= 128;
    }
    packet.push(len as u8);
    packet.extend(body);
    packet.into()
}
