//! An MQTT packet of either version. One that is read means the same when it is written again.

#![no_main]

use bytes::{Bytes, BytesMut};
use mq_mqtt::{Version, decode, decode_connect, decode_server, frame_length};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Ok(Some(length)) = frame_length(data) else { return };
    let Some(packet) = data.get(..length).map(Bytes::copy_from_slice) else { return };
    let mut again = BytesMut::new();
    if let Ok(connect) = decode_connect(packet.clone()) {
        connect.encode(&mut again);
        assert_eq!(decode_connect(again.split().freeze()), Ok(connect));
    }
    for version in [Version::V311, Version::V5] {
        drop(decode_server(version, packet.clone()));
        if let Ok(read) = decode(version, packet.clone()) {
            read.encode(version, &mut again);
            assert_eq!(decode(version, again.split().freeze()), Ok(read));
        }
    }
});
