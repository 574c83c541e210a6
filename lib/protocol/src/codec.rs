//! Cuts a byte stream into frames.

use std::io;
use std::marker::PhantomData;

use bytes::{Buf, BytesMut};
use tokio_util::codec::{Decoder, Encoder};

use crate::frame::Frame;
use crate::{DecodeError, MAX_FRAME_BYTES, MAX_HANDSHAKE_BYTES};

const LENGTH_BYTES: usize = 4;

/// Why a byte stream gives no more frames.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CodecError {
    /// A frame announced more bytes than the limit allows.
    #[error("a frame of {bytes} bytes is over the limit of {limit}")]
    #[non_exhaustive]
    TooLarge {
        /// Its stated length.
        bytes: u32,
        /// The limit in force.
        limit: u32,
    },
    /// A frame is malformed.
    #[error("malformed frame: {0}")]
    Malformed(#[from] DecodeError),
    /// The transport failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Decodes frames of type `In`, and encodes those of either direction.
///
/// It reserves no memory on the strength of a stated length: the buffer grows as bytes arrive.
#[derive(Debug)]
pub struct Codec<In> {
    limit: u32,
    inbound: PhantomData<fn() -> In>,
}

impl<In> Codec<In> {
    /// A codec that takes frames up to [`MAX_HANDSHAKE_BYTES`].
    pub fn new() -> Self {
        Self { limit: MAX_HANDSHAKE_BYTES, inbound: PhantomData }
    }

    /// Sets the longest frame to take, which is never more than [`MAX_FRAME_BYTES`].
    pub fn set_limit(&mut self, bytes: u32) {
        self.limit = bytes.min(MAX_FRAME_BYTES);
    }

    /// The bytes that the buffer's first frame takes up, length included, once its length has arrived.
    pub fn next_frame_bytes(&self, buffer: &[u8]) -> Result<Option<usize>, CodecError> {
        let Some(bytes) = buffer.first_chunk().map(|length| u32::from_le_bytes(*length)) else {
            return Ok(None);
        };
        if bytes > self.limit {
            return Err(CodecError::TooLarge { bytes, limit: self.limit });
        }
        Ok(Some(LENGTH_BYTES + bytes as usize))
    }
}

impl<In> Default for Codec<In> {
    fn default() -> Self {
        Self::new()
    }
}

impl<In: Frame> Decoder for Codec<In> {
    type Item = In;
    type Error = CodecError;

    fn decode(&mut self, buffer: &mut BytesMut) -> Result<Option<In>, CodecError> {
        let Some(bytes) = self.next_frame_bytes(buffer)?.filter(|&bytes| bytes <= buffer.len()) else {
            return Ok(None);
        };
        buffer.advance(LENGTH_BYTES);
        Ok(Some(In::decode(buffer.split_to(bytes - LENGTH_BYTES).freeze())?))
    }
}

impl<In, Out: Frame> Encoder<Out> for Codec<In> {
    type Error = CodecError;

    fn encode(&mut self, frame: Out, buffer: &mut BytesMut) -> Result<(), CodecError> {
        frame.encode(buffer);
        Ok(())
    }
}
