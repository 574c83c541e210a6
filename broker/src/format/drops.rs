//! Shed messages, counted by why they went and by what they were worth.

use mq_protocol::ErrorCode;
use serde::{Deserialize, Serialize};

/// Why a message was shed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Reason {
    /// The plan dropped it as it arrived.
    Overload,
    /// It waited, or would have, for longer than `max_delay`.
    Delay,
    /// Its queue was at its limit.
    Full,
    /// The manager was short of RAM.
    Memory,
    Disk,
    /// Nobody wanted its topic.
    Unrouted,
}

impl Reason {
    /// Why messages go that this refusal would otherwise have met.
    pub(crate) fn instead_of(code: ErrorCode) -> Self {
        match code {
            ErrorCode::QueueFull => Self::Full,
            ErrorCode::MemoryFull => Self::Memory,
            _ => Self::Disk,
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Overload => "overload",
            Self::Delay => "delay",
            Self::Full => "full",
            Self::Memory => "memory",
            Self::Disk => "disk",
            Self::Unrouted => "unrouted",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct DropCount {
    pub(crate) reason: Reason,
    pub(crate) band: u8,
    pub(crate) count: u64,
}

/// Most queues have none, and the others few of the possible kinds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Drops(Vec<DropCount>);

impl Drops {
    pub(crate) fn add(&mut self, more: DropCount) {
        match self.0.iter_mut().find(|own| (own.reason, own.band) == (more.reason, more.band)) {
            Some(own) => own.count += more.count,
            None => self.0.push(more),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = DropCount> {
        self.0.iter().copied()
    }
}
