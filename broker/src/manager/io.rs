//! All that goes into a manager and comes out of it.

use std::sync::Arc;

use bytes::Bytes;
use mq_log::{Batch, Position};
use mq_protocol::frame::{BrokerFrame, ClientFrame, Handle};

use crate::format::{Checkpoint, EntryId, Row, StreamKey, StreamPosition};
use crate::time::Time;

/// A later connection has a greater number.
pub(crate) type ConnectionId = u64;

/// A stream or a consumer, as its connection knows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Peer {
    pub(crate) connection: ConnectionId,
    pub(crate) handle: Handle,
}

#[derive(Debug)]
pub(crate) enum Input {
    Frame(ConnectionId, ClientFrame),
    /// Deliveries of so much [`delivery_cost`] have left for the consumer.
    Flushed(Peer, u64),
    Disconnected(ConnectionId),
}

/// The RAM that a message of this length takes on its way to a consumer.
pub(crate) fn delivery_cost(message_bytes: usize) -> u64 {
    message_bytes as u64 + 64
}

/// What a manager wants done.
#[derive(Debug, Default)]
pub(crate) struct Effects {
    pub(crate) frames: Vec<(ConnectionId, BrokerFrame)>,
    pub(crate) jobs: Vec<Job>,
}

/// Disk work. Jobs of one kind are done in order, and the three kinds run side by side.
#[derive(Debug)]
pub(crate) enum Job {
    Write(WriteJob),
    Read(ReadJob),
    Store(StoreJob),
}

#[derive(Debug)]
pub(crate) enum WriteJob {
    Batch(Batch),
    Upkeep(Upkeep),
    SetAside(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Upkeep {
    Extend,
    /// Gives up the last empty segment.
    Shorten,
    Recycle(u32),
    Remove(u32),
}

#[derive(Debug)]
pub(crate) enum ReadJob {
    /// For a consumer, or else for the dead-letter queue.
    Bodies {
        queue: Arc<str>,
        consumer: Option<Peer>,
        rows: Vec<(EntryId, Position)>,
    },
    Page {
        queue: Arc<str>,
        key: EntryId,
    },
    Position {
        stream: Peer,
        key: Arc<StreamKey>,
    },
}

#[derive(Debug)]
pub(crate) enum StoreJob {
    Checkpoint(Arc<Checkpoint>),
    Pack(u32),
}

/// How a job went.
#[derive(Debug)]
pub(crate) enum Done {
    Batch(Batch, Result<(), DiskFault>),
    Upkeep {
        upkeep: Upkeep,
        last_segment: u32,
        result: Result<(), DiskFault>,
    },
    SetAside,
    Bodies {
        queue: Arc<str>,
        consumer: Option<Peer>,
        bodies: Vec<Body>,
    },
    Page {
        queue: Arc<str>,
        key: EntryId,
        rows: Result<Vec<Row>, DiskFault>,
    },
    Position {
        stream: Peer,
        key: Arc<StreamKey>,
        found: Result<Lookup, DiskFault>,
    },
    /// With the store's size.
    Checkpoint(Result<u64, DiskFault>),
    /// With the segment's new size.
    Pack(u32, Result<u64, DiskFault>),
}

pub(crate) type Body = (EntryId, Result<Bytes, DiskFault>);

/// What is known of a stream.
#[derive(Debug, Default)]
pub(crate) struct Lookup {
    pub(crate) position: Option<StreamPosition>,
    /// Positions last used up to this time may have lapsed.
    pub(crate) horizon: Option<Time>,
}

/// Why disk work failed, by what can be done about it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum DiskFault {
    /// Nothing was harmed, and the job may be done again once there is room.
    #[error("{0}")]
    Full(String),
    /// Nothing was harmed, and the job may succeed later: no file descriptor was free, say.
    #[error("{0}")]
    Passing(String),
    /// The bytes are not what was written.
    #[error("{0}")]
    Damaged(String),
    /// A sync failed, so nothing more may be written.
    #[error("{0}")]
    Fatal(String),
}
