//! A message's place in one queue, and what can happen to it there.

use std::sync::Arc;

use mq_log::Position;
use mq_protocol::{Priority, Weight};
use serde::{Deserialize, Serialize};

use super::Reason;
use crate::time::Time;

/// The number of utility bands.
pub(crate) const BANDS: usize = mq_sizing::shed::BANDS as usize;

const RANK_SHIFT: u32 = 60;

/// Sorts in the order of delivery: by priority, and then by the manager's sequence number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct EntryId(pub(crate) u64);

impl EntryId {
    pub(crate) fn new(priority: Priority, sequence: u64) -> Self {
        Self(Self::first_of(Priority::HIGHEST.level() - priority.level()).0 | sequence)
    }

    /// The least id of a rank.
    pub(crate) fn first_of(rank: u8) -> Self {
        Self(u64::from(rank) << RANK_SHIFT)
    }

    /// 0 for the highest priority, and 9 for the lowest.
    pub(crate) fn rank(self) -> u8 {
        (self.0 >> RANK_SHIFT) as u8
    }

    pub(crate) fn sequence(self) -> u64 {
        self.0 & ((1 << RANK_SHIFT) - 1)
    }
}

impl From<EntryId> for u64 {
    fn from(id: EntryId) -> Self {
        id.0
    }
}

/// All that a queue must know of a message without reading it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Row {
    pub(crate) id: EntryId,
    /// Its record, or zero while the message is in RAM alone.
    #[serde(with = "super::position")]
    pub(crate) position: Position,
    pub(crate) accepted: Time,
    #[serde(with = "expiry")]
    pub(crate) expires: Time,
    /// The encoded message's length.
    pub(crate) bytes: u32,
    pub(crate) payload_bytes: u32,
    /// What its record adds to that length.
    pub(crate) record_overhead: u16,
    pub(crate) band: u8,
    #[serde(with = "super::weight")]
    pub(crate) weight: Weight,
}

impl Row {
    pub(crate) fn is_logged(&self) -> bool {
        self.position != Position::ZERO
    }

    pub(crate) fn log_bytes(&self) -> u64 {
        if self.is_logged() { u64::from(self.bytes) + u64::from(self.record_overhead) } else { 0 }
    }
}

/// Most messages never expire, so that case gets the shortest encoding.
pub(super) mod expiry {
    use serde::{Deserialize, Deserializer, Serializer};

    use crate::time::Time;

    pub(in crate::format) fn serialize<S: Serializer>(time: &Time, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_u64(time.0.wrapping_add(1))
    }

    pub(in crate::format) fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Time, D::Error> {
        u64::deserialize(input).map(|stored| Time(stored.wrapping_sub(1)))
    }
}

/// Where a message stands once it has left the backlog.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum State {
    /// With a consumer, or on its way to one.
    Out,
    /// Back, and due for another delivery.
    Ready,
    /// Back, and waiting until this time.
    Delayed(Time),
    /// Bound for the dead-letter queue, for this reason.
    Parked(Arc<str>),
}

/// A step in a message's life. The running manager and its recovery take the same steps.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Change {
    /// Given to a consumer, which costs an attempt.
    Taken,
    /// Given back unseen, which refunds the attempt.
    Released,
    /// Failed. It is `abandoned` if its consumer gave no verdict.
    Delayed {
        until: Time,
        abandoned: bool,
    },
    Parked {
        reason: Arc<str>,
    },
    Settled(Fate),
    /// It stays where it is, and now stands for more messages.
    Reweighed(#[serde(with = "super::weight")] Weight),
    /// Its consumer has it, and will give a verdict later.
    Received,
    /// Back from a consumer that may have it. It no longer expires, so that their exchange is always finished.
    Recalled,
    /// Where the steps have led that it took before it was logged.
    CaughtUp {
        state: State,
        attempts: u32,
        abandoned: u8,
        is_received: bool,
    },
}

/// How a message leaves a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Fate {
    Acked,
    Expired,
    Shed(Reason),
    DeadLettered,
    Moved,
    Purged,
    Lost,
}
