//! What the engine asks of the disk, and what it hears back. One job is under way at a time.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use mq_log::{Batch, Position};
use mq_protocol::frame::Envelope;
use mq_protocol::{Fault, Receipt};

use super::SpoolError;
use super::state::{Checkpoint, Stamped};

pub(super) enum Work {
    Commit(Commit),
    /// Read these messages, numbered from `first`, as they are to be sent at this time.
    Load {
        first: u64,
        messages: Vec<Stamped>,
        now: Duration,
    },
    /// Set aside the messages that got these answers.
    Divert(Vec<(Stamped, Fault)>),
    Tidy(Tidy),
}

/// Sync the batches, and then the checkpoint, which must never be ahead of the log.
pub(super) struct Commit {
    pub(super) batches: VecDeque<Batch>,
    pub(super) checkpoint: Arc<Checkpoint>,
    /// The oldest message that is held.
    pub(super) oldest: Option<Position>,
}

/// Give back the space of messages that are gone, and keep a segment ready after the present one.
pub(super) struct Tidy {
    pub(super) present: u32,
    pub(super) retire: Vec<u32>,
    /// A sparse segment, and the offsets of what it still holds.
    pub(super) pack: Option<(u32, Vec<u32>)>,
}

pub(super) enum Done {
    Committed(Arc<Checkpoint>),
    /// A file system that copies on writing had no room even for space that it had promised.
    Postponed(Commit),
    Loaded {
        first: u64,
        envelopes: Vec<Envelope>,
    },
    Diverted(Vec<Disposal>),
    Tidied(Tidied),
    Failed(SpoolError),
}

/// What became of a message that was to be set aside.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Disposal {
    SetAside,
    Unreadable,
    NoRoom,
}

pub(super) struct Tidied {
    pub(super) last_segment: u32,
    /// A segment and its new size.
    pub(super) packed: Option<(u32, u64)>,
    /// Whether something was left undone for want of room.
    pub(super) lacked_room: bool,
}

/// What the engine has to tell the application, once it is durable.
#[derive(Debug)]
pub(super) enum Notice {
    /// The oldest offer that had no answer is in the log, at this position.
    Spooled(Position),
    /// That offer is shed or refused.
    Declined(Result<Receipt, Fault>),
    /// A spooled message has left the spool.
    Left(Position, Result<Receipt, Fault>),
}
