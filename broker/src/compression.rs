//! Frames of messages in fewer bytes.

use bytes::{Buf, BytesMut};
use miniz_oxide::{deflate, inflate};
use mq_protocol::frame::{BrokerFrame, ClientFrame, Compressed, Frame, Publish};

/// Higher levels take twice the time to save a few percent.
const LEVEL: u8 = 3;
/// A frame's length, and about what `Compressed` adds to that.
const LENGTH_BYTES: usize = 4;
const WRAPPING_BYTES: usize = 8;

/// A channel's frame of messages.
pub(crate) struct Packed {
    pub(crate) frame: BrokerFrame,
    pub(crate) wire_bytes: u64,
    pub(crate) plain_bytes: u64,
}

impl Packed {
    /// Compresses it if that is wanted, and makes it shorter.
    pub(crate) fn of(publish: Publish, compress: bool) -> Self {
        let mut plain = BytesMut::new();
        ClientFrame::Publish(publish.clone()).encode(&mut plain);
        let plain_bytes = plain.len() as u64;
        plain.advance(LENGTH_BYTES);
        let deflated = compress.then(|| deflate::compress_to_vec(&plain, LEVEL));
        match deflated.filter(|deflated| deflated.len() + WRAPPING_BYTES < plain.len()) {
            Some(deflated) => Self {
                wire_bytes: (LENGTH_BYTES + WRAPPING_BYTES + deflated.len()) as u64,
                frame: Compressed::new(publish.handle, plain.len() as u32, deflated.into()).into(),
                plain_bytes,
            },
            None => Self { frame: publish.into(), wire_bytes: plain_bytes, plain_bytes },
        }
    }
}

/// The frame inside, or what is wrong. It takes no more RAM than the frame states.
pub(crate) fn unpack(frame: &Compressed) -> Result<Publish, String> {
    let plain = inflate::decompress_to_vec_with_limit(&frame.deflated, frame.bytes as usize)
        .map_err(|error| error.to_string())?;
    match ClientFrame::decode(plain.into()).map_err(|error| error.to_string())? {
        ClientFrame::Publish(mut publish) => {
            publish.handle = frame.handle;
            Ok(publish)
        }
        _ => Err("the frame inside is not Publish".to_owned()),
    }
}
