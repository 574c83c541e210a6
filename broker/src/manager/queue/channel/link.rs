//! A channel's life on one handle.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use mq_log::Position;
use mq_protocol::frame::{OpenChannel, Statement};
use mq_protocol::{Fault, Outbox};

use super::flow::Flow;
use crate::format::{EntryId, Stamps};
use crate::manager::commons::Commons;
use crate::manager::intake::MAX_ORIGIN_BYTES;
use crate::manager::io::Peer;
use crate::time::Time;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// Opening the stream confirms all answers so far, so it waits until they are durable.
    Syncing,
    Opening,
    Open,
    /// The destination will take no message. They become dead letters until it is time to ask again.
    Refused {
        until: Time,
        fault: Fault,
    },
}

/// A stamped message on its way to the outbox.
#[derive(Debug)]
pub(super) struct Loading {
    /// Unless a void goes in its place.
    pub(super) id: Option<EntryId>,
    /// Where the log has its stamp.
    pub(super) gate: Position,
    /// If it was read from the log.
    pub(super) body: Option<Bytes>,
}

pub(super) struct Link {
    pub(super) peer: Peer,
    pub(super) destination: String,
    pub(super) max_frame_bytes: u32,
    pub(super) compress: bool,
    pub(super) stall_after: Duration,
    /// The queue's, for the messages' hops.
    pub(super) mark: u64,
    pub(super) phase: Phase,
    /// Nothing is sent until the log is synced this far.
    pub(super) gate: Position,
    pub(super) outbox: Outbox<()>,
    pub(super) loading: VecDeque<Loading>,
    pub(super) is_reading: bool,
    pub(super) flow: Flow,
    /// The numbers below which all answers are durable, once the log is synced so far.
    pub(super) securing: VecDeque<(Position, u64)>,
    /// When the far end last spoke, or was asked to open.
    pub(super) heard_at: Time,
    pub(super) stated: Option<(Statement, Time)>,
}

impl std::fmt::Debug for Link {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Link").field("phase", &self.phase).field("flow", &self.flow).finish_non_exhaustive()
    }
}

impl Link {
    /// For the queue that has this mark and address.
    pub(super) fn new(
        peer: Peer,
        request: OpenChannel,
        (mark, address): (u64, String),
        stamps: &Stamps,
        gate: Position,
    ) -> Self {
        let mut origin = if request.origin.is_empty() { address } else { request.origin };
        origin.truncate(origin.floor_char_boundary(MAX_ORIGIN_BYTES));
        let (bookmark, names) = (stamps.bookmark, (request.destination.clone(), origin));
        Self {
            peer,
            destination: request.destination,
            max_frame_bytes: request.max_frame_bytes,
            compress: request.terms.compress,
            stall_after: Duration::from_millis(request.terms.stall_after_ms.into()),
            mark,
            phase: Phase::Syncing,
            gate,
            outbox: Outbox::forwarding(names, mark, bookmark.epoch, stamps.progress(), bookmark.ticket()),
            loading: VecDeque::new(),
            is_reading: false,
            flow: Flow::new(request.terms),
            securing: VecDeque::new(),
            heard_at: Time::default(),
            stated: None,
        }
    }

    pub(super) fn open(&mut self, commons: &mut Commons) {
        commons.send(self.peer, self.outbox.open(self.peer.handle));
        (self.phase, self.heard_at) = (Phase::Opening, commons.now);
    }
}
