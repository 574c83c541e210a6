//! A message in the log.
//!
//! ```text
//! rank: u8 | expiry on the spool's clock in milliseconds: u64, little-endian | the encoded message
//! ```

use std::time::Duration;

use mq_log::RECORD_OVERHEAD_BYTES;

const HEADER_BYTES: usize = 9;
const NEVER: u64 = u64::MAX;

#[derive(Clone, Copy)]
pub(in crate::spool) struct Header {
    pub(super) rank: u8,
    pub(in crate::spool) expires_ms: u64,
}

impl Header {
    pub(in crate::spool) fn new(rank: u8, expires: Option<Duration>) -> Self {
        let expires_ms = expires.and_then(|time| time.as_nanos().div_ceil(1_000_000).try_into().ok());
        Self { rank, expires_ms: expires_ms.unwrap_or(NEVER) }
    }

    /// What a message of this length takes in the log.
    pub(in crate::spool) fn record_bytes(message_bytes: usize) -> usize {
        RECORD_OVERHEAD_BYTES as usize + HEADER_BYTES + message_bytes
    }

    pub(in crate::spool) fn encode(self) -> [u8; HEADER_BYTES] {
        let mut bytes = [self.rank; HEADER_BYTES];
        bytes[1..].copy_from_slice(&self.expires_ms.to_le_bytes());
        bytes
    }

    /// Splits a record's body into its header and its message.
    pub(super) fn split(body: &[u8]) -> Option<(Self, &[u8])> {
        let (&[rank, expires_ms @ ..], message) = body.split_first_chunk::<HEADER_BYTES>()?;
        Some((Self { rank, expires_ms: u64::from_le_bytes(expires_ms) }, message))
    }

    pub(super) fn time_left(self, now: Duration) -> Option<Duration> {
        (self.expires_ms != NEVER).then(|| Duration::from_millis(self.expires_ms).saturating_sub(now))
    }
}
