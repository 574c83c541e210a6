//! What a benchmark writes in a message's id, so that the payload can have any size.

use std::time::Duration;

const RUN_BITS: u32 = 24;
const NUMBER_BITS: u32 = 40;

pub(super) struct Stamp {
    pub(super) run: u32,
    pub(super) number: u64,
    /// When the message was meant to be sent, from the start of the run.
    pub(super) intended: Duration,
}

impl Stamp {
    pub(super) const NUMBERS: u64 = 1 << NUMBER_BITS;

    pub(super) fn draw_run() -> u32 {
        fastrand::u32(1..1 << RUN_BITS)
    }

    pub(super) fn to_id(&self) -> u128 {
        let high = u64::from(self.run) << NUMBER_BITS | self.number;
        u128::from(high) << 64 | self.intended.as_nanos().min(u64::MAX.into())
    }

    pub(super) fn from_id(id: u128) -> Self {
        let high = (id >> 64) as u64;
        let intended = Duration::from_nanos(id as u64);
        Self { run: (high >> NUMBER_BITS) as u32, number: high % Self::NUMBERS, intended }
    }
}
