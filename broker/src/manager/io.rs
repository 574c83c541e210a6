//! All that goes into a manager and comes out of it.

use std::ops::Bound;
use std::sync::Arc;

use bytes::Bytes;
use mq_log::{Batch, FrozenFile, Position};
use mq_protocol::Fault;
use mq_protocol::frame::{BrokerFrame, ClientFrame, Handle};
use mq_protocol::status::{OriginKey, OriginPage, SessionPage};
use mq_routing::{Filter, Key, Sieve};

use super::chores::{ChoreId, Finding};
use crate::format::{
    Checkpoint, EntryId, Retained, Row, SavedSession, SegmentUse, StreamKey, StreamPosition,
};
use crate::security::User;
use crate::stream::Lookup;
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
    /// It comes before the connection's frames. One without a user may do everything.
    SignedIn(ConnectionId, Arc<User>),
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
    pub(crate) listings: Vec<Result<SessionPage, Fault>>,
    pub(crate) origins: Option<Result<OriginPage, Fault>>,
    pub(crate) stride: Option<Stride>,
    pub(crate) findings: Vec<(ChoreId, Result<Finding, Fault>)>,
    pub(crate) snapshot: Option<Snapshot>,
}

/// A manager's files, as a power cut at one moment would have left them.
pub(crate) type Snapshot = Result<Vec<FrozenFile>, DiskFault>;

/// Asks that a session be given the retained messages that match, from after this topic. One is served at a time.
#[derive(Clone, Debug)]
pub(crate) struct CatchUp {
    pub(crate) session: Arc<str>,
    pub(crate) filter: Filter,
    pub(crate) after: Option<Arc<str>>,
}

/// How far that has come.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Stride {
    Done,
    /// More may follow this topic.
    More(Arc<str>),
    /// The same, but there is no room for them just now.
    Wait(Option<Arc<str>>),
}

#[derive(Debug, Default)]
pub(crate) struct RetainedPage {
    pub(crate) found: Vec<(Arc<str>, Retained)>,
    /// The last topic that was looked at, unless there are no more.
    pub(crate) next: Option<Arc<str>>,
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
    /// For a consumer, or else for the dead-letter queue or the sessions.
    Bodies {
        queue: Arc<str>,
        consumer: Option<Peer>,
        rows: Vec<(EntryId, Position)>,
    },
    Chore {
        chore: ChoreId,
        rows: Vec<(EntryId, Position)>,
    },
    Page {
        queue: Arc<str>,
        key: EntryId,
    },
    Position {
        stream: Peer,
        key: Arc<StreamKey>,
        /// A forwarder's origin and queue.
        named: Option<(String, Arc<str>)>,
    },
    Origins {
        after: Option<OriginKey>,
        limit: usize,
    },
    Retained {
        request: CatchUp,
        /// How many checkpoints were saved when it was asked for.
        saved: u64,
    },
    Sessions(SessionRead),
}

#[derive(Debug)]
pub(crate) enum SessionRead {
    Sessions(Vec<Arc<str>>),
    Routes(Vec<RouteCursor>),
    Due { after: Option<(Time, Arc<str>)>, now: Time },
    Listing(KeyRange),
}

/// A place in a group of routes: its start, or after this order and session.
#[derive(Debug)]
pub(crate) struct RouteCursor {
    pub(crate) group: u64,
    pub(crate) after: Option<(u64, Arc<str>)>,
}

#[derive(Debug)]
pub(crate) struct KeyRange {
    pub(crate) start: Bound<Arc<str>>,
    pub(crate) last: Option<Arc<str>>,
    pub(crate) limit: usize,
}

#[derive(Debug)]
pub(crate) enum StoreJob {
    Checkpoint(Arc<Checkpoint>),
    Pack(u32),
    Discard(u32),
    /// Of the log up to here.
    Snapshot(Position),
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
    Chore {
        chore: ChoreId,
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
    Origins(Result<Vec<StreamPosition>, DiskFault>),
    Retained {
        request: CatchUp,
        saved: u64,
        page: Result<RetainedPage, DiskFault>,
    },
    Sessions(SessionNews),
    Checkpoint(Result<Saved, DiskFault>),
    /// With the segment's new size.
    Pack(u32, Result<u64, DiskFault>),
    Discard(u32),
    Snapshot(Snapshot),
}

/// What the store has learnt in saving a checkpoint.
#[derive(Debug, Default)]
pub(crate) struct Saved {
    pub(crate) store_bytes: u64,
    /// What sessions now hold of the segments in which that changed.
    pub(crate) shared: Vec<(u32, SegmentUse)>,
    /// The groups that lost a route.
    pub(crate) shrunk_groups: Vec<u64>,
    pub(crate) sieve: Option<Sieve>,
}

/// The answers to [`SessionRead`]. To stay small, a read may answer only the first things that it was asked for.
#[derive(Debug)]
pub(crate) enum SessionNews {
    Sessions { keys: Vec<Arc<str>>, found: Result<Vec<Option<SavedSession>>, DiskFault> },
    Routes(Result<Vec<RoutePage>, DiskFault>),
    Due(Result<Due, DiskFault>),
    Listing { range: KeyRange, found: Result<Listing, DiskFault> },
}

#[derive(Debug)]
pub(crate) struct RoutePage {
    pub(crate) from: RouteCursor,
    /// Order and session, in order.
    pub(crate) routes: Vec<(u64, Arc<str>)>,
    pub(crate) has_more: bool,
}

impl RoutePage {
    /// The sessions that a probe of this group finds.
    pub(crate) fn find(&self, probe: Key) -> impl Iterator<Item = &Arc<str>> {
        self.routes.iter().take_while(move |(order, _)| *order <= probe.order).map(|(_, session)| session)
    }

    /// Its last route, if the probe may find more after that.
    pub(crate) fn goes_on(&self, probe: Key) -> Option<&(u64, Arc<str>)> {
        self.routes.last().filter(|(order, _)| self.has_more && *order <= probe.order)
    }
}

#[derive(Debug)]
pub(crate) struct Due {
    pub(crate) sessions: Vec<(Time, Arc<str>)>,
    /// When the next is due, unless more are due already.
    pub(crate) next: Option<Time>,
}

#[derive(Debug, Default)]
pub(crate) struct Listing {
    pub(crate) sessions: Vec<(Arc<str>, SavedSession)>,
    pub(crate) has_more: bool,
}

pub(crate) type Body = (EntryId, Result<Bytes, DiskFault>);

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
