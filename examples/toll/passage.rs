//! A vehicle's passage, and its payload: the lane, its number there, and padding.

use bytes::{Buf, BufMut, Bytes};

pub(crate) const PAYLOAD_BYTES: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Passage {
    /// Counted across all stations.
    pub(crate) lane: usize,
    /// Counted from 0 in each lane.
    pub(crate) number: usize,
}

impl Passage {
    pub(crate) fn encode(self) -> Bytes {
        let mut payload = Vec::with_capacity(PAYLOAD_BYTES);
        payload.put_u32(self.lane as u32);
        payload.put_u32(self.number as u32);
        payload.resize(PAYLOAD_BYTES, self.number as u8);
        payload.into()
    }

    /// `None` unless every byte is as [`Self::encode`] wrote it.
    pub(crate) fn decode(payload: &[u8]) -> Option<Self> {
        let mut fields = payload;
        let (lane, number) = (fields.try_get_u32().ok()?, fields.try_get_u32().ok()?);
        let passage = Self { lane: lane as usize, number: number as usize };
        (passage.encode() == payload).then_some(passage)
    }
}
