//! What a channel does to a message that it passes on: it adds its mark, and takes off the time that has passed.

use std::time::Duration;

use bytes::{BufMut, Bytes};

use super::encoding::{EXPIRY, HOP, micros};
use crate::MAX_DESCRIPTOR_BYTES;
use crate::wire::{DecodeError, put_blob, put_varint, take_blob, take_byte, take_varint};

/// A tag, a length and a mark.
const HOP_BYTES: usize = 10;

/// Why a message cannot go a hop further.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum HopError {
    /// It bears the mark already.
    #[error("loop: the message has left this queue before, and came back; check where the channels lead")]
    Loop,
    /// Its descriptor has no room for another mark.
    #[error("too-large: the descriptor has no room to note another hop; move large values to the payload")]
    NoRoom,
    /// It is malformed.
    #[error("bad-message: {0}")]
    Malformed(#[from] DecodeError),
}

/// An encoded message as it leaves the queue that has this mark, after waiting there so long.
///
/// [`Message::decode`](super::Message::decode) drops the marks, so whoever publishes a message again starts it
/// on a new journey.
pub fn hop(mut encoded: &[u8], mark: u64, waited: Duration) -> Result<Bytes, HopError> {
    let flags = take_byte(&mut encoded)?;
    let mut fields = take_blob(&mut encoded)?;
    if fields.len() + HOP_BYTES > MAX_DESCRIPTOR_BYTES {
        return Err(HopError::NoRoom);
    }
    let mut out = Vec::with_capacity(4 + fields.len() + HOP_BYTES + encoded.len());
    out.put_u8(flags);
    put_varint(&mut out, (fields.len() + HOP_BYTES) as u64);
    out.put_slice(fields);
    while !fields.is_empty() {
        let (tag, value) = (take_varint(&mut fields)?, take_blob(&mut fields)?);
        match (tag, value.try_into().map(u64::from_le_bytes)) {
            (HOP, Ok(earlier)) if earlier == mark => return Err(HopError::Loop),
            (EXPIRY, Ok(expiry)) => {
                let end = out.len() - fields.len();
                let left = Duration::from_micros(expiry).saturating_sub(waited);
                out[end - value.len()..end].copy_from_slice(&micros(left));
            }
            _ => {}
        }
    }
    put_varint(&mut out, HOP);
    put_blob(&mut out, &mark.to_le_bytes());
    out.put_slice(encoded);
    Ok(out.into())
}
