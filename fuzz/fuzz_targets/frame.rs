//! Native frames, in both directions. One that is read means the same when it is written again.

#![no_main]

use bytes::{Bytes, BytesMut};
use mq_protocol::Codec;
use mq_protocol::frame::{BrokerFrame, ClientFrame, Frame};
use tokio_util::codec::Decoder;

fn check<F: Frame + PartialEq + std::fmt::Debug>(data: &[u8]) {
    let (mut codec, mut stream) = (Codec::<F>::new(), BytesMut::from(data));
    while let Ok(Some(frame)) = codec.decode(&mut stream) {
        let mut bytes = BytesMut::new();
        frame.encode(&mut bytes);
        assert_eq!(F::decode(Bytes::from(bytes).slice(4..)), Ok(frame));
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    check::<ClientFrame>(data);
    check::<BrokerFrame>(data);
    mq_broker::fuzzing::compressed(data);
});
