//! What a broker does to a message that it passes on: it adds a field, and takes off the time that has passed.

use std::time::Duration;

use bytes::{BufMut, Bytes};

use super::encoding::{ADDRESSEE, EXPIRY, HOP, micros};
use crate::MAX_DESCRIPTOR_BYTES;
use crate::wire::{DecodeError, put_blob, put_varint, take_blob, take_byte, take_varint, varint_len};

/// Why a message cannot go a hop further.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[doc(hidden)]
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
#[doc(hidden)]
pub fn hop(encoded: &[u8], mark: u64, waited: Duration) -> Result<Bytes, HopError> {
    extend(encoded, (HOP, &mark.to_le_bytes()), waited)
}

/// A copy of a retained message for one session alone. Only a broker makes these, and decoding drops the name.
#[doc(hidden)]
pub fn address(encoded: &[u8], session: &str, waited: Duration) -> Result<Bytes, HopError> {
    extend(encoded, (ADDRESSEE, session.as_bytes()), waited)
}

/// Adds a field that the message must not have already.
fn extend(mut encoded: &[u8], added: (u64, &[u8]), waited: Duration) -> Result<Bytes, HopError> {
    let flags = take_byte(&mut encoded)?;
    let mut fields = take_blob(&mut encoded)?;
    let bytes = fields.len() + varint_len(added.0) + varint_len(added.1.len() as u64) + added.1.len();
    if bytes > MAX_DESCRIPTOR_BYTES {
        return Err(HopError::NoRoom);
    }
    let mut out = Vec::with_capacity(4 + bytes + encoded.len());
    out.put_u8(flags);
    put_varint(&mut out, bytes as u64);
    out.put_slice(fields);
    while !fields.is_empty() {
        let (tag, value) = (take_varint(&mut fields)?, take_blob(&mut fields)?);
        if (tag, value) == added {
            return Err(HopError::Loop);
        }
        if let (EXPIRY, Ok(expiry)) = (tag, value.try_into().map(u64::from_le_bytes)) {
            let end = out.len() - fields.len();
            let left = Duration::from_micros(expiry).saturating_sub(waited);
            out[end - value.len()..end].copy_from_slice(&micros(left));
        }
    }
    put_varint(&mut out, added.0);
    put_blob(&mut out, added.1);
    out.put_slice(encoded);
    Ok(out.into())
}
